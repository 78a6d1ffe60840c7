//! Locks and counted references that cost no locked instruction unless threads may call MPI at once.
//!
//! The program's thread level says nothing about Tercet's own threads. They must use `AtomicLock` or the standard
//! library's types instead, or be admitted.

mod counter;
mod lock;
mod mode;
mod pool;
mod process_lock;
mod shared;

pub use counter::Counter;
pub use lock::{AtomicLock, Guard, Lock};
pub use mode::{admit_helper, allow_threads, assume_one_thread, concurrent, exclude_helper, is_serial, is_threaded};
pub use process_lock::ProcessLock;
pub use shared::Shared;

/// Always uses atomic instructions again, and frees the memory kept for one thread.
///
/// # Safety
/// No other thread may be in this function, or be the one thread that has the engine to itself.
pub unsafe fn reset() {
    // SAFETY: the caller's promise.
    unsafe {
        mode::assume_threads();
        pool::empty();
    }
}
