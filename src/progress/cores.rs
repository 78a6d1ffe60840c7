//! What the ranks of a node know together about each of its cores.
//!
//! A yield takes long if one process keeps the core for a time slice, but also if many ranks each take a short turn.
//! Only the first is a reason to sleep, so ranks note when they come by.
//!
//! They also count each other's turns. The kernel leaves processes that all yield spread unevenly for long, and every
//! step of theirs then waits for the fullest core.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::platform::cpus::{self, CpuSet};

const LONG_RUN: Duration = Duration::from_millis(1);
/// How long a core's count takes to be trusted, after a long run or a move.
const SETTLING: Duration = Duration::from_millis(4);
/// What one rank counts in a core's `crowd`.
const ONE_RANK: u32 = 64;

/// All zeroes at first. Cores with higher numbers share those of others.
#[repr(transparent)]
pub struct Cores([CachePadded<Core>; 1024]);

#[derive(Default)]
#[repr(C)]
pub struct Core {
    /// In nanoseconds of the node's clock.
    last_visit: AtomicU64,
    long_runs: AtomicU32,
    turns: AtomicU32,
    /// How many ranks take turns on it, as a moving average.
    crowd: AtomicU32,
    unsettled_until: AtomicU64,
    next_comparison: AtomicU64,
}

fn time_of(word: &AtomicU64) -> Duration {
    Duration::from_nanos(word.load(Relaxed))
}

fn set_time(word: &AtomicU64, time: Duration) {
    word.store(time.as_nanos() as u64, Relaxed);
}

impl Cores {
    /// The calling thread's.
    pub fn current(&self) -> &Core {
        self.of(rustix::thread::sched_getcpu() as u32)
    }

    fn of(&self, cpu: u32) -> &Core {
        &self.0[cpu as usize % self.0.len()]
    }

    /// Now and then moves the caller from its `own` core to one where fewer ranks take turns.
    #[inline]
    pub fn even_out(&self, own: &Core, now: Duration) {
        if now >= time_of(&own.next_comparison) && own.crowd.load(Relaxed) > 2 * ONE_RANK {
            set_time(&own.next_comparison, now + SETTLING);
            let allowed = cpus::allowed(0);
            // Where the kernel refuses, the rank merely stays.
            _ = self.choose_emptier(own, &allowed, now).map(|cpu| cpus::move_to(cpu, &allowed));
        }
    }

    /// A core without recent turns may be busy with anything, and is left to the kernel.
    #[cold]
    fn choose_emptier(&self, own: &Core, allowed: &CpuSet, now: Duration) -> Option<u32> {
        let is_known =
            |core: &Core| now >= time_of(&core.unsettled_until) && now < time_of(&core.last_visit) + LONG_RUN;
        let known = allowed.iter().filter(|&&cpu| is_known(self.of(cpu)));
        let (crowd, cpu) = known.map(|&cpu| (self.of(cpu).crowd.load(Relaxed), cpu)).min()?;
        (is_known(own) && crowd + 3 * ONE_RANK / 2 < own.crowd.load(Relaxed)).then(|| {
            [own, self.of(cpu)].iter().for_each(|core| set_time(&core.unsettled_until, now + SETTLING));
            cpu
        })
    }
}

impl Core {
    /// Notes that a waiting rank has the core `now`.
    pub fn visit(&self, now: Duration) {
        if now >= time_of(&self.last_visit) + LONG_RUN {
            self.long_runs.fetch_add(1, Relaxed);
            set_time(&self.unsettled_until, now + SETTLING);
        }
        set_time(&self.last_visit, now);
    }

    /// Notes that a rank yields. Only one runs on a core at a time, so plain stores do.
    pub fn end_turn(&self) -> u32 {
        let turns = self.turns.load(Relaxed);
        self.turns.store(turns.wrapping_add(1), Relaxed);
        turns
    }

    /// Notes that the rank which got this from [`Core::end_turn`] is back.
    pub fn begin_turn(&self, ended: u32) {
        let (ranks, crowd) = (self.turns.load(Relaxed).wrapping_sub(ended), self.crowd.load(Relaxed));
        self.crowd.store((15 * crowd + ONE_RANK * ranks.min(1 << 16)) / 16, Relaxed);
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
    fn one_rank_leaves_a_core_with_two_more_than_a_settled_one() {
        let cores = Box::new(Cores(std::array::from_fn(|_| CachePadded::default())));
        let (allowed, mut now) = (CpuSet::from([0, 1, 2]), Duration::from_secs(1));
        let mut choice_after = |ranks: [usize; 2], rounds| {
            for _ in 0..rounds {
                now += SETTLING / 100;
                for (core, ranks) in cores.0.iter().zip(ranks) {
                    let ended: Vec<_> = (0..ranks).map(|_| core.end_turn()).collect();
                    core.begin_turn(ended[0]);
                    core.visit(now);
                }
            }
            cores.choose_emptier(cores.of(0), &allowed, now)
        };
        assert_eq!(choice_after([5, 3], 90), None);
        assert_eq!(choice_after([5, 3], 20), Some(1));
        assert_eq!(choice_after([5, 3], 20), None);
        assert_eq!(choice_after([5, 4], 200), None);
    }

    #[test]
    fn many_short_turns_are_no_long_run() {
        let core = Core::default();
        (1..100).for_each(|turn| core.visit(turn * LONG_RUN / 4));
        assert_eq!(core.long_runs(), 0);
        core.visit(27 * LONG_RUN);
        assert_eq!(core.long_runs(), 1);
    }
}
