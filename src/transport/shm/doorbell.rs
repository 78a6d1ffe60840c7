//! The handshake that lets a process sleep without missing news.
//!
//! The sleeper arms the doorbell, fences, looks for news once more, and sleeps on the armed value.
//! The other side publishes its news, fences, and rings. One of the two must see the other's write.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};

use super::primitives::AtomicU32;

/// Odd while armed. Ringing counts up, so that one thread's arming cannot hide a ring from another.
#[repr(transparent)]
pub struct Doorbell(pub AtomicU32);

impl Doorbell {
    /// Returns the value to sleep on.
    pub fn arm(&self) -> u32 {
        self.0.fetch_or(1, AcqRel) | 1
    }

    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        self.0.load(Relaxed) & 1 == 1
    }

    /// Returns whether the caller has to wake the sleepers.
    #[inline(always)]
    pub fn ring(&self) -> bool {
        let value = self.0.load(Relaxed);
        value & 1 == 1 && self.0.compare_exchange(value, value.wrapping_add(1), Release, Relaxed).is_ok()
    }
}
