//! A wait spins, then offers its core to others, then sleeps.

use std::time::{Duration, Instant};

use crate::config;

/// Tens of microseconds: longer than a message takes, and short if the sender needs this very core.
const SPINNING_TURNS: u32 = 4096;
const YIELDS_BETWEEN_CLOCK_READINGS: u32 = 8;

pub struct Pace {
    spinning_turns: u32,
    turns: u32,
    yielding_since: Option<Instant>,
}

impl Pace {
    /// Where ranks are `crowded`, the one being waited for probably wants this core.
    #[inline(always)]
    pub fn new(crowded: bool) -> Self {
        Self { spinning_turns: if crowded { 0 } else { SPINNING_TURNS }, turns: 0, yielding_since: None }
    }

    #[inline(always)]
    pub fn restart(&mut self) {
        (self.turns, self.yielding_since) = (0, None);
    }

    /// Passes one idle turn; false when it is time to sleep.
    #[inline(always)]
    pub fn idle(&mut self) -> bool {
        self.turns = self.turns.saturating_add(1);
        self.turns <= self.spinning_turns || self.offer_core()
    }

    fn offer_core(&mut self) -> bool {
        if self.turns == u32::MAX || self.turns.is_multiple_of(YIELDS_BETWEEN_CLOCK_READINGS) {
            let patience = Duration::from_micros(config::SPIN_MICROSECONDS.get());
            if self.yielding_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                self.turns = u32::MAX;
                return false;
            }
        }
        std::thread::yield_now();
        true
    }
}
