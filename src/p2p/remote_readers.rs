//! The readers of an endpoint's connections to other nodes.

use rustc_hash::FxHashMap;

use super::matcher::Matcher;
use super::reader::{Reader, Reception, Stream};
use crate::group::Peer;
use crate::peers::{Address, Failure, Peers};
use crate::transport::{ConnectionId, Network, NetworkReceiver};

/// Each look at the network is a system call or so, which makes a wait's spinning long; it offers its core this often.
const IDLE_TURNS_PER_YIELD: u32 = 32;

#[derive(Default)]
pub(super) struct RemoteReaders {
    all: FxHashMap<ConnectionId, (Address, Reader<NetworkReceiver>)>,
    /// Those that may have packets.
    active: Vec<ConnectionId>,
    arrived: Vec<(ConnectionId, Address)>,
    idle_turns: u32,
}

impl RemoteReaders {
    /// Gives whether anything moved, and the peers that have failed, all of whose packets are read by then. `None` if
    /// another thread has the network.
    #[inline(always)]
    pub fn poll(
        &mut self, network: &Network, matcher: &Matcher, reception: &mut Reception,
    ) -> Option<(bool, Vec<Failure>)> {
        let (news, transports) = (network.poll(|id, address| self.arrived.push((id, *address))), matcher.transports());
        for (id, address) in self.arrived.drain(..) {
            if !self.active.contains(&id) {
                self.active.push(id);
            }
            if self.all.get(&id).is_some_and(|(_, it)| transports.connection_from(it.peer) == Some(id)) {
                continue;
            }
            let Ok((peer, _)) = transports.peers.at(&address) else { continue };
            let new = || Reader {
                idle_reviews: 0,
                ring: 0,
                receiver: NetworkReceiver::new(id),
                peer,
                stream: reception.new_stream(),
            };
            transports.note_connection(peer, id);
            self.all.entry(id).or_insert_with(|| (address, new()));
        }
        let (mut moved, failures) = news?;
        let mut read = |id: &ConnectionId| {
            let Some((_, reader)) = self.all.get_mut(id) else { return false };
            let has_packets = reader.receiver.refill(network);
            moved |= has_packets && reader.drain(matcher, Some(reception));
            has_packets && reader.receiver.refill(network)
        };
        self.active.retain(&mut read);
        while !failures.is_empty() && !self.active.is_empty() {
            self.active.retain(&mut read);
        }
        self.idle_turns = if moved { 0 } else { self.idle_turns.wrapping_add(1) };
        Some((moved, failures))
    }

    /// Whether it is time to offer the core, after a poll.
    pub fn has_idled(&self) -> bool {
        self.idle_turns > 0 && self.idle_turns.is_multiple_of(IDLE_TURNS_PER_YIELD)
    }

    pub fn streams(&mut self) -> impl Iterator<Item = (Peer, &mut Stream)> {
        self.all.values_mut().map(|(_, reader)| (reader.peer, &mut reader.stream))
    }

    /// For the next engine, which numbers other jobs' processes anew.
    pub fn renumber(&mut self, peers: &Peers) {
        self.all.retain(|_, (address, reader)| peers.at(address).map(|(peer, _)| reader.peer = peer).is_ok());
    }
}
