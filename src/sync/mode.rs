//! Whether several threads may be inside the engine at once.

use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

static NO: AtomicU8 = AtomicU8::new(0);
static YES: AtomicU8 = AtomicU8::new(1);
/// Points to a byte that says whether one thread has the engine to itself.
static ALONE: AtomicPtr<AtomicU8> = AtomicPtr::new(std::ptr::from_ref(&NO).cast_mut());

/// Whether several threads may be inside the engine at once.
#[inline(always)]
pub fn concurrent() -> bool {
    // SAFETY: only `follow` stores to it, and only references to statics.
    unsafe { &*ALONE.load(Relaxed) }.load(Relaxed) == 0
}

fn follow(alone: &'static AtomicU8) {
    ALONE.store(std::ptr::from_ref(alone).cast_mut(), Relaxed);
}

/// Drops the atomic instructions from every type of this module.
///
/// # Safety
/// Until [`allow_threads`] or `reset`, no two threads may use this module's types at the same time.
pub unsafe fn assume_one_thread() {
    follow(&YES);
}

/// Uses atomic instructions from the moment the process starts a second thread. Many programs that ask for
/// MPI_THREAD_MULTIPLE never do.
///
/// # Safety
/// If one thread has the engine to itself, it is this one, or is not using this module's types meanwhile.
pub unsafe fn allow_threads() {
    follow(crate::platform::thread::single_threaded_flag().unwrap_or(&NO));
}

/// # Safety
/// As for [`allow_threads`].
pub(super) unsafe fn assume_threads() {
    follow(&NO);
}
