//! What the ends of a ring and those of a connection have in common.

use std::ops::RangeInclusive;

use super::copy::{SHORTEST_CLAIMED, pack, pack_over, pack_past_caches};
use super::{Label, Packet};
use crate::datatype::Buffer;

/// The messages for which the way through memory is quicker than even a cell that this core holds. Shorter ones would
/// wait for their stores, and longer ones take turns in a few cells.
const BEATS_EAGER_CELLS: RangeInclusive<usize> = (64 << 10) + 1..=256 << 10;

pub trait PacketSender {
    /// Whether a packet costs so much that a message should be cut into as few as possible.
    const IS_COSTLY: bool;

    fn largest_payload(&self) -> usize;

    /// Whether a payload of `length` would now go into memory that has just come from the same peer, the cheapest way.
    fn has_eager_cell(&self, _length: usize) -> bool {
        false
    }

    /// Whether both ends fill such cells whenever they have them, so that one without any will get some back.
    fn trades_eager_cells(&self) -> bool {
        false
    }

    /// Whether the reader shares its core, and so is unlikely to read one part of a message while the next is written.
    fn has_late_reader(&self) -> bool {
        false
    }

    /// Whether the payload that is sent next, of `length`, had best be written straight to memory.
    fn bypasses_caches(&self, _length: usize) -> bool {
        false
    }

    /// Sends a packet whose `length` payload bytes `fill` writes, unless there is no space.
    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool;

    /// Sends `length` bytes of the packed form of `data`, from `offset` on.
    ///
    /// # Safety
    /// The range must lie within `data`.
    #[inline(always)]
    unsafe fn try_send_data(
        &mut self, label: Label, words: &[u64], data: &Buffer, offset: usize, length: usize,
    ) -> bool {
        let is_ours = Self::IS_COSTLY
            || (length >= SHORTEST_CLAIMED || data.contiguous().is_none()) && self.has_eager_cell(length);
        let beats_cell = || data.contiguous().is_some() && BEATS_EAGER_CELLS.contains(&data.bytes());
        let bypasses =
            self.bypasses_caches(length) && !data.is_on_device() && (beats_cell() || !self.has_eager_cell(length));
        // SAFETY: the caller's promise; there is room for `length` at `to`.
        self.try_send(
            label,
            words,
            length,
            #[inline(always)]
            |to| unsafe {
                match (bypasses, is_ours) {
                    (true, _) => pack_past_caches(data, offset, to, length),
                    (false, true) => pack(data, offset, to, length),
                    (false, false) => pack_over(data, offset, to, length),
                }
            },
        )
    }
}

pub trait PacketReceiver {
    fn peek(&self) -> Option<Packet>;

    /// For a reader that has fallen behind.
    fn prefetch(&self) {}

    /// Returns whether the writer should be woken, since it now has room.
    fn consume(&mut self, packet: Packet) -> bool;
}
