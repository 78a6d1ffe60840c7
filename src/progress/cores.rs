//! What the ranks of a node know together about each of its cores.
//!
//! A yield takes long if one process keeps the core for a time slice, but also if many ranks each take a short turn.
//! Only the first is a reason to sleep, so ranks note when they come by.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;

const LONG_RUN: Duration = Duration::from_millis(1);

/// All zeroes at first. Cores with higher numbers share those of others.
#[repr(transparent)]
pub struct Cores([CachePadded<Core>; 1024]);

#[derive(Default)]
#[repr(C)]
pub struct Core {
    /// In nanoseconds of the node's clock.
    last_visit: AtomicU64,
    long_runs: AtomicU32,
}

impl Cores {
    /// The calling thread's.
    pub fn current(&self) -> &Core {
        &self.0[rustix::thread::sched_getcpu() % self.0.len()]
    }
}

impl Core {
    /// Notes that a waiting rank has the core `now`.
    pub fn visit(&self, now: Duration) {
        if now >= Duration::from_nanos(self.last_visit.load(Relaxed)) + LONG_RUN {
            self.long_runs.fetch_add(1, Relaxed);
        }
        self.last_visit.store(now.as_nanos() as u64, Relaxed);
    }

    /// Counts up whenever no waiting rank has had it for long.
    pub fn long_runs(&self) -> u32 {
        self.long_runs.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_short_turns_are_no_long_run() {
        let core = Core::default();
        (1..100).for_each(|turn| core.visit(turn * LONG_RUN / 4));
        assert_eq!(core.long_runs(), 0);
        core.visit(27 * LONG_RUN);
        assert_eq!(core.long_runs(), 1);
    }
}
