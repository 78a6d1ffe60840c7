//! Blocks for payloads that one rank lends to whichever peers it is sending to now.
//!
//! On a large node they stand in for the bytes of each pair's ring, which would add up to the square of the ranks.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::platform::bulk::SKEW;
use crate::sync::Lock;

pub const LARGEST_BLOCK: usize = 16 << 10;
/// The bytes of each block of a size, and their numbers.
const SIZES: [(usize, Range<u8>); 3] = [(512, 0..64), (4096, 64..96), (LARGEST_BLOCK, 96..128)];
const BLOCKS: usize = 128;
/// So that several long messages are under way at once.
const LARGEST_BLOCKS_PER_PEER: usize = 8;
/// How many peers may be given eager cells besides.
const BUSY_PEERS: usize = 8;

/// Where each block starts, and the last one ends.
const OFFSETS: [u32; BLOCKS + 1] = {
    let (mut offsets, mut block, mut size) = ([(size_of::<Head>() + SKEW) as u32; _], 0, 0);
    while block < BLOCKS {
        size += (block == SIZES[size].1.end as usize) as usize;
        offsets[block + 1] = offsets[block] + SIZES[size].0 as u32;
        block += 1;
    }
    offsets
};

/// All zeroes at first. A later engine of the same process goes on with it.
#[repr(C, align(4096))]
struct Head {
    returned: [AtomicBool; BLOCKS],
    ledger: Lock<Ledger>,
}

/// The owner's alone.
struct Ledger {
    lent: u128,
    borrowers: [u32; BLOCKS],
    /// Each is one more than a rank, or zero.
    busy: [u32; BUSY_PEERS],
}

/// The answer to a writer that asks for a block.
#[derive(Debug, PartialEq)]
pub enum Loan {
    Block(u8),
    /// The peer has blocks of this size, and wakes the writer when it gives one back.
    Later,
    /// Other peers have them all, and may keep them for long.
    Refused,
}

/// One rank's pool, as the ends of the ring to `peer` see it.
#[derive(Clone, Copy)]
pub struct SendPool {
    head: NonNull<Head>,
    peer: u32,
}

impl SendPool {
    pub const BYTES: usize = (OFFSETS[BLOCKS] as usize).next_multiple_of(align_of::<Head>());

    /// # Safety
    /// `memory` starts a page, has [`SendPool::BYTES`] that were zero at first, and outlives this. One process lends.
    pub unsafe fn new(memory: NonNull<u8>, peer: u32) -> Self {
        Self { head: memory.cast(), peer }
    }

    #[inline(always)]
    fn head(&self) -> &Head {
        // SAFETY: the constructor's promise.
        unsafe { self.head.as_ref() }
    }

    #[inline(always)]
    pub fn address(&self, block: u8) -> *mut u8 {
        self.head.as_ptr().cast::<u8>().wrapping_add(OFFSETS[usize::from(block) % BLOCKS] as usize)
    }

    /// What [`SendPool::lend`] would answer. The line that readers write is looked at only when blocks run out.
    fn offer(&self, ledger: &mut Ledger, length: usize) -> Loan {
        let Some((bytes, blocks)) = SIZES.into_iter().find(|size| length <= size.0) else { return Loan::Refused };
        let look = |ledger: &Ledger| {
            let free = blocks.start + (ledger.lent >> blocks.start).trailing_ones() as u8;
            let is_held = |&block: &u8| ledger.lent >> block & 1 == 1 && ledger.borrowers[block as usize] == self.peer;
            let held = if bytes == LARGEST_BLOCK { blocks.clone().filter(is_held).count() } else { 0 };
            match held {
                ..LARGEST_BLOCKS_PER_PEER if free < blocks.end => Loan::Block(free),
                0 => Loan::Refused,
                _ => Loan::Later,
            }
        };
        if let found @ Loan::Block(_) = look(ledger) {
            return found;
        }
        for block in blocks.clone() {
            let returned = &self.head().returned[usize::from(block)];
            if returned.load(Acquire) {
                returned.store(false, Relaxed);
                ledger.lent &= !(1 << block);
            }
        }
        look(ledger)
    }

    #[inline(never)]
    pub fn lend(&self, length: usize) -> Loan {
        let ledger = &mut *self.head().ledger.lock();
        let loan = self.offer(ledger, length);
        if let Loan::Block(block) = loan {
            ledger.lent |= 1 << block;
            ledger.borrowers[usize::from(block)] = self.peer;
        }
        loan
    }

    /// Whether the peer can count on the largest blocks.
    pub fn has_largest(&self) -> bool {
        self.offer(&mut self.head().ledger.lock(), LARGEST_BLOCK) != Loan::Refused
    }

    /// For the reader. Returns whether the writer may be waiting for it.
    #[inline(always)]
    pub fn give_back(&self, block: u8) -> bool {
        self.head().returned[usize::from(block) % BLOCKS].store(true, Release);
        block >= SIZES[2].1.start
    }

    /// Counts the peer among the busy ones, if there is still a place.
    #[cold]
    pub fn admit_as_busy(&self) -> bool {
        let mut ledger = self.head().ledger.lock();
        let place = ledger.busy.iter_mut().find(|place| [0, self.peer + 1].contains(place));
        place.map(|place| *place = self.peer + 1).is_some()
    }
}
