//! The clock that all processes of a node share.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_getres, clock_gettime};

/// By how many nanoseconds this process's time namespace is ahead of the node.
fn namespace_offset() -> Option<i128> {
    // The offsets are those of the namespace that children get.
    let [own, childrens] =
        ["time", "time_for_children"].map(|name| fs::read_link(format!("/proc/self/ns/{name}")).ok());
    let offsets = fs::read_to_string("/proc/self/timens_offsets").ok().filter(|_| own == childrens)?;
    let mut numbers = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?.split_whitespace();
    let mut next = || numbers.next()?.parse::<i128>().ok();
    Some(next()? * 1_000_000_000 + next()?)
}

/// The time since the node started, in whichever time namespace.
pub fn now() -> Duration {
    #[cfg(test)]
    if let Some(thread) = super::virtual_time::current() {
        return thread.now();
    }
    static OFFSET: LazyLock<Option<i128>> = LazyLock::new(|| namespace_offset().filter(|&offset| offset != 0));
    let (offset, time) = (*OFFSET, Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default());
    offset.map_or(time, |offset| Duration::from_nanos((time.as_nanos() as i128 - offset) as u64))
}

pub fn resolution() -> Duration {
    clock_getres(ClockId::Monotonic).try_into().unwrap_or_default()
}
