//! Passes a memory file to the user's other processes over an abstract socket. Unlike /proc/PID/fd, that works across
//! user and PID namespaces, and for programs that may not be read.

use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use once_cell::sync::OnceCell;

use super::fork::CloseOnFork;
use super::memory_file::MemoryFile;
use super::poll::PollSet;
use super::thread::spawn_without_signals;
use super::{local_socket, standard_streams};

/// How long the thread waits for a descriptor to come free.
const RETRY_AFTER: Duration = Duration::from_millis(10);

struct Listener {
    socket: CloseOnFork<UnixListener>,
    file: Arc<MemoryFile>,
    is_closing: AtomicBool,
}

impl Listener {
    /// Returns whether a process of this user came within `limit`.
    fn serve(&self, limit: Option<Duration>) -> io::Result<bool> {
        let Some(socket) = self.socket.get() else { return Ok(false) };
        let mut set = PollSet::default();
        set.readable(socket, ());
        if set.wait(limit).next().is_none() {
            return Ok(false);
        }
        let (client, _) = standard_streams::avoiding(|| socket.accept())?;
        Ok(local_socket::peer(&client)?.is_this_user()
            && local_socket::send(&client, &[0], Some(self.file.as_fd())).is_ok())
    }
}

/// Clients wait until they are served, or the server is dropped.
pub struct FileServer {
    listener: Arc<Listener>,
    thread: OnceCell<JoinHandle<()>>,
}

impl FileServer {
    pub fn bind(name: &str, file: Arc<MemoryFile>) -> io::Result<Self> {
        let socket = standard_streams::avoiding(|| UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?))?;
        socket.set_nonblocking(true)?;
        let listener = Listener { socket: CloseOnFork::new(socket), file, is_closing: false.into() };
        Ok(Self { listener: Arc::new(listener), thread: OnceCell::new() })
    }

    /// Waits for that many clients.
    pub fn serve(&self, mut clients: usize) -> io::Result<()> {
        while clients > 0 {
            clients -= usize::from(self.listener.serve(None)?);
        }
        Ok(())
    }

    pub fn serve_waiting(&self) -> io::Result<()> {
        while self.listener.serve(Some(Duration::ZERO))? {}
        Ok(())
    }

    /// Starts a thread, unless it runs, that serves until this is dropped.
    pub fn serve_in_background(&self) -> io::Result<()> {
        let listener = self.listener.clone();
        let work = move || {
            while !listener.is_closing.load(SeqCst) {
                if listener.serve(None).is_err() && !listener.is_closing.load(SeqCst) {
                    std::thread::sleep(RETRY_AFTER);
                }
            }
        };
        self.thread.get_or_try_init(|| spawn_without_signals("tercet-files", work)).map(drop)
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        // A forked child has neither the socket nor the thread.
        let Some(socket) = self.listener.socket.get() else { return std::mem::forget(self.thread.take()) };
        self.listener.is_closing.store(true, SeqCst);
        _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
        // A panic there has already been reported.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A connection to a server, which need not have accepted it yet.
pub struct Client(UnixStream);

impl Client {
    pub fn connect(name: &str) -> io::Result<Self> {
        let server = standard_streams::avoiding(|| UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?))?;
        if !local_socket::peer(&server)?.is_this_user() {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(Self(server))
    }

    fn take(self) -> io::Result<MemoryFile> {
        local_socket::receive(&self.0, &mut [0])?.1.map(MemoryFile::from).ok_or(io::ErrorKind::ConnectionReset.into())
    }

    /// Fails unless the file has come.
    pub fn take_served(self) -> io::Result<MemoryFile> {
        self.0.set_nonblocking(true).and_then(|()| self.take())
    }
}

pub fn fetch(name: &str) -> io::Result<MemoryFile> {
    Client::connect(name)?.take()
}
