//! Short waits on other processes, which cannot use the progress engine because a lock is held across them.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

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
        self.pause_for(1);
    }

    #[inline]
    fn pause_for(&mut self, spins: u32) {
        if self.spins_left >= spins {
            self.spins_left -= spins;
            (0..spins).for_each(|_| spin_loop());
        } else {
            std::thread::yield_now();
        }
    }
}

/// A lock between processes; zeroed memory is an open one.
///
/// Waiters get it in the order of their coming. The first of them keeps newcomers out only while it runs: a lock that
/// was kept for a process without a core would stand idle.
#[derive(Default)]
#[repr(C, align(64))]
pub struct SpinLock {
    is_held: AtomicBool,
    /// Set while the first waiter spins.
    is_reserved: AtomicBool,
    tickets: AtomicU32,
    /// The first waiter's ticket.
    serving: AtomicU32,
}

/// One lock, and any that follow it.
pub struct SpinGuard<'a>(&'a SpinLock, &'a [SpinLock]);

impl SpinLock {
    #[inline(always)]
    pub fn try_lock(&self) -> Option<SpinGuard<'_>> {
        // Reading first would fetch the cache line twice.
        if self.is_held.swap(true, Acquire) {
            return None;
        }
        let guard = SpinGuard(self, &[]);
        if self.is_reserved.load(Relaxed) { None } else { Some(guard) }
    }

    pub fn try_lock_all(locks: &[Self]) -> Option<SpinGuard<'_>> {
        let taken = locks.iter().map_while(Self::try_lock).map(std::mem::forget).count();
        locks[..taken].split_first().map(|(first, rest)| SpinGuard(first, rest)).filter(|_| taken == locks.len())
    }

    /// Calls `meanwhile` for as long as it has to wait.
    #[inline(always)]
    pub fn lock(&self, meanwhile: impl Fn()) -> SpinGuard<'_> {
        self.try_lock().unwrap_or_else(|| self.queue(&meanwhile))
    }

    /// Takes them in order, so that parts of one array never wait for each other in a circle.
    #[inline(always)]
    pub fn lock_all(locks: &[Self], meanwhile: impl Fn()) -> SpinGuard<'_> {
        let (first, rest) = locks.split_first().expect("there is a lock");
        let mut guard = first.lock(&meanwhile);
        rest.iter().for_each(|lock| std::mem::forget(lock.lock(&meanwhile)));
        guard.1 = rest;
        guard
    }

    #[cold]
    fn queue(&self, meanwhile: &dyn Fn()) -> SpinGuard<'_> {
        let (ticket, mut backoff) = (self.tickets.fetch_add(1, Relaxed), Backoff::SHORT);
        // Those far behind look seldom, and so leave the cache line to the holder.
        while let ahead @ 1.. = ticket.wrapping_sub(self.serving.load(Acquire)) {
            meanwhile();
            backoff.pause_for(ahead);
        }
        let take = |_| {
            meanwhile();
            spin_loop();
            !self.is_held.load(Relaxed) && !self.is_held.swap(true, Acquire)
        };
        loop {
            self.is_reserved.store(true, Relaxed);
            let has_lock = (0..Backoff::SHORT.spins_left).any(take);
            self.is_reserved.store(false, Relaxed);
            if has_lock {
                self.serving.store(ticket.wrapping_add(1), Release);
                return SpinGuard(self, &[]);
            }
            std::thread::yield_now();
        }
    }
}

impl Drop for SpinGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(locks: &[SpinLock]) {
            locks.iter().for_each(|lock| lock.is_held.store(false, Release));
        }
        self.0.is_held.store(false, Release);
        if !self.1.is_empty() {
            release(self.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn waiters_are_served_in_order_even_as_the_tickets_wrap() {
        let start = u32::MAX - 2;
        let lock = &SpinLock { tickets: start.into(), serving: start.into(), ..SpinLock::default() };
        let order = &Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            let _held = lock.lock(|| ());
            for waiter in 0..6 {
                scope.spawn(move || (lock.lock(|| ()), order.lock().unwrap().push(waiter)).1);
                while lock.tickets.load(Relaxed) == start.wrapping_add(waiter) {
                    std::thread::yield_now();
                }
            }
        });
        assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_newcomer_leaves_the_lock_to_a_waiter_that_spins() {
        let lock = SpinLock { is_reserved: true.into(), ..SpinLock::default() };
        assert!(lock.try_lock().is_none() && !lock.is_held.load(Relaxed));
    }
}
