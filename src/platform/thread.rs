//! Threads that work in the background of the program.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

const STACK_BYTES: usize = 256 << 10;

/// Starts a thread that receives none of the program's signals.
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. The new thread inherits the mask, so no signal slips in.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work);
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

/// The threads of this process.
#[derive(Default)]
pub struct Census {
    pub of_program: usize,
    /// Tercet's own, whose names start with `tercet-`, and UCX's, unless they sleep.
    pub busy_helpers: usize,
}

/// Where /proc does not tell, it counts no thread at all.
pub fn census(has_ucx: bool) -> Census {
    let mut census = Census::default();
    for task in std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        let facts = std::fs::read(task.path().join("stat")).unwrap_or_default();
        let facts = String::from_utf8_lossy(&facts);
        let is_main = task.file_name().to_str() == Some(&std::process::id().to_string());
        match facts.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") ")) {
            Some((name, state)) if (name.starts_with("tercet-") || (has_ucx && name == "async")) && !is_main => {
                census.busy_helpers += usize::from(!state.starts_with('S'));
            }
            _ => census.of_program += 1,
        }
    }
    census
}
