//! Starting and reaping a launcher's child processes.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use super::cpus::Mask;
use super::{checked, signals};

/// A limit on open files.
#[derive(Clone, Copy)]
pub struct FileLimit(libc::rlimit);

impl FileLimit {
    /// Lifts this process's soft limit to the hard one, and returns what it was.
    pub fn lift() -> io::Result<Self> {
        let mut before = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `before` is writable.
        checked(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut before) })?;
        Self(libc::rlimit { rlim_cur: before.rlim_max, ..before }).apply();
        Ok(Self(before))
    }

    pub fn hard(self) -> u64 {
        self.0.rlim_max
    }

    fn apply(self) {
        // SAFETY: reads only the limit.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &self.0) };
    }
}

/// Starts a child that the kernel kills when this process ends.
pub fn start(mut command: Command, cpus: Option<Mask>, files: FileLimit) -> io::Result<u32> {
    let parent = std::process::id();
    let prepare = move || {
        // SAFETY: takes only numbers.
        checked(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) })?;
        if std::os::unix::process::parent_id() != parent {
            super::exit::at_once(1);
        }
        signals::unblock_all();
        files.apply();
        // A sandbox may forbid binding, which is no reason not to run.
        _ = cpus.as_ref().map(Mask::bind_this_thread);
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls.
    unsafe { command.pre_exec(prepare) }.spawn().map(|child| child.id())
}

/// Orphans among this process's descendants become its children.
pub fn adopt_orphans() {
    // SAFETY: takes only numbers.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
}

/// A child that has ended, if there is one.
pub fn reap() -> Option<(u32, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    (pid > 0).then(|| (pid as u32, ExitStatus::from_raw(status)))
}

/// A copy numbered `lowest` or above that all children inherit.
pub fn inheritable_copy(fd: BorrowedFd, lowest: i32) -> io::Result<OwnedFd> {
    // SAFETY: the copy is new, so nothing else owns it.
    unsafe { checked(libc::fcntl(fd.as_raw_fd(), libc::F_DUPFD, lowest)).map(|copy| OwnedFd::from_raw_fd(copy)) }
}
