//! The ranks' control connections.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use tercet::boot::codec;
use tercet::boot::control::Message;
use tercet::boot::deaths::{Alarm, Death, DeathLog, MappedAlarm};
use tercet::error::Error;
use tercet::platform::memory_file::MemoryFile;
use tercet::platform::poll::{self, PollSet};
use tercet::platform::{local_socket, process};

use crate::process_table::REMOTE;
use crate::remote::frame::Frame;
use crate::remote::relay::Outbox;

/// For a process that was stopped before it had read a long answer.
const PATIENCE: Duration = Duration::from_secs(600);

pub type ConnectionId = u64;

/// mpiexec's id for what a host's proxy calls `connection`.
pub fn relayed_id(host: usize, connection: ConnectionId) -> ConnectionId {
    (host as u64 + 1) << 40 | connection
}

enum Way {
    Socket(UnixStream),
    Relayed { outbox: Outbox, connection: ConnectionId },
}

pub struct Connection {
    way: Way,
    received: Vec<u8>,
    pub pid: u32,
    pub proc: Option<usize>,
    alarm: Option<MappedAlarm>,
}

pub enum Heard {
    Message(Message),
    Nothing,
    HungUp,
}

impl Connection {
    pub fn hear(&mut self) -> Heard {
        loop {
            match codec::take(&mut self.received) {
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
            Way::Socket(socket) => _ = local_socket::send(socket, &codec::encode(&message), attached),
            Way::Relayed { outbox, connection } => outbox.send(&Frame::Control { connection: *connection, message }),
        }
    }
}

pub struct Connections {
    pub name: String,
    listener: UnixListener,
    pub open: BTreeMap<ConnectionId, Connection>,
    next_id: ConnectionId,
    deaths: Option<DeathLog>,
}

impl Connections {
    pub fn new() -> io::Result<Self> {
        let name = format!("tercet-{}-{:016x}", std::process::id(), process::random());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self { name, listener, open: BTreeMap::new(), next_id: 0, deaths: None })
    }

    /// Another user's connection is closed unread.
    pub fn add(&mut self, socket: UnixStream) -> io::Result<Option<ConnectionId>> {
        let peer = local_socket::peer(&socket)?;
        if !peer.is_this_user() {
            return Ok(None);
        }
        socket.set_write_timeout(Some(PATIENCE))?;
        self.next_id += 1;
        self.open.insert(
            self.next_id,
            Connection { way: Way::Socket(socket), received: Vec::new(), pid: peer.pid, proc: None, alarm: None },
        );
        Ok(Some(self.next_id))
    }

    pub fn accept(&mut self) -> io::Result<Option<ConnectionId>> {
        match self.listener.accept() {
            Ok((socket, _)) => self.add(socket),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted) => {
                Ok(None)
            }
            Err(cause) => Err(cause),
        }
    }

    /// Queues a message that a proxy has relayed.
    pub fn deliver(
        &mut self, host: usize, connection: ConnectionId, outbox: &Outbox, message: Message,
    ) -> ConnectionId {
        let (id, way) = (relayed_id(host, connection), Way::Relayed { outbox: outbox.clone(), connection });
        let connection = self.open.entry(id).or_insert(Connection {
            way,
            received: Vec::new(),
            pid: REMOTE,
            proc: None,
            alarm: None,
        });
        connection.received.extend(codec::encode(&message));
        id
    }

    fn death_log(log: &mut Option<DeathLog>) -> io::Result<&mut DeathLog> {
        Ok(match log {
            Some(log) => log,
            None => log.insert(DeathLog::create()?),
        })
    }

    /// Answers a rank that wants to be told of deaths.
    pub fn watch(&mut self, id: ConnectionId, alarm: Alarm, segment: &MemoryFile) -> Result<(), Error> {
        let failed = |cause| Error::from_os("keep a list of failed ranks", &cause);
        let Some(connection) = self.open.get_mut(&id) else { return Ok(()) };
        connection.alarm = Some(alarm.map(segment).map_err(failed)?);
        connection.answer(Message::Noted, Some(Self::death_log(&mut self.deaths).map_err(failed)?.as_fd()));
        Ok(())
    }

    /// Tells this host's ranks.
    pub fn announce(&mut self, deaths: &[Death]) -> Result<(), Error> {
        let written = Self::death_log(&mut self.deaths).and_then(|log| log.append(deaths));
        self.open.range(..relayed_id(0, 0)).filter_map(|(_, it)| it.alarm.as_ref()).for_each(MappedAlarm::raise);
        written.map_err(|cause| Error::from_os("add to the list of failed ranks", &cause))
    }

    pub fn of_proc(&self, proc: usize) -> Option<ConnectionId> {
        self.open.iter().find(|(_, connection)| connection.proc == Some(proc)).map(|(&id, _)| id)
    }

    /// `event` gets `None` for a new caller.
    pub fn register<T>(&self, poll_set: &mut PollSet<T>, accepting: bool, event: impl Fn(Option<ConnectionId>) -> T) {
        for (&id, connection) in &self.open {
            if let Way::Socket(socket) = &connection.way {
                poll_set.readable(socket, event(Some(id)));
            }
        }
        if accepting {
            poll_set.readable(&self.listener, event(None));
        }
    }
}
