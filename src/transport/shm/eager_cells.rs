//! Blocks of memory that two processes share, and that change owner with the payload that they carry.
//!
//! The dear part of writing to a ring is taking each line back from the reader's cache. A cell that has just been
//! read is in this core's cache already. So wherever data flows both ways, each line crosses once and not twice.
//! A cell is never sent back empty: traffic in one direction runs out of them, and takes the ring.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::AtomicU64;
use crate::platform::bulk::SKEW;

const PAGE: usize = 4096;
const SMALLEST: usize = 256;
/// How many there are of each size, which doubles. A payload takes only the size that it nearly fills, since lines
/// that the last one left unused may be in either cache.
const COUNTS: [u32; 7] = [4, 4, 4, 4, 8, 8, 32];
pub const LARGEST_EAGER_CELL: usize = SMALLEST << (COUNTS.len() - 1);
/// Two of those that lie side by side may carry one payload.
pub const LARGEST_IN_CELLS: usize = 2 * LARGEST_EAGER_CELL;

struct Layout {
    /// A bit for each cell of a size.
    sizes: [u64; COUNTS.len()],
    /// The first half of each size. The parts of a message move fastest when they lie side by side.
    first_halves: u64,
    offsets: [u32; u64::BITS as usize],
    bytes: usize,
}

const LAYOUT: Layout = {
    let mut layout = Layout { sizes: [0; _], first_halves: 0, offsets: [0; _], bytes: 0 };
    let (mut size, mut cell) = (0, 0);
    while size < COUNTS.len() {
        layout.first_halves |= ((layout.sizes[size].count_ones() < COUNTS[size] / 2) as u64) << cell;
        layout.sizes[size] |= 1 << cell;
        layout.offsets[cell] = layout.bytes as u32;
        layout.bytes += SMALLEST << size;
        cell += 1;
        if layout.sizes[size].count_ones() == COUNTS[size] {
            size += 1;
            let is_skewed = size < COUNTS.len() && SMALLEST << size >= PAGE;
            layout.bytes = layout.bytes.next_multiple_of(PAGE) + if is_skewed { SKEW } else { 0 };
        }
    }
    layout
};

/// What one side has done with each cell, as a bit that flips. Its writer and its reader each own a word.
#[derive(Default)]
pub struct Ledger {
    loaded: AtomicU64,
    unloaded: AtomicU64,
}

/// One side's view.
#[derive(Clone, Copy)]
pub struct EagerCells {
    memory: NonNull<u8>,
    ledger: NonNull<Ledger>,
    first_owned: u64,
    largest_payload: usize,
}

impl EagerCells {
    pub const BYTES: usize = LAYOUT.bytes;

    /// This side loads none until it is allowed to, and unloads any.
    ///
    /// # Safety
    /// `memory` has [`EagerCells::BYTES`]. It and this side's ledger outlive it, and serve one writer and one reader.
    pub unsafe fn new(memory: NonNull<u8>, ledger: &Ledger, is_second: bool) -> Self {
        let first_owned = if is_second { !LAYOUT.first_halves } else { LAYOUT.first_halves };
        Self { memory, ledger: ledger.into(), first_owned, largest_payload: 0 }
    }

    pub fn allow(&mut self, is_allowed: bool) {
        self.largest_payload = if is_allowed { LARGEST_IN_CELLS } else { 0 };
    }

    #[inline(always)]
    fn ledger(&self) -> &Ledger {
        // SAFETY: the constructor's promise.
        unsafe { self.ledger.as_ref() }
    }

    #[inline(always)]
    fn owned(&self) -> u64 {
        self.first_owned ^ self.ledger().loaded.load(Relaxed) ^ self.ledger().unloaded.load(Acquire)
    }

    /// The bytes of the largest cells that this side could load now.
    pub fn space(&self) -> usize {
        (self.owned() & LAYOUT.sizes[COUNTS.len() - 1]).count_ones() as usize
            * self.largest_payload.min(LARGEST_EAGER_CELL)
    }

    /// A cell of this side's for `length` bytes. Always the lowest, so that few are in use.
    #[inline(always)]
    pub fn find(&self, length: usize) -> Option<u8> {
        if length > self.largest_payload {
            return None;
        }
        let size = usize::BITS - (length.saturating_sub(1) / SMALLEST).leading_zeros();
        let fitting = match LAYOUT.sizes.get(size as usize) {
            Some(cells) => self.owned() & cells,
            None => {
                let largest = self.owned() & LAYOUT.sizes[COUNTS.len() - 1];
                largest & largest >> 1
            }
        };
        (fitting != 0).then_some(fitting.trailing_zeros() as u8)
    }

    #[inline(always)]
    pub fn address(&self, cell: u8) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(LAYOUT.offsets[usize::from(cell % 64)] as usize)
    }

    #[inline(always)]
    fn bits(cell: u8, length: usize) -> u64 {
        (if length > LARGEST_EAGER_CELL { 0b11 } else { 1 }) << cell
    }

    /// Gives away what was found for `length` bytes.
    #[inline(always)]
    pub fn load(&self, cell: u8, length: usize) {
        self.ledger().loaded.store(self.ledger().loaded.load(Relaxed) ^ Self::bits(cell, length), Relaxed);
    }

    /// Keeps what has carried a payload, once that is read.
    #[inline(always)]
    pub fn unload(&self, cell: u8, length: usize) {
        self.ledger().unloaded.store(self.ledger().unloaded.load(Relaxed) ^ Self::bits(cell, length), Release);
    }
}
