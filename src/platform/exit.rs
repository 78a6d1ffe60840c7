//! Ending a process in the middle of its work, without losing what it has buffered for its files.
//!
//! C++ streams and Fortran units are written out only by exit handlers. Those may call MPI, crash while other threads
//! run, or wait for a lock that one of them holds. So a forked copy, which has no other thread, exits in the usual way.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// For a full pipe, or a handler that waits for a thread.
const PATIENCE_SECONDS: u32 = 5;

static LEAVE_MPI: OnceLock<fn()> = OnceLock::new();
static FLUSHING: AtomicBool = AtomicBool::new(false);
static IS_COPY: AtomicBool = AtomicBool::new(false);

/// The copy calls `leave_mpi` first. From then on an MPI call must lead to [`skip_handler_in_copy`].
pub fn prepare(leave_mpi: fn()) {
    _ = LEAVE_MPI.set(leave_mpi);
}

/// In the copy, gives up the exit handler that is running.
pub fn skip_handler_in_copy() {
    if IS_COPY.load(Relaxed) {
        // SAFETY: takes only a number. From within a handler, glibc goes on with the next.
        unsafe { libc::exit(0) };
    }
}

/// Whether a fork is only for [`flush_files`], and so not worth a snapshot of shared memory, which may be huge.
pub(super) fn is_flushing() -> bool {
    FLUSHING.load(Relaxed)
}

pub(super) fn die_after(seconds: u32) {
    // SAFETY: both calls take only numbers.
    unsafe { (libc::signal(libc::SIGALRM, libc::SIG_DFL), libc::alarm(seconds)) };
    super::signals::block_only(&[]);
}

/// Writes out the program's buffers. The caller must go on to [`at_once`]; a second caller waits for that.
pub fn flush_files() {
    while FLUSHING.swap(true, Relaxed) {
        std::thread::sleep(std::time::Duration::MAX);
    }
    // SAFETY: these calls take only numbers, or null for all streams. In the copy, glibc has freed the locks of
    // malloc and of all streams.
    unsafe {
        // Another rank's abort must not cut this short.
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
        die_after(2 * PATIENCE_SECONDS);
        match libc::fork() {
            0 => {
                IS_COPY.store(true, Relaxed);
                die_after(PATIENCE_SECONDS);
                libc::fflush(std::ptr::null_mut());
                LEAVE_MPI.get().inspect(|leave_mpi| leave_mpi());
                libc::exit(0)
            }
            ..0 => _ = libc::fflush(std::ptr::null_mut()),
            copy => {
                while libc::waitpid(copy, std::ptr::null_mut(), 0) < 0 && *libc::__errno_location() == libc::EINTR {}
            }
        }
    }
}

/// Ends the process without running exit handlers.
pub fn at_once(status: u8) -> ! {
    // SAFETY: takes only a number.
    unsafe { libc::_exit(status.into()) }
}
