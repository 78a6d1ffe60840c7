//! Whether a rank can have heard from another, or told it anything, since some earlier call.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sync;

const UNINFORMATIVE: [&str; 8] = [
    "MPI_Win_lock",
    "MPI_Put",
    "MPI_Get",
    "MPI_Accumulate",
    "MPI_Comm_rank",
    "MPI_Comm_size",
    "MPI_Type_",
    "MPI_Request_free",
];

static INFORMATIVE_CALLS: AtomicU64 = AtomicU64::new(0);

pub fn call_began(name: &str) {
    if !UNINFORMATIVE.iter().any(|start| name.starts_with(start)) {
        note_informative();
    }
}

pub fn note_informative() {
    INFORMATIVE_CALLS.fetch_add(1, Relaxed);
}

pub fn informative_calls() -> u64 {
    INFORMATIVE_CALLS.load(Relaxed)
}

/// Whether the current call is the first informative one after so many.
pub fn is_next_after(calls: u64) -> bool {
    informative_calls() == calls + 1 && !sync::is_threaded()
}
