use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A mutex for short critical sections: never held across a wait, an `await` or a user's callback.
pub type Lock<T> = SpinLock<T, false>;
/// The same for what Tercet's own threads use too, at any thread level.
pub type AtomicLock<T> = SpinLock<T, true>;

#[derive(Default)]
pub struct SpinLock<T, const IS_ATOMIC: bool> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `held` admits one guard at a time, and only a guard reaches the value.
unsafe impl<T: Send, const IS_ATOMIC: bool> Sync for SpinLock<T, IS_ATOMIC> {}

/// Not `Send`, so that the compiler refuses a task that holds one across an `await`.
pub struct Guard<'a, T, const IS_ATOMIC: bool = false>(&'a SpinLock<T, IS_ATOMIC>, PhantomData<*mut T>);

impl<T, const IS_ATOMIC: bool> SpinLock<T, IS_ATOMIC> {
    pub const fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T, IS_ATOMIC>> {
        if !IS_ATOMIC && self.held.load(Relaxed) {
            return None;
        }
        if !IS_ATOMIC && !super::concurrent() {
            self.held.store(true, Relaxed);
        } else if self.held.swap(true, Acquire) {
            return None;
        }
        Some(Guard(self, PhantomData))
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T, IS_ATOMIC> {
        match self.try_lock() {
            Some(guard) => guard,
            None => self.lock_contended(),
        }
    }

    #[cold]
    fn lock_contended(&self) -> Guard<'_, T, IS_ATOMIC> {
        const SPINS_BEFORE_YIELD: u32 = 64;
        assert!(
            IS_ATOMIC || super::concurrent(),
            "MPI was entered twice at once, but not initialised with MPI_THREAD_MULTIPLE"
        );
        loop {
            for _ in 0..SPINS_BEFORE_YIELD {
                if !self.held.load(Relaxed)
                    && let Some(guard) = self.try_lock()
                {
                    return guard;
                }
                std::hint::spin_loop();
            }
            std::thread::yield_now();
        }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T, const IS_ATOMIC: bool> Deref for Guard<'_, T, IS_ATOMIC> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the lock's only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T, const IS_ATOMIC: bool> DerefMut for Guard<'_, T, IS_ATOMIC> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the lock's only guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T, const IS_ATOMIC: bool> Drop for Guard<'_, T, IS_ATOMIC> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.held.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_take_turns() {
        let total = Lock::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..10_000).for_each(|_| *total.lock() += 1));
            }
        });
        assert_eq!(total.into_inner(), 40_000);
    }
}
