//! Stream sockets used without ever blocking, whatever their flags: some are the program's own.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use super::checked;

#[derive(Clone, Copy)]
pub struct Socket(RawFd);

impl From<BorrowedFd<'_>> for Socket {
    fn from(descriptor: BorrowedFd<'_>) -> Self {
        Self(descriptor.as_raw_fd())
    }
}

impl Socket {
    /// A descriptor that the program lends. If it is no socket, every operation fails; rustix would
    /// take it to be open.
    pub fn lent(descriptor: RawFd) -> Self {
        Self(descriptor)
    }

    pub fn try_send(self, bytes: &[u8]) -> io::Result<usize> {
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: `bytes` is readable for its length.
        checked(unsafe { libc::send(self.0, bytes.as_ptr().cast(), bytes.len(), flags) })
    }

    pub fn try_receive(self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `bytes` is writable for its length.
        checked(unsafe { libc::recv(self.0, bytes.as_mut_ptr().cast(), bytes.len(), libc::MSG_DONTWAIT) })
    }

    /// Sleeps until there is something to read or accept, but no longer than `limit`.
    pub fn await_input(self, limit: Duration) {
        let mut entry = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        // SAFETY: `entry` is one valid element.
        unsafe { libc::poll(&mut entry, 1, limit.as_millis() as i32) };
    }
}
