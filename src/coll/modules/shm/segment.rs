//! The layout of a team's shared memory: rows of slots for the way up and the way down, two of each that are used in
//! turn; a word for each rank that skips an epoch; then a stage for each rank's operand and one for the result; then two
//! for broadcasts. It is a file of its own, which lasts until the last rank has unmapped it, so freeing needs no
//! agreement.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::MmapRaw;

use crate::coll::tuning::SHM_SEGMENT;
use crate::group::Rank;
use crate::platform::memory_file::MemoryFile;

pub const SLOT_BYTES: usize = 2048;
/// Two ranks keep all their slots in one cache line, so that the trip that brings one rank's takes the other's back.
const PAIR_SLOT_BYTES: usize = 16;
/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 128;
const ALL_STAGES_BYTES: usize = 2 << 20;
const LARGEST_STAGE: usize = 256 << 10;
/// Bounds the memory of a program that keeps many busy communicators: a process's shares of all segments together.
const MOST_MAPPED_BYTES: usize = 64 << 20;
/// What a share counts at least, since the number of mappings has a limit too.
const LEAST_SHARE: usize = 16 << 10;
const EPOCH_BITS: u32 = 16;
/// In place of a number of bytes: the ranks below did not agree on it.
pub const DISPUTED: usize = (u64::MAX >> EPOCH_BITS) as usize;
/// Likewise: the collective has failed between the nodes.
pub const FAILED: usize = DISPUTED - 1;

static MAPPED: AtomicUsize = AtomicUsize::new(0);

pub struct Segment {
    mapping: MmapRaw,
    layout: Layout,
}

#[derive(Clone, Copy)]
pub struct Layout {
    ranks: usize,
    slot_bytes: usize,
    pub stage_bytes: usize,
}

impl Layout {
    pub fn new(ranks: u32, has_stages: bool) -> Self {
        let ranks = ranks as usize;
        let stage_bytes =
            if has_stages { (ALL_STAGES_BYTES / ranks.next_power_of_two()).min(LARGEST_STAGE) } else { 0 };
        Self { ranks, slot_bytes: if ranks == 2 { PAIR_SLOT_BYTES } else { SLOT_BYTES }, stage_bytes }
    }

    #[inline]
    pub fn data_bytes(self) -> usize {
        self.slot_bytes - size_of::<AtomicU64>()
    }

    #[inline]
    fn skip_offset(self, rank: usize) -> usize {
        (4 * self.ranks * self.slot_bytes).next_multiple_of(LINE_PAIR) + rank * LINE_PAIR
    }

    fn stage_offset(self, stage: usize) -> usize {
        self.skip_offset(self.ranks).next_multiple_of(SLOT_BYTES) + stage * self.stage_bytes
    }

    fn file_bytes(self) -> usize {
        self.stage_offset(self.ranks + 1) + if self.ranks > 2 { 2 * SHM_SEGMENT } else { 0 }
    }

    fn share(self) -> usize {
        (self.file_bytes() / self.ranks).max(LEAST_SHARE)
    }
}

/// What one rank tells others in one epoch: a head that names the epoch and a number of bytes, and then data.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    head: &'a AtomicU64,
    data: *mut u8,
    epoch: u64,
}

impl Slot<'_> {
    #[inline]
    pub fn data(self) -> *mut u8 {
        self.data
    }

    #[inline]
    pub fn publish(self, bytes: usize) {
        self.head.store((bytes as u64) << EPOCH_BITS | u64::from(self.epoch as u16), Release);
    }

    /// The bytes that it names, once it is published.
    #[inline]
    pub fn published(self) -> Option<usize> {
        let head = self.head.load(Acquire);
        (head as u16 == self.epoch as u16).then_some((head >> EPOCH_BITS) as usize)
    }
}

impl Segment {
    pub fn new_file(layout: Layout) -> io::Result<MemoryFile> {
        let file = MemoryFile::create(c"tercet-collectives")?;
        file.grow_to(layout.file_bytes() as u64).map(|()| file)
    }

    pub fn map(file: &MemoryFile, layout: Layout) -> Option<Self> {
        let segment = Self { mapping: file.map(0, layout.file_bytes()).ok()?, layout };
        (MAPPED.fetch_add(layout.share(), Relaxed) < MOST_MAPPED_BYTES).then_some(segment)
    }

    #[inline]
    fn slot(&self, first_row: usize, epoch: u64, rank: Rank) -> Slot<'_> {
        let Layout { ranks, slot_bytes, .. } = self.layout;
        assert!((rank as usize) < ranks);
        let offset = ((first_row + epoch as usize % 2) * ranks + rank as usize) * slot_bytes;
        // SAFETY: the slot lies within the mapping, and is aligned.
        unsafe {
            let head = self.mapping.as_mut_ptr().add(offset).cast::<AtomicU64>();
            Slot { head: &*head, data: head.add(1).cast(), epoch }
        }
    }

    /// On the way up.
    #[inline]
    pub fn gather(&self, epoch: u64, rank: Rank) -> Slot<'_> {
        self.slot(0, epoch, rank)
    }

    /// On the way down.
    #[inline]
    pub fn release(&self, epoch: u64, rank: Rank) -> Slot<'_> {
        self.slot(2, epoch, rank)
    }

    /// The last epoch that `rank` has skipped. Others look only after a long wait, so the line stays with its owner.
    #[inline]
    pub fn skipped(&self, rank: Rank) -> &AtomicU64 {
        assert!((rank as usize) < self.layout.ranks);
        // SAFETY: as for a slot.
        unsafe { &*self.mapping.as_mut_ptr().add(self.layout.skip_offset(rank as usize)).cast() }
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Of [`SHM_SEGMENT`] bytes, which a broadcast's root fills before `epoch` and the others read after it.
    pub fn broadcast_stage(&self, epoch: u64) -> *mut u8 {
        assert!(self.layout.ranks > 2);
        self.stage(self.layout.ranks as u32 + 1).wrapping_add(epoch as usize % 2 * SHM_SEGMENT)
    }

    pub fn stage(&self, number: u32) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(self.layout.stage_offset(number as usize))
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        MAPPED.fetch_sub(self.layout.share(), Relaxed);
    }
}
