//! Locks and counted references that cost no locked instruction unless threads may call MPI at once.
//!
//! Tercet's own helper threads must use the standard library's types instead: the program's thread level
//! says nothing about them.

mod counter;
mod lock;
mod pool;
mod process_lock;
mod shared;

use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

pub use counter::Counter;
pub use lock::{Guard, Lock};
pub use process_lock::ProcessLock;
pub use shared::Shared;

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
/// Until [`allow_threads`] or [`reset`], no two threads may use this module's types at the same time.
pub unsafe fn assume_one_thread() {
    follow(&YES);
}

/// Uses atomic instructions from the moment the process starts a second thread. Many programs that ask for
/// MPI_THREAD_MULTIPLE never do.
pub fn allow_threads() {
    follow(crate::platform::thread::single_threaded_flag().unwrap_or(&NO));
}

/// Always uses atomic instructions again, and frees the memory kept for one thread.
///
/// # Safety
/// No other thread may be in this function, or be the one thread that has the engine to itself.
pub unsafe fn reset() {
    follow(&NO);
    // SAFETY: the caller's promise.
    unsafe { pool::empty() };
}
