//! The ranks' control connections.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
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
use crate::remote::link::Outbox;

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

impl Connection {
    fn new(way: Way, pid: u32) -> Self {
        Self { way, received: Vec::new(), pid, proc: None, alarm: None }
    }

    fn hear(&mut self) -> Option<Message> {
        let Way::Socket(socket) = &self.way else { return None };
        loop {
            let message = codec::take(&mut self.received).unwrap_or(Some(Message::Leave));
            if message.is_some() || !poll::is_readable(socket) {
                return message;
            }
            let mut piece = [0; 4096];
            match local_socket::receive(socket, &mut piece) {
                Ok((length @ 1.., _)) => self.received.extend(&piece[..length]),
                _ => return Some(Message::Leave),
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
    of_procs: BTreeMap<usize, ConnectionId>,
    next_id: ConnectionId,
    deaths: Option<DeathLog>,
}

impl Connections {
    pub fn new() -> io::Result<Self> {
        let name = format!("tercet-{}-{:016x}", std::process::id(), process::random());
        Ok(Self {
            listener: local_socket::listen(&name)?,
            name,
            open: BTreeMap::new(),
            of_procs: BTreeMap::new(),
            next_id: 0,
            deaths: None,
        })
    }

    /// Another user's connection is closed unread.
    pub fn add(&mut self, socket: UnixStream) -> io::Result<Option<ConnectionId>> {
        let peer = local_socket::peer(&socket)?;
        if !peer.is_this_user() {
            return Ok(None);
        }
        socket.set_write_timeout(Some(PATIENCE))?;
        self.next_id += 1;
        self.open.insert(self.next_id, Connection::new(Way::Socket(socket), peer.pid));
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

    /// The id of a connection that a proxy relays.
    pub fn relayed(&mut self, host: usize, connection: ConnectionId, outbox: &Outbox) -> ConnectionId {
        let (id, way) = (relayed_id(host, connection), || Way::Relayed { outbox: outbox.clone(), connection });
        self.open.entry(id).or_insert_with(|| Connection::new(way(), REMOTE));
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
        self.of_procs.get(&proc).copied()
    }

    /// The ranks that are connected on this host.
    pub fn members_here(&self) -> impl Iterator<Item = usize> {
        self.open.range(..relayed_id(0, 0)).filter_map(|(_, connection)| connection.proc)
    }

    /// The connection is that rank's from now on.
    pub fn assign(&mut self, id: ConnectionId, proc: usize) {
        self.open.entry(id).and_modify(|connection| connection.proc = Some(proc));
        self.of_procs.insert(proc, id);
    }

    pub fn close(&mut self, id: ConnectionId) -> Option<Connection> {
        let connection = self.open.remove(&id)?;
        connection.proc.map(|proc| self.of_procs.remove(&proc));
        Some(connection)
    }

    /// Those of a lost host that had no rank.
    pub fn close_relayed(&mut self, host: usize) {
        self.open.extract_if(relayed_id(host, 0)..relayed_id(host + 1, 0), |_, _| true).for_each(drop);
    }

    /// Unless the connection has closed.
    pub fn answer(&self, id: ConnectionId, message: Message) {
        self.open.get(&id).inspect(|connection| connection.answer(message, None));
    }

    /// The next message, or `Leave` if it has hung up. `None` if there is none yet.
    pub fn hear(&mut self, id: ConnectionId) -> Option<Message> {
        self.open.get_mut(&id)?.hear()
    }

    /// `event` gets `None` for a new caller.
    pub fn register<T>(&self, poll_set: &mut PollSet<T>, accepting: bool, event: impl Fn(Option<ConnectionId>) -> T) {
        for (&id, connection) in self.open.range(..relayed_id(0, 0)) {
            if let Way::Socket(socket) = &connection.way {
                poll_set.readable(socket, event(Some(id)));
            }
        }
        if accepting {
            poll_set.readable(&self.listener, event(None));
        }
    }
}
