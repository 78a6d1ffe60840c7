//! One process's end of all its conversations.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use rustc_hash::FxHashMap;

use super::context::Contexts;
use super::inbound::Inbound;
use super::peers::Peers;
use super::remote::Uplink;
use super::spares::Spares;
use super::{Carried, ContextId, Outcome, Task};
use crate::boot::Nodes;
use crate::config;
use crate::datatype::Scratch;
use crate::error::{Error, Result};
use crate::group::{Group, Peer};
use crate::memory::{Heap, Place, View};
use crate::platform::file_server::FileServer;
use crate::platform::memory_file::MemoryFile;
use crate::progress::{Service, Tasks};
use crate::sync::{Counter, Lock, Shared};
use crate::transport::{Address, Bookmark, Door, Mailbox, Node, Processor};

/// Past this, the turns on a core that a stream needs cost more than the kernel's page-by-page copy.
const STREAMING_RANKS_PER_CORE: u32 = 4;

/// Locks are taken in this order: `inbound`, `backlog`, the contexts, a context, a peer's outbound side.
pub struct Endpoint {
    pub(super) mailbox: Mailbox,
    pub(super) peers: Peers,
    pub(super) contexts: Contexts,
    pub(super) inbound: crossbeam_utils::CachePadded<Lock<Inbound>>,
    /// The peers whose rings were too full for everything.
    pub(super) backlog: Lock<Vec<Peer>>,
    pub(super) backlog_length: Counter,
    pub(super) wanted: super::throttle::Wanted,
    pub(super) tasks: Tasks,
    pub(super) stalls: super::pending::Stalls,
    pub(super) services: Lock<Vec<Arc<dyn Service>>>,
    pub(super) service_count: Counter,
    pub(super) bookmarks: Lock<FxHashMap<Address, Bookmark>>,
    /// Numbers sends and contexts; never zero, and never repeated by this process.
    pub(super) tickets: Counter,
    pub(super) idle_polls: AtomicU32,
    /// The threads that are in a wait in which they have slept, where there are several.
    pub(super) sleepers: Lock<Vec<rustix::thread::Pid>>,
    /// When a poll last looked after flow control.
    pub(super) last_review: Lock<std::time::Duration>,
    pub(super) oversubscribed: bool,
    /// An offered message that is shorter should rather come through a ring than by the kernel's copy.
    pub(super) streams_below: usize,
    /// Whether others are invited to write into this process.
    pub(crate) takes_help: bool,
    /// The memory that the last collective worked in, kept for the next.
    pub(crate) spare_scratch: Lock<Option<Scratch>>,
    pub(super) spares: Spares,
    pub(super) uplink: Uplink,
    pub heap: Heap,
    /// Gives other jobs the segment. They reach a job that spans nodes through the network instead.
    segment_server: Option<FileServer>,
}

/// How much is waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    pub posted_receives: usize,
    pub unexpected_messages: usize,
    pub unexpected_bytes: u64,
    pub pending_sends: usize,
    pub tasks: usize,
}

impl Endpoint {
    /// `file` is what the job's ranks on this node share, and `carried` what this process's last endpoint left.
    pub fn start(
        address: Address, nodes: Nodes, file: MemoryFile, ranks_per_core: u32, carried: &mut Carried,
    ) -> Result<Shared<Self>> {
        let oversubscribed = ranks_per_core > 1;
        let file = Arc::new(file);
        let segment_server = (!nodes.are_several()).then(|| FileServer::bind(&address.socket_name(), file.clone()));
        let segment_server = segment_server.transpose().map_err(|cause| Error::from_os("open a socket", &cause))?;
        let neighbours = nodes.neighbours(address.rank, address.job_size).count();
        let heap = Heap::new(file.clone(), address.mailbox_bytes(), neighbours);
        let mailbox = Mailbox::open(address, file, oversubscribed)?;
        let Carried { contexts, flow, overtaking, streams, bookmarks, tickets, network } = std::mem::take(carried);
        // Valgrind cannot see another process's writes, and would call the data uninitialised.
        let is_watched =
            std::env::var_os("LD_PRELOAD").is_some_and(|list| list.to_string_lossy().contains("vgpreload"));
        let takes_help = !oversubscribed && !is_watched;
        let streams_below = match ranks_per_core {
            _ if takes_help => Processor::this().long_message(),
            ..=STREAMING_RANKS_PER_CORE => usize::MAX,
            _ => 0,
        };
        let endpoint = Shared::new(Self {
            mailbox,
            peers: Peers::new(address, nodes),
            contexts,
            inbound: Default::default(),
            backlog: Lock::default(),
            backlog_length: Counter::default(),
            wanted: Default::default(),
            tasks: Tasks::default(),
            stalls: Default::default(),
            services: Lock::default(),
            service_count: Counter::default(),
            bookmarks: Lock::new(bookmarks),
            tickets: Counter::new(tickets + 1),
            idle_polls: AtomicU32::new(0),
            sleepers: Lock::default(),
            last_review: Lock::default(),
            oversubscribed,
            streams_below,
            takes_help,
            spare_scratch: Lock::default(),
            spares: Spares::default(),
            uplink: Uplink::default(),
            heap,
            segment_server,
        });
        let mut inbound = endpoint.inbound.lock();
        (inbound.matcher.flow, inbound.matcher.overtaking) = (flow, overtaking);
        streams.into_iter().for_each(|(ring, stream)| inbound.admit(&endpoint, ring, Some(stream)));
        drop(inbound);
        network.into_iter().for_each(|parked| endpoint.resume(parked));
        endpoint.inbound.lock().matcher.serve_throttled(&endpoint);
        Ok(endpoint)
    }

    #[inline(always)]
    pub fn me(&self) -> Peer {
        Peer(self.mailbox.address().rank)
    }

    pub fn world(&self) -> Group {
        Group::consecutive(Peer(0), self.mailbox.address().job_size)
    }

    /// Whether the job's ranks outnumber their cores.
    #[inline(always)]
    pub fn oversubscribed(&self) -> bool {
        self.oversubscribed
    }

    pub fn address_of(&self, peer: Peer) -> Address {
        if self.peers.is_stranger(peer) {
            self.peers.get(peer).address
        } else {
            self.mailbox.address().sibling(peer.0, &self.peers.nodes)
        }
    }

    /// The same answer in every process.
    pub fn node_of(&self, peer: Peer) -> Node {
        self.address_of(peer).node
    }

    /// Whether the peer can share memory with this process.
    pub fn is_local(&self, peer: Peer) -> bool {
        self.node_of(peer) == self.mailbox.address().node
    }

    /// Whether this process's own job is on several nodes.
    pub fn spans_nodes(&self) -> bool {
        self.peers.nodes.are_several()
    }

    /// Whether all members of `group` are on this process's node.
    pub fn holds(&self, group: &Group) -> bool {
        (!self.spans_nodes() && !self.peers.has_strangers()) || group.iter().all(|peer| self.is_local(peer))
    }

    pub fn peer_at(&self, address: &Address) -> Result<Peer> {
        let (peer, is_new) = self.peers.at(address)?;
        if is_new {
            // Only now, so that a job which meets no other has no thread.
            let serving = self.segment_server.as_ref().map_or(Ok(()), FileServer::serve_in_background);
            serving.map_err(|cause| Error::from_os("start the thread that serves other jobs", &cause))?;
            self.forget_the_dead();
        }
        Ok(peer)
    }

    /// `None` for a process on another node, and for one of another job that has ended.
    pub fn door_of(&self, peer: Peer) -> Option<Door> {
        if !self.is_local(peer) {
            None
        } else if self.peers.is_stranger(peer) {
            self.approach(peer).ok().map(|(_, door)| door)
        } else {
            Some(self.mailbox.neighbour(peer.0))
        }
    }

    /// Zero if the peer has not started, or cannot be reached.
    pub fn pid_of(&self, peer: Peer) -> u32 {
        self.door_of(peer).map_or(0, |door| door.pid())
    }

    /// Maps a place in the heap of a peer on this node.
    pub fn view(&self, peer: Peer, place: Place) -> Result<View> {
        self.heap.view(self.address_of(peer).job, place, || self.segment_of(peer))
    }

    pub fn segment_of(&self, peer: Peer) -> Result<Arc<MemoryFile>> {
        self.mailbox.segment_of(&self.address_of(peer))
    }

    /// Whether this process can read the peer's memory.
    #[inline]
    pub fn single_copy_with(&self, peer: Peer) -> bool {
        let state = self.peers.get(peer);
        config::SINGLE_COPY.is_on()
            && state.allows_single_copy(|| self.door_of(peer)?.allows_single_copy(state.address.job))
    }

    /// Call after changing shared memory that the peer may be waiting on.
    #[inline(never)]
    pub fn wake(&self, peer: Peer) {
        if let Some(door) = self.door_of(peer) {
            door.wake();
        }
    }

    /// Call after ending something that another thread, or a task that was already polled, may wait for.
    #[inline(always)]
    pub fn wake_threads(&self) {
        if crate::sync::concurrent() || self.mailbox.door.is_asleep() {
            self.mailbox.door.wake();
        }
    }

    /// An id that no other call, in any process, returns.
    pub fn fresh_context(&self) -> ContextId {
        ContextId::of((self.mailbox.address(), self.tickets.add(1)))
    }

    /// Starts `future`; what it cannot do at once goes on inside later MPI calls.
    pub fn spawn(&self, future: impl Future<Output: Into<Outcome>> + Send + 'static) -> Task {
        let task = self.tasks.spawn(future);
        self.wake_threads();
        task
    }

    pub fn add_service(&self, service: Arc<dyn Service>) {
        self.services.lock().push(service);
        self.service_count.add(1);
    }

    pub fn service<S: Service>(&self) -> Option<Arc<S>> {
        let services = self.services.lock();
        services.iter().find_map(|service| (service.clone() as Arc<dyn std::any::Any + Send + Sync>).downcast().ok())
    }

    pub fn remove_service(&self, service: &Arc<dyn Service>) {
        let mut services = self.services.lock();
        if let Some(place) = services.iter().position(|other| Arc::ptr_eq(other, service)) {
            services.remove(place);
            self.service_count.subtract(1);
        }
    }

    pub fn gauges(&self) -> Gauges {
        let (posted_receives, unexpected_messages) = self.contexts.lengths();
        let pending_sends =
            self.peers.known().iter().map(|&peer| self.peers.get(peer).outbound.lock().sends().count()).sum();
        let unexpected_bytes = self.inbound.lock().matcher.flow.total.bytes();
        Gauges { posted_receives, unexpected_messages, unexpected_bytes, pending_sends, tasks: self.tasks.len() }
    }
}
