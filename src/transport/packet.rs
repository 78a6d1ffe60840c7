//! What senders write and receivers read, on any transport.

/// So much of a packet's words and payload shares a cache line with its label.
pub const INLINE_BYTES: usize = 40;
pub(super) const NO_CELL: u8 = u8::MAX;

/// What a packet says about itself; a transport does not read it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label {
    /// Below 32.
    pub kind: u8,
    pub context: u64,
    pub source: u32,
    pub tag: i32,
}

/// A view of the packet at the head of its queue, valid until that is consumed.
pub struct Packet {
    pub label: Label,
    pub length: usize,
    pub(super) payload: *const u8,
    /// Whether the payload lies in the ring of bytes.
    pub(super) is_in_ring: bool,
    pub(super) words: *const u64,
    pub(super) footprint: Footprint,
}

/// What a packet takes up.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    /// The position after its payload.
    pub end: u32,
    pub cell: u8,
    /// The bit of its line in the fastbox, or zero.
    pub line: u8,
}

impl Footprint {
    pub fn until(end: u32) -> Self {
        Self { end, cell: NO_CELL, line: 0 }
    }
}

impl Packet {
    /// The words that the writer passed.
    #[inline(always)]
    pub fn words<const N: usize>(&self) -> [u64; N] {
        const { assert!(8 * N <= INLINE_BYTES) };
        // SAFETY: within the slot's inline area.
        unsafe { self.words.cast::<[u64; N]>().read_unaligned() }
    }

    #[inline(always)]
    pub fn word(&self) -> u64 {
        self.words::<1>()[0]
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the writer filled this much, and leaves it alone until the packet is consumed.
        unsafe { std::slice::from_raw_parts(self.payload, self.length) }
    }
}
