//! The ranks' control connections.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use tercet::boot::control::Message;
use tercet::platform::poll::{self, Watch};
use tercet::platform::{local_socket, process};

use crate::remote::parcel::Parcel;
use crate::remote::relay::Outbox;
use crate::roster::REMOTE;

/// For a process that was stopped before it had read a long answer.
const PATIENCE: Duration = Duration::from_secs(600);

pub type LineId = u64;

/// mpiexec's id for what a host's agent calls `line`.
pub fn relayed_id(host: usize, line: LineId) -> LineId {
    (host as u64 + 1) << 40 | line
}

enum Way {
    Socket(UnixStream),
    Relayed { outbox: Outbox, line: LineId },
}

pub struct Line {
    way: Way,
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
            let Way::Socket(socket) = &self.way else { return Heard::Nothing };
            if !poll::is_readable(socket) {
                return Heard::Nothing;
            }
            let mut piece = [0; 4096];
            match local_socket::receive(socket, &mut piece) {
                Ok((length @ 1.., _)) => self.received.extend(&piece[..length]),
                _ => return Heard::HungUp,
            }
        }
    }

    /// Answers are awaited, so one that does not fit the socket is soon read; a process that has died shows up as a hang-up.
    pub fn answer(&self, message: Message, attached: Option<BorrowedFd>) {
        match &self.way {
            Way::Socket(socket) => _ = local_socket::send(socket, &message.encode(), attached),
            Way::Relayed { outbox, line } => outbox.send(&Parcel::Line { line: *line, message }),
        }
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
        socket.set_write_timeout(Some(PATIENCE))?;
        self.next_id += 1;
        self.lines
            .insert(self.next_id, Line { way: Way::Socket(socket), received: Vec::new(), pid: peer.pid, seat: None });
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

    /// Queues a message that an agent has relayed.
    pub fn deliver(&mut self, host: usize, line: LineId, outbox: &Outbox, message: Message) -> LineId {
        let (id, way) = (relayed_id(host, line), Way::Relayed { outbox: outbox.clone(), line });
        let line = self.lines.entry(id).or_insert(Line { way, received: Vec::new(), pid: REMOTE, seat: None });
        line.received.extend(message.encode());
        id
    }

    pub fn line_of(&self, seat: usize) -> Option<LineId> {
        self.lines.iter().find(|(_, line)| line.seat == Some(seat)).map(|(&id, _)| id)
    }

    /// `event` gets `None` for a new caller.
    pub fn watch<T>(&self, watch: &mut Watch<T>, accepting: bool, event: impl Fn(Option<LineId>) -> T) {
        for (&id, line) in &self.lines {
            if let Way::Socket(socket) = &line.way {
                watch.readable(socket, event(Some(id)));
            }
        }
        if accepting {
            watch.readable(&self.listener, event(None));
        }
    }
}
