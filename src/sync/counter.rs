use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// A wrapping count that any thread inside the engine may change.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub const fn new(value: u64) -> Self {
        Self(AtomicU64::new(value))
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// Returns the value from before.
    #[inline(always)]
    pub fn add(&self, amount: u64) -> u64 {
        if super::concurrent() {
            return self.0.fetch_add(amount, AcqRel);
        }
        let before = self.0.load(Relaxed);
        self.0.store(before.wrapping_add(amount), Relaxed);
        before
    }

    /// Returns the value from before.
    #[inline(always)]
    pub fn subtract(&self, amount: u64) -> u64 {
        self.add(amount.wrapping_neg())
    }
}
