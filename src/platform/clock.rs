//! The clock that all processes of a node share.

use std::time::Duration;

fn ask(question: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both callers pass a function that only writes `time`.
    unsafe { question(libc::CLOCK_MONOTONIC, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The time since the node started.
pub fn now() -> Duration {
    ask(libc::clock_gettime)
}

pub fn resolution() -> Duration {
    ask(libc::clock_getres)
}
