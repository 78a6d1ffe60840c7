//! Peers on other nodes: the same packets, over the network.

use std::sync::Arc;

use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::Endpoint;
use super::inbound::{Inbound, Sender, Stream};
use super::message::Filling;
use super::wire::Ticket;
use crate::boot::Job;
use crate::error::Result;
use crate::group::Peer;
use crate::progress::{Activity, Idleness};
use crate::transport::{Address, Fetch, Line, Network, network};

/// Each look at the network is a system call or so, which makes a wait's spinning long; it offers its core this often.
const IDLE_TURNS_PER_YIELD: u32 = 32;

/// The network is started when the job spans nodes, or when it first meets a job on another node.
#[derive(Default)]
pub(super) struct Uplink {
    job: OnceCell<Arc<Job>>,
    pub network: OnceCell<Arc<Network>>,
}

#[derive(Default)]
pub(super) struct RemoteSenders {
    senders: FxHashMap<Line, (Address, Sender<network::Inlet>)>,
    /// Those that may have packets.
    active: Vec<Line>,
    arrived: Vec<(Line, Address)>,
    idle_turns: u32,
}

pub(super) struct RemoteOutbound {
    pub outlet: network::Outlet,
    /// Receives whose offered messages are being read.
    pub fetching: Vec<(Fetch, Ticket, Filling)>,
}

/// What the next engine of this process goes on with.
pub(super) struct Parked {
    network: Arc<Network>,
    senders: RemoteSenders,
}

impl Endpoint {
    /// Lets this endpoint reach other nodes, and starts the network now if its job has any.
    pub fn reach_out(&self, job: &Arc<Job>) -> Result<()> {
        self.uplink.job.get_or_init(|| job.clone());
        if self.spans_nodes() { self.network().map(drop) } else { Ok(()) }
    }

    /// Starts it if need be.
    pub fn network(&self) -> Result<&Arc<Network>> {
        self.uplink.network.get_or_try_init(|| {
            let job = self.uplink.job.get().ok_or_else(|| crate::error!(Other, "this job has no network"))?;
            Network::start(self.mailbox.address(), job).inspect(|network| self.attend(network))
        })
    }

    pub(super) fn adopt(&self, network: Arc<Network>) {
        self.attend(self.uplink.network.get_or_init(|| network));
    }

    fn attend(&self, network: &Network) {
        network.attend(Some(self.mailbox.door.clone()));
        self.service_count.add(1);
    }

    /// Whether the peer's packets travel by the network.
    pub(super) fn is_remote(&self, peer: Peer) -> bool {
        !self.is_local(peer) || self.uplink.network.get().is_some_and(|network| network.is_simulated())
    }

    /// Opens nothing yet, but may wait for the peer to have started MPI.
    pub fn line_to(&self, peer: Peer) -> Result<Line> {
        self.network()?.line_to(&self.address_of(peer))
    }

    /// What a process of another job, on another node, needs to send to the peer. It holds a key.
    pub fn card_of(&self, peer: Peer) -> Result<Vec<u8>> {
        let network = self.network()?;
        Ok(if peer == self.me() { network.card() } else { network.card_at(self.line_to(peer)?) })
    }

    /// Takes note of what [`Endpoint::card_of`] gave in another process.
    pub fn introduce(&self, address: &Address, card: &[u8]) -> Result<()> {
        self.network()?.introduce(address, card).map(drop)
    }

    pub(super) fn open_remote(&self, peer: Peer) -> Result<Box<RemoteOutbound>> {
        let outlet = network::Outlet { network: self.network()?.clone(), line: self.line_to(peer)? };
        Ok(Box::new(RemoteOutbound { outlet, fetching: Vec::new() }))
    }

    pub(super) fn poll_network(&self, network: &Network) -> Activity {
        let Some(mut inbound) = self.inbound.try_lock() else { return Activity::Contended };
        let Inbound { remote, matcher, .. } = &mut *inbound;
        let stirred = network.poll(|line, address| remote.arrived.push((line, *address)));
        for (line, address) in remote.arrived.drain(..) {
            let Ok((peer, _)) = self.peers.at(&address) else { continue };
            remote.senders.entry(line).or_insert_with(|| {
                let (inlet, stream) = (network::Inlet::new(line), Stream::new(&matcher.flow));
                (address, Sender { ring: 0, inlet, peer, stream })
            });
            if !remote.active.contains(&line) {
                remote.active.push(line);
            }
        }
        let mut moved = stirred == Some(true);
        remote.active.retain(|line| {
            let Some((_, sender)) = remote.senders.get_mut(line) else { return false };
            let has_packets = sender.inlet.refill(network);
            moved |= has_packets && sender.drain(self, matcher);
            has_packets
        });
        remote.idle_turns = if moved { 0 } else { remote.idle_turns.wrapping_add(1) };
        let is_polite = !moved && remote.idle_turns.is_multiple_of(IDLE_TURNS_PER_YIELD) && !network.is_simulated();
        drop(inbound);
        if is_polite {
            std::thread::yield_now();
        }
        if moved { Activity::Moved } else { stirred.map_or(Activity::Contended, |_| Activity::Idle) }
    }

    /// That of the least idle process on another node that could end a wait.
    pub(super) fn remote_idleness(&self, awaited: Option<Peer>) -> Idleness {
        let awaited = awaited.filter(|&peer| self.is_remote(peer)).and_then(|peer| self.line_to(peer).ok());
        self.uplink.network.get().map_or(Idleness::Stuck, |network| network.idleness(awaited))
    }

    /// Waits until all that was sent to other nodes is there. The `last` time, says that this process may exit.
    pub(super) fn await_receipts(&self, last: bool) {
        if let Some(network) = self.uplink.network.get() {
            network.ask_for_receipts(last);
            self.wait_until(|| network.has_receipts().then_some(()));
        }
    }

    pub(super) fn park(&self, mut senders: RemoteSenders) -> Option<Parked> {
        let network = self.uplink.network.get()?.clone();
        network.attend(None);
        senders.senders.values_mut().for_each(|(_, sender)| sender.stream.forget_receive());
        Some(Parked { network, senders })
    }

    pub(super) fn resume(&self, Parked { network, mut senders }: Parked) {
        // Other jobs' processes are numbered anew.
        senders.senders.retain(|_, (address, sender)| self.peers.at(address).map(|at| sender.peer = at.0).is_ok());
        self.inbound.lock().remote = senders;
        self.adopt(network);
    }
}
