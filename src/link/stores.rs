//! Chooses, ring by ring, whether long payloads are written through the cache or past it.
//!
//! Between cores that share a cache, ordinary stores win. Between cores that do not, each line has first to be taken
//! back from the reader, and writing straight to memory is twice as fast. A guest cannot see which of the two holds,
//! and its host may move it at any time, so the writer keeps measuring.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use super::copy::{CAN_BYPASS, LINE, Route};
use crate::datatype::Buffer;

/// Shorter parts do not repay the fence that ends a write past the cache.
const SHORTEST_BYPASSING: usize = 4 << 10;
const BYTES_BETWEEN_TIMINGS: usize = 512 << 10;
/// The other route is tried again after this many timings, or as many more as keep the loss to one part in this many.
const TIMINGS_BETWEEN_TRIALS: u32 = 64;
/// Memory bandwidth belongs to all ranks, and the reader pays too, so bypassing has to win clearly.
const MARGIN: f32 = 1.15;

pub struct Stores {
    may_bypass: bool,
    ring_bytes: usize,
    route: Route,
    bytes_until_timing: usize,
    /// A timing is the better of two parts, since an interrupt may spoil one. Costs are seconds per byte.
    first_cost: Option<f32>,
    /// What the other route cost when it was left; zero until it has been tried.
    other_cost: f32,
    timings: u32,
}

impl Stores {
    /// Where ranks are `crowded`, the reader may well run on the writer's core.
    pub fn new(ring_bytes: usize, crowded: bool) -> Self {
        Self {
            may_bypass: CAN_BYPASS && !crowded,
            ring_bytes,
            route: Route::Cached,
            bytes_until_timing: BYTES_BETWEEN_TIMINGS,
            first_cost: None,
            other_cost: 0.0,
            timings: 0,
        }
    }

    /// As [`Buffer::pack`], by the better route.
    ///
    /// # Safety
    /// As there.
    #[inline]
    pub unsafe fn pack(&mut self, data: &Buffer, offset: usize, to: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise, and only what starts a line bypasses the cache.
        let copy = |route: Route| unsafe { route.pack(data, offset, to, bytes) };
        if !self.may_bypass || bytes < SHORTEST_BYPASSING || !to.addr().is_multiple_of(LINE) {
            return copy(Route::Cached);
        }
        let began = self.is_timed(bytes).then(Instant::now);
        copy(self.route);
        if let Some(began) = began {
            fence(SeqCst);
            self.note(began.elapsed().as_secs_f32() / bytes as f32);
        }
    }

    fn is_timed(&mut self, bytes: usize) -> bool {
        let before = self.bytes_until_timing;
        self.bytes_until_timing = before.saturating_sub(bytes);
        before == 0
    }

    fn note(&mut self, cost: f32) {
        let Some(first) = self.first_cost.take() else { return self.first_cost = Some(cost) };
        let cost = cost.min(first) * if self.route == Route::Bypassing { MARGIN } else { 1.0 };
        (self.timings, self.bytes_until_timing) = (self.timings + 1, BYTES_BETWEEN_TIMINGS);
        let loss = (self.other_cost / cost - 1.0) * self.ring_bytes as f32 / BYTES_BETWEEN_TIMINGS as f32;
        if self.other_cost < cost || self.timings as f32 > TIMINGS_BETWEEN_TRIALS as f32 * loss.clamp(1.0, 8.0) {
            // A route shows its true cost only once it has been round the whole ring.
            (self.route, self.other_cost, self.timings) = (self.route.other(), cost, 0);
            self.bytes_until_timing = self.ring_bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 parts bypass the cache, where that costs 1 and the other route `cached_cost`.
    fn bypassing(stores: &mut Stores, cached_cost: f32) -> u32 {
        let part = |_| {
            let bypasses = stores.route == Route::Bypassing;
            if stores.is_timed(32 << 10) {
                stores.note(if bypasses { 1.0 } else { cached_cost });
            }
            u32::from(bypasses)
        };
        (0..10_000).map(part).sum()
    }

    #[test]
    fn the_choice_follows_the_costs_and_trials_are_rare() {
        let mut stores = Stores::new(128 << 10, false);
        assert!(bypassing(&mut stores, 2.0) > 9_800);
        assert!(bypassing(&mut stores, 0.5) < 750);
        assert!(bypassing(&mut stores, 1.1) < 150);
    }
}
