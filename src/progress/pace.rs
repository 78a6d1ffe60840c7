//! A wait spins, then offers its core to others, then sleeps.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::config;
#[cfg(test)]
use crate::platform::virtual_time;

/// Tens of microseconds: longer than a message takes, and short if the sender needs this very core.
const SPINNING_TURNS: u32 = 2048;
/// After these, a spin leaves its core's other hardware thread some time.
const EAGER_TURNS: u32 = 64;

/// Offers this core to another thread.
pub fn yield_now() {
    #[cfg(test)]
    if let Some(rank) = virtual_time::current() {
        return rank.pause();
    }
    std::thread::yield_now();
}

pub struct Pace {
    spinning_turns: u32,
    turns: u32,
    yielding_since: Option<Instant>,
    pub has_slept: bool,
    /// Nothing cut its last sleep short.
    pub has_slept_through: bool,
}

impl Pace {
    /// Where ranks are `oversubscribed`, the one being waited for probably wants this core.
    #[inline(always)]
    pub fn new(oversubscribed: bool) -> Self {
        Self {
            spinning_turns: if oversubscribed { 0 } else { SPINNING_TURNS },
            turns: 0,
            yielding_since: None,
            has_slept: false,
            has_slept_through: false,
        }
    }

    #[inline(always)]
    pub fn restart(&mut self) {
        (self.turns, self.yielding_since, self.has_slept_through) = (0, None, false);
    }

    /// Passes one idle turn; false when it is time to sleep.
    #[inline(always)]
    pub fn idle(&mut self) -> bool {
        #[cfg(test)]
        if virtual_time::current().is_some() {
            return false;
        }
        self.turns = self.turns.saturating_add(1);
        if self.turns > EAGER_TURNS {
            std::hint::spin_loop();
        }
        self.turns <= self.spinning_turns || self.yield_core()
    }

    fn yield_core(&mut self) -> bool {
        if self.turns == u32::MAX || SCHEDULER.says_sleep() {
            self.turns = u32::MAX;
            return false;
        }
        let before = Instant::now();
        if before - *self.yielding_since.get_or_insert(before) >= Duration::from_micros(config::SPIN_MICROSECONDS.get())
        {
            self.turns = u32::MAX;
            return false;
        }
        std::thread::yield_now();
        SCHEDULER.note(before.elapsed());
        true
    }
}

/// Yielding is the quickest way to hand a core between ranks that all wait. But it gives a process that computes a
/// whole time slice, where a sleeper would be woken at once. So after a slow yield, some waits go straight to sleep.
struct Scheduler {
    waits_without_yielding: AtomicU32,
    /// Doubles with each slow yield, and wears off with quick ones.
    penalty: AtomicU32,
}

static SCHEDULER: Scheduler = Scheduler { waits_without_yielding: AtomicU32::new(0), penalty: AtomicU32::new(0) };

impl Scheduler {
    const SLOW_YIELD: Duration = Duration::from_millis(1);
    const LONGEST_PENALTY: u32 = 2048;

    fn says_sleep(&self) -> bool {
        self.waits_without_yielding.fetch_update(Relaxed, Relaxed, |waits| waits.checked_sub(1)).is_ok()
    }

    fn note(&self, yielded: Duration) {
        let penalty = self.penalty.load(Relaxed);
        if yielded >= Self::SLOW_YIELD {
            self.waits_without_yielding.store(penalty, Relaxed);
            self.penalty.store((2 * penalty + 32).min(Self::LONGEST_PENALTY), Relaxed);
        } else if penalty > 0 {
            self.penalty.store(penalty - 1, Relaxed);
        }
    }
}
