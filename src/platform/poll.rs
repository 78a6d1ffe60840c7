//! Waiting for descriptors.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

/// Descriptors to wait for, each with what it stands for. It borrows none, so their owners can change on the way.
pub struct PollSet<T> {
    descriptors: Vec<libc::pollfd>,
    meanings: Vec<T>,
}

impl<T> Default for PollSet<T> {
    fn default() -> Self {
        Self { descriptors: Vec::new(), meanings: Vec::new() }
    }
}

impl<T> PollSet<T> {
    pub fn readable(&mut self, fd: impl AsFd, meaning: T) {
        self.add(fd, libc::POLLIN, meaning);
    }

    pub fn writable(&mut self, fd: impl AsFd, meaning: T) {
        self.add(fd, libc::POLLOUT, meaning);
    }

    fn add(&mut self, fd: impl AsFd, events: i16, meaning: T) {
        self.descriptors.push(libc::pollfd { fd: fd.as_fd().as_raw_fd(), events, revents: 0 });
        self.meanings.push(meaning);
    }

    /// Those that are ready or have failed, in the order they were added.
    pub fn wait(mut self, limit: Option<Duration>) -> impl Iterator<Item = T> {
        let milliseconds = limit.map_or(-1, |limit| limit.as_nanos().div_ceil(1_000_000).min(i32::MAX as u128) as i32);
        // SAFETY: the array has the stated length. After a failure nothing is marked ready.
        unsafe { libc::poll(self.descriptors.as_mut_ptr(), self.descriptors.len() as libc::nfds_t, milliseconds) };
        self.descriptors.into_iter().zip(self.meanings).filter(|(fd, _)| fd.revents != 0).map(|(_, meaning)| meaning)
    }
}

fn is_ready(fd: impl AsFd, events: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, events)], Some(&Default::default())) == Ok(1)
}

pub fn is_readable(fd: impl AsFd) -> bool {
    is_ready(fd, PollFlags::IN)
}

pub fn is_writable(fd: impl AsFd) -> bool {
    is_ready(fd, PollFlags::OUT)
}
