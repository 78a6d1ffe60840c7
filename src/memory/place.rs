//! Where in its node's file some memory is.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A range of the file. An arena keeps its span for good, so a mapping kept under it never goes stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct Span {
    pub start: u64,
    pub bytes: u64,
}

/// Arenas start and end on multiples of this.
pub(super) const GRANULE: usize = 256 << 10;
/// Two cache lines, since processors fetch them in pairs.
pub(super) const SMALLEST_SLOT: usize = 128;
/// The size of every arena whose slots are at most a granule.
pub(super) const SLOTTED_ARENA: usize = 4 * GRANULE;
const SLOTS: u64 = (SLOTTED_ARENA / SMALLEST_SLOT) as u64;

/// The place of such a slot, in so few bytes that it travels beside a collective's flag.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct SlotPlace([u8; 6]);

impl From<SlotPlace> for Place {
    #[inline]
    fn from(SlotPlace([a, b, c, d, e, f]): SlotPlace) -> Self {
        let number = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]);
        let arena = Span { start: number / SLOTS * GRANULE as u64, bytes: SLOTTED_ARENA as u64 };
        Self { arena, offset: (number % SLOTS) as usize * SMALLEST_SLOT }
    }
}

/// Tells another process where to find an address of this one's heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
pub struct Place {
    pub(super) arena: Span,
    pub(super) offset: usize,
}

impl Place {
    /// The default place is nowhere.
    pub fn is_somewhere(&self) -> bool {
        self.arena.bytes != 0
    }

    pub fn to_bytes(self) -> [u8; size_of::<Self>()] {
        zerocopy::transmute!(self)
    }

    /// Nowhere, unless they are as many as `to_bytes` gives.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::read_from_bytes(bytes).unwrap_or_default()
    }

    /// `None` unless a slot starts here.
    #[inline]
    pub fn of_slot(self) -> Option<SlotPlace> {
        let number = self.arena.start / GRANULE as u64 * SLOTS + (self.offset / SMALLEST_SLOT) as u64;
        let [bytes @ .., 0, 0] = number.to_le_bytes() else { return None };
        (self.arena.bytes == SLOTTED_ARENA as u64 && self.offset.is_multiple_of(SMALLEST_SLOT))
            .then_some(SlotPlace(bytes))
    }

    pub fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// How far this lies after another place in the same arena. It wraps if it lies before.
    pub fn past(self, other: Self) -> usize {
        self.offset.wrapping_sub(other.offset)
    }

    pub(super) fn file_offset(self) -> u64 {
        self.arena.start + self.offset as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_a_slot_has_a_short_form() {
        let place = |start, bytes, offset| Place { arena: Span { start, bytes: bytes as u64 }, offset };
        for slot in [place(0, SLOTTED_ARENA, 0), place(5 << 40, SLOTTED_ARENA, SLOTTED_ARENA - SMALLEST_SLOT)] {
            assert_eq!(slot.of_slot().map(Place::from), Some(slot));
        }
        let others = [place(0, SLOTTED_ARENA, 64), place(0, 2 * SLOTTED_ARENA, 0), place(1 << 60, SLOTTED_ARENA, 0)];
        assert!(others.iter().all(|place| place.of_slot().is_none()));
    }
}
