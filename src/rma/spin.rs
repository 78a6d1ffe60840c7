//! Short waits on other processes, which cannot use the progress engine because a lock is held across them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Spins at first, and then lets a process that lost its core finish.
pub struct Backoff {
    spins_left: u32,
}

impl Backoff {
    /// A few microseconds.
    pub const SHORT: Self = Self { spins_left: 128 };
    /// For a process that is known to be at work.
    pub const LONG: Self = Self { spins_left: 2048 };

    #[inline]
    pub fn pause(&mut self) {
        if self.spins_left > 0 {
            self.spins_left -= 1;
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}

/// A lock between processes; zeroed memory is an open one.
#[derive(Default)]
#[repr(transparent)]
pub struct SpinLock(AtomicBool);

pub struct SpinGuard<'a>(&'a SpinLock);

impl SpinLock {
    #[inline]
    pub fn try_lock(&self) -> Option<SpinGuard<'_>> {
        (!self.0.swap(true, Acquire)).then(|| SpinGuard(self))
    }

    /// Calls `meanwhile` for as long as it has to wait.
    #[inline]
    pub fn lock(&self, meanwhile: impl Fn()) -> SpinGuard<'_> {
        self.try_lock().unwrap_or_else(|| self.lock_contended(&meanwhile))
    }

    #[cold]
    fn lock_contended(&self, meanwhile: &dyn Fn()) -> SpinGuard<'_> {
        let mut backoff = Backoff::SHORT;
        loop {
            meanwhile();
            backoff.pause();
            if !self.0.load(Relaxed)
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
        }
    }
}

impl Drop for SpinGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.0.store(false, Release);
    }
}
