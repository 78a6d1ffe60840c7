//! A wait spins, then offers its core to others, then sleeps.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::cores::{Core, Cores};
use crate::config;
use crate::platform::clock;
#[cfg(test)]
use crate::platform::virtual_time;

/// Tens of microseconds: longer than a message takes, and short if the sender needs this very core.
const SPINNING_TURNS: u32 = 2048;
/// After these, a spin leaves its core's other hardware thread some time.
const EAGER_TURNS: u32 = 64;
/// A yield counts as at most this much polling, since the rest of its time went to others.
const LONGEST_POLL: Duration = Duration::from_micros(100);

/// Offers this core to another thread.
pub fn yield_now(cores: &Cores) {
    #[cfg(test)]
    if let Some(rank) = virtual_time::current() {
        return rank.pause();
    }
    let core = cores.current();
    core.visit(clock::now());
    yield_turn(cores, core);
}

#[inline]
fn yield_turn(cores: &Cores, core: &Core) {
    let ended = core.end_turn();
    std::thread::yield_now();
    let (current, now) = (cores.current(), clock::now());
    current.visit(now);
    if std::ptr::eq(core, current) {
        core.begin_turn(ended);
        cores.even_out(core, now);
    }
}

pub struct Pace {
    spinning_turns: u32,
    turns: u32,
    polled: Duration,
    last_yield: Option<Duration>,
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
            polled: Duration::ZERO,
            last_yield: None,
            has_slept: false,
            has_slept_through: false,
        }
    }

    #[inline(always)]
    pub fn restart(&mut self) {
        (self.turns, self.polled, self.last_yield, self.has_slept_through) = (0, Duration::ZERO, None, false);
    }

    /// Passes one idle turn; false when it is time to sleep.
    #[inline(always)]
    pub fn idle(&mut self, cores: &Cores) -> bool {
        #[cfg(test)]
        if virtual_time::current().is_some() {
            return false;
        }
        self.turns = self.turns.saturating_add(1);
        if self.turns > EAGER_TURNS {
            std::hint::spin_loop();
        }
        self.turns <= self.spinning_turns || self.yield_core(cores)
    }

    fn yield_core(&mut self, cores: &Cores) -> bool {
        let (core, now) = (cores.current(), clock::now());
        core.visit(now);
        self.polled += self.last_yield.replace(now).map_or(Duration::ZERO, |last| (now - last).min(LONGEST_POLL));
        if self.turns == u32::MAX
            || SCHEDULER.says_sleep()
            || self.polled >= Duration::from_micros(config::SPIN_MICROSECONDS.get())
        {
            self.turns = u32::MAX;
            return false;
        }
        let long_runs = core.long_runs();
        yield_turn(cores, core);
        SCHEDULER.note(core.long_runs() != long_runs);
        true
    }
}

/// Yielding is the quickest way to hand a core between ranks that all wait. But it gives a process that computes a
/// whole time slice, where a sleeper would be woken at once. So after such a slow yield, some waits go straight to sleep.
struct Scheduler {
    waits_without_yielding: AtomicU32,
    /// Doubles with each slow yield, and wears off with quick ones.
    penalty: AtomicU32,
}

static SCHEDULER: Scheduler = Scheduler { waits_without_yielding: AtomicU32::new(0), penalty: AtomicU32::new(0) };

impl Scheduler {
    const LONGEST_PENALTY: u32 = 2048;

    fn says_sleep(&self) -> bool {
        self.waits_without_yielding.fetch_update(Relaxed, Relaxed, |waits| waits.checked_sub(1)).is_ok()
    }

    fn note(&self, was_slow: bool) {
        let penalty = self.penalty.load(Relaxed);
        if was_slow {
            self.waits_without_yielding.store(penalty, Relaxed);
            self.penalty.store((2 * penalty + 32).min(Self::LONGEST_PENALTY), Relaxed);
        } else if penalty > 0 {
            self.penalty.store(penalty - 1, Relaxed);
        }
    }
}
