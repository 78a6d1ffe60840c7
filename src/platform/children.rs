//! Starting and reaping a launcher's child processes.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::process::{self, Resource, Rlimit, Signal, WaitOptions};

use super::cpus::Mask;
use super::signals;

/// A limit on open files.
#[derive(Clone, Copy)]
pub struct FileLimit(Rlimit);

impl FileLimit {
    /// Lifts this process's soft limit to the hard one, and returns what it was.
    pub fn lift() -> Self {
        let before = process::getrlimit(Resource::Nofile);
        _ = process::setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
        Self(before)
    }

    pub fn hard(self) -> u64 {
        self.0.maximum.unwrap_or(u64::MAX)
    }
}

/// Starts a child that the kernel kills when this process ends, with only the `blocked` signals blocked.
pub fn start(mut command: Command, cpus: Option<Mask>, files: FileLimit, blocked: &'static [i32]) -> io::Result<u32> {
    let parent = std::process::id();
    let prepare = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if std::os::unix::process::parent_id() != parent {
            super::exit::at_once(1);
        }
        signals::block_only(blocked);
        _ = process::setrlimit(Resource::Nofile, files.0);
        // A sandbox may forbid binding, which is no reason not to run.
        _ = cpus.as_ref().map(Mask::bind_this_thread);
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls.
    unsafe { command.pre_exec(prepare) }.spawn().map(|child| child.id())
}

/// Orphans among this process's descendants become its children.
pub fn adopt_orphans() {
    _ = process::set_child_subreaper(Some(process::getpid()));
}

/// A child that has ended, if there is one.
pub fn reap() -> Option<(u32, ExitStatus)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    Some((pid.as_raw_pid() as u32, ExitStatus::from_raw(status.as_raw())))
}

/// A copy numbered `lowest` or above that all children inherit.
pub fn inheritable_copy(fd: BorrowedFd, lowest: i32) -> io::Result<OwnedFd> {
    let copy = rustix::io::fcntl_dupfd_cloexec(fd, lowest)?;
    Ok(rustix::io::fcntl_setfd(&copy, rustix::io::FdFlags::empty()).map(|()| copy)?)
}
