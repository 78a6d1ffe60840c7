//! Unix sockets that carry descriptors and say who is at the other end.

use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

/// Room for one descriptor, aligned as a control message.
type Ancillary = [u64; 4];

pub struct Credentials {
    pub pid: u32,
    uid: u32,
}

impl Credentials {
    pub fn is_this_user(&self) -> bool {
        self.uid == super::process::user()
    }
}

/// # Safety
/// `T` is the plain data that the kernel gives for the option `name`.
unsafe fn option<T>(socket: RawFd, name: i32) -> io::Result<T> {
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, and any bytes make a `T`.
    unsafe {
        let mut value: T = zeroed();
        let failed = libc::getsockopt(socket, libc::SOL_SOCKET, name, (&raw mut value).cast(), &mut length) != 0;
        if failed { Err(io::Error::last_os_error()) } else { Ok(value) }
    }
}

/// The process that connected, listened or made the pair.
pub fn peer(socket: &impl AsRawFd) -> io::Result<Credentials> {
    // SAFETY: SO_PEERCRED gives a `ucred`.
    let peer: libc::ucred = unsafe { option(socket.as_raw_fd(), libc::SO_PEERCRED) }?;
    Ok(Credentials { pid: peer.pid as u32, uid: peer.uid })
}

pub fn is_stream(fd: RawFd) -> bool {
    // SAFETY: SO_TYPE gives an `int`.
    unsafe { option::<i32>(fd, libc::SO_TYPE) }.is_ok_and(|kind| kind == libc::SOCK_STREAM)
}

/// Takes over a socket that a launcher left open. Programs started from here do not inherit it.
pub fn adopt(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `fcntl` checks the number. The launcher opened it for the MPI library, so nothing else owns it.
    unsafe { super::checked(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC)).map(|_| OwnedFd::from_raw_fd(fd)) }
}

fn header(data: &mut libc::iovec, ancillary: &mut Ancillary) -> libc::msghdr {
    // SAFETY: all zeros is an empty message header.
    let mut header: libc::msghdr = unsafe { zeroed() };
    header.msg_iov = data;
    header.msg_iovlen = 1;
    header.msg_control = ancillary.as_mut_ptr().cast();
    header.msg_controllen = size_of::<Ancillary>() as _;
    header
}

fn retrying(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Sends all of `bytes`, with `descriptor` attached. A closed peer is an error, never SIGPIPE.
pub fn send(socket: &UnixStream, mut bytes: &[u8], mut descriptor: Option<BorrowedFd>) -> io::Result<()> {
    while !bytes.is_empty() {
        let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let mut ancillary = Ancillary::default();
        let mut header = header(&mut data, &mut ancillary);
        match descriptor.take() {
            None => header.msg_controllen = 0,
            // SAFETY: `ancillary` has room for a control message with one descriptor.
            Some(descriptor) => unsafe {
                let control = libc::CMSG_FIRSTHDR(&header);
                (*control).cmsg_level = libc::SOL_SOCKET;
                (*control).cmsg_type = libc::SCM_RIGHTS;
                (*control).cmsg_len = libc::CMSG_LEN(size_of::<RawFd>() as u32) as _;
                libc::CMSG_DATA(control).cast::<RawFd>().write(descriptor.as_raw_fd());
                header.msg_controllen = libc::CMSG_SPACE(size_of::<RawFd>() as u32) as _;
            },
        }
        // SAFETY: the header points to live buffers of the stated lengths.
        let sent = retrying(|| unsafe { libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_NOSIGNAL) })?;
        bytes = &bytes[sent..];
    }
    Ok(())
}

/// Reads what has arrived, and the descriptor that came with it, if one did.
pub fn receive(socket: &UnixStream, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let mut ancillary = Ancillary::default();
    let mut header = header(&mut data, &mut ancillary);
    // SAFETY: the header points to live buffers of the stated lengths.
    let length = retrying(|| unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, libc::MSG_CMSG_CLOEXEC) })?;
    if header.msg_flags & libc::MSG_CTRUNC != 0 {
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    // SAFETY: the kernel filled in the control message, and the descriptor in it is new to this process.
    let descriptor = unsafe {
        let control = libc::CMSG_FIRSTHDR(&header);
        (!control.is_null() && (*control).cmsg_type == libc::SCM_RIGHTS)
            .then(|| OwnedFd::from_raw_fd(libc::CMSG_DATA(control).cast::<RawFd>().read()))
    };
    Ok((length, descriptor))
}
