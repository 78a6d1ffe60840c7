//! Which CPUs each rank gets.

use serde::{Deserialize, Serialize};
use tercet::platform::cpus::{self, CpuSet, Level};

use crate::flags::{Key, positive};

#[derive(Debug, Default, PartialEq)]
enum Binding {
    /// Disjoint shares that leave no CPU unused, spread over the sockets, NUMA nodes and L3 caches.
    #[default]
    Shares,
    Unbound,
    Units(Level, usize),
    Listed(Vec<CpuSet>),
}

/// How the mapped ranks are numbered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RankBy {
    /// Host after host, and on each in the order of mapping.
    Slot,
    /// The units of this level take turns; cores simply follow each other.
    Unit(Level),
}

/// The cores of a rank file's line: `0-2`, `1:0,3` on socket 1, `0:*`, or several of these joined by `;`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cores(Vec<(Option<u32>, Option<CpuSet>)>);

impl std::str::FromStr for Cores {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let part = |part: &str| {
            let (socket, cores) = part.split_once(':').map_or((None, part), |(socket, cores)| (Some(socket), cores));
            let cores = if cores == "*" { None } else { Some(cpu_set(cores).ok()?) };
            Some((socket.map(str::parse).transpose().ok()?, cores))
        };
        let parts = text.split(';').map(part).collect::<Option<_>>();
        parts.map(Self).ok_or_else(|| format!("\"{text}\" is not a list of cores such as 0-2, 1:0,3 or 0:*"))
    }
}

#[derive(Debug, Default)]
pub struct Policy {
    binding: Binding,
    /// Ranks take the units of this level in turn, or `per_domain` at a time.
    domain: Option<Level>,
    per_domain: Option<usize>,
    is_by_node: bool,
    pub rank_by: Option<RankBy>,
    cores_per_rank: Option<usize>,
    threads_are_cores: bool,
    only: Option<CpuSet>,
    no_oversubscribe: bool,
    /// `OMP_NUM_THREADS`, or 0.
    pub threads_per_rank: usize,
}

fn level(name: &str) -> Result<Level, String> {
    Ok(match name {
        "hwthread" | "hwthreads" | "thread" | "threads" | "pu" => Level::Thread,
        "core" | "cores" => Level::Core,
        "l1cache" => Level::Cache(1),
        "l2cache" => Level::Cache(2),
        "l3cache" => Level::Cache(3),
        "numa" => Level::Numa,
        "socket" | "sockets" | "package" => Level::Socket,
        "slot" | "node" | "board" | "machine" => Level::Machine,
        _ => return Err(format!("\"{name}\" is none of hwthread, core, l1cache to l3cache, numa, socket, node, none")),
    })
}

fn cpu_set(list: &str) -> Result<CpuSet, String> {
    cpus::parse_list(list)
        .map(CpuSet::from_iter)
        .ok_or_else(|| format!("\"{list}\" is not a list of CPUs such as 0-3,8"))
}

impl Policy {
    /// Policies travel to other hosts as the flags that made them.
    pub fn from_flags(given: &[(Key, String)]) -> Result<Self, String> {
        let mut policy = Self::default();
        given.iter().try_for_each(|(key, text)| policy.apply(*key, text)).map(|()| policy)
    }

    fn apply(&mut self, key: Key, text: &str) -> Result<(), String> {
        match key {
            Key::BindTo => self.bind_to(text)?,
            Key::MapBy => self.map_by(text)?,
            Key::RankBy => {
                self.rank_by = Some(match text.to_ascii_lowercase().trim_end_matches(":fill") {
                    "slot" => RankBy::Slot,
                    "fill" => RankBy::Unit(Level::Core),
                    name => RankBy::Unit(level(name)?),
                })
            }
            Key::PerSocket => self.map_by(&format!("ppr:{text}:socket"))?,
            Key::ByNode => self.is_by_node = true,
            Key::CpuSet => self.only = Some(cpu_set(text)?),
            Key::CpusPerRank => self.cores_per_rank = Some(positive(text)? as usize),
            Key::UseThreads => self.threads_are_cores = true,
            Key::NoOversubscribe => self.no_oversubscribe = true,
            _ => {}
        }
        Ok(())
    }

    /// Whether hosts take one rank each in turn, until their slots are full.
    pub fn is_by_node(&self) -> bool {
        self.is_by_node
    }

    pub fn is_restricted(&self) -> bool {
        self.only.is_some()
    }

    fn bind_to(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        self.binding = match text.split_once(':').unwrap_or((&text, "")) {
            ("none", _) => Binding::Unbound,
            ("rr", _) => Binding::Units(Level::Thread, 1),
            ("cpu-list" | "cpulist", _) => Binding::Units(Level::Core, 1),
            ("user", list) => {
                Binding::Listed(list.split(',').map(|cpus| cpu_set(&cpus.replace('+', ","))).collect::<Result<_, _>>()?)
            }
            (name, "" | "overload-allowed" | "if-supported" | "no-overload") => Binding::Units(level(name)?, 1),
            (name, count) => Binding::Units(level(name)?, positive(count)? as usize),
        };
        Ok(())
    }

    fn map_by(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        let mut fields = text.split([':', ',']).filter(|field| !field.is_empty());
        while let Some(field) = fields.next() {
            match (field, field.strip_prefix("pe=")) {
                (_, Some(cores)) => self.cores_per_rank = Some(positive(cores)? as usize),
                ("ppr", _) => self.per_domain = Some(positive(fields.next().unwrap_or_default())? as usize),
                ("node", _) => (self.domain, self.is_by_node) = (Some(Level::Machine), true),
                ("hwtcpus", _) => self.threads_are_cores = true,
                ("nooversubscribe", _) => self.no_oversubscribe = true,
                ("none" | "oversubscribe" | "span" | "corecpus" | "inherit" | "noinherit" | "ordered", _) => {}
                // Hydra's socket:2 names units of two sockets; the binding's own count gives the width.
                _ if self.domain.is_some() && positive(field).is_ok() => {}
                _ => self.domain = Some(level(field)?),
            }
        }
        Ok(())
    }

    /// The number of ranks that `ppr` asks for.
    pub fn ranks_per_node(&self, machine: impl FnOnce() -> Result<Machine, String>) -> Result<Option<u32>, String> {
        let Some(per_domain) = self.per_domain else { return Ok(None) };
        Ok(Some((per_domain * self.domains(&machine()?).len()).min(u32::MAX as usize) as u32))
    }

    fn domains(&self, machine: &Machine) -> Vec<CpuSet> {
        // Ranks that are wider than the mapping's unit follow each other.
        let is_wide = self.cores_per_rank.is_some() || matches!(self.binding, Binding::Units(_, 2..));
        let level = self.domain.filter(|&level| level > Level::Core || !is_wide || self.per_domain.is_some());
        machine.units(level.unwrap_or(Level::Machine), &machine.cpus)
    }

    /// Each rank's CPUs.
    pub fn place(&self, ranks: usize, machine: &Machine) -> Result<Vec<CpuSet>, String> {
        let is_oversubscribed = ranks > machine.cpus.len();
        if is_oversubscribed && self.no_oversubscribe {
            return Err(format!("{ranks} ranks would oversubscribe {} CPUs", machine.cpus.len()));
        }
        let core = if self.threads_are_cores { Level::Thread } else { Level::Core };
        let unit = match (&self.binding, self.cores_per_rank) {
            (Binding::Listed(sets), _) => {
                machine.require(sets.iter().flatten())?;
                return Ok(sets.iter().cycle().take(ranks).cloned().collect());
            }
            (Binding::Unbound, _) => return Ok(vec![machine.cpus.clone(); ranks]),
            (Binding::Shares, None) if is_oversubscribed => return Ok(vec![machine.cpus.clone(); ranks]),
            (Binding::Shares, None) => None,
            (Binding::Units(Level::Thread, _), Some(cores)) => Some((Level::Thread, cores)),
            (_, Some(cores)) => Some((core, cores)),
            (&Binding::Units(level, count), None) => Some((level, count)),
        };
        let domains = self.domains(machine);
        let mut placed = vec![CpuSet::new(); ranks];
        for (index, domain) in domains.iter().enumerate() {
            let is_here = |rank: &usize| rank / self.per_domain.unwrap_or(1) % domains.len() == index;
            let here: Vec<usize> = (0..ranks).filter(is_here).collect();
            let shares = match unit {
                None => machine.shares(here.len(), self.threads_per_rank, core, domain),
                Some((level, width)) => {
                    let units = match (level, width) {
                        (Level::Thread, 2..) => {
                            machine.leaves(level, domain).into_iter().map(|leaf| leaf.cpus).collect()
                        }
                        _ => machine.units(level, domain),
                    };
                    let taken =
                        |turn| units.iter().cycle().skip(turn * width % units.len()).take(width.min(units.len()));
                    (0..here.len()).map(|turn| taken(turn).flatten().copied().collect()).collect()
                }
            };
            here.into_iter().zip(shares).for_each(|(rank, share)| placed[rank] = share);
        }
        if let Some(RankBy::Unit(level)) = self.rank_by.filter(|&order| order != RankBy::Unit(Level::Machine)) {
            machine.renumber(&mut placed, level);
        }
        Ok(placed)
    }

    /// The CPUs of a rank file's cores, which are counted among those that the job may use.
    pub fn pin(&self, cores: &Cores, machine: &Machine) -> Result<CpuSet, String> {
        let mut cpus = CpuSet::new();
        for (socket, wanted) in &cores.0 {
            let sockets = machine.units(if socket.is_some() { Level::Socket } else { Level::Machine }, &machine.cpus);
            let number = socket.unwrap_or(0);
            let within = sockets
                .get(number as usize)
                .ok_or(format!("the rank file names socket {number}, which is not there"))?;
            let units = machine.units(if self.threads_are_cores { Level::Thread } else { Level::Core }, within);
            for core in wanted.clone().unwrap_or_else(|| (0..units.len() as u32).collect()) {
                cpus.extend(
                    units.get(core as usize).ok_or(format!("the rank file names core {core}, which is not there"))?,
                );
            }
        }
        Ok(cpus)
    }
}

pub struct Machine {
    pub cpus: CpuSet,
    siblings: fn(u32, Level) -> Option<Vec<u32>>,
}

impl Machine {
    /// The CPUs that mpiexec may use.
    pub fn this(policy: &Policy) -> Result<Self, String> {
        let mut machine = Self { cpus: cpus::allowed(0), siblings: cpus::siblings };
        if let Some(only) = &policy.only {
            machine.require(only)?;
            machine.cpus = only.clone();
        }
        Ok(machine)
    }

    pub fn cores(&self) -> u32 {
        self.units(Level::Core, &self.cpus).len() as u32
    }

    fn require<'a>(&self, wanted: impl IntoIterator<Item = &'a u32>) -> Result<(), String> {
        let missing = wanted.into_iter().find(|cpu| !self.cpus.contains(cpu));
        missing.map_or(Ok(()), |cpu| Err(format!("CPU {cpu} is not among the allowed ones, {}", describe(&self.cpus))))
    }

    fn renumber(&self, placed: &mut [CpuSet], level: Level) {
        let takes_turns = level > Level::Core;
        let units = self.units(if takes_turns { level } else { Level::Socket }, &self.cpus);
        let (mut turns, mut order) = (vec![0; units.len()], Vec::new());
        for cpus in placed.iter() {
            let unit = units.iter().position(|unit| !unit.is_disjoint(cpus)).unwrap_or(0);
            turns[unit] += usize::from(takes_turns);
            order.push((turns[unit], unit, cpus.clone()));
        }
        order.sort();
        placed.iter_mut().zip(order).for_each(|(placed, (.., cpus))| *placed = cpus);
    }

    /// The units of `level` that have a CPU in `within`.
    fn units(&self, level: Level, within: &CpuSet) -> Vec<CpuSet> {
        let (mut units, mut rest) = (Vec::new(), within.clone());
        while let Some(cpu) = rest.pop_first() {
            let unknown = || if level < Level::Cache(3) { vec![] } else { self.cpus.iter().copied().collect() };
            let siblings = (self.siblings)(cpu, level).unwrap_or_else(unknown).into_iter().chain([cpu]);
            let unit: CpuSet = siblings.filter(|sibling| self.cpus.contains(sibling)).collect();
            rest.retain(|other| !unit.contains(other));
            units.push(unit);
        }
        units
    }

    /// The units of `level` in `within`, with those that share a socket, NUMA node, cache or core next to each other.
    fn leaves(&self, level: Level, within: &CpuSet) -> Vec<Leaf> {
        let levels = BRANCHES.map(|level| self.units(level, within));
        let leaf = |cpus: &CpuSet| Leaf {
            branches: levels.each_ref().map(|units| units.iter().position(|unit| !unit.is_disjoint(cpus))),
            cpus: cpus & within,
        };
        let mut leaves: Vec<_> = match level {
            Level::Core => levels[BRANCHES.len() - 1].iter().map(leaf).collect(),
            _ => self.units(level, within).iter().map(leaf).collect(),
        };
        leaves.sort();
        leaves
    }

    /// Whole cores if there is one for each rank, else threads.
    fn shares(&self, ranks: usize, threads_per_rank: usize, core: Level, within: &CpuSet) -> Vec<CpuSet> {
        // The commonest small cases need no look at the hardware.
        match (ranks, within.len()) {
            (..=1, _) => return vec![within.clone()],
            (_, ..=2) => return self.units(Level::Thread, within).into_iter().cycle().take(ranks).collect(),
            _ => {}
        }
        let leaves = Some(self.leaves(core, within)).filter(|cores| ranks <= cores.len());
        let leaves = leaves.unwrap_or_else(|| self.leaves(Level::Thread, within));
        spread(&leaves, ranks, threads_per_rank.min(leaves.len() / ranks), 0)
    }
}

const BRANCHES: [Level; 4] = [Level::Socket, Level::Numa, Level::Cache(3), Level::Core];

/// A core or a thread.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Leaf {
    /// Which unit of each of the `BRANCHES` it is in.
    branches: [Option<usize>; 4],
    cpus: CpuSet,
}

/// Gives each branch its part of the ranks, or each rank its part of the branches, so that no share lies partly in
/// one. Where a share would then have fewer than `least` leaves, they are cut evenly instead.
fn spread(leaves: &[Leaf], ranks: usize, least: usize, depth: usize) -> Vec<CpuSet> {
    let is_last = depth == BRANCHES.len();
    let branches: Vec<_> = leaves.chunk_by(|a, b| !is_last && a.branches[depth] == b.branches[depth]).collect();
    if is_last || ranks <= branches.len() {
        let start = |rank: usize| rank * branches.len() / ranks;
        let parts = (0..ranks)
            .map(|rank| branches[start(rank)..start(rank + 1).max(start(rank) + 1)].iter().copied().flatten());
        if is_last || parts.clone().all(|part| part.count() >= least) {
            return parts.map(|part| part.flat_map(|leaf| &leaf.cpus).copied().collect()).collect();
        }
    } else {
        let mut parts: Vec<_> = branches.into_iter().map(|branch| (branch, 1)).collect();
        for _ in parts.len()..ranks {
            let roomiest =
                parts.iter_mut().min_by(|(a, in_a), (b, in_b)| (b.len() * (in_a + 1)).cmp(&(a.len() * (in_b + 1))));
            roomiest.into_iter().for_each(|(_, count)| *count += 1);
        }
        if parts.iter().all(|(branch, count)| branch.len() / count >= least) {
            return parts.into_iter().flat_map(|(branch, count)| spread(branch, count, least, depth + 1)).collect();
        }
    }
    spread(leaves, ranks, least, BRANCHES.len())
}

/// Such as `0-3,8`.
pub fn describe(cpus: &CpuSet) -> String {
    let cpus: Vec<u32> = cpus.iter().copied().collect();
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of four cores, whose second threads are numbered 8 to 15.
    fn machine(cpus: impl IntoIterator<Item = u32>) -> Machine {
        let siblings = |cpu: u32, level| {
            let together = |other: &u32| match level {
                Level::Thread => *other == cpu,
                Level::Core => other % 8 == cpu % 8,
                Level::Machine => true,
                _ => other % 8 / 4 == cpu % 8 / 4,
            };
            Some((0..16).filter(together).collect())
        };
        Machine { cpus: cpus.into_iter().collect(), siblings }
    }

    fn placed(ranks: usize, bind_to: &str, map_by: &str) -> String {
        let mut policy = Policy::default();
        if !bind_to.is_empty() {
            policy.bind_to(bind_to).unwrap();
        }
        policy.map_by(map_by).unwrap();
        policy.place(ranks, &machine(0..16)).unwrap().iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn shares_are_disjoint_and_leave_nothing_unused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let machine = machine((0..16).filter(|&cpu| cpu == 5 || random.bool()));
            let shares = Policy::default().place(random.usize(1..=machine.cpus.len()), &machine).unwrap();
            let mut used: Vec<u32> = shares.iter().flatten().copied().collect();
            used.sort_unstable();
            assert!(used.iter().eq(&machine.cpus) && shares.iter().all(|share| !share.is_empty()), "{shares:?}");
        }
    }

    /// Two sockets, each with two NUMA nodes of three caches of four cores. CPUs are numbered over the nodes in turn,
    /// and second threads from 48.
    fn large_machine() -> Machine {
        let siblings = |cpu: u32, level| {
            let unit = |cpu: u32| match level {
                Level::Thread => cpu,
                Level::Cache(3) => cpu % 12,
                Level::Numa => cpu % 4,
                Level::Socket => cpu % 2,
                Level::Machine => 0,
                _ => cpu % 48,
            };
            Some((0..96).filter(|&other| unit(other) == unit(cpu)).collect())
        };
        Machine { cpus: (0..96).collect(), siblings }
    }

    #[test]
    fn ranks_spread_over_every_level_and_neighbours_stay_together() {
        let machine = large_machine();
        for level in BRANCHES {
            let units = machine.units(level, &machine.cpus);
            for ranks in (units.len()..=96).filter(|ranks| *ranks < 16 || ranks % 8 < 2) {
                let shares = Policy::default().place(ranks, &machine).unwrap();
                let homes: Vec<_> =
                    shares.iter().map(|share| units.iter().position(|unit| share.is_subset(unit)).unwrap()).collect();
                let rows: Vec<_> = homes.chunk_by(usize::eq).map(<[_]>::len).collect();
                assert_eq!(rows.len(), units.len(), "{ranks} ranks, {level:?}");
                assert!(rows.iter().all(|&row| row - ranks / units.len() <= 1), "{ranks} ranks, {level:?}: {rows:?}");
            }
        }
    }

    #[test]
    fn threads_get_room_before_shares_follow_the_caches() {
        let cores = |ranks, threads_per_rank| {
            let shares = Policy { threads_per_rank, ..Policy::default() }.place(ranks, &large_machine()).unwrap();
            Vec::from_iter(shares.iter().map(|share| share.len() / 2))
        };
        assert_eq!(
            [cores(3, 0), cores(3, 12), cores(3, 16), cores(3, 99)],
            [[12, 12, 24], [12, 12, 24], [16; 3], [16; 3]]
        );
        assert_eq!((cores(8, 6), cores(16, 3)), (vec![6; 8], vec![3; 16]));
    }

    #[test]
    fn ranks_are_renumbered_and_pinned() {
        let machine = machine(0..16);
        let ranked = |map_by: &str, rank_by: &str| {
            let flags = [(Key::BindTo, "core".into()), (Key::MapBy, map_by.into()), (Key::RankBy, rank_by.into())];
            Vec::from_iter(Policy::from_flags(&flags).unwrap().place(4, &machine).unwrap().iter().map(describe))
                .join(" ")
        };
        assert_eq!(ranked("socket", "core"), "0,8 1,9 4,12 5,13");
        assert_eq!(ranked("ppr:2:socket", "socket"), "0,8 4,12 1,9 5,13");
        let pinned = |cores: &str| Policy::default().pin(&cores.parse()?, &machine).map(|cpus| describe(&cpus));
        assert_eq!(["5", "1:1", "0:*;1:0"].map(|cores| pinned(cores).unwrap()), ["5,13", "5,13", "0-4,8-12"]);
        assert!(["8", "1:4", "2:0"].iter().all(|cores| pinned(cores).is_err()));
    }

    #[test]
    fn flags_place_ranks_as_in_their_families() {
        assert_eq!(placed(2, "", ""), "0-3,8-11 4-7,12-15");
        assert_eq!(placed(17, "", ":OVERSUBSCRIBE"), ["0-15"; 17].join(" "));
        assert_eq!(placed(2, "none", "core"), "0-15 0-15");
        assert_eq!(placed(3, "core", ""), "0,8 1,9 2,10");
        assert_eq!(placed(3, "core", "socket"), "0,8 4,12 1,9");
        assert_eq!(placed(2, "socket", "core"), "0-3,8-11 0-3,8-11");
        assert_eq!(placed(2, "core:2", "core:2"), "0-1,8-9 2-3,10-11");
        assert_eq!(placed(3, "", "ppr:2:socket:PE=2"), "0-1,8-9 2-3,10-11 4-5,12-13");
        assert_eq!(placed(3, "user:3,0+1", ""), "3 0-1 3");
    }
}
