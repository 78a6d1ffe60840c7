//! Chooses, ring by ring, whether long payloads are written through the cache or past it.
//!
//! Between cores that share a cache, ordinary stores win. Between cores that do not, each line has first to be taken
//! back from the reader, and writing straight to memory is twice as fast. A guest cannot see which of the two holds,
//! and its host may move it at any time, so the writer keeps measuring.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use super::copy::{CAN_BYPASS, Route};

/// Shorter parts do not repay the fence that ends a write past the cache.
const SHORTEST_BYPASSING: usize = 4 << 10;
/// Parts from one trial of the other route to the next; the gap doubles while the choice is confirmed.
const SHORTEST_GAP: u32 = 4;
const LONGEST_GAP: u32 = 256;
/// Memory bandwidth belongs to all ranks, so bypassing has to win clearly.
const MARGIN: f32 = 1.5;

pub struct Stores {
    may_bypass: bool,
    route: Route,
    gap: u32,
    parts_until_trial: u32,
    /// Seconds per byte of the part before the trial.
    usual_cost: f32,
    /// The last trial was won by the other route. One is not enough: an interrupt may have decided it.
    is_doubted: bool,
}

impl Stores {
    /// Where ranks are `crowded`, the reader may well run on the writer's core.
    pub fn new(crowded: bool) -> Self {
        let may_bypass = CAN_BYPASS && !crowded;
        // The first parts fault their pages in.
        Self {
            may_bypass,
            route: Route::Cached,
            gap: SHORTEST_GAP,
            parts_until_trial: 32,
            usual_cost: 0.0,
            is_doubted: false,
        }
    }

    /// Has `copy` write a part of `bytes` by the route that it is given.
    #[inline]
    pub fn write(&mut self, bytes: usize, copy: impl FnOnce(Route)) {
        if !self.may_bypass || bytes < SHORTEST_BYPASSING {
            return copy(Route::Cached);
        }
        self.parts_until_trial -= 1;
        let began = (self.parts_until_trial < 2).then(Instant::now);
        copy(self.next_route());
        if let Some(began) = began {
            fence(SeqCst);
            self.note(began.elapsed().as_secs_f32() / bytes as f32);
        }
    }

    fn next_route(&self) -> Route {
        if self.parts_until_trial == 0 { self.route.other() } else { self.route }
    }

    fn note(&mut self, cost: f32) {
        if self.parts_until_trial > 0 {
            return self.usual_cost = cost;
        }
        let other_won = match self.route {
            Route::Cached => cost * MARGIN < self.usual_cost,
            Route::Bypassing => cost < self.usual_cost * MARGIN,
        };
        if other_won && self.is_doubted {
            self.route = self.route.other();
        }
        self.is_doubted = other_won && !self.is_doubted;
        self.gap = if other_won { SHORTEST_GAP } else { (2 * self.gap).min(LONGEST_GAP) };
        self.parts_until_trial = self.gap;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `parts` bypass the cache, where that costs 1 and the other route `cached_cost`.
    fn bypassing(stores: &mut Stores, parts: u32, cached_cost: f32) -> u32 {
        let part = |_| {
            stores.parts_until_trial -= 1;
            let bypasses = stores.next_route() == Route::Bypassing;
            if stores.parts_until_trial < 2 {
                stores.note(if bypasses { 1.0 } else { cached_cost });
            }
            u32::from(bypasses)
        };
        (0..parts).map(part).sum()
    }

    #[test]
    fn the_choice_follows_the_costs_and_trials_become_rare() {
        let mut stores = Stores::new(false);
        assert!(bypassing(&mut stores, 10_000, 2.0) > 9_900);
        assert!(bypassing(&mut stores, 10_000, 0.5) < 350);
        assert!(bypassing(&mut stores, 10_000, 1.1) < 50);
    }
}
