//! What a library that moves bytes between nodes has to do. Order, flow control and matching are done above it.

use std::os::fd::BorrowedFd;

/// A connection with one other process, as this process numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(pub u32);

/// What decides the choice of protocols.
#[derive(Clone, Copy)]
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

    /// Sends the frame, if that can be done within the call.
    fn inject(&mut self, id: ConnectionId, frame: &[u8]) -> bool;

    /// Gives a buffer back if it is done with one.
    fn send(&mut self, id: ConnectionId, frame: Vec<u8>) -> Option<Vec<u8>>;

    /// Sends memory as it lies, in pieces of its own choice. The header's offset is that of `from`.
    ///
    /// # Safety
    /// `from` must stay readable for `bytes` until they have arrived.
    unsafe fn send_in_place(&mut self, id: ConnectionId, piece: PieceHeader, from: *const u8, bytes: usize);

    /// Says where the other side's next [`Transport::send_in_place`] with this header is to be written.
    ///
    /// # Safety
    /// `to` must stay writable for `bytes` until they have arrived or the connection is closed.
    unsafe fn expect(&mut self, _id: ConnectionId, _piece: PieceHeader, _to: *mut u8, _bytes: usize) {}

    /// How many sends have not left yet.
    fn unsent(&self, id: ConnectionId) -> usize;

    /// Drops what is unsent, unless told to `flush` it.
    fn close(&mut self, id: ConnectionId, flush: bool);

    /// Whether all sends and closes are over.
    fn is_idle(&self) -> bool;

    /// Returns whether anything happened.
    fn progress(&mut self, arrivals: &mut (dyn Arrivals + 'static)) -> bool;

    fn arm(&mut self) -> Wait<'_>;
}

pub trait Arrivals {
    fn frame(&mut self, frame: &[u8]);

    /// Where a piece of `bytes` is to be written, if it is expected.
    fn get_target(&mut self, piece: PieceHeader, bytes: usize) -> Option<*mut u8>;

    fn piece_arrived(&mut self, piece: PieceHeader, bytes: usize);

    fn broken(&mut self, id: ConnectionId, cause: &str);
}
