//! Blocks of memory that two processes share, and that change owner with the payload that they carry.
//!
//! The dear part of writing to a ring is taking each line back from the reader's cache. A pallet that has just been
//! read is in this core's cache already. So wherever data flows both ways, each line crosses once and not twice.
//! A pallet is never sent back empty: traffic in one direction runs out of them, and takes the ring.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::AtomicU64;

const SMALLEST: usize = 256;
/// How many there are of each size, which doubles. A payload takes only the size that it nearly fills, since lines
/// that the last one left unused may be in either cache.
const COUNTS: [u32; 7] = [4, 4, 4, 4, 8, 8, 32];
pub const LARGEST_PALLET: usize = SMALLEST << (COUNTS.len() - 1);

struct Layout {
    /// A bit for each pallet of a size.
    sizes: [u64; COUNTS.len()],
    /// The first half of each size. The parts of a message move fastest when they lie side by side.
    first_halves: u64,
    offsets: [u32; u64::BITS as usize],
    bytes: usize,
}

const LAYOUT: Layout = {
    let mut layout = Layout { sizes: [0; _], first_halves: 0, offsets: [0; _], bytes: 0 };
    let (mut size, mut pallet) = (0, 0);
    while size < COUNTS.len() {
        layout.first_halves |= ((layout.sizes[size].count_ones() < COUNTS[size] / 2) as u64) << pallet;
        layout.sizes[size] |= 1 << pallet;
        layout.offsets[pallet] = layout.bytes as u32;
        layout.bytes += SMALLEST << size;
        pallet += 1;
        if layout.sizes[size].count_ones() == COUNTS[size] {
            layout.bytes = layout.bytes.next_multiple_of(SMALLEST << 4);
            size += 1;
        }
    }
    layout
};

/// What one side has done with each pallet, as a bit that flips. Its writer and its reader each own a word.
#[derive(Default)]
pub struct Ledger {
    loaded: AtomicU64,
    unloaded: AtomicU64,
}

/// One side's view.
#[derive(Clone, Copy)]
pub struct Pallets {
    memory: NonNull<u8>,
    ledger: NonNull<Ledger>,
    first_owned: u64,
    longest_load: usize,
}

impl Pallets {
    pub const BYTES: usize = LAYOUT.bytes;

    /// This side will load payloads of up to `longest_load`, and unload any.
    ///
    /// # Safety
    /// `memory` has [`Pallets::BYTES`]. It and this side's ledger outlive it, and serve one writer and one reader.
    pub unsafe fn new(memory: NonNull<u8>, ledger: &Ledger, is_second: bool, longest_load: usize) -> Self {
        let first_owned = if is_second { !LAYOUT.first_halves } else { LAYOUT.first_halves };
        Self { memory, ledger: ledger.into(), first_owned, longest_load: longest_load.min(LARGEST_PALLET) }
    }

    #[inline(always)]
    fn ledger(&self) -> &Ledger {
        // SAFETY: the constructor's promise.
        unsafe { self.ledger.as_ref() }
    }

    /// A pallet of this side's for `length` bytes. Always the lowest, so that few are in use.
    #[inline(always)]
    pub fn find(&self, length: usize) -> Option<u8> {
        if length > self.longest_load {
            return None;
        }
        let size = usize::BITS - (length.saturating_sub(1) / SMALLEST).leading_zeros();
        let owned = self.first_owned ^ self.ledger().loaded.load(Relaxed) ^ self.ledger().unloaded.load(Acquire);
        let fitting = owned & LAYOUT.sizes[size as usize];
        (fitting != 0).then_some(fitting.trailing_zeros() as u8)
    }

    #[inline(always)]
    pub fn address(&self, pallet: u8) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(LAYOUT.offsets[usize::from(pallet % 64)] as usize)
    }

    /// Gives away one that was found.
    #[inline(always)]
    pub fn load(&self, pallet: u8) {
        self.ledger().loaded.store(self.ledger().loaded.load(Relaxed) ^ 1 << pallet, Relaxed);
    }

    /// Keeps one whose payload has been read.
    #[inline(always)]
    pub fn unload(&self, pallet: u8) {
        self.ledger().unloaded.store(self.ledger().unloaded.load(Relaxed) ^ 1 << pallet, Release);
    }
}
