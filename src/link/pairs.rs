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

use super::Address;
use super::pallets::{Ledger, Pallets};
use super::ring::Slot;
use super::shuttle::Shuttle;
use crate::error::Result;
use crate::sync::{Lock, Shared};

const MOST_BERTHS_PER_RANK: u32 = 32;

/// Only its own side touches it.
#[repr(C, align(64))]
struct Side {
    trips: AtomicU32,
    ledger: Ledger,
}

/// All zeroes at first. Processors fetch lines in twos, so the shuttle's neighbour is one that rests.
#[repr(C, align(128))]
struct Berth {
    shuttle: Slot,
    /// The higher rank, which is never zero.
    guest: AtomicU32,
    sides: [Side; 2],
}

impl Berth {
    fn claim(&self, guest: u32) -> bool {
        let vacant = |holder| (holder == 0).then_some(guest);
        self.guest.fetch_update(Relaxed, Relaxed, vacant).err().is_none_or(|holder| holder == guest)
    }
}

fn berths_per_rank(job_size: u32) -> usize {
    MOST_BERTHS_PER_RANK.min(job_size - 1) as usize
}

pub(super) fn berths_bytes(job_size: u32) -> usize {
    job_size as usize * berths_per_rank(job_size) * size_of::<Berth>()
}

pub(super) fn pallets_bytes(job_size: u32) -> u64 {
    u64::from(job_size) * (berths_per_rank(job_size) * Pallets::BYTES) as u64
}

/// For a reader, which has nobody to refuse.
pub(super) fn lack_of_memory() -> ! {
    handle_alloc_error(Layout::new::<[u8; Pallets::BYTES]>())
}

pub(super) struct Pairs {
    own: Address,
    berths: Shared<MmapRaw>,
    berths_offset: usize,
    /// In the job's file.
    pallets_offset: u64,
    known: Lock<FxHashMap<u32, Shared<Pair>>>,
}

pub(super) struct Pair {
    berths: Shared<MmapRaw>,
    berth_offset: usize,
    pallets: Shared<MmapRaw>,
    is_second: bool,
}

fn berth_at(mapping: &MmapRaw, offset: usize) -> &Berth {
    assert!(offset + size_of::<Berth>() <= mapping.len() && offset.is_multiple_of(align_of::<Berth>()));
    // SAFETY: within the mapping, and valid whatever its bytes.
    unsafe { &*mapping.as_mut_ptr().add(offset).cast() }
}

impl Pairs {
    pub fn new(own: Address, berths: Shared<MmapRaw>, berths_offset: usize, pallets_offset: u64) -> Self {
        Self { own, berths, berths_offset, pallets_offset, known: Lock::default() }
    }

    /// `None`, at both processes, if they are of different jobs or the berths are taken.
    pub fn with(
        &self, other: &Address, map: impl FnOnce(u64, usize) -> Result<Shared<MmapRaw>>,
    ) -> Result<Option<Shared<Pair>>> {
        if other.job != self.own.job || other.rank >= self.own.job_size || other.rank == self.own.rank {
            return Ok(None);
        }
        let mut known = self.known.lock();
        if let Some(pair) = known.get(&other.rank) {
            return Ok(Some(pair.clone()));
        }
        let (host, guest) = (self.own.rank.min(other.rank) as usize, self.own.rank.max(other.rank));
        let (count, offset) = (berths_per_rank(self.own.job_size), |n| self.berths_offset + n * size_of::<Berth>());
        let is_ours = |&number: &usize| berth_at(&self.berths, offset(number)).claim(guest);
        let Some(number) = (host * count..(host + 1) * count).find(is_ours) else { return Ok(None) };
        let pair = Shared::new(Pair {
            berths: self.berths.clone(),
            berth_offset: offset(number),
            pallets: map(self.pallets_offset + (number * Pallets::BYTES) as u64, Pallets::BYTES)?,
            is_second: self.own.rank == guest,
        });
        Ok(Some(known.entry(other.rank).or_insert(pair).clone()))
    }
}

impl Pair {
    fn parts(&self) -> (&Slot, &Side) {
        let berth = berth_at(&self.berths, self.berth_offset);
        (&berth.shuttle, &berth.sides[usize::from(self.is_second)])
    }

    /// # Safety
    /// It must not outlive the pair, and serves the ends of the pair's two rings alone.
    pub unsafe fn shuttle(&self) -> Shuttle {
        let (slot, side) = self.parts();
        // SAFETY: the caller's promise.
        unsafe { Shuttle::new(slot, &side.trips, self.is_second) }
    }

    /// # Safety
    /// As for [`Pair::shuttle`].
    pub unsafe fn pallets(&self, longest_load: usize) -> Pallets {
        let memory = NonNull::new(self.pallets.as_mut_ptr()).expect("a mapping");
        // SAFETY: the caller's promise.
        unsafe { Pallets::new(memory, &self.parts().1.ledger, self.is_second, longest_load) }
    }
}
