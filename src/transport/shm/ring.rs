//! A lock-free queue of packets from one process to another.
//!
//! A packet is one cache line that ends up holding its own sequence number, so the reader polls the very
//! line that it needs and nothing is ever cleared. A longer payload lies in a ring of bytes beside the lines.
//! Where packets flow both ways, the pair's [`Fastbox`] may stand in for a slot, and its [`EagerCells`] for the bytes.
//! On a large node, so do the blocks of the writer's [`SendPool`].

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::eager_cells::EagerCells;
use super::fastbox::{Fastbox, sequence};
use super::primitives::AtomicU64;
use super::send_pool::{LARGEST_BLOCK, Loan, SendPool};
use super::slot::{Contents, Slot, shape};
use crate::platform::cpu_profile::{CpuProfile, claim, prefetch};
use crate::transport::packet::{Footprint, INLINE_BYTES, Label, NO_CELL, Packet};

const LINE: u32 = 64;
const PREFETCHED_BYTES: usize = 512;
/// After a payload of up to this length, the writer takes back the lines for another.
const CLAIMED_BYTES: usize = 2048;
/// In a run of short packets it takes back the slot so far ahead, at which the reader is not looking yet.
const CLAIMED_SLOT: u32 = 4;
const LARGEST_PAYLOAD: usize = 32 << 10;
/// A slot numbers the blocks of the pool after the eager cells.
const FIRST_BLOCK: u8 = 64;
/// A peer that was sent so many payloads through the pool counts as busy.
const BUSY_PAYLOADS: u32 = 1024;

/// A ring's memory. Both counts are powers of two.
#[derive(Clone, Copy)]
pub struct Ring {
    /// The [`Position`] up to which the reader is done.
    pub credit: NonNull<AtomicU64>,
    pub slots: NonNull<Slot>,
    pub slot_count: u32,
    pub data: NonNull<u8>,
    pub data_bytes: u32,
    pub profile: CpuProfile,
    /// Both ends have these, or neither.
    pub fastbox: Option<Fastbox>,
    pub cells: Option<EagerCells>,
    pub pool: Option<SendPool>,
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
    pub fn from_bits(bits: u64) -> Self {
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
    pooled_payloads: u32,
}

impl Writer {
    /// # Safety
    /// The ring must outlive its only writer. `next` is where the last writer stopped, or zero.
    pub unsafe fn new(ring: Ring, next: Position) -> Self {
        Self { ring, next, freed: Position::from_bits(ring.credit().load(Acquire)), pooled_payloads: 0 }
    }

    pub fn position(&self) -> Position {
        self.next
    }

    /// So small that it fits, wrapped or not, beside what the reader has not yet given back.
    #[inline(always)]
    fn largest_in_ring(&self) -> usize {
        LARGEST_PAYLOAD.min(self.ring.data_bytes as usize / 4)
    }

    #[inline(always)]
    pub fn largest_payload(&self) -> usize {
        if self.ring.pool.is_some_and(|pool| pool.has_largest()) { LARGEST_BLOCK } else { self.largest_in_ring() }
    }

    #[inline(always)]
    pub fn has_eager_cell(&self, length: usize) -> bool {
        self.ring.cells.as_ref().is_some_and(|cells| cells.find(length).is_some())
    }

    /// Beside a pool, each end decides for itself whether it uses them.
    #[inline(always)]
    pub fn trades_eager_cells(&self) -> bool {
        self.ring.cells.is_some() && self.ring.pool.is_none()
    }

    /// About whether a long message's parts would all fit now. Other peers may take the pool's blocks, so they do not count.
    pub fn has_space_for(&self, bytes: usize) -> bool {
        let in_cells = self.ring.cells.as_ref().map_or(0, EagerCells::space);
        let in_ring = || {
            let unread = self.next.byte.wrapping_sub(Position::from_bits(self.ring.credit().load(Acquire)).byte);
            ((self.ring.data_bytes - unread) as usize).saturating_sub(self.largest_in_ring() / 2)
        };
        // Cells are left only where data flows both ways, and then more will come: they are quicker than the ring.
        bytes <= if in_cells > 0 || self.ring.pool.is_some() { in_cells } else { in_ring() }
    }

    #[inline(always)]
    fn take_turn(&self) -> Option<(&Slot, u32)> {
        self.ring.fastbox.as_ref()?.take_turn(self.next.slot)
    }

    #[inline(always)]
    fn has_space(&self, end: u32) -> bool {
        self.next.slot.wrapping_sub(self.freed.slot) < self.ring.slot_count
            && end.wrapping_sub(self.freed.byte) <= self.ring.data_bytes
    }

    #[inline(always)]
    fn finds_space(&mut self, end: u32) -> bool {
        self.has_space(end) || {
            self.freed = Position::from_bits(self.ring.credit().load(Acquire));
            self.has_space(end)
        }
    }

    /// A block is only taken for a packet that has a slot.
    #[inline(never)]
    fn borrow(&mut self, pool: SendPool, length: usize) -> Loan {
        self.pooled_payloads = self.pooled_payloads.saturating_add(1);
        if let Some(cells) = self.ring.cells.as_mut().filter(|_| self.pooled_payloads == BUSY_PAYLOADS) {
            cells.allow(pool.admit_as_busy());
        }
        match if self.finds_space(self.next.byte) { pool.lend(length) } else { Loan::Later } {
            Loan::Refused if length > self.largest_in_ring() => Loan::Later,
            loan => loan,
        }
    }

    /// Takes back the lines that another payload of `length` would need, so that its packet does not wait for them.
    #[inline(always)]
    fn claim_ahead(&self, length: usize) {
        let (start, end) = self.ring.place(self.next.byte, length);
        if self.has_space(end) {
            (0..length).step_by(LINE as usize).for_each(|at| claim(start.wrapping_add(at)));
        }
    }

    /// Appends a packet whose `length` payload bytes `fill` writes, unless there is no room.
    #[inline(always)]
    pub fn try_write(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let is_inline = 8 * words.len() + length <= INLINE_BYTES;
        assert!(
            is_inline
                || words.len() <= INLINE_BYTES / 8 && (length <= self.largest_in_ring() || self.ring.pool.is_some())
        );
        if is_inline && let Some((slot, sequence)) = self.take_turn() {
            slot.write(sequence, label, words, NO_CELL, length, fill);
            self.ring.profile.hand_over(slot);
            return true;
        }
        let (mut outside, mut end, mut cell) = (std::ptr::null_mut(), self.next.byte, NO_CELL);
        if !is_inline {
            match (self.ring.cells.as_ref().and_then(|cells| Some((cells, cells.find(length)?))), self.ring.pool) {
                (Some((cells, found)), _) => (outside, cell) = (cells.address(found), found),
                (None, None) => (outside, end) = self.ring.place(self.next.byte, length),
                (None, Some(pool)) => match self.borrow(pool, length) {
                    Loan::Block(block) => (outside, cell) = (pool.address(block), FIRST_BLOCK + block),
                    Loan::Later => return false,
                    Loan::Refused => (outside, end) = self.ring.place(self.next.byte, length),
                },
            }
        }
        if !self.finds_space(end) {
            return false;
        }
        if let Some(cells) = self.ring.cells.as_ref().filter(|_| cell < FIRST_BLOCK) {
            cells.load(cell, length);
        }
        let number = self.next.slot;
        let (slot, sequence, slots) = match if is_inline { None } else { self.take_turn() } {
            Some((slot, sequence)) => (slot, sequence, number),
            None => {
                let boxed = self.ring.fastbox.as_ref().map_or(0, Fastbox::written);
                (self.ring.slot(number), sequence(number, boxed), number.wrapping_add(1))
            }
        };
        slot.write(
            sequence,
            label,
            words,
            cell,
            length,
            #[inline(always)]
            |inline| fill(if is_inline { inline } else { outside }),
        );
        self.ring.profile.hand_over(slot);
        // A stream through the ring is paced by its writer, who has no time for this.
        if cell < FIRST_BLOCK {
            self.ring.profile.hand_over_payload(outside, length);
        }
        if slots != self.next.slot {
            claim(self.ring.slot(if is_inline { number.wrapping_add(CLAIMED_SLOT) } else { slots }));
        }
        let has_moved = end != self.next.byte;
        self.next = Position { slot: slots, byte: end };
        if has_moved && length <= CLAIMED_BYTES {
            self.claim_ahead(length);
        }
        true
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

    /// The next packet's place in the order. It wraps.
    #[inline(always)]
    pub fn place(&self) -> u32 {
        sequence(self.next.slot, self.ring.fastbox.as_ref().map_or(0, Fastbox::read))
    }

    /// The slot of the next packet, and its [`Footprint::line`].
    #[inline(always)]
    fn head(&self) -> Option<(&Slot, u8)> {
        let slot = self.ring.slot(self.next.slot);
        if slot.sequence.load(Acquire) == self.place() {
            return Some((slot, 0));
        }
        self.ring.fastbox.as_ref()?.arrived(self.next.slot)
    }

    #[inline(always)]
    pub fn has_packet(&self) -> bool {
        self.head().is_some()
    }

    #[inline(always)]
    pub fn next_label(&self) -> Option<Label> {
        // SAFETY: as in `peek`.
        let Contents { shape, context, source, tag, .. } =
            self.head()?.0.contents.with(|contents| unsafe { *contents });
        Some(Label { kind: shape as u8 & 31, context, source, tag })
    }

    /// Whether the next packet may be an answer in the fastbox.
    #[inline(always)]
    pub fn awaits_fastbox(&self) -> bool {
        self.ring.fastbox.as_ref().is_some_and(Fastbox::is_away)
    }

    /// Looks for a packet once, and then `turns` more times. Gives it if it is of `kind`, and has no words and a payload
    /// of at most `room` that lies in its slot. That takes half the instructions of [`Reader::peek`].
    #[inline(always)]
    pub fn poll_short(&self, kind: u8, capacity: usize, mut turns: u32) -> Option<Packet> {
        let (slot, line) = loop {
            match self.head() {
                Some(head) => break head,
                None => turns = turns.checked_sub(1)?,
            }
            self.ring.profile.between_looks();
        };
        // SAFETY: as in `peek`.
        slot.contents.with(
            #[inline(always)]
            |contents| unsafe {
                let Contents { shape: found, context, source, tag, .. } = *contents;
                let (length, words) = ((found >> 16) as usize, (&raw const (*contents).inline).cast::<u64>());
                if found & 0xffff != shape(kind, 0, NO_CELL) || length > capacity.min(INLINE_BYTES) {
                    return None;
                }
                let (label, footprint) = (Label { kind, context, source, tag }, Footprint::until(self.next.byte));
                Some(Packet {
                    label,
                    length,
                    payload: words.cast(),
                    is_in_ring: false,
                    words,
                    footprint: Footprint { line, ..footprint },
                })
            },
        )
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Packet> {
        let (slot, line) = self.head()?;
        // SAFETY: the sequence number, paired with the writer's release, shows that the slot is complete.
        Some(slot.contents.with(
            #[inline(always)]
            |contents| unsafe {
                let Contents { shape, context, source, tag, .. } = *contents;
                let (word_bytes, length) = (8 * (shape >> 5 & 7) as usize, (shape >> 16) as usize);
                let cell = (shape >> 8) as u8;
                let words = (&raw const (*contents).inline).cast::<u64>();
                let (payload, end) = if word_bytes + length <= INLINE_BYTES {
                    (words.cast::<u8>().add(word_bytes).cast_mut(), self.next.byte)
                } else if let Some(cells) = self.ring.cells.as_ref().filter(|_| cell < FIRST_BLOCK) {
                    (cells.address(cell), self.next.byte)
                } else if let Some(pool) = self.ring.pool.as_ref().filter(|_| cell != NO_CELL) {
                    (pool.address(cell - FIRST_BLOCK), self.next.byte)
                } else {
                    self.ring.place(self.next.byte, length)
                };
                if word_bytes + length > INLINE_BYTES {
                    // These lines travel while the packet is matched.
                    (0..length.min(PREFETCHED_BYTES))
                        .step_by(LINE as usize)
                        .for_each(|at| prefetch(payload.wrapping_add(at)));
                    if line == 0 {
                        prefetch(self.ring.slot(self.next.slot.wrapping_add(1)));
                    }
                }
                let label = Label { kind: shape as u8 & 31, context, source, tag };
                Packet {
                    label,
                    length,
                    payload,
                    is_in_ring: end != self.next.byte || (FIRST_BLOCK..NO_CELL).contains(&cell),
                    words,
                    footprint: Footprint { end, cell, line },
                }
            },
        ))
    }

    /// Asks for a later slot's line, so that a run of packets does not pay for each miss in turn.
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(self.ring.slot(self.next.slot.wrapping_add(4)));
    }

    /// Returns whether the writer was given room, which happens a quarter of the ring at a time.
    #[inline(always)]
    pub fn consume(&mut self, packet: Packet) -> bool {
        let frees_block = match (packet.footprint.cell, &self.ring.cells, &self.ring.pool) {
            (cell @ ..FIRST_BLOCK, Some(cells), _) => (cells.unload(cell, packet.length), false).1,
            (cell, _, Some(pool)) if cell != NO_CELL => pool.give_back(cell - FIRST_BLOCK),
            _ => false,
        };
        if packet.footprint.line == 0 {
            if self.ring.profile.marks_cache_lines() {
                // SAFETY: the slot is the reader's until it returns credit.
                self.ring.slot(self.next.slot).contents.with_mut(|contents| unsafe { (*contents).shape = 0 });
            }
            self.next.slot = self.next.slot.wrapping_add(1);
        } else if let Some(fastbox) = &mut self.ring.fastbox {
            fastbox.unload(packet.footprint.line);
            if packet.footprint.end == self.next.byte {
                return frees_block;
            }
        }
        self.next.byte = packet.footprint.end;
        let is_due = self.next.slot.wrapping_sub(self.returned.slot) >= self.ring.slot_count / 4
            || self.next.byte.wrapping_sub(self.returned.byte) >= self.ring.data_bytes / 4;
        if is_due {
            self.return_credit();
        }
        is_due || frees_block
    }

    /// Also the bookmark from which a later reader goes on.
    #[inline]
    pub fn return_credit(&mut self) {
        self.returned = self.next;
        self.ring.credit().store(self.next.bits(), Release);
    }
}
