//! What a ring and a network line have in common.

use super::{Label, Packet};

pub trait Sends {
    /// Whether a packet costs so much that a message should be cut into as few as possible.
    const IS_DEAR: bool;

    fn largest_payload(&self) -> usize;

    /// Sends a packet whose `length` payload bytes `fill` writes, unless there is no room.
    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool;
}

pub trait Yields {
    fn peek(&self) -> Option<Packet>;

    /// For a reader that has fallen behind.
    fn prefetch(&self) {}

    /// Returns whether the writer should be woken, since it now has room.
    fn consume(&mut self, packet: Packet) -> bool;
}
