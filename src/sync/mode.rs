//! Whether several threads may be inside the engine at once.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering::Relaxed};

static NO: AtomicU8 = AtomicU8::new(0);
static YES: AtomicU8 = AtomicU8::new(1);
/// Points to a byte that says whether one thread has the engine to itself.
static ALONE: AtomicPtr<AtomicU8> = AtomicPtr::new(std::ptr::from_ref(&NO).cast_mut());

/// Whether the program has promised to call from one thread at a time.
static IS_PROMISED: AtomicBool = AtomicBool::new(false);

/// Whether several threads may be inside the engine at once.
#[inline(always)]
pub fn concurrent() -> bool {
    // SAFETY: only `follow` stores to it, and only references to statics.
    unsafe { &*ALONE.load(Relaxed) }.load(Relaxed) == 0
}

/// Whether the program has promised to call from one thread at a time.
#[inline(always)]
pub fn is_serial() -> bool {
    IS_PROMISED.load(Relaxed)
}

/// Whether several of the program's own threads may be inside at once.
#[inline(always)]
pub fn is_threaded() -> bool {
    concurrent() && !is_serial()
}

/// Lets a thread of Tercet's use this module's types beside the program, once it has synchronised with this call.
#[inline(always)]
pub fn admit_helper() {
    if !concurrent() {
        follow(&NO);
    }
}

/// Undoes [`admit_helper`].
///
/// # Safety
/// The helper has done with this module's types, until it is admitted again.
#[inline(always)]
pub unsafe fn exclude_helper() {
    if is_serial() {
        follow(&YES);
    }
}

#[inline(always)]
fn follow(alone: &'static AtomicU8) {
    ALONE.store(std::ptr::from_ref(alone).cast_mut(), Relaxed);
}

/// Drops the atomic instructions from every type of this module.
///
/// # Safety
/// Until [`allow_threads`] or `reset`, no two threads may use this module's types at the same time.
pub unsafe fn assume_one_thread() {
    IS_PROMISED.store(true, Relaxed);
    follow(&YES);
}

/// Uses atomic instructions from the moment the process starts a second thread. Many programs that ask for
/// MPI_THREAD_MULTIPLE never do.
///
/// # Safety
/// If one thread has the engine to itself, it is this one, or is not using this module's types meanwhile.
pub unsafe fn allow_threads() {
    IS_PROMISED.store(false, Relaxed);
    follow(crate::platform::thread::single_threaded_flag().unwrap_or(&NO));
}

/// # Safety
/// As for [`allow_threads`].
pub(super) unsafe fn assume_threads() {
    IS_PROMISED.store(false, Relaxed);
    follow(&NO);
}
