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

/// Tells another process where to find an address of this one's heap.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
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
