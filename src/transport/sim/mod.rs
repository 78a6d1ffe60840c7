//! A transport within one process, on a virtual clock. It delays and reorders frames as a topology and a seed say.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Network;
use super::interface::{Abilities, Access, Arrivals, ConnectionId, PieceHeader, Rdma, Route, Ticket, Transport, Wait};
use crate::boot::Nodes;
use crate::peers::Address;
use crate::platform::virtual_time::Clock;

/// From a rank's death to the break of its connections.
pub const DETECTION: Duration = Duration::from_millis(1);

/// What a frame costs between two ranks.
#[derive(Clone, Copy)]
pub struct Cost {
    pub latency: Duration,
    /// Between the starts of two frames of one sender.
    pub gap: Duration,
    pub bytes_per_microsecond: u64,
}

/// Ranks that are next to each other on a node share caches and sockets.
#[derive(Clone)]
pub struct Topology {
    pub nodes: Nodes,
    pub ranks_per_cache: u32,
    pub ranks_per_socket: u32,
    /// Within a cache, a socket and a node, and between nodes.
    pub costs: [Cost; 4],
}

impl Topology {
    /// Nodes with two sockets of 64 cores, on a network like InfiniBand.
    pub fn of(nodes: Nodes) -> Self {
        let costs = [(50, 10, 30_000), (150, 20, 15_000), (300, 30, 10_000), (1200, 100, 12_000)];
        let cost = |(latency, gap, bytes_per_microsecond)| Cost {
            latency: Duration::from_nanos(latency),
            gap: Duration::from_nanos(gap),
            bytes_per_microsecond,
        };
        Self { nodes, ranks_per_cache: 8, ranks_per_socket: 64, costs: costs.map(cost) }
    }

    fn cost(&self, from: u32, to: u32) -> Cost {
        let shared = [self.ranks_per_cache, self.ranks_per_socket].iter().position(|ranks| from / ranks == to / ranks);
        self.costs[if self.nodes.of(from) == self.nodes.of(to) { shared.unwrap_or(2) } else { 3 }]
    }
}

enum Delivery {
    Frame(Vec<u8>),
    Piece(PieceHeader, Vec<u8>),
    /// Tells its sender that a piece has left.
    Left(ConnectionId, PieceHeader, usize),
    /// Comes back to its origin, with the address of the target's memory.
    Access(ConnectionId, usize, Access, Arc<Ticket>),
}

#[derive(Default)]
struct Host {
    address: Vec<u8>,
    /// By their time of arrival, sender and number.
    deliveries: BTreeMap<(Duration, u32, u64), Delivery>,
}

/// What joins the ranks of a simulated job.
pub struct Fabric {
    pub clock: Arc<Clock>,
    topology: Topology,
    hosts: Vec<Mutex<Host>>,
    deaths: FxHashMap<u32, Duration>,
    seed: u64,
}

impl Fabric {
    /// The ranks in `deaths` are killed at those times.
    pub fn new(ranks: u32, topology: Topology, deaths: &[(u32, Duration)], seed: u64) -> Arc<Self> {
        let (clock, hosts) = (Clock::new(ranks as usize, seed), (0..ranks).map(|_| Mutex::default()).collect());
        for &(rank, time) in deaths {
            clock.kill(rank as usize, time);
            (0..ranks as usize).for_each(|other| clock.set_alarm(other, time + DETECTION));
        }
        Arc::new(Self { clock, topology, hosts, deaths: deaths.iter().copied().collect(), seed })
    }

    fn host(&self, rank: u32) -> MutexGuard<'_, Host> {
        self.hosts[rank as usize].lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A rank's network.
    pub fn join(self: &Arc<Self>, address: Address) -> Arc<Network> {
        let (dice, fabric) = (fastrand::Rng::with_seed(self.seed ^ u64::from(address.rank) << 32), self.clone());
        let (connected, keys, busy_until, sent) = Default::default();
        let port = Port { fabric: self.clone(), rank: address.rank, connected, keys, busy_until, sent, dice };
        let network =
            Network::new(address, Box::new(port), Box::new(move |rank| Ok(fabric.host(rank).address.clone())));
        self.host(address.rank).address = network.own_address();
        Arc::new(network)
    }

    /// Whether nothing is on its way.
    pub fn is_quiet(&self) -> bool {
        (0..self.hosts.len() as u32).all(|rank| self.host(rank).deliveries.is_empty())
    }
}

struct Port {
    fabric: Arc<Fabric>,
    rank: u32,
    /// The rank at the other end of each.
    connected: FxHashMap<ConnectionId, u32>,
    keys: FxHashMap<u64, usize>,
    busy_until: Duration,
    sent: u64,
    dice: fastrand::Rng,
}

impl Port {
    fn transmit(&mut self, id: ConnectionId, bytes: usize, delivery: Delivery) {
        let Some(&to) = self.connected.get(&id) else { return };
        let Cost { latency, gap, bytes_per_microsecond } = self.fabric.topology.cost(self.rank, to);
        let start = self.busy_until.max(self.fabric.clock.now());
        self.busy_until = start + gap + Duration::from_nanos(1000 * bytes as u64 / bytes_per_microsecond);
        // Up to a quarter more latency, by which frames overtake each other.
        let arrival = self.busy_until + latency + latency * self.dice.u32(..=64) / 256;
        let (to, arrival) = if let Delivery::Access(..) | Delivery::Left(..) = delivery {
            (self.rank, arrival + latency)
        } else {
            (to, arrival)
        };
        self.sent += 1;
        self.fabric.host(to).deliveries.insert((arrival, self.rank, self.sent), delivery);
        self.fabric.clock.set_alarm(to as usize, arrival);
    }
}

impl Transport for Port {
    fn name(&self) -> String {
        "the simulator".into()
    }

    /// Every third seed gives a lesser network.
    fn abilities(&self) -> Abilities {
        let is_lesser = self.fabric.seed % 3 == 2;
        Abilities {
            largest_payload: if is_lesser { 8 << 10 } else { 64 << 10 },
            inject_bytes: if is_lesser { 0 } else { 192 },
            uses_kernel: true,
            has_zero_copy: !is_lesser,
            serves_own_node: true,
            has_rdma: !is_lesser,
            has_atomics: false,
            largest_access: 3000,
        }
    }

    fn address(&self) -> Vec<u8> {
        self.rank.to_le_bytes().into()
    }

    fn connect(&mut self, id: ConnectionId, address: &[u8]) {
        self.connected.extend(address.first_chunk().map(|rank| (id, u32::from_le_bytes(*rank))));
    }

    fn route(&self, id: ConnectionId) -> Option<Route> {
        self.connected.get(&id).map(|_| Route(std::num::NonZeroU64::MIN.saturating_add(id.0.into())))
    }

    unsafe fn inject(&mut self, route: Route, frame: &[u8]) -> bool {
        let id = ConnectionId(route.0.get() as u32 - 1);
        assert!(self.connected.contains_key(&id) || !self.fabric.deaths.is_empty());
        // Now and then there is no room.
        self.dice.u8(..8) > 0 && self.send(id, frame.into()).is_none()
    }

    fn send(&mut self, id: ConnectionId, frame: Vec<u8>) -> Option<Vec<u8>> {
        self.transmit(id, frame.len(), Delivery::Frame(frame));
        None
    }

    unsafe fn send_in_place(
        &mut self, id: ConnectionId, [key, number, start]: PieceHeader, from: *const u8, bytes: usize,
    ) -> usize {
        const PIECE: usize = 100_000;
        // SAFETY: the caller's promise.
        let pieces = unsafe { std::slice::from_raw_parts(from, bytes) }.chunks(PIECE);
        for (offset, piece) in (start..).step_by(PIECE).zip(pieces) {
            self.transmit(id, piece.len(), Delivery::Piece([key, number, offset], piece.into()));
        }
        // The word of it may come before the data has arrived, or after.
        if self.dice.bool() {
            return bytes;
        }
        self.transmit(id, 0, Delivery::Left(id, [key, number, start], bytes));
        0
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn unsent(&self, _: ConnectionId) -> usize {
        0
    }

    fn close(&mut self, id: ConnectionId, _: bool) {
        self.connected.remove(&id);
    }

    fn is_idle(&self) -> bool {
        true
    }

    fn progress(&mut self, arrivals: &mut dyn Arrivals) -> bool {
        // Outside a simulation no time passes, and everything is due.
        let now = crate::platform::virtual_time::current().map_or(Duration::MAX, |thread| thread.now());
        let due: Vec<_> =
            self.fabric.host(self.rank).deliveries.extract_if(..=(now, u32::MAX, u64::MAX), |_, _| true).collect();
        for (_, delivery) in &due {
            match delivery {
                Delivery::Frame(frame) => arrivals.frame(frame),
                &Delivery::Access(id, base, access, ref ticket) => {
                    let is_alive = |rank| self.fabric.deaths.get(rank).is_none_or(|&death| now < death);
                    let (from, to, bytes) = match access {
                        _ if !self.connected.get(&id).is_some_and(is_alive) => continue,
                        Access::Put { from, offset, bytes } => (from, base + offset, bytes),
                        Access::Get { to, offset, bytes } => (base + offset, to, bytes),
                        Access::Atomic { .. } | Access::Flush => (base, base, 0),
                    };
                    // SAFETY: the promises made to `register` and `access`.
                    unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) };
                    arrivals.accessed(id, ticket);
                }
                &Delivery::Left(id, piece, bytes) => arrivals.piece_left(id, piece, bytes),
                Delivery::Piece(header, piece) => {
                    if let Some(to) = arrivals.get_target(*header, piece.len()) {
                        // SAFETY: a target has space for the piece.
                        unsafe { to.copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
                        arrivals.piece_arrived(*header, piece.len());
                    }
                }
            }
        }
        let is_lost = |rank: &u32| self.fabric.deaths.get(rank).is_some_and(|&death| death + DETECTION <= now);
        let lost = (!self.fabric.deaths.is_empty()).then(|| self.connected.extract_if(|_, rank| is_lost(rank)));
        let broken = lost.into_iter().flatten().map(|(id, _)| arrivals.broken(id, "it was killed")).count();
        !due.is_empty() || broken > 0
    }

    fn arm(&mut self) -> Wait<'_> {
        Wait::Blind
    }
}

impl Rdma for Port {
    unsafe fn register(&mut self, _: u64, base: usize, _: usize) -> Option<Vec<u8>> {
        Some(base.to_ne_bytes().into())
    }

    fn deregister(&mut self, _: u64) {}

    fn import(&mut self, _: ConnectionId, number: u64, key: &[u8]) -> bool {
        key.first_chunk().map(|base| self.keys.insert(number, usize::from_ne_bytes(*base))).is_some()
    }

    fn forget(&mut self, number: u64) {
        self.keys.remove(&number);
    }

    unsafe fn access(&mut self, id: ConnectionId, key: u64, access: Access, ticket: &Arc<Ticket>) -> bool {
        let bytes = if let Access::Put { bytes, .. } | Access::Get { bytes, .. } = access { bytes } else { 0 };
        assert!(bytes <= self.abilities().largest_access);
        self.transmit(id, bytes, Delivery::Access(id, self.keys[&key], access, ticket.clone()));
        false
    }
}
