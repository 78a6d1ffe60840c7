//! Scratch memory: inside the algorithm's own future when small, and else a block that the endpoint keeps
//! between calls, so that its pages stay mapped and warm.

use std::cell::UnsafeCell;
use std::marker::PhantomPinned;
use std::mem::MaybeUninit;
use std::ops::Range;

use crate::coll::prelude::*;
use crate::datatype::{Datatype, Scratch};
use crate::error;
use crate::p2p::Endpoint;

const INLINE_BYTES: usize = 256;
const ALIGNMENT: usize = 16;
const CACHE_LINE: usize = 64;
/// A larger block, which only a giant element needs, goes back to the system.
const KEPT_BYTES: usize = 4 * SEGMENT;

#[repr(align(16))]
struct Inline(UnsafeCell<MaybeUninit<[u8; INLINE_BYTES]>>, PhantomPinned);

// SAFETY: only the one task that owns the slots, and its transfers, touch the bytes.
unsafe impl Sync for Inline {}

/// Equal slots. They have to stay in their variable until the transfers that use them have finished.
pub struct Slots<'a> {
    inline: Inline,
    heap: Option<Scratch>,
    endpoint: &'a Endpoint,
    slots: usize,
    slot_bytes: usize,
    /// The offset of a slot's first byte from the address of its buffer.
    low: isize,
}

impl<'a> Slots<'a> {
    #[inline]
    pub fn new(sched: &Schedule<'a>) -> Self {
        let inline = Inline(UnsafeCell::new(MaybeUninit::uninit()), PhantomPinned);
        Self { inline, heap: None, endpoint: sched.channel.endpoint(), slots: 0, slot_bytes: 0, low: 0 }
    }

    /// Makes slots for buffers like `shape` or shorter: as many as `wanted`, or as fit a segment, but enough for
    /// a result and the partial results of that many operands.
    #[inline]
    pub fn reserve_like(&mut self, shape: &Buffer, wanted: usize) -> Result<()> {
        if wanted == 0 {
            return Ok(());
        }
        let span = span(shape.count(), shape.datatype());
        self.low = span.start & !(ALIGNMENT as isize - 1);
        let bytes = span.end.abs_diff(self.low);
        let fitting = || (3 + SEGMENT / bytes.max(1)).min(WINDOW).max(3 + wanted.ilog2() as usize);
        self.reserve(bytes, if wanted <= 3 { wanted } else { wanted.min(fitting()) })
    }

    /// Makes slots for packed data.
    #[inline]
    pub fn reserve(&mut self, bytes: usize, slots: usize) -> Result<()> {
        self.slot_bytes = bytes.next_multiple_of(if bytes < CACHE_LINE { ALIGNMENT } else { CACHE_LINE });
        self.slots = slots;
        match self.slot_bytes.checked_mul(slots) {
            Some(..=INLINE_BYTES) => Ok(()),
            Some(total) => self.take_from_heap(total),
            None => Err(error!(NoMem, "cannot allocate {slots} buffers of {bytes} bytes")),
        }
    }

    fn take_from_heap(&mut self, bytes: usize) -> Result<()> {
        let spare = self.endpoint.spare_scratch.lock().take().filter(|spare| spare.bytes() >= bytes);
        self.heap = Some(spare.map_or_else(|| Scratch::of_bytes(bytes), Ok)?);
        Ok(())
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.slots
    }

    /// A slot of `reserve_like`, laid out as `shape`.
    #[inline]
    pub fn like(&self, slot: usize, shape: &Buffer) -> Buffer {
        let address = self.start(slot).wrapping_offset(self.low.wrapping_neg());
        // SAFETY: the slot covers the span of the reserved shape, of which `shape` is a part.
        unsafe { Buffer::new(address, shape.count(), shape.datatype().on_host().clone()) }
    }

    /// The first `bytes` of a slot of `reserve`.
    #[inline]
    pub fn packed(&self, slot: usize, bytes: usize) -> Buffer {
        assert!(bytes <= self.slot_bytes);
        // SAFETY: the bytes lie within the slot.
        unsafe { Buffer::of_bytes(self.start(slot), bytes) }
    }

    #[inline]
    fn start(&self, slot: usize) -> *mut u8 {
        assert!(slot < self.slots);
        let base = self.heap.as_ref().map_or(self.inline.0.get().cast(), Scratch::address);
        base.wrapping_add(slot * self.slot_bytes)
    }
}

impl Drop for Slots<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(heap) = self.heap.take().filter(|heap| heap.bytes() <= KEPT_BYTES) {
            *self.endpoint.spare_scratch.lock() = Some(heap);
        }
    }
}

/// The offsets that `count` elements reach. A user's operation may assign whole structs, so padding counts.
#[inline]
fn span(count: usize, datatype: &Datatype) -> Range<isize> {
    let data = datatype.true_lower_bound()..datatype.true_lower_bound() + datatype.true_extent();
    let padded = datatype.lower_bound()..datatype.lower_bound() + datatype.extent();
    let first = if padded.start <= data.start && data.end <= padded.end { padded } else { data };
    let last = (count.saturating_sub(1) as isize).saturating_mul(datatype.extent());
    first.start.saturating_add(last.min(0))..first.end.saturating_add(last.max(0))
}

/// A range of the packed form of a buffer. Ranks whose datatypes differ can only agree on such ranges.
pub struct Piece<'a> {
    whole: &'a Buffer,
    offset: usize,
    staged: bool,
    pub bytes: Buffer,
}

impl<'a> Piece<'a> {
    /// The buffer's own memory if that is contiguous, and else the slot.
    pub fn of(whole: &'a Buffer, range: Range<usize>, scratch: &Slots, slot: usize) -> Self {
        let Some(start) = whole.contiguous() else { return Self::staged(whole, range, scratch, slot) };
        assert!(range.end <= whole.bytes());
        // SAFETY: the range lies within the buffer's one run.
        let bytes = unsafe { Buffer::of_bytes(start.wrapping_add(range.start), range.len()) };
        Self { whole, offset: range.start, staged: false, bytes }
    }

    pub fn staged(whole: &'a Buffer, range: Range<usize>, scratch: &Slots, slot: usize) -> Self {
        assert!(range.end <= whole.bytes());
        Self { whole, offset: range.start, staged: true, bytes: scratch.packed(slot, range.len()) }
    }

    /// Brings the piece up to date with the buffer.
    pub fn load(&self) {
        if self.staged {
            // SAFETY: the constructor checked the range against the buffer and the slot.
            unsafe { self.whole.pack(self.offset, self.bytes.address(), self.bytes.bytes()) }
        }
    }

    /// Brings the buffer up to date with the piece.
    pub fn store(&self) {
        if self.staged {
            // SAFETY: as in `load`.
            unsafe { self.whole.unpack(self.offset, self.bytes.address(), self.bytes.bytes()) }
        }
    }
}
