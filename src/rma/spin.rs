//! Short waits on other processes, which cannot use the progress engine because a lock is held across them.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
use std::time::{Duration, Instant};

use crate::platform::process;

/// What this process leaves in a lock that it holds: its id, below a hash of the namespace that the id is from.
static HOLDER: AtomicUsize = AtomicUsize::new(usize::MAX);
/// A wait that has stood still for this long looks whether it waits for the dead.
const STANDSTILL: Duration = Duration::from_millis(50);
/// Between the further tries of a process that finds a lock taken. Together they are about a microsecond.
const SPINS_BEFORE_QUEUING: [u32; 2] = [12, 24];

/// Call before any lock is used.
pub fn name_this_process() {
    let namespace = process::pid_namespace().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    HOLDER.store((namespace as usize) << 32 | std::process::id() as usize, Relaxed);
}

fn is_dead(holder: usize) -> bool {
    holder >> 32 == HOLDER.load(Relaxed) >> 32 && holder != HOLDER.load(Relaxed) && !process::is_alive(holder as u32)
}

/// Spins at first, and then lets a process that lost its core finish.
pub struct Backoff {
    spins_left: u32,
    yielding_since: Option<Instant>,
}

impl Backoff {
    /// A few microseconds.
    pub const SHORT: Self = Self { spins_left: 128, yielding_since: None };
    /// For a process that is known to be at work.
    pub const LONG: Self = Self { spins_left: 2048, yielding_since: None };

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
            self.yielding_since.get_or_insert_with(Instant::now);
            std::thread::yield_now();
        }
    }

    /// True now and then, once the wait is long.
    #[inline]
    pub fn is_overdue(&mut self) -> bool {
        self.yielding_since.take_if(|since| since.elapsed() > STANDSTILL).is_some()
    }
}

/// A lock between processes; zeroed memory is an open one.
///
/// Waiters that have tried a few times get it in the order of their coming. The first of them keeps newcomers out
/// only while it runs: a lock that was kept for a process without a core would stand idle. A holder or a waiter that is
/// killed is passed over.
#[derive(Default)]
#[repr(C, align(64))]
pub struct SpinLock {
    /// Zero while it is open.
    holder: AtomicUsize,
    /// How often it was released, wrapping.
    releases: AtomicUsize,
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
        if !self.take_from(0) {
            return None;
        }
        let guard = SpinGuard(self, &[]);
        if self.is_reserved.load(Relaxed) { None } else { Some(guard) }
    }

    #[inline(always)]
    fn take_from(&self, holder: usize) -> bool {
        let is_taken = self.holder.compare_exchange(holder, HOLDER.load(Relaxed), Acquire, Relaxed).is_ok();
        // A reader that sees anything written under the lock also sees that it was taken.
        fence(Release);
        is_taken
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

    /// All of them or none, without a wait.
    #[inline(always)]
    pub fn try_lock_all(locks: &[Self]) -> Option<SpinGuard<'_>> {
        let (first, rest) = locks.split_first()?;
        let mut guard = first.try_lock()?;
        for (taken, lock) in rest.iter().enumerate() {
            std::mem::forget(lock.try_lock()?);
            guard.1 = &rest[..=taken];
        }
        Some(guard)
    }

    /// Whether nobody held any of the `locks` while `read` ran, if it did. Readers so write no cache line, and do not
    /// wait for each other.
    #[inline(always)]
    pub fn stay_open(locks: &[Self], read: impl FnOnce()) -> bool {
        let releases = || {
            let add = |sum: usize, lock: &Self| {
                (lock.holder.load(Acquire) == 0).then(|| sum.wrapping_add(lock.releases.load(Acquire)))
            };
            locks.iter().try_fold(0, add)
        };
        let Some(before) = releases() else { return false };
        read();
        fence(Acquire);
        releases() == Some(before)
    }

    #[inline(always)]
    fn release(&self) {
        self.releases.store(self.releases.load(Relaxed).wrapping_add(1), Release);
        self.holder.store(0, Release);
    }

    #[cold]
    fn queue(&self, meanwhile: &dyn Fn()) -> SpinGuard<'_> {
        // A queue costs each holder several more moves of the line, which would keep it from ever emptying.
        for spins in SPINS_BEFORE_QUEUING {
            (0..spins).for_each(|_| spin_loop());
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        let (ticket, mut backoff) = (self.tickets.fetch_add(1, Relaxed), Backoff::SHORT);
        // Those far behind look seldom, and so leave the cache line to the holder.
        let mut last_ahead = 0;
        while let ahead @ 1.. = ticket.wrapping_sub(self.serving.load(Acquire)) as i32 {
            meanwhile();
            backoff.pause_for(ahead as u32);
            // The tickets only make it fair, so nothing is lost if the first waiter is merely slow.
            if backoff.is_overdue() && std::mem::replace(&mut last_ahead, ahead) == ahead {
                break;
            }
        }
        let take = |_| {
            meanwhile();
            spin_loop();
            self.holder.load(Relaxed) == 0 && self.take_from(0)
        };
        loop {
            self.is_reserved.store(true, Relaxed);
            let has_lock = (0..Backoff::SHORT.spins_left).any(take);
            self.is_reserved.store(false, Relaxed);
            let holder = self.holder.load(Relaxed);
            if has_lock || (backoff.is_overdue() && is_dead(holder) && self.take_from(holder)) {
                if ticket.wrapping_sub(self.serving.load(Relaxed)) as i32 >= 0 {
                    self.serving.store(ticket.wrapping_add(1), Release);
                }
                return SpinGuard(self, &[]);
            }
            backoff.pause_for(u32::MAX);
        }
    }
}

impl Drop for SpinGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn release(locks: &[SpinLock]) {
            locks.iter().for_each(SpinLock::release);
        }
        self.0.release();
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
        let (order, began) = (&Mutex::new(Vec::new()), Instant::now());
        std::thread::scope(|scope| {
            let _held = lock.lock(|| ());
            for waiter in 0..6 {
                scope.spawn(move || (lock.lock(|| ()), order.lock().unwrap().push(waiter)).1);
                while lock.tickets.load(Relaxed) == start.wrapping_add(waiter) {
                    std::thread::yield_now();
                }
            }
        });
        assert!(*order.lock().unwrap() == [0, 1, 2, 3, 4, 5] || began.elapsed() > STANDSTILL);
    }

    #[test]
    fn a_reader_notices_every_holder() {
        let locks = &[SpinLock::default(), SpinLock::default()];
        assert!(SpinLock::stay_open(locks, || ()));
        assert!(!SpinLock::stay_open(locks, || drop(locks[1].lock(|| ()))));
        let mut held = None;
        assert!(!SpinLock::stay_open(locks, || held = locks[0].try_lock()));
        assert!(!SpinLock::stay_open(locks, || panic!("it is held")) && SpinLock::stay_open(&locks[1..], || ()));
    }

    #[test]
    fn a_failed_try_for_several_keeps_none() {
        let locks = &[(); 4].map(|()| SpinLock::default());
        let held = locks[2].try_lock();
        assert!(SpinLock::try_lock_all(locks).is_none());
        drop(held);
        let all = SpinLock::try_lock_all(locks);
        assert!(all.is_some() && locks.iter().all(|lock| lock.try_lock().is_none()));
        drop(all);
        assert!(SpinLock::stay_open(locks, || ()));
    }

    #[test]
    fn a_newcomer_leaves_the_lock_to_a_waiter_that_spins() {
        let lock = SpinLock { is_reserved: true.into(), ..SpinLock::default() };
        assert!(lock.try_lock().is_none() && lock.holder.load(Relaxed) == 0);
    }

    #[test]
    fn a_dead_holder_and_a_dead_waiter_are_passed_over() {
        name_this_process();
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let holder = HOLDER.load(Relaxed) >> 32 << 32 | child.id() as usize;
        let lock =
            SpinLock { holder: holder.into(), is_reserved: true.into(), tickets: 1.into(), ..SpinLock::default() };
        drop(lock.lock(|| ()));
        assert!(lock.try_lock().is_some() && lock.serving.load(Relaxed) == 2);
    }
}
