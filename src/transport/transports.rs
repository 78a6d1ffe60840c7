//! How this process reaches each peer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::network::Dormant;
use super::shm::{Bookmark, Segment};
use super::{ConnectionId, ControlBlock, Network, NetworkSender, RingSender};
use crate::boot::Job;
use crate::boot::deaths::{Death, DeathLog};
use crate::config;
use crate::error::{Class, Error, Result};
use crate::group::Peer;
use crate::memory::{Heap, Place, View};
use crate::peers::{Address, PeerTable, Peers};
use crate::platform::file_server::FileServer;
use crate::platform::memory_file::MemoryFile;
use crate::platform::process;
use crate::progress::Idleness;
use crate::sync::{Counter, Lock};

const UNKNOWN: u8 = 0;
const ALLOWED: u8 = 1;
const FORBIDDEN: u8 = 2;

/// What is known of the way to a peer.
#[derive(Default)]
struct Contact {
    /// Mapped apart, for a process of another job.
    control: Lock<Option<ControlBlock>>,
    single_copy: AtomicU8,
    /// One more than the number of the connection that its packets have come by, or zero.
    connection: AtomicU32,
}

pub enum Sender {
    Ring(RingSender),
    Network(NetworkSender),
}

/// What the next engine of this process goes on with.
#[derive(Default)]
pub struct Suspended {
    bookmarks: FxHashMap<Address, Bookmark>,
    /// Only if it could not be released.
    pub network: Option<Arc<Network>>,
    dormant: Option<Dormant>,
}

pub struct Transports {
    pub peers: Peers,
    pub segment: Segment,
    pub heap: Heap,
    /// While this count stands still, no send or receive that was pending has ended. Idle waits raise it now and
    /// then too, which covers what a failure ends.
    pub events: Counter,
    contacts: PeerTable<Contact>,
    bookmarks: Lock<FxHashMap<Address, Bookmark>>,
    /// Gives other jobs the segment. They reach a job that spans nodes through the network instead.
    segment_server: Option<FileServer>,
    /// Started when the job spans nodes, or when it first meets a job on another node.
    network: OnceCell<Arc<Network>>,
    dormant: Lock<Option<Dormant>>,
    /// Only in a fault-tolerant job.
    deaths: Option<Lock<DeathLog>>,
    job: Arc<Job>,
}

/// The control blocks of this process and then of the job's other ranks on its node.
fn node_of(segment: &Segment, job: &Job) -> Vec<ControlBlock> {
    let others = job.nodes().neighbours(job.rank(), job.size()).filter(|&rank| rank != job.rank());
    [job.rank()].into_iter().chain(others).map(|rank| segment.neighbour(rank)).collect()
}

impl Transports {
    /// Waits for no other rank, unless the launcher hands out network addresses only after a fence.
    pub fn start(job: &Arc<Job>, oversubscribed: bool, suspended: &mut Suspended) -> Result<Self> {
        let (peers, file) = (Peers::of(job), Arc::new(job.open_segment()?));
        let own = peers.own();
        let segment_server = (!peers.spans_nodes()).then(|| FileServer::bind(&own.socket_name(), file.clone()));
        let segment_server = segment_server.transpose().map_err(|cause| Error::from_os("open a socket", &cause))?;
        let ranks_on_node = job.nodes().neighbours(own.rank, own.job_size).count();
        let heap = Heap::new(file.clone(), own.ring_bytes(), ranks_on_node);
        let segment = Segment::open(own, file, ranks_on_node, oversubscribed)?;
        let deaths = job.watch_deaths(segment.control.alarm(own.rank))?.map(Lock::new);
        deaths.iter().for_each(|_| segment.control.raise_alarm());
        if peers.spans_nodes() && suspended.network.is_none() {
            suspended.network = Some(Network::start(own, job, &mut suspended.dormant)?);
        }
        let Suspended { bookmarks, network, dormant } = std::mem::take(suspended);
        network.iter().for_each(|network| network.attend(node_of(&segment, job)));
        let (network, contacts) = (network.map_or_else(OnceCell::new, OnceCell::from), PeerTable::new(own.job_size));
        Ok(Self {
            peers,
            segment,
            heap,
            events: Counter::default(),
            contacts,
            bookmarks: Lock::new(bookmarks),
            segment_server,
            network,
            dormant: Lock::new(dormant),
            deaths,
            job: job.clone(),
        })
    }

    /// `senders` are those that were in use.
    pub fn suspend(&self, senders: impl IntoIterator<Item = (Peer, Sender)>) -> Suspended {
        let mut bookmarks = std::mem::take(&mut *self.bookmarks.lock());
        for (peer, sender) in senders {
            if let Sender::Ring(ring) = sender {
                bookmarks.insert(self.peers.address_of(peer), ring.bookmark());
            }
        }
        let released = self.running_network().and_then(|network| network.release(&self.job));
        let network =
            self.running_network().filter(|_| released.is_none()).inspect(|it| it.attend(Vec::new())).cloned();
        Suspended { bookmarks, network, dormant: released.or_else(|| self.dormant.lock().take()) }
    }

    /// This process's own.
    #[inline(always)]
    pub fn control(&self) -> &ControlBlock {
        &self.segment.control
    }

    /// May wait for a peer on another node to have started MPI.
    pub fn connect(&self, peer: Peer) -> Result<Sender> {
        if self.is_remote(peer) {
            return Ok(Sender::Network(NetworkSender::new(self.network()?.clone(), self.connection_to(peer)?)));
        }
        let address = self.peers.address_of(peer);
        let bookmark = self.bookmarks.lock().get(&address).copied();
        self.segment.sender(&address, self.map_control_block(peer)?, bookmark).map(Sender::Ring)
    }

    /// Whether the peer's packets travel by the network.
    pub fn is_remote(&self, peer: Peer) -> bool {
        !self.peers.is_local(peer) || self.running_network().is_some_and(|network| network.abilities.serves_own_node)
    }

    /// Only once another job is met, so that a job which meets none has no thread.
    pub fn serve_other_jobs(&self) -> Result<()> {
        let serving = self.segment_server.as_ref().map_or(Ok(()), FileServer::serve_in_background);
        serving.map_err(|cause| Error::from_os("start the thread that serves other jobs", &cause))
    }
}

/// Peers on this node.
impl Transports {
    #[inline(always)]
    fn map_control_block(&self, peer: Peer) -> Result<ControlBlock> {
        if !self.peers.is_stranger(peer) {
            return Ok(self.segment.neighbour(peer.0));
        }
        self.map_stranger(peer)
    }

    #[cold]
    fn map_stranger(&self, peer: Peer) -> Result<ControlBlock> {
        match &mut *self.contacts.get(peer).control.lock() {
            Some(control) => Ok(control.clone()),
            vacant => Ok(vacant.insert(self.segment.control_block_of(&self.peers.address_of(peer))?).clone()),
        }
    }

    /// `None` for a process on another node, and for one of another job that has ended.
    #[inline(always)]
    pub fn control_block_of(&self, peer: Peer) -> Option<ControlBlock> {
        self.peers.is_local(peer).then(|| self.map_control_block(peer).ok())?
    }

    /// The processes of other jobs whose control blocks are mapped, but which have exited, and if MPI still ran there.
    pub fn exited_neighbours(&self) -> Vec<(Peer, bool)> {
        let mapped =
            self.peers.strangers().filter_map(|peer| Some((peer, self.contacts.get(peer).control.lock().clone()?)));
        mapped.filter(|&(peer, _)| self.is_dead(peer)).map(|(peer, control)| (peer, control.is_present())).collect()
    }

    pub fn forget_neighbour(&self, peer: Peer) {
        *self.contacts.get(peer).control.lock() = None;
    }

    /// Zero if the peer has not started, or cannot be reached.
    pub fn pid_of(&self, peer: Peer) -> u32 {
        self.control_block_of(peer).map_or(0, |control| control.pid())
    }

    /// Maps a place in the peer's heap.
    pub fn view(&self, peer: Peer, place: Place) -> Result<View> {
        self.heap.view(self.peers.address_of(peer).job, place, || self.segment_of(peer))
    }

    pub fn segment_of(&self, peer: Peer) -> Result<Arc<MemoryFile>> {
        self.segment.segment_of(&self.peers.address_of(peer))
    }

    /// Whether this process can read the peer's memory.
    #[inline]
    pub fn single_copy_with(&self, peer: Peer) -> bool {
        let known = &self.contacts.get(peer).single_copy;
        let probe = || self.control_block_of(peer)?.allows_single_copy(self.peers.address_of(peer).job);
        if config::SINGLE_COPY.is_on()
            && known.load(Relaxed) == UNKNOWN
            && let Some(is_allowed) = probe()
        {
            known.store(if is_allowed { ALLOWED } else { FORBIDDEN }, Relaxed);
        }
        config::SINGLE_COPY.is_on() && known.load(Relaxed) == ALLOWED
    }

    pub fn forbid_single_copy(&self, peer: Peer) {
        self.contacts.get(peer).single_copy.store(FORBIDDEN, Relaxed);
    }

    /// Call after changing shared memory that the peer may be waiting on.
    #[inline(never)]
    pub fn wake(&self, peer: Peer) {
        self.control_block_of(peer).inspect(ControlBlock::wake);
    }

    /// Call after ending something that another thread, or a task that was already polled, may wait for.
    #[inline(always)]
    pub fn wake_threads(&self) {
        self.events.add(1);
        if crate::sync::concurrent() || self.control().is_asleep() {
            self.control().wake();
        }
    }
}

/// Peers on other nodes.
impl Transports {
    #[inline(always)]
    pub fn running_network(&self) -> Option<&Arc<Network>> {
        self.network.get()
    }

    pub fn note_connection(&self, peer: Peer, id: ConnectionId) {
        self.contacts.get(peer).connection.store(id.0 + 1, Relaxed);
    }

    /// What a rank of this job has sent by, if that is the network.
    #[inline(always)]
    pub fn connection_from(&self, peer: Peer) -> Option<ConnectionId> {
        self.contacts.find(peer)?.connection.load(Relaxed).checked_sub(1).map(ConnectionId)
    }

    /// Starts it if need be.
    pub fn network(&self) -> Result<&Arc<Network>> {
        let attend = |network: &Arc<Network>| network.attend(node_of(&self.segment, &self.job));
        self.network
            .get_or_try_init(|| Network::start(self.peers.own(), &self.job, &mut self.dormant.lock()).inspect(attend))
    }

    /// Opens nothing yet, but may wait for the peer to have started MPI.
    pub fn connection_to(&self, peer: Peer) -> Result<ConnectionId> {
        self.network()?.connection_to(&self.peers.address_of(peer)).inspect_err(|error| {
            // A rank that runs but cannot be reached would wait for this one for ever.
            if error.class() == Class::Other && !self.peers.is_stranger(peer) {
                match self.job.is_fault_tolerant() {
                    true => self.job.report_unreachable(self.job.id(), peer.0, error.message()),
                    false => self.job.abort(1, error.message()),
                }
            }
        })
    }
}

/// Whether peers are still there.
impl Transports {
    /// The deaths that mpiexec has told of since the last call, among the processes that this one knows.
    pub fn take_deaths(&self) -> Vec<Peer> {
        let Some(log) = self.deaths.as_ref().filter(|_| self.control().take_alarm()) else { return Vec::new() };
        log.lock().take(|Death { job, rank }| self.peers.find(job, rank))
    }

    /// Whether mpiexec has told of the death of a process that this one has not met.
    pub fn has_died_unmet(&self, job: u64, rank: u32) -> bool {
        self.deaths.as_ref().is_some_and(|log| log.lock().keeps(job, rank))
    }

    /// Call on meeting a process of another job, which may have died before.
    pub fn review_deaths(&self) {
        self.deaths.iter().for_each(|_| self.control().raise_alarm());
    }

    pub fn is_dead(&self, peer: Peer) -> bool {
        if self.is_remote(peer) {
            return self.running_network().is_none_or(|network| network.is_gone(&self.peers.address_of(peer)));
        }
        self.control_block_of(peer).is_none_or(|control| control.pid() != 0 && !process::is_alive(control.pid()))
    }

    /// Whether it has run an engine and stopped it. One that has died since may count too.
    pub fn has_stopped(&self, peer: Peer) -> bool {
        let is_yet_to_start = |control: ControlBlock| !self.is_remote(peer) && !control.has_started();
        !self.control_block_of(peer).is_some_and(is_yet_to_start) && self.has_left(peer)
    }

    /// So that flow control does not take a dead rank of this node for one that computes.
    pub fn note_death(&self, peer: Peer) {
        if !self.peers.is_stranger(peer) && !self.is_remote(peer) {
            self.segment.neighbour(peer.0).detach();
        }
    }

    /// Whether it has stopped its engine, or worse.
    pub fn has_left(&self, peer: Peer) -> bool {
        let has_stopped = match self.running_network().filter(|_| self.is_remote(peer)) {
            Some(network) => network.is_resting(&self.peers.address_of(peer)),
            None => self.control_block_of(peer).is_none_or(|control| !control.is_present()),
        };
        has_stopped || self.is_dead(peer)
    }

    /// That of the least idle other process. The first rank of each node answers for all there, at a later call.
    pub fn idleness_of_others(&self) -> Option<Idleness> {
        let local = ControlBlock::least_idle(&node_of(&self.segment, &self.job)[1..]);
        self.running_network().filter(|_| local != Idleness::Busy).map_or(Some(local), |network| {
            let firsts =
                self.job.nodes().first_ranks().into_iter().map(Peer).filter(|&peer| !self.peers.is_local(peer));
            Some(local.min(network.idleness(firsts.filter_map(|peer| self.connection_to(peer).ok()).collect())?))
        })
    }
}
