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
    /// Whether [`Transport::send_in_place`] beats a stream of packets.
    pub has_zero_copy: bool,
    /// Whether it also carries the packets between the processes of a node.
    pub serves_own_node: bool,
}

/// Goes with a piece of a get: the receiver's key, the get's number, and the piece's offset.
pub type PieceHeader = [u64; 3];

/// Delivers everything exactly once, in any order, or reports the connection as broken.
pub trait Transport: Send {
    fn abilities(&self) -> Abilities;

    /// What another transport needs to connect to this one.
    fn address(&self) -> Vec<u8>;

    fn connect(&mut self, id: ConnectionId, address: &[u8]);

    /// Gives the frame back if it is done with it.
    fn send(&mut self, id: ConnectionId, frame: Vec<u8>) -> Option<Vec<u8>>;

    /// Sends memory as it lies, in pieces of its own choice. The header's offset is that of `from`.
    ///
    /// # Safety
    /// `from` must stay readable for `bytes` until they have arrived.
    unsafe fn send_in_place(&mut self, id: ConnectionId, piece: PieceHeader, from: *const u8, bytes: usize);

    /// How many sends have not left yet.
    fn unsent(&self, id: ConnectionId) -> usize;

    /// Drops what is unsent, unless told to `flush` it.
    fn close(&mut self, id: ConnectionId, flush: bool);

    /// Whether all sends and closes are over.
    fn is_idle(&self) -> bool;

    /// Returns whether anything happened.
    fn progress(&mut self, arrivals: &mut (dyn Arrivals + 'static)) -> bool;

    /// A descriptor that becomes readable when `progress` has work, or `None` if it has some now.
    fn arm(&mut self) -> Option<BorrowedFd<'_>>;
}

pub trait Arrivals {
    fn frame(&mut self, frame: &[u8]);

    /// Where a piece of `bytes` is to be written, if it is expected.
    fn get_target(&mut self, piece: PieceHeader, bytes: usize) -> Option<*mut u8>;

    fn piece_arrived(&mut self, piece: PieceHeader, bytes: usize);

    fn broken(&mut self, id: ConnectionId, cause: &str);
}
