//! Telling whether a process that died of SIGKILL was killed for lack of memory.

use std::fs::read_to_string;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// The kernel's count of such kills, once it has been read.
#[derive(Default)]
pub struct Kills(Option<u64>);

/// The count of this process's control group, or else of the host.
fn count(read: impl Fn(&str) -> Option<String>) -> Option<u64> {
    let groups = read("/proc/self/cgroup").unwrap_or_default();
    let of_groups = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", path] => Some(format!("/sys/fs/cgroup{path}/memory.events")),
        [_, "memory", path] => Some(format!("/sys/fs/cgroup/memory{path}/memory.oom_control")),
        _ => None,
    });
    let count_in = |file: String| read(&file)?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
    of_groups.chain(["/proc/vmstat".into()]).find_map(count_in)
}

fn count_now() -> Option<u64> {
    count(|file| read_to_string(file).ok())
}

impl Kills {
    pub fn start(&mut self) {
        self.0 = self.0.or_else(count_now);
    }

    /// A wrapper script passes the signal on as a status.
    pub fn explain(&self, status: ExitStatus) -> bool {
        let was_killed = status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL);
        was_killed && self.0.is_some() && count_now() > self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_count_is_taken() {
        let in_groups = |groups: &str| {
            let files = [
                ("/proc/self/cgroup", groups),
                ("/sys/fs/cgroup/job/memory.events", "oom 9\noom_kill 2\n"),
                ("/sys/fs/cgroup/memory/job/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n"),
                ("/proc/vmstat", "pgfault 7\noom_kill 5\n"),
            ];
            count(|wanted| files.iter().find(|(name, _)| *name == wanted).map(|(_, text)| text.to_string()))
        };
        assert_eq!(["4:memory:/job\n0::/", "0::/job", "0::/"].map(in_groups), [1, 2, 5].map(Some));
    }
}
