//! A port is a Unix socket on one host. For a rank on another, a socket of the same name stands in for it there, and
//! the bytes travel through mpiexec. They are only the two groups' addresses.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use serde::{Deserialize, Serialize};
use tercet::platform::local_socket::{dial, listen, of_this_user};
use tercet::platform::poll::PollSet;

pub type TunnelId = u64;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Traffic {
    /// To the client's host.
    Listen(String),
    /// To the server's host, once the client has come.
    Connect(String),
    Data(Vec<u8>),
    Close,
}

/// This host's ends.
#[derive(Default)]
pub struct Tunnels {
    /// Tunnels to one port share its listener.
    awaiting: BTreeMap<TunnelId, (String, UnixListener)>,
    open: BTreeMap<TunnelId, UnixStream>,
}

impl Tunnels {
    fn try_obey(&mut self, id: TunnelId, traffic: Traffic) -> Option<()> {
        match traffic {
            Traffic::Listen(port) => {
                let listener = match self.awaiting.values().find(|(other, _)| *other == port) {
                    Some((_, listener)) => listener.try_clone(),
                    // This fails where the two hosts are really one, and then the port itself is in reach.
                    None => listen(&port),
                };
                self.awaiting.insert(id, (port, listener.ok()?));
            }
            Traffic::Connect(port) => drop(self.open.insert(id, dial(&port).ok()?)),
            Traffic::Data(bytes) => self.open.get(&id)?.write_all(&bytes).ok()?,
            Traffic::Close => drop((self.awaiting.remove(&id), self.open.remove(&id))),
        }
        Some(())
    }

    /// Returns what to tell the other end.
    pub fn obey(&mut self, id: TunnelId, traffic: Traffic) -> Option<Traffic> {
        self.try_obey(id, traffic).is_none().then(|| self.close(id))
    }

    fn close(&mut self, id: TunnelId) -> Traffic {
        self.open.remove(&id);
        Traffic::Close
    }

    pub fn register<T>(&self, poll_set: &mut PollSet<T>, event: impl Fn(TunnelId) -> T) {
        self.awaiting.iter().for_each(|(&id, (_, listener))| poll_set.readable(listener, event(id)));
        self.open.iter().for_each(|(&id, stream)| poll_set.readable(stream, event(id)));
    }

    /// For an end that is readable. Returns what to tell the other.
    pub fn serve(&mut self, id: TunnelId) -> Option<Traffic> {
        if let Some((_, listener)) = self.awaiting.get(&id) {
            self.open.insert(id, of_this_user(listener.accept().ok()?.0).ok()?);
            return Some(Traffic::Connect(self.awaiting.remove(&id)?.0));
        }
        let mut piece = [0; 64 << 10];
        Some(match self.open.get(&id)?.read(&mut piece) {
            Ok(length @ 1..) => Traffic::Data(piece[..length].into()),
            _ => self.close(id),
        })
    }
}
