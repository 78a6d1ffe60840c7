//! The ranks' control connections.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use tercet::boot::control::Message;
use tercet::os::poll::Watch;
use tercet::os::{local_socket, process};

pub type LineId = u64;

pub struct Line {
    socket: UnixStream,
    received: Vec<u8>,
    pub pid: u32,
    pub seat: Option<usize>,
}

pub enum Heard {
    Message(Message),
    Nothing,
    HungUp,
}

impl Line {
    pub fn hear(&mut self) -> Heard {
        loop {
            match Message::take(&mut self.received) {
                Ok(Some(message)) => return Heard::Message(message),
                Ok(None) => {}
                Err(_) => return Heard::HungUp,
            }
            let mut piece = [0; 4096];
            match local_socket::receive(&self.socket, &mut piece) {
                Ok((length @ 1.., _)) => self.received.extend(&piece[..length]),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Heard::Nothing,
                _ => return Heard::HungUp,
            }
        }
    }

    /// Answers are short and awaited, so they fit; a process that has died shows up as a hang-up.
    pub fn answer(&self, message: &Message, attached: Option<BorrowedFd>) {
        _ = local_socket::send(&self.socket, &message.encode(), attached);
    }
}

pub struct Switchboard {
    pub name: String,
    listener: UnixListener,
    pub lines: BTreeMap<LineId, Line>,
    next_id: LineId,
}

impl Switchboard {
    pub fn new() -> io::Result<Self> {
        let name = format!("tercet-{}-{:016x}", std::process::id(), process::random());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { name, listener, lines: BTreeMap::new(), next_id: 0 })
    }

    /// Another user's connection is closed unread.
    pub fn add(&mut self, socket: UnixStream) -> io::Result<Option<LineId>> {
        let peer = local_socket::peer(&socket)?;
        if !peer.is_this_user() {
            return Ok(None);
        }
        socket.set_nonblocking(true)?;
        self.next_id += 1;
        self.lines.insert(self.next_id, Line { socket, received: Vec::new(), pid: peer.pid, seat: None });
        Ok(Some(self.next_id))
    }

    pub fn accept(&mut self) -> io::Result<Option<LineId>> {
        match self.listener.accept() {
            Ok((socket, _)) => self.add(socket),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted) => {
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }

    pub fn line_of(&self, seat: usize) -> Option<LineId> {
        self.lines.iter().find(|(_, line)| line.seat == Some(seat)).map(|(&id, _)| id)
    }

    /// `event` gets `None` for a new caller.
    pub fn watch<T>(&self, watch: &mut Watch<T>, accepting: bool, event: impl Fn(Option<LineId>) -> T) {
        self.lines.iter().for_each(|(&id, line)| watch.readable(&line.socket, event(Some(id))));
        if accepting {
            watch.readable(&self.listener, event(None));
        }
    }
}
