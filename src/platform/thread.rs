//! Threads that work in the background of the program.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

/// Besides the thread-locals of the program and its libraries, which glibc takes out of every stack.
const STACK_BYTES: usize = 512 << 10;

/// Starts a thread that receives none of the program's signals but its own faults, which a bad buffer may cause.
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. The new thread inherits the mask, so no signal slips in.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigdelset(all.as_mut_ptr(), libc::SIGSEGV);
        libc::sigdelset(all.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new()
        .name(name.into())
        .stack_size(STACK_BYTES + super::loader::thread_local_bytes())
        .spawn(|| super::census::as_helper(work));
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}

/// The C library's own note that the process has never had a second thread, where it keeps one.
pub fn single_threaded_flag() -> Option<&'static std::sync::atomic::AtomicU8> {
    // SAFETY: the symbol, if there is one, is a byte that lives as long as the process. It changes only while
    // the process has one thread.
    unsafe {
        libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr())
            .cast::<std::sync::atomic::AtomicU8>()
            .as_ref()
    }
}

#[cfg(test)]
mod stack_tests {
    use std::cell::Cell;
    use std::hint::black_box;

    use super::*;

    thread_local!(static LARGE: Cell<[u8; STACK_BYTES]> = const { Cell::new([0; STACK_BYTES]) });

    #[test]
    fn thread_locals_leave_the_stack_its_size() {
        let work = || {
            LARGE.with(|large| _ = black_box(large));
            assert_eq!(black_box(&[black_box(1u8); STACK_BYTES / 2]).len(), STACK_BYTES / 2);
        };
        spawn_without_signals("test", work).unwrap().join().unwrap();
    }
}
