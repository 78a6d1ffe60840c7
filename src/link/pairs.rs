//! What two ranks of a job share besides their rings: a [`Shuttle`] and [`Pallets`].
//!
//! The lower rank keeps a few berths, and either rank claims one for the pair, so neither waits for the other. All
//! state lies in the berth, where a later engine of the same process finds it.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;

use memmap2::MmapRaw;
use rustc_hash::FxHashMap;

use super::pallets::{Ledger, Pallets};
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

/// Starts a berth, and is all zeroes at first.
#[repr(C, align(4096))]
struct Head {
    sides: [Side; 2],
    shuttle: Slot,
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
    fn parts(&self) -> (&Slot, &Side, NonNull<u8>) {
        assert!(self.berth.len() == BERTH_BYTES);
        // SAFETY: a mapping starts a page, this one holds a head and pallets, and a head is valid whatever its bytes.
        unsafe {
            let head = NonNull::new_unchecked(self.berth.as_mut_ptr()).cast::<Head>();
            (&head.as_ref().shuttle, &head.as_ref().sides[usize::from(self.is_second)], head.add(1).cast())
        }
    }

    /// # Safety
    /// It must not outlive the pair, and serves the ends of the pair's two rings alone.
    pub unsafe fn shuttle(&self) -> Shuttle {
        let (slot, side, _) = self.parts();
        // SAFETY: the caller's promise.
        unsafe { Shuttle::new(slot, &side.trips, self.is_second) }
    }

    /// # Safety
    /// As for [`Pair::shuttle`].
    pub unsafe fn pallets(&self, longest_load: usize) -> Pallets {
        let (_, side, memory) = self.parts();
        // SAFETY: the caller's promise.
        unsafe { Pallets::new(memory, &side.ledger, self.is_second, longest_load) }
    }
}
