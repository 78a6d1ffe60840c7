//! Which CPUs each rank gets.

use tercet::platform::cpus::{self, CpuSet, Level};

use crate::flags::{self, Key, positive};

#[derive(Debug, Default, PartialEq)]
enum Binding {
    /// Disjoint shares that leave no CPU unused.
    #[default]
    Shares,
    Unbound,
    Units(Level, usize),
    Listed(Vec<CpuSet>),
}

#[derive(Debug, Default)]
pub struct Policy {
    binding: Binding,
    /// Ranks take the units of this level in turn, or `per_domain` at a time.
    domain: Option<Level>,
    per_domain: Option<usize>,
    is_by_node: bool,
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
    pub fn from_flags(given: &[(String, String)]) -> Result<Self, String> {
        let mut policy = Self::default();
        for (flag, text) in given {
            policy.apply(flags::find(flag)?.key, text).map_err(|why| format!("{flag}: {why}"))?;
        }
        Ok(policy)
    }

    fn apply(&mut self, key: Key, text: &str) -> Result<(), String> {
        match key {
            Key::BindTo => self.bind_to(text)?,
            Key::MapBy => self.map_by(text)?,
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

    /// Whether hosts take one rank each in turn, whatever their slots.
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
        Ok(placed)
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

    fn require<'a>(&self, wanted: impl IntoIterator<Item = &'a u32>) -> Result<(), String> {
        let missing = wanted.into_iter().find(|cpu| !self.cpus.contains(cpu));
        missing.map_or(Ok(()), |cpu| Err(format!("CPU {cpu} is not among the allowed ones, {}", describe(&self.cpus))))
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
