//! libfabric as the network's transport. Frames are untagged messages. The get of a message is a tagged one whose
//! receive is posted first, so that the provider moves it from buffer to buffer.

mod api;
mod endpoint;
mod provider;

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use endpoint::{ANYONE, Endpoint, Key, Operation, TRY_AGAIN};
use provider::Provider;
use rustc_hash::FxHashMap;
use tercet_sys::libfabric::{fi_addr_t, fi_context2};
use zerocopy::{FromBytes, IntoBytes};

use super::interface::{
    Abilities, Access, Arrivals, ConnectionId, LARGEST_ACCESS, PieceHeader, Rdma, Route, Ticket, Transport, Wait,
};
use super::network::frame::LARGEST_FRAME;
use crate::error::Result;
use crate::platform::standard_streams;

/// The provider keeps what comes while none of these is posted.
const FRAME_RECEIVES: usize = 32;
/// How long the provider may refuse the last frames of a closed connection.
const LINGER: Duration = Duration::from_secs(2);

pub fn probe() -> Result<String> {
    Provider::find(0).map(|provider| format!("provider {} on {}", provider.name, provider.device))
}

pub fn start(rank: u32) -> Result<Box<dyn Transport>> {
    let endpoint = Endpoint::open(Provider::find(rank)?)?;
    let (slots, free, refused, connections, closed, failures, spare, keys) = Default::default();
    let mut worker = Worker { endpoint, slots, free, refused, connections, closed, failures, spare, keys };
    for _ in 0..FRAME_RECEIVES.min(worker.endpoint.provider.receive_slots.div_ceil(2)).max(1) {
        worker.begin(None, ANYONE, Work::ReceiveFrame(Vec::with_capacity(LARGEST_FRAME)));
    }
    Ok(Box::new(worker))
}

enum Work {
    ReceiveFrame(Vec<u8>),
    SendFrame(Vec<u8>),
    ReceivePiece { piece: PieceHeader, to: *mut u8, bytes: usize },
    SendPiece { piece: PieceHeader, from: *const u8, bytes: usize },
    Access(Access, Key, Arc<Ticket>),
}

/// What a completion points to.
#[repr(C)]
struct Context {
    providers: UnsafeCell<fi_context2>,
    slot: usize,
}

struct Slot {
    context: Box<Context>,
    work: Option<Work>,
    /// `None` once the connection is closed, since its number may be used again.
    owner: Option<ConnectionId>,
    peer: fi_addr_t,
}

impl Slot {
    fn context(&self) -> *mut c_void {
        std::ptr::from_ref(&*self.context).cast_mut().cast()
    }

    fn is_send(&self) -> bool {
        matches!(self.work, Some(Work::SendFrame(_) | Work::SendPiece { .. }))
    }
}

#[derive(Clone, Copy, Default)]
struct Connection {
    /// While it is open.
    peer: Option<fi_addr_t>,
    unsent: usize,
}

struct Worker {
    /// It drops first, since the provider uses the slots' memory.
    endpoint: Endpoint,
    slots: Vec<Slot>,
    free: Vec<usize>,
    /// The slots that the provider had no room or no connection for yet, in order for each peer.
    refused: FxHashMap<fi_addr_t, VecDeque<usize>>,
    connections: Vec<Connection>,
    /// Peers whose last frames may still leave.
    closed: Vec<(fi_addr_t, Instant)>,
    failures: Vec<(ConnectionId, i32)>,
    /// A frame that has left.
    spare: Option<Vec<u8>>,
    keys: FxHashMap<u64, Key>,
}

// SAFETY: the domain is made for use by one thread at a time, which `&mut self` ensures.
unsafe impl Send for Worker {}

impl Worker {
    fn peer(&self, id: ConnectionId) -> Option<fi_addr_t> {
        self.connections.get(id.0 as usize)?.peer
    }

    /// The offsets and lengths of the messages that `bytes` are cut into. They share a tag, and so match in order.
    fn pieces(&self, bytes: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let step = self.abilities().largest_access;
        (0..bytes).step_by(step).map(move |offset| (offset, step.min(bytes - offset)))
    }

    fn begin(&mut self, owner: Option<ConnectionId>, peer: fi_addr_t, work: Work) {
        let slot = self.free.pop().unwrap_or_else(|| {
            let context = Box::new(Context { providers: Default::default(), slot: self.slots.len() });
            self.slots.push(Slot { context, work: None, owner, peer });
            self.slots.len() - 1
        });
        let it = &mut self.slots[slot];
        (it.work, it.owner, it.peer) = (Some(work), owner, peer);
        if let Some(id) = owner {
            self.connections[id.0 as usize].unsent += usize::from(it.is_send());
        }
        self.submit(slot);
    }

    #[inline(never)]
    fn submit(&mut self, slot: usize) {
        let peer = self.slots[slot].peer;
        if self.refused.contains_key(&peer) || !self.post(slot) {
            self.refused.entry(peer).or_default().push_back(slot);
        }
    }

    /// Takes an operation's context, and its length or its error.
    #[inline(always)]
    fn complete(
        &mut self, context: *mut c_void, outcome: std::result::Result<usize, i32>, arrivals: &mut dyn Arrivals,
    ) {
        // SAFETY: it is a slot's, or null for the failure of an injected frame.
        let Some(&Context { slot, .. }) = (unsafe { context.cast::<Context>().as_ref() }) else { return };
        let Some(Work::ReceiveFrame(buffer)) = &mut self.slots[slot].work else {
            return self.end(slot, outcome, arrivals);
        };
        let to = buffer.as_mut_ptr();
        if let Ok(bytes) = outcome {
            // SAFETY: the provider has written that much.
            arrivals.frame(unsafe { std::slice::from_raw_parts(to, bytes) });
        }
        // SAFETY: the slot keeps its context and its frame.
        if unsafe { self.endpoint.post(Operation::Receive { to, bytes: LARGEST_FRAME, tag: None }, ANYONE, context) }
            != 0
        {
            self.submit(slot);
        }
    }

    #[inline(never)]
    fn end(&mut self, slot: usize, outcome: std::result::Result<usize, i32>, arrivals: &mut dyn Arrivals) {
        let owner = self.slots[slot].owner;
        match (self.finish(slot, outcome.err()), outcome, owner) {
            (Some(Work::ReceivePiece { piece, .. }), Ok(bytes), _) => arrivals.piece_arrived(piece, bytes),
            (Some(Work::SendPiece { piece, bytes, .. }), Ok(_), Some(id)) => arrivals.piece_left(id, piece, bytes),
            (Some(Work::Access(.., ticket)), Ok(_), Some(id)) => arrivals.accessed(id, &ticket),
            (Some(Work::SendFrame(frame)), ..) => self.spare = Some(frame),
            _ => {}
        }
    }

    /// The rare part of progress. Returns whether anything happened.
    #[inline(never)]
    fn follow_up(&mut self, has_error: bool, arrivals: &mut dyn Arrivals) -> bool {
        if has_error && let Some((context, error)) = self.endpoint.take_error() {
            self.complete(context, Err(error), arrivals);
        }
        let moved = self.retry() || has_error || !self.failures.is_empty();
        while self.closed.first().is_some_and(|(_, since)| since.elapsed() > LINGER) {
            let (peer, _) = self.closed.remove(0);
            self.drop_refused(peer);
        }
        self.failures
            .drain(..)
            .for_each(|(id, error)| arrivals.broken(id, &self.endpoint.provider.api.describe(error)));
        moved
    }

    /// False if it has to be tried again.
    fn post(&mut self, slot: usize) -> bool {
        let (it, mask) = (&mut self.slots[slot], self.endpoint.provider.tag_mask);
        let tag = |[key, number, _]: PieceHeader| Some(key.wrapping_add(number) & mask);
        let operation = match it.work {
            None => return true,
            Some(Work::ReceiveFrame(ref mut frame)) => {
                Operation::Receive { to: frame.as_mut_ptr(), bytes: LARGEST_FRAME, tag: None }
            }
            Some(Work::SendFrame(ref frame)) => Operation::Send { from: frame.as_ptr(), bytes: frame.len(), tag: None },
            Some(Work::ReceivePiece { piece, to, bytes }) => Operation::Receive { to, bytes, tag: tag(piece) },
            Some(Work::SendPiece { piece, from, bytes }) => Operation::Send { from, bytes, tag: tag(piece) },
            Some(Work::Access(access, key, ref ticket)) => Operation::Access(access, key, ticket),
        };
        // SAFETY: the slot keeps its context and its frame, and whoever gave other memory vouches for it.
        match unsafe { self.endpoint.post(operation, it.peer, it.context()) } {
            TRY_AGAIN => return false,
            0 => {}
            error => _ = self.finish(slot, Some(error)),
        }
        true
    }

    fn finish(&mut self, slot: usize, error: Option<i32>) -> Option<Work> {
        let it = &mut self.slots[slot];
        if let Some(id) = it.owner.take() {
            self.connections[id.0 as usize].unsent -= usize::from(it.is_send());
            self.failures.extend(error.map(|error| (id, error)));
        }
        self.free.push(slot);
        it.work.take()
    }

    /// Returns whether the provider took any.
    fn retry(&mut self) -> bool {
        let (mut refused, mut moved) = (std::mem::take(&mut self.refused), false);
        refused.retain(|_, slots| {
            while slots.pop_front_if(|slot| self.post(*slot)).is_some() {
                moved = true;
            }
            !slots.is_empty()
        });
        self.refused = refused;
        moved
    }

    fn drop_refused(&mut self, peer: fi_addr_t) {
        self.refused.remove(&peer).into_iter().flatten().for_each(|slot| _ = self.finish(slot, None));
    }
}

impl Transport for Worker {
    fn name(&self) -> String {
        format!("libfabric's {}", self.endpoint.provider.name)
    }

    fn abilities(&self) -> Abilities {
        let provider = &self.endpoint.provider;
        Abilities {
            largest_payload: 64 << 10,
            inject_bytes: provider.inject_bytes,
            uses_kernel: provider.uses_kernel(),
            has_zero_copy: true,
            serves_own_node: false,
            has_rdma: provider.has_rdma,
            has_atomics: provider.has_atomics,
            largest_access: provider.largest_message.min(LARGEST_ACCESS),
        }
    }

    fn address(&self) -> Vec<u8> {
        self.endpoint.address.clone()
    }

    fn connect(&mut self, id: ConnectionId, address: &[u8]) {
        standard_streams::avoid_from_now_on();
        let peer = self.endpoint.insert(address);
        self.connections.resize(self.connections.len().max(id.0 as usize + 1), Connection::default());
        self.connections[id.0 as usize].peer = peer;
        self.closed.retain(|&(closed, _)| Some(closed) != peer);
        self.failures.extend(peer.is_none().then_some((id, libc::EADDRNOTAVAIL)));
    }

    fn route(&self, id: ConnectionId) -> Option<Route> {
        NonZeroU64::new(!self.peer(id)?).map(Route)
    }

    unsafe fn inject(&mut self, route: Route, frame: &[u8]) -> bool {
        self.endpoint.inject(!route.0.get(), frame)
    }

    fn send(&mut self, id: ConnectionId, frame: Vec<u8>) -> Option<Vec<u8>> {
        let Some(peer) = self.peer(id) else { return Some(frame) };
        self.begin(Some(id), peer, Work::SendFrame(frame));
        self.spare.take()
    }

    unsafe fn send_in_place(&mut self, id: ConnectionId, piece: PieceHeader, from: *const u8, bytes: usize) -> usize {
        let Some(peer) = self.peer(id) else { return 0 };
        for (offset, bytes) in self.pieces(bytes) {
            self.begin(Some(id), peer, Work::SendPiece { piece, from: from.wrapping_add(offset), bytes });
        }
        0
    }

    unsafe fn expect(&mut self, id: ConnectionId, piece: PieceHeader, to: *mut u8, bytes: usize) {
        self.connections.resize(self.connections.len().max(id.0 as usize + 1), Connection::default());
        for (offset, bytes) in self.pieces(bytes) {
            self.begin(Some(id), ANYONE, Work::ReceivePiece { piece, to: to.wrapping_add(offset), bytes });
        }
    }

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        Some(self)
    }

    fn unsent(&self, id: ConnectionId) -> usize {
        self.connections.get(id.0 as usize).map_or(0, |connection| connection.unsent)
    }

    /// The address stays in the vector: some providers drop what is on its way when one is removed.
    fn close(&mut self, id: ConnectionId, flush: bool) {
        let Some(connection) = self.connections.get_mut(id.0 as usize) else { return };
        let peer = std::mem::take(connection).peer;
        self.failures.retain(|&(failed, _)| failed != id);
        for slot in 0..self.slots.len() {
            if self.slots[slot].owner.take_if(|owner| *owner == id).is_none() || self.slots[slot].is_send() {
                continue;
            }
            if let Some(refused) = self.refused.get_mut(&ANYONE).filter(|refused| refused.contains(&slot)) {
                refused.retain(|&other| other != slot);
                self.finish(slot, None);
            } else {
                self.endpoint.cancel(self.slots[slot].context());
            }
        }
        match peer {
            Some(peer) if flush => self.closed.push((peer, Instant::now())),
            Some(peer) => self.drop_refused(peer),
            None => {}
        }
    }

    fn is_idle(&self) -> bool {
        let is_lingering = |slot: &Slot| self.closed.iter().any(|&(peer, _)| peer == slot.peer);
        !self.slots.iter().any(|slot| slot.is_send() && (slot.owner.is_some() || is_lingering(slot)))
    }

    fn progress(&mut self, arrivals: &mut dyn Arrivals) -> bool {
        let mut entries = [MaybeUninit::uninit(); 16];
        let Some(entries) = self.endpoint.poll(&mut entries) else { return self.follow_up(true, arrivals) };
        for entry in entries {
            self.complete(entry.op_context, Ok(entry.len), arrivals);
        }
        let is_quiet = self.refused.len() | self.closed.len() | self.failures.len() == 0;
        (!is_quiet && self.follow_up(false, arrivals)) || !entries.is_empty()
    }

    fn arm(&mut self) -> Wait<'_> {
        // Nothing tells when the provider has room again.
        if self.refused.is_empty() { self.endpoint.arm() } else { Wait::Blind }
    }
}

impl Rdma for Worker {
    unsafe fn register(&mut self, registration: u64, base: usize, bytes: usize) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise.
        unsafe { self.endpoint.register(registration, base, bytes) }.map(|key| key.as_bytes().into())
    }

    fn deregister(&mut self, registration: u64) {
        self.endpoint.deregister(registration);
    }

    fn import(&mut self, _: ConnectionId, number: u64, key: &[u8]) -> bool {
        Key::read_from_bytes(key).map(|key| self.keys.insert(number, key)).is_ok()
    }

    fn forget(&mut self, number: u64) {
        self.keys.remove(&number);
    }

    unsafe fn access(&mut self, id: ConnectionId, key: u64, access: Access, ticket: &Arc<Ticket>) -> bool {
        // A put ends only when it is delivered.
        let is_flush = matches!(access, Access::Flush);
        if let Some(peer) = self.peer(id).filter(|_| !is_flush) {
            self.begin(Some(id), peer, Work::Access(access, self.keys[&key], ticket.clone()));
        }
        is_flush
    }
}
