//! What two ranks of a job share besides their rings: a [`Fastbox`] and [`EagerCells`].
//!
//! The lower rank keeps a row of pair segments, and either rank claims one for the pair, so neither waits for the other. All
//! state lies in the pair segment, where a later engine of the same process finds it.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapRaw;
use rustc_hash::FxHashMap;

use super::eager_cells::{EagerCells, Ledger};
use super::fastbox::{Fastbox, Turns};
use super::slot::Slot;
use crate::error::Result;
use crate::platform::cpu_profile::CpuProfile;
use crate::sync::{Lock, Shared};

pub(super) const PAIRS_PER_RANK: usize = 256;
pub(super) const PAIR_BYTES: usize = size_of::<Head>() + EagerCells::BYTES;

/// Only its own side touches it. Far from all else, or a prefetcher that follows the fastbox would fetch it too.
#[repr(C, align(1024))]
struct Side {
    turns: Turns,
    ledger: Ledger,
}

/// A line that could be in the fastbox. Processors fetch lines in twos.
#[repr(C, align(128))]
struct Candidate {
    slot: Slot,
    /// In the first track only: the number of its first line, from 1. The side that comes first chooses.
    chosen: AtomicU32,
}

/// Starts a pair segment, and is all zeroes at first.
#[repr(C, align(4096))]
struct Head {
    sides: [Side; 2],
    candidates: [Candidate; 16],
}

impl Head {
    fn fastbox(&self) -> [&Slot; 2] {
        let read = |track: &Candidate| _ = std::hint::black_box(track.slot.sequence.load(Relaxed));
        let choose = |known| (known == 0).then(|| CpuProfile::this().nearest(&self.candidates, read) as u32 + 1);
        let chosen = &self.candidates[0].chosen;
        let _ = chosen.fetch_update(Relaxed, Relaxed, choose);
        let (first, count) = (chosen.load(Relaxed) as usize - 1, self.candidates.len());
        [first, (first + count / 2) % count].map(|index| &self.candidates[index].slot)
    }
}

/// For a reader, which has nobody to refuse.
pub(super) fn lack_of_memory() -> ! {
    handle_alloc_error(Layout::new::<[u8; PAIR_BYTES]>())
}

#[derive(Clone)]
pub(super) struct PairSegment {
    pair: Shared<MmapRaw>,
    is_second: bool,
}

/// By the other rank, so that both ends of a pair's rings use one mapping.
#[derive(Default)]
pub(super) struct PairSegments(Lock<FxHashMap<u32, Option<PairSegment>>>);

impl PairSegments {
    /// `map` gives the pair segment, if the two have one.
    pub fn with(
        &self, own: u32, other: u32, map: impl FnOnce() -> Result<Option<Shared<MmapRaw>>>,
    ) -> Result<Option<PairSegment>> {
        let mut known = self.0.lock();
        if let Some(pair) = known.get(&other) {
            return Ok(pair.clone());
        }
        let pair = map()?.map(|pair| PairSegment { pair, is_second: own > other });
        Ok(known.entry(other).or_insert(pair).clone())
    }
}

impl PairSegment {
    fn parts(&self) -> (&Head, &Side, NonNull<u8>) {
        assert!(self.pair.len() == PAIR_BYTES);
        // SAFETY: a mapping starts a page, this one holds a head and eager cells, and a head is valid whatever its bytes.
        unsafe {
            let head = NonNull::new_unchecked(self.pair.as_mut_ptr()).cast::<Head>();
            (head.as_ref(), &head.as_ref().sides[usize::from(self.is_second)], head.add(1).cast())
        }
    }

    /// # Safety
    /// It must not outlive the pair, and serves the ends of the pair's two rings alone.
    pub unsafe fn fastbox(&self) -> Fastbox {
        let (head, side, _) = self.parts();
        // SAFETY: the caller's promise.
        unsafe { Fastbox::new(head.fastbox(), &side.turns, self.is_second) }
    }

    /// # Safety
    /// As for [`PairSegment::fastbox`].
    pub unsafe fn cells(&self, is_allowed: bool) -> EagerCells {
        let (_, side, memory) = self.parts();
        // SAFETY: the caller's promise.
        let mut cells = unsafe { EagerCells::new(memory, &side.ledger, self.is_second) };
        cells.allow(is_allowed);
        cells
    }
}
