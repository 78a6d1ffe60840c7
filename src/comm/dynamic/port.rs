//! On its node a port is an abstract Unix socket, which leaves no file, and both ends refuse any other user. From other
//! nodes it is reached by TCP, with a secret that is part of its name: `SOCKET/SECRET/ADDRESS`.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use super::conversation::Conversation;
use crate::error::{Error, Result};
use crate::object::Info;
use crate::p2p::Endpoint;
use crate::platform::{local_socket, process, standard_streams, tcp};
use crate::sync::{Lock, Shared};
use crate::{config, ensure, error};

const PREFIX: &str = "tercet-port-";

/// A connection, and the other side's introduction.
pub(super) type Answered = (OwnedFd, Vec<u8>);

pub(super) struct Port {
    pub name: String,
    listener: UnixListener,
    remote: Option<Lock<tcp::Listener>>,
}

/// The part of a port's name that its Unix socket has, and that other users can see.
pub fn socket_name(port: &str) -> &str {
    port.split('/').next().unwrap_or(port)
}

fn is_own_user(stream: &UnixStream) -> bool {
    local_socket::peer(stream).is_ok_and(|other| other.is_this_user())
}

/// How long to wait for the other side; `None` is for ever.
pub(super) fn patience(info: &Info) -> Option<Duration> {
    let given = info.get("timeout").and_then(|seconds| seconds.trim().parse().ok());
    let seconds = given.unwrap_or(config::CONNECT_TIMEOUT.get() as f64);
    Duration::try_from_secs_f64(seconds).ok().filter(|patience| !patience.is_zero())
}

fn deadline(patience: Option<Duration>) -> Option<Instant> {
    Instant::now().checked_add(patience?)
}

fn failure(doing: std::fmt::Arguments, cause: &io::Error) -> Error {
    match cause.kind() {
        ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => error!(Port, "cannot {doing}: it is not open"),
        ErrorKind::TimedOut => error!(Port, "cannot {doing}: nobody came in time; see TERCET_CONNECT_TIMEOUT"),
        _ => error!(Port, "{}", Error::from_os(doing, cause).message()),
    }
}

impl Port {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let name = format!("{PREFIX}{:016x}", endpoint.fresh_context().0);
        let listen = || local_socket::listen(&name);
        let listener = standard_streams::avoiding(listen).map_err(|cause| Error::from_os("open a port", &cause))?;
        Ok(Self { name, listener, remote: None })
    }

    /// A process that may not listen on the network still has its port on the node.
    fn open_to_other_nodes(&mut self) -> io::Result<()> {
        let secret = format!("{:016x}{:016x}", process::random(), process::random());
        let listener = standard_streams::avoiding(|| tcp::Listener::open(&secret))?;
        self.name = format!("{}/{secret}/{}", self.name, listener.address()?);
        self.remote = Some(Lock::new(listener));
        Ok(())
    }

    fn try_accept(&self) -> io::Result<OwnedFd> {
        match (self.listener.accept(), &self.remote) {
            (Ok((client, _)), _) => {
                if is_own_user(&client) {
                    Ok(client.into())
                } else {
                    Err(ErrorKind::Interrupted.into())
                }
            }
            (Err(cause), Some(remote)) if cause.kind() == ErrorKind::WouldBlock => {
                remote.lock().try_accept().map(Into::into)
            }
            (Err(cause), _) => Err(cause),
        }
    }

    /// Swaps introductions with the next client that is still waiting. Gives up with the error of `check`.
    pub fn accept(
        &self, endpoint: &Endpoint, patience: Option<Duration>, ours: &[u8], check: impl Fn() -> Result<()>,
    ) -> Result<Answered> {
        let deadline = deadline(patience);
        let listening = Conversation::new(endpoint, self.listener.as_fd().into());
        loop {
            let arrival = listening.retry(deadline, || match check() {
                Ok(()) => standard_streams::avoiding(|| self.try_accept()).map(Ok),
                Err(error) => Ok(Err(error)),
            });
            let client = arrival.map_err(|cause| failure(format_args!("accept a connection"), &cause))??;
            if let Ok(theirs) = Conversation::new(endpoint, client.as_fd().into()).swap(ours) {
                return Ok((client, theirs));
            }
        }
    }
}

fn dial(name: &str, deadline: Option<Instant>) -> io::Result<OwnedFd> {
    let remote = name.split_once('/').and_then(|(_, rest)| rest.split_once('/'));
    match (UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket_name(name))?), remote) {
        (Ok(server), _) if is_own_user(&server) => Ok(server.into()),
        (Ok(_), _) => Err(io::Error::other("it belongs to another user")),
        (Err(_), Some((secret, address))) => tcp::connect(address, secret, deadline).map(Into::into),
        (Err(cause), None) => Err(cause),
    }
}

/// Swaps introductions with the server. It speaks first, so a client that gives up has promised nothing.
pub(super) fn connect(endpoint: &Endpoint, name: &str, patience: Option<Duration>, ours: &[u8]) -> Result<Answered> {
    ensure!(name.starts_with(PREFIX), Port, "port_name is \"{name}\", which MPI_Open_port did not make");
    let swap = || {
        let server = standard_streams::avoiding(|| dial(name, deadline(patience)))?;
        let theirs = Conversation::new(endpoint, server.as_fd().into()).answer(deadline(patience), ours)?;
        Ok((server, theirs))
    };
    swap().map_err(|cause| failure(format_args!("connect to port \"{}\"", socket_name(name)), &cause))
}

/// The ports that this process has open.
#[derive(Default)]
pub struct Ports(Lock<Vec<Shared<Port>>>);

impl Ports {
    /// Returns the new port's name.
    pub fn open(&self, endpoint: &Endpoint) -> Result<String> {
        let mut port = Port::open(endpoint)?;
        _ = port.open_to_other_nodes().inspect_err(|cause| log::warn!("other nodes cannot reach a port: {cause}"));
        let port = Shared::new(port);
        self.0.lock().push(port.clone());
        Ok(port.name.clone())
    }

    pub fn close(&self, name: &str) -> Result<()> {
        let port = self.find(name)?;
        self.0.lock().retain(|other| !Shared::same(other, &port));
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Result<Shared<Port>> {
        let port = self.0.lock().iter().find(|port| port.name == name).cloned();
        port.ok_or_else(|| error!(Port, "port_name is \"{name}\", but this process has no such port open"))
    }
}
