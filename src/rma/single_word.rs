//! Atomic operations on a member's memory that is one word, as a shared counter is. A first try takes no lock, so
//! it moves one cache line and waits for no process that has lost its core.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::spin::SpinLock;

const BYTES: usize = size_of::<u64>();

/// The aligned word that holds all of the memory. Its other bytes may be another member's, and keep their values.
#[derive(Clone, Copy)]
pub struct SingleWord<'a> {
    base: usize,
    /// Orders those whose first try has failed.
    queue: &'a SpinLock,
}

impl<'a> SingleWord<'a> {
    #[inline]
    pub fn holds(base: usize, bytes: usize) -> bool {
        (1..=BYTES - base % BYTES).contains(&bytes)
    }

    /// # Safety
    /// One word [holds](Self::holds) the memory at `base`, which stays mapped while the result is used.
    #[inline(always)]
    pub unsafe fn new(base: usize, queue: &'a SpinLock) -> Self {
        Self { base, queue }
    }

    /// Has `change` work on a copy of the memory, whose address it is given, until that can be put back undisturbed.
    #[inline(always)]
    pub fn update(self, mut change: impl FnMut(usize)) {
        if !self.try_update(&mut change) {
            self.update_in_turn(&mut change);
        }
    }

    /// One try. After a failure the memory is unchanged.
    #[inline(always)]
    pub fn try_update(self, change: impl FnOnce(usize)) -> bool {
        // SAFETY: the promise made to `new`.
        let word = unsafe { AtomicU64::from_ptr((self.base - self.base % BYTES) as *mut u64) };
        let before = word.load(Acquire);
        let mut after = before;
        change(&raw mut after as usize + self.base % BYTES);
        after == before || word.compare_exchange(before, after, SeqCst, Acquire).is_ok()
    }

    #[cold]
    fn update_in_turn(self, change: &mut dyn FnMut(usize)) {
        let _turn = self.queue.lock(|| ());
        while !self.try_update(&mut *change) {}
    }

    /// Adds an integer of `bytes` at `offset` in one step that cannot fail, if the processor has one for it.
    ///
    /// # Safety
    /// The integer lies in the memory, `operand` has as many bytes, and so has `result` for the old value.
    #[inline(always)]
    pub unsafe fn try_add(self, offset: usize, bytes: usize, operand: *const u8, result: Option<*mut u8>) -> bool {
        let target = self.base + offset;
        macro_rules! add {
            ($atomic:ty, $integer:ty) => {
                // SAFETY: the caller's promise, and the target is aligned.
                unsafe {
                    let amount = operand.cast::<$integer>().read_unaligned();
                    let before = <$atomic>::from_ptr(target as *mut $integer).fetch_add(amount, SeqCst);
                    result.inspect(|result| result.cast::<$integer>().write_unaligned(before));
                }
            };
        }
        match bytes {
            8 => add!(AtomicU64, u64),
            4 if target.is_multiple_of(4) => add!(AtomicU32, u32),
            _ => return false,
        }
        true
    }
}
