//! Which CPUs may be used, how they are grouped, and how much of them a cgroup grants.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

pub type CpuSet = BTreeSet<u32>;

/// A set in the kernel's form, which can be applied between fork and exec. Rustix's stops at 1,024 CPUs.
#[derive(Clone)]
pub struct Mask([libc::c_ulong; MOST_CPUS / WORD]);

pub const MOST_CPUS: usize = 8192;
const WORD: usize = libc::c_ulong::BITS as usize;

impl Mask {
    pub fn of(cpus: &CpuSet) -> Self {
        let mut words = [0; MOST_CPUS / WORD];
        for cpu in cpus.range(..MOST_CPUS as u32).map(|&cpu| cpu as usize) {
            words[cpu / WORD] |= 1 << (cpu % WORD);
        }
        Self(words)
    }

    pub fn bind_this_thread(&self) -> io::Result<()> {
        // SAFETY: the mask has the stated size.
        super::checked(unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) }).map(drop)
    }
}

/// The CPUs that a process may run on; `pid` 0 is this one.
pub fn allowed(pid: u32) -> CpuSet {
    let mut mask = Mask::of(&CpuSet::new());
    // SAFETY: the mask has the stated size. On failure it stays empty.
    unsafe { libc::sched_getaffinity(pid as i32, size_of::<Mask>(), mask.0.as_mut_ptr().cast()) };
    (0..MOST_CPUS).filter(|cpu| mask.0[cpu / WORD] >> (cpu % WORD) & 1 == 1).map(|cpu| cpu as u32).collect()
}

/// Moves the calling thread to one of its `allowed` CPUs, and leaves it free to move on.
pub fn move_to(cpu: u32, allowed: &CpuSet) -> io::Result<()> {
    Mask::of(&[cpu].into()).bind_this_thread().and_then(|()| Mask::of(allowed).bind_this_thread())
}

/// Reads a list such as `0-3,8`.
pub fn parse_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || last as usize >= MOST_CPUS {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Thread,
    Core,
    Cache(u8),
    Numa,
    Socket,
    Machine,
}

/// The CPUs that share `level` with `cpu`, if the kernel says.
pub fn siblings(cpu: u32, level: Level) -> Option<Vec<u32>> {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    let list = match level {
        Level::Thread => return Some(vec![cpu]),
        Level::Machine => return None,
        Level::Core => "topology/thread_siblings_list".into(),
        Level::Socket => "topology/core_siblings_list".into(),
        // Entries 0 and 1 are the first level's data and instruction caches.
        Level::Cache(depth) => format!("cache/index{}/shared_cpu_list", if depth == 1 { 0 } else { depth }),
        Level::Numa => {
            let mut names =
                fs::read_dir(&folder).ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
            names.find(|name| name.starts_with("node"))? + "/cpulist"
        }
    };
    parse_list(&fs::read_to_string(format!("{folder}/{list}")).ok()?)
}

/// The number, on this node, of the one instance of `level` that holds all `allowed` CPUs, if there is one.
pub fn instance(allowed: &CpuSet, level: Level) -> Option<i32> {
    if level == Level::Machine {
        return Some(0);
    }
    let siblings = CpuSet::from_iter(siblings(*allowed.first()?, level)?);
    siblings.first().filter(|_| allowed.is_subset(&siblings)).map(|&cpu| cpu as i32)
}

/// How many of `cpus` can run at once under this process's cgroup quota.
pub fn usable(cpus: usize) -> usize {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    quota(Path::new("/sys/fs/cgroup"), &groups).map_or(cpus, |quota| cpus.min(quota)).max(1)
}

fn quota(root: &Path, groups: &str) -> Option<usize> {
    let ratio = |time: &str, period: &str| {
        let period = period.trim().parse().ok().filter(|&period| period > 0)?;
        Some(time.trim().parse::<usize>().ok()?.div_ceil(period))
    };
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        if controllers.is_empty() {
            let limits = levels.filter_map(|level| fs::read_to_string(root.join(level).join("cpu.max")).ok());
            limits.filter_map(|limit| limit.split_once(' ').and_then(|(time, period)| ratio(time, period))).min()
        } else if controllers.split(',').any(|controller| controller == "cpu") {
            let read = |level: &Path, name| fs::read_to_string(root.join("cpu").join(level).join(name)).ok();
            levels
                .filter_map(|level| ratio(&read(level, "cpu.cfs_quota_us")?, &read(level, "cpu.cfs_period_us")?))
                .min()
        } else {
            None
        }
    };
    groups.lines().filter_map(of_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_have_ranges() {
        assert_eq!(parse_list("0-2,8\n"), Some(vec![0, 1, 2, 8]));
        assert_eq!(["", "3-1", "a", "0-99999999"].map(parse_list), [None, None, None, None]);
    }

    #[test]
    fn the_tightest_quota_above_a_group_counts() {
        let root = std::env::temp_dir().join(format!("tercet-cgroup-{}", std::process::id()));
        for (file, text) in [
            ("a/cpu.max", "250000 100000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/c/cpu.cfs_quota_us", "200000\n"),
            ("cpu/c/cpu.cfs_period_us", "100000\n"),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        let found = ["0::/a/b", "2:cpu,cpuacct:/c\n1:memory:/a", "1:cpu:/\n0::/"].map(|groups| quota(&root, groups));
        fs::remove_dir_all(&root).unwrap();
        assert_eq!(found, [Some(3), Some(2), None]);
    }
}
