//! Locks and counted references that cost no locked instruction unless threads may call MPI at once.
//!
//! Tercet's own helper threads must use the standard library's types instead: the program's thread level
//! says nothing about them.

mod counter;
mod lock;
mod pool;
mod process_lock;
mod shared;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use counter::Counter;
pub use lock::{Guard, Lock};
pub use process_lock::ProcessLock;
pub use shared::Shared;

static CONCURRENT: AtomicBool = AtomicBool::new(true);

/// Whether several threads may be inside the engine at once.
#[inline(always)]
pub fn concurrent() -> bool {
    CONCURRENT.load(Relaxed)
}

/// Drops the atomic instructions from every type of this module.
///
/// # Safety
/// Until [`allow_threads`], no two threads may use this module's types at the same time.
pub unsafe fn assume_one_thread() {
    CONCURRENT.store(false, Relaxed);
}

/// Brings the atomic instructions back.
pub fn allow_threads() {
    pool::empty();
    CONCURRENT.store(true, Relaxed);
}
