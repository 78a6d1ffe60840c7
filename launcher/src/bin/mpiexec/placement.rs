//! Which CPUs each rank gets.

use serde::{Deserialize, Serialize};
use tercet::platform::cpus::{self, CpuSet, Level};

use crate::flags::{Key, positive};

#[derive(Debug, Default, PartialEq)]
enum Binding {
    /// Disjoint shares that leave no CPU unused.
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
            let (units, width) = match unit {
                Some((Level::Thread, width @ 2..)) => {
                    (machine.units_to_share(usize::MAX, Level::Thread, domain), Some(width))
                }
                Some((level, width)) => (machine.units(level, domain), Some(width)),
                None => (machine.units_to_share(here.len(), core, domain), None),
            };
            for (turn, &rank) in here.iter().enumerate() {
                let share = |turn| turn * units.len() / here.len();
                let (first, count) = width.map_or((share(turn), share(turn + 1) - share(turn)), |n| (turn * n, n));
                let taken = units.iter().cycle().skip(first % units.len()).take(count.clamp(1, units.len()));
                placed[rank] = taken.flatten().copied().collect();
            }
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

    /// Whole cores if there is one for each rank, else threads; neighbours in the list share a socket.
    fn units_to_share(&self, ranks: usize, core: Level, within: &CpuSet) -> Vec<CpuSet> {
        // The two commonest cases need no look at the hardware.
        if ranks <= 1 {
            return vec![within.clone()];
        } else if ranks == within.len() {
            return self.units(Level::Thread, within);
        }
        let sockets = self.units(Level::Socket, within);
        let cores = sockets.iter().flat_map(|socket| self.units(Level::Core, &(socket & within)));
        let cores: Vec<CpuSet> = cores.map(|core| &core & within).collect();
        if core == Level::Core && ranks <= cores.len() {
            return cores;
        }
        cores.into_iter().flatten().map(|thread| CpuSet::from([thread])).collect()
    }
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
