//! What two ranks of a job share besides their rings: a [`Shuttle`] and [`Pallets`].
//!
//! The lower rank keeps a few berths, and either rank claims one for the pair, so neither waits for the other. All
//! state lies in the berth, where a later engine of the same process finds it.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapRaw;
use rustc_hash::FxHashMap;

use super::pallets::{Ledger, Pallets};
use super::processor::Processor;
use super::ring::Slot;
use super::shuttle::Shuttle;
use crate::error::Result;
use crate::sync::{Lock, Shared};

pub(super) const BERTHS_PER_RANK: usize = 32;
pub(super) const BERTH_BYTES: usize = size_of::<Head>() + Pallets::BYTES;

/// Only its own side touches it. Far from all else, or a prefetcher that follows the shuttle would fetch it too.
#[repr(C, align(1024))]
struct Side {
    trips: AtomicU32,
    ledger: Ledger,
}

/// A line that could be the shuttle. Processors fetch lines in twos.
#[repr(C, align(128))]
struct Track {
    slot: Slot,
    /// In the first track only: the number of the one in use, from 1. The side that comes first chooses.
    chosen: AtomicU32,
}

/// Starts a berth, and is all zeroes at first.
#[repr(C, align(4096))]
struct Head {
    sides: [Side; 2],
    tracks: [Track; 16],
}

impl Head {
    fn shuttle(&self) -> &Slot {
        let read = |track: &Track| _ = std::hint::black_box(track.slot.sequence.load(Relaxed));
        let choose = |known| (known == 0).then(|| Processor::this().nearest(&self.tracks, read) as u32 + 1);
        let chosen = &self.tracks[0].chosen;
        let _ = chosen.fetch_update(Relaxed, Relaxed, choose);
        &self.tracks[chosen.load(Relaxed) as usize - 1].slot
    }
}

/// For a reader, which has nobody to refuse.
pub(super) fn lack_of_memory() -> ! {
    handle_alloc_error(Layout::new::<[u8; BERTH_BYTES]>())
}

#[derive(Clone)]
pub(super) struct Pair {
    berth: Shared<MmapRaw>,
    is_second: bool,
}

/// By the other rank, so that both ends of a pair's rings use one mapping.
#[derive(Default)]
pub(super) struct Pairs(Lock<FxHashMap<u32, Option<Pair>>>);

impl Pairs {
    /// `map` gives the berth, if the two have one.
    pub fn with(
        &self, own: u32, other: u32, map: impl FnOnce() -> Result<Option<Shared<MmapRaw>>>,
    ) -> Result<Option<Pair>> {
        let mut known = self.0.lock();
        if let Some(pair) = known.get(&other) {
            return Ok(pair.clone());
        }
        let pair = map()?.map(|berth| Pair { berth, is_second: own > other });
        Ok(known.entry(other).or_insert(pair).clone())
    }
}

impl Pair {
    fn parts(&self) -> (&Head, &Side, NonNull<u8>) {
        assert!(self.berth.len() == BERTH_BYTES);
        // SAFETY: a mapping starts a page, this one holds a head and pallets, and a head is valid whatever its bytes.
        unsafe {
            let head = NonNull::new_unchecked(self.berth.as_mut_ptr()).cast::<Head>();
            (head.as_ref(), &head.as_ref().sides[usize::from(self.is_second)], head.add(1).cast())
        }
    }

    /// # Safety
    /// It must not outlive the pair, and serves the ends of the pair's two rings alone.
    pub unsafe fn shuttle(&self) -> Shuttle {
        let (head, side, _) = self.parts();
        // SAFETY: the caller's promise.
        unsafe { Shuttle::new(head.shuttle(), &side.trips, self.is_second) }
    }

    /// # Safety
    /// As for [`Pair::shuttle`].
    pub unsafe fn pallets(&self, longest_load: usize) -> Pallets {
        let (_, side, memory) = self.parts();
        // SAFETY: the caller's promise.
        unsafe { Pallets::new(memory, &side.ledger, self.is_second, longest_load) }
    }
}
