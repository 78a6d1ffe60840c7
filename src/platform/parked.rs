//! Whether this process's other threads will act by themselves.

use std::path::Path;

use rustix::thread::{Pid, gettid};

/// Whether another thread, whose id is not `ignored`, runs or sleeps for a set time.
pub fn has_busy_thread(ignored: &[Pid]) -> bool {
    #[cfg(test)]
    if super::virtual_time::current().is_some() {
        return false;
    }
    let ignored: Vec<_> = ignored.iter().chain([&gettid()]).map(|id| id.as_raw_nonzero().to_string()).collect();
    let mut tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    tasks.any(|task| !ignored.iter().any(|id| task.file_name() == id.as_str()) && is_busy(&task.path()))
}

fn is_busy(task: &Path) -> bool {
    let [stat, call] = ["stat", "syscall"].map(|name| std::fs::read(task.join(name)).unwrap_or_default());
    let (stat, call) = (String::from_utf8_lossy(&stat), String::from_utf8_lossy(&call));
    let words: Vec<_> = call.split_whitespace().collect();
    let is_timed = match words.first().and_then(|number| number.parse().ok()) {
        Some(libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_pselect6) => true,
        Some(libc::SYS_futex) => words.get(4).is_some_and(|&timeout| timeout != "0x0"),
        _ => false,
    };
    is_timed || stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['R', 'D']))
}
