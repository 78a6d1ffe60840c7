//! Unix sockets that carry descriptors and say who is at the other end.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::{checked, process, standard_streams};

const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

pub struct Credentials {
    /// Zero if it is outside this PID namespace.
    pub pid: u32,
    uid: u32,
}

impl Credentials {
    pub fn is_this_user(&self) -> bool {
        self.uid == process::user()
    }
}

/// Not through rustix, which has no room for a process id of zero or a descriptor that may be closed.
fn option<const WORDS: usize>(socket: RawFd, name: i32) -> io::Result<[u32; WORDS]> {
    let (mut value, mut length) = ([0; WORDS], size_of::<[u32; WORDS]>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes.
    checked(unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, name, value.as_mut_ptr().cast(), &mut length) })?;
    Ok(value)
}

/// The process that connected, listened or made the pair.
pub fn peer(socket: &impl AsRawFd) -> io::Result<Credentials> {
    option(socket.as_raw_fd(), libc::SO_PEERCRED).map(|[pid, uid, _group]| Credentials { pid, uid })
}

/// On an abstract socket, without blocking.
pub fn listen(name: &str) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// Another user's socket is refused.
pub fn dial(name: &str) -> io::Result<UnixStream> {
    of_this_user(UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?)
}

pub fn of_this_user(stream: UnixStream) -> io::Result<UnixStream> {
    peer(&stream)?.is_this_user().then_some(stream).ok_or(io::ErrorKind::PermissionDenied.into())
}

pub fn is_stream(fd: RawFd) -> bool {
    option(fd, libc::SO_TYPE).is_ok_and(|[kind]| kind == libc::SOCK_STREAM as u32)
}

/// Takes over a socket that a launcher left open. Programs started from here do not inherit it.
///
/// # Safety
/// Nothing else in this process owns the descriptor.
pub unsafe fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `fcntl` checks the number, and the rest is the caller's promise.
    unsafe { checked(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC)).map(|_| OwnedFd::from_raw_fd(fd)) }
}

/// Sends all of `bytes`, with `descriptor` attached. A closed peer is an error, never SIGPIPE.
pub fn send(socket: &UnixStream, mut bytes: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        attached.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    while !bytes.is_empty() {
        let sent = retry_on_intr(|| net::sendmsg(socket, &[IoSlice::new(bytes)], &mut attached, SendFlags::NOSIGNAL))?;
        bytes = &bytes[sent..];
        attached.clear();
    }
    Ok(())
}

/// Reads what has arrived, and the descriptor that came with it, if one did.
pub fn receive(socket: &UnixStream, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
    let (mut attached, data) = (RecvAncillaryBuffer::new(&mut space), &mut [IoSliceMut::new(bytes)]);
    let received = retry_on_intr(|| net::recvmsg(socket, data, &mut attached, RecvFlags::CMSG_CLOEXEC))?;
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE.into());
    }
    let descriptor = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((received.bytes, descriptor.map(standard_streams::move_off).transpose()?))
}
