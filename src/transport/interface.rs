//! What a library that moves bytes between nodes has to do. Order, flow control and matching are done above it.

use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::config;

/// A connection with one other process, as this process numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(pub u32);

/// An open connection, as its transport finds it quickest.
#[derive(Clone, Copy)]
pub struct Route(pub NonZeroU64);

/// What decides the choice of protocols.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// Of one packet; at most 64 KiB.
    pub largest_payload: usize,
    /// No longer frame is given to [`Transport::inject`].
    pub inject_bytes: usize,
    /// Whether each frame costs a system call, so that small packets should share one.
    pub uses_kernel: bool,
    /// Whether [`Transport::send_in_place`] beats a stream of packets.
    pub has_zero_copy: bool,
    /// Whether it also carries the packets between the processes of a node.
    pub serves_own_node: bool,
    /// Whether windows should use [`Transport::rdma`], and its atomics too.
    pub has_rdma: bool,
    pub has_atomics: bool,
    /// No put or get is longer.
    pub largest_access: usize,
}

/// Whether to use a library's one-sided operations. Where it emulates them, Tercet's own active messages are quicker.
pub(super) fn wants_rdma(is_in_hardware: bool) -> bool {
    config::RDMA.choice() == "on" || (config::RDMA.choice() == "auto" && is_in_hardware)
}

/// Of one put or get, whatever an adapter could do.
pub(super) const LARGEST_ACCESS: usize = 1 << 30;

/// On an aligned word of 64 bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Atomic {
    Add,
    Swap,
    CompareSwap,
}

/// What is done to another process's registered memory, at an offset into it.
#[derive(Clone, Copy)]
pub enum Access {
    Put {
        from: usize,
        offset: usize,
        bytes: usize,
    },
    Get {
        to: usize,
        offset: usize,
        bytes: usize,
    },
    /// Its values are in the [`Ticket`].
    Atomic {
        atomic: Atomic,
        offset: usize,
    },
    /// Once this and the earlier puts have ended, their data is at the target.
    Flush,
}

/// Stays in place while some accesses are under way.
#[derive(Default)]
pub struct Ticket {
    /// How many have not ended. One that fails never does: its connection breaks.
    pub open: AtomicUsize,
    pub operand: AtomicU64,
    pub expected: AtomicU64,
    /// Gets what the word held.
    pub before: AtomicU64,
}

/// Access to memory that takes no CPU of its owner. The caller numbers the registrations, and the keys.
pub trait Rdma {
    /// Gives the key that others need.
    ///
    /// # Safety
    /// The memory must stay until it is deregistered.
    unsafe fn register(&mut self, registration: u64, base: usize, bytes: usize) -> Option<Vec<u8>>;

    fn deregister(&mut self, registration: u64);

    /// Returns whether the key, which the connection's other side has made, can be used.
    fn import(&mut self, id: ConnectionId, number: u64, key: &[u8]) -> bool;

    fn forget(&mut self, number: u64);

    /// Returns whether it has ended already. Otherwise [`Arrivals::accessed`] tells.
    ///
    /// # Safety
    /// The access must lie in the key's memory, and this process's buffer must stay until it ends.
    unsafe fn access(&mut self, id: ConnectionId, key: u64, access: Access, ticket: &Arc<Ticket>) -> bool;
}

/// Goes with a piece of a get: the receiver's key, the get's number, and the piece's offset.
pub type PieceHeader = [u64; 3];

/// How to wait until [`Transport::progress`] has work.
pub enum Wait<'a> {
    /// It has some now.
    Busy,
    /// Until this is readable.
    Descriptor(BorrowedFd<'a>),
    /// Nothing will tell.
    Blind,
}

/// Delivers everything exactly once, in any order, or reports the connection as broken.
pub trait Transport: Send {
    /// Transports of different names cannot reach each other.
    fn name(&self) -> String;

    fn abilities(&self) -> Abilities;

    /// What another transport needs to connect to this one.
    fn address(&self) -> Vec<u8>;

    fn connect(&mut self, id: ConnectionId, address: &[u8]);

    /// `None` unless the connection is open.
    fn route(&self, id: ConnectionId) -> Option<Route>;

    /// Sends the frame, if that can be done within the call.
    ///
    /// # Safety
    /// The route's connection has not been closed.
    unsafe fn inject(&mut self, route: Route, frame: &[u8]) -> bool;

    /// Gives a buffer back if it is done with one.
    fn send(&mut self, id: ConnectionId, frame: Vec<u8>) -> Option<Vec<u8>>;

    /// Sends memory as it lies, in pieces of its own choice. The header's offset is that of `from`.
    /// Returns how many bytes have left already; [`Arrivals::piece_left`] tells of the rest.
    ///
    /// # Safety
    /// `from` must stay readable for `bytes` until they have left.
    unsafe fn send_in_place(&mut self, id: ConnectionId, piece: PieceHeader, from: *const u8, bytes: usize) -> usize;

    /// Says where the other side's next [`Transport::send_in_place`] with this header is to be written.
    ///
    /// # Safety
    /// `to` must stay writable for `bytes` until they have arrived or the connection is closed.
    unsafe fn expect(&mut self, _id: ConnectionId, _piece: PieceHeader, _to: *mut u8, _bytes: usize) {}

    fn rdma(&mut self) -> Option<&mut dyn Rdma> {
        None
    }

    /// How many sends have not left yet.
    fn unsent(&self, id: ConnectionId) -> usize;

    /// Drops what is unsent, unless told to `flush` it.
    fn close(&mut self, id: ConnectionId, flush: bool);

    /// Whether all sends and closes are over.
    fn is_idle(&self) -> bool;

    /// Returns whether anything happened.
    fn progress(&mut self, arrivals: &mut dyn Arrivals) -> bool;

    fn arm(&mut self) -> Wait<'_>;
}

pub trait Arrivals {
    fn frame(&mut self, frame: &[u8]);

    /// Where a piece of `bytes` is to be written, if it is expected.
    fn get_target(&mut self, piece: PieceHeader, bytes: usize) -> Option<*mut u8>;

    fn piece_arrived(&mut self, piece: PieceHeader, bytes: usize);

    fn piece_left(&mut self, id: ConnectionId, piece: PieceHeader, bytes: usize);

    fn accessed(&mut self, id: ConnectionId, ticket: &Ticket);

    fn broken(&mut self, id: ConnectionId, cause: &str);
}
