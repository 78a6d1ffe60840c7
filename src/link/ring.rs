//! A lock-free queue of packets from one process to another.
//!
//! A packet is one cache line that ends up holding its own sequence number, so the reader polls the very
//! line that it needs and nothing is ever cleared. A longer payload lies in a ring of bytes beside the lines.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::primitives::{AtomicU32, AtomicU64, UnsafeCell};

pub const INLINE_BYTES: usize = 40;
const LINE: u32 = 64;

/// What a packet says about itself; the link does not read it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label {
    /// Below 32.
    pub kind: u8,
    pub context: u64,
    pub source: u32,
    pub tag: i32,
}

#[repr(C, align(64))]
pub struct Slot {
    pub sequence: AtomicU32,
    pub contents: UnsafeCell<Contents>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Contents {
    /// The kind, the number of words and the payload's length, in 5, 3 and 24 bits.
    shape: u32,
    context: u64,
    source: u32,
    tag: i32,
    /// The words, then the payload if it fits.
    inline: [u64; INLINE_BYTES / 8],
}

/// A ring's memory. Both counts are powers of two.
#[derive(Clone, Copy)]
pub struct Ring {
    /// The [`Position`] up to which the reader is done.
    pub credit: NonNull<AtomicU64>,
    pub slots: NonNull<Slot>,
    pub slot_count: u32,
    pub data: NonNull<u8>,
    pub data_bytes: u32,
}

// SAFETY: it points into memory that is meant to be shared; the two ends order their accesses.
unsafe impl Send for Ring {}

/// Packets and payload bytes so far; both wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    slot: u32,
    byte: u32,
}

impl Position {
    fn from_bits(bits: u64) -> Self {
        Self { slot: bits as u32, byte: (bits >> 32) as u32 }
    }

    fn bits(self) -> u64 {
        u64::from(self.byte) << 32 | u64::from(self.slot)
    }
}

impl Ring {
    #[inline(always)]
    fn slot(&self, number: u32) -> &Slot {
        // SAFETY: the index is within the ring, which the ends' constructors are promised stays mapped.
        unsafe { self.slots.add((number & (self.slot_count - 1)) as usize).as_ref() }
    }

    #[inline(always)]
    fn credit(&self) -> &AtomicU64 {
        // SAFETY: as in `slot`.
        unsafe { self.credit.as_ref() }
    }

    /// Where a payload that follows `byte` lies, and the position after it. It never straddles the end.
    #[inline(always)]
    fn place(&self, byte: u32, length: usize) -> (*mut u8, u32) {
        let (offset, length) = (byte & (self.data_bytes - 1), (length as u32).next_multiple_of(LINE));
        let (offset, skipped) =
            if offset + length > self.data_bytes { (0, self.data_bytes - offset) } else { (offset, 0) };
        (self.data.as_ptr().wrapping_add(offset as usize), byte.wrapping_add(skipped + length))
    }
}

pub struct Writer {
    ring: Ring,
    next: Position,
    /// The last credit seen; the shared line is read again only when this runs out.
    freed: Position,
}

impl Writer {
    /// # Safety
    /// The ring must outlive its only writer. `next` is where the last writer stopped, or zero.
    pub unsafe fn new(ring: Ring, next: Position) -> Self {
        Self { ring, next, freed: Position::from_bits(ring.credit().load(Acquire)) }
    }

    pub fn position(&self) -> Position {
        self.next
    }

    /// So small that it fits, wrapped or not, beside what the reader has not yet given back.
    #[inline(always)]
    pub fn largest_payload(&self) -> usize {
        self.ring.data_bytes as usize / 4
    }

    #[inline(always)]
    fn has_room(&self, end: u32) -> bool {
        self.next.slot.wrapping_sub(self.freed.slot) < self.ring.slot_count
            && end.wrapping_sub(self.freed.byte) <= self.ring.data_bytes
    }

    /// Appends a packet whose `length` payload bytes `fill` writes, unless there is no room.
    #[inline(always)]
    pub fn try_write(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        assert!(words.len() <= INLINE_BYTES / 8 && length <= self.largest_payload());
        let is_inline = 8 * words.len() + length <= INLINE_BYTES;
        let (outside, end) =
            if is_inline { (std::ptr::null_mut(), self.next.byte) } else { self.ring.place(self.next.byte, length) };
        if !self.has_room(end) {
            self.freed = Position::from_bits(self.ring.credit().load(Acquire));
            if !self.has_room(end) {
                return false;
            }
        }
        let slot = self.ring.slot(self.next.slot);
        // SAFETY: the credit shows that the reader is done with this slot, and it waits for the sequence number.
        slot.contents.with_mut(
            #[inline(always)]
            |contents| unsafe {
                let inline = (&raw mut (*contents).inline).cast::<u8>();
                // The payload goes first: the reader polls the line, and would take it back between two writes.
                fill(if is_inline { inline.add(8 * words.len()) } else { outside });
                inline.copy_from_nonoverlapping(words.as_ptr().cast(), 8 * words.len());
                (*contents).shape = u32::from(label.kind) | (words.len() as u32) << 5 | (length as u32) << 8;
                (*contents).context = label.context;
                (*contents).source = label.source;
                (*contents).tag = label.tag;
            },
        );
        let next = Position { slot: self.next.slot.wrapping_add(1), byte: end };
        slot.sequence.store(next.slot, Release);
        self.next = next;
        true
    }
}

/// A view of the packet at the head of a ring, valid until that is consumed.
pub struct Packet {
    pub label: Label,
    pub length: usize,
    pub payload: *const u8,
    pub(super) words: *const u64,
    pub(super) end: u32,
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
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the writer filled this much, and leaves it alone until the packet is consumed.
        unsafe { std::slice::from_raw_parts(self.payload, self.length) }
    }
}

pub struct Reader {
    ring: Ring,
    next: Position,
    returned: Position,
}

impl Reader {
    /// # Safety
    /// The ring must outlive its only reader, and no packet may be used after it was consumed.
    pub unsafe fn new(ring: Ring) -> Self {
        let next = Position::from_bits(ring.credit().load(Acquire));
        Self { ring, next, returned: next }
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Packet> {
        let slot = self.ring.slot(self.next.slot);
        if slot.sequence.load(Acquire) != self.next.slot.wrapping_add(1) {
            return None;
        }
        // SAFETY: the sequence number, paired with the writer's release, shows that the slot is complete.
        Some(slot.contents.with(
            #[inline(always)]
            |contents| unsafe {
                let Contents { shape, context, source, tag, .. } = *contents;
                let (word_bytes, length) = (8 * (shape >> 5 & 7) as usize, (shape >> 8) as usize);
                let words = (&raw const (*contents).inline).cast::<u64>();
                let (payload, end) = if word_bytes + length <= INLINE_BYTES {
                    (words.cast::<u8>().add(word_bytes).cast_mut(), self.next.byte)
                } else {
                    self.ring.place(self.next.byte, length)
                };
                Packet { label: Label { kind: shape as u8 & 31, context, source, tag }, length, payload, words, end }
            },
        ))
    }

    /// Asks for a later slot's line, so that a run of packets does not pay for each miss in turn.
    #[inline(always)]
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch(std::ptr::from_ref(self.ring.slot(self.next.slot.wrapping_add(4))).cast(), _MM_HINT_T0);
        }
    }

    /// Returns whether the writer was given room, which happens a quarter of the ring at a time.
    #[inline(always)]
    pub fn consume(&mut self, packet: Packet) -> bool {
        self.next = Position { slot: self.next.slot.wrapping_add(1), byte: packet.end };
        let is_due = self.next.slot.wrapping_sub(self.returned.slot) >= self.ring.slot_count / 4
            || self.next.byte.wrapping_sub(self.returned.byte) >= self.ring.data_bytes / 4;
        if is_due {
            self.return_credit();
        }
        is_due
    }

    /// Also the bookmark from which a later reader goes on.
    #[inline]
    pub fn return_credit(&mut self) {
        self.returned = self.next;
        self.ring.credit().store(self.next.bits(), Release);
    }
}
