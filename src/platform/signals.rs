//! Signals as events that are read from a descriptor.

use std::fs::File;
use std::io::{self, Read};
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};

pub struct Signals(File);

#[derive(Clone, Copy)]
pub struct Signal {
    pub number: i32,
    /// A terminal's keys signal the whole process group.
    pub from_keyboard: bool,
}

impl Signals {
    /// Takes over SIGCHLD, and those of `wanted` that this process was not told to ignore.
    pub fn catch(wanted: &[i32]) -> io::Result<Self> {
        // SAFETY: all zeros is an empty set; every pointer is to a local; the descriptor is new.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let mut set: libc::sigset_t = zeroed();
            for &number in
                wanted.iter().chain(&[libc::SIGCHLD]).filter(|&&number| action(number).sa_sigaction != libc::SIG_IGN)
            {
                libc::sigaddset(&mut set, number);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            let fd = super::checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(Self(File::from_raw_fd(fd as _)))
        }
    }

    pub fn take(&self) -> Option<Signal> {
        let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.0).read_exact(&mut bytes).ok()?;
        // SAFETY: the record holds only integers.
        let record: libc::signalfd_siginfo = unsafe { std::mem::transmute(bytes) };
        let number = record.ssi_signo as i32;
        Some(Signal { number, from_keyboard: record.ssi_code == libc::SI_KERNEL && number != libc::SIGHUP })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What the process does on a signal.
pub(super) fn action(number: i32) -> libc::sigaction {
    // SAFETY: all zeros is the default action, and the call only reads into it.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(number, std::ptr::null(), &mut action);
        action
    }
}

pub fn block_only(numbers: &[i32]) {
    // SAFETY: all zeros is the empty set, and both calls get a local one.
    unsafe {
        let mut set = zeroed();
        numbers.iter().for_each(|&number| _ = libc::sigaddset(&mut set, number));
        libc::sigprocmask(libc::SIG_SETMASK, &set, std::ptr::null_mut());
    }
}

/// Signals one process, never a group.
pub fn send(pid: u32, number: i32) {
    if let Ok(pid @ 1..) = i32::try_from(pid) {
        // SAFETY: takes only numbers.
        unsafe { libc::kill(pid, number) };
    }
}

/// Such as `signal 11 (Segmentation fault)`.
pub fn describe(number: i32) -> String {
    // SAFETY: glibc returns a C string for any number, valid until this thread's next call.
    let meaning = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(number)) };
    format!("signal {number} ({})", meaning.to_string_lossy())
}

/// Runs `load` and puts back the handlers that it replaced: signals belong to the program.
pub fn keeping_handlers<T>(load: impl FnOnce() -> T) -> T {
    let before: Vec<_> = (1..32).map(|number| (number, action(number))).collect();
    let result = load();
    for (number, action) in before {
        // SAFETY: the process had this action before.
        unsafe { libc::sigaction(number, &action, std::ptr::null_mut()) };
    }
    result
}
