//! A board's layout: rows of notes and of verdicts, two of each that are used in turn; then a stage for each rank's
//! operand and one for the result. It is a file of its own, which lasts until the last rank has unmapped it, so freeing
//! needs no agreement.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::MmapRaw;

use crate::group::Rank;
use crate::platform::memory_file::MemoryFile;

const SLOT_BYTES: usize = 2048;
/// Two ranks keep all their notes in one cache line, so that the trip that brings one rank's takes the other's back.
const PAIR_SLOT_BYTES: usize = 16;
pub const LONGEST_NOTE: usize = SLOT_BYTES - size_of::<AtomicU64>();
const ALL_STAGES_BYTES: usize = 2 << 20;
const LARGEST_STAGE: usize = 256 << 10;
/// Bounds the memory of a program that keeps many busy communicators.
const MOST_MAPPED: usize = 8;
const MEETING_BITS: u32 = 16;
/// In place of a number of bytes: the ranks below did not agree on it.
pub const DISPUTED: usize = (u64::MAX >> MEETING_BITS) as usize;

static MAPPED: AtomicUsize = AtomicUsize::new(0);

pub struct Memory {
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
    pub fn note_bytes(self) -> usize {
        self.slot_bytes - size_of::<AtomicU64>()
    }

    fn stage_offset(self, stage: usize) -> usize {
        4 * self.ranks * self.slot_bytes + stage * self.stage_bytes
    }

    fn file_bytes(self) -> usize {
        self.stage_offset(self.ranks + 1)
    }
}

/// What one rank tells others at one meeting: a head that names the meeting and a number of bytes, and then data.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    head: &'a AtomicU64,
    data: *mut u8,
    meeting: u64,
}

impl Slot<'_> {
    #[inline]
    pub fn data(self) -> *mut u8 {
        self.data
    }

    #[inline]
    pub fn publish(self, bytes: usize) {
        self.head.store((bytes as u64) << MEETING_BITS | u64::from(self.meeting as u16), Release);
    }

    /// The bytes that it names, once it is published.
    #[inline]
    pub fn published(self) -> Option<usize> {
        let head = self.head.load(Acquire);
        (head as u16 == self.meeting as u16).then_some((head >> MEETING_BITS) as usize)
    }
}

impl Memory {
    pub fn new_file(layout: Layout) -> io::Result<MemoryFile> {
        let file = MemoryFile::create(c"tercet-board")?;
        file.grow_to(layout.file_bytes() as u64).map(|()| file)
    }

    pub fn map(file: &MemoryFile, layout: Layout) -> Option<Self> {
        let memory = Self { mapping: file.map(0, layout.file_bytes()).ok()?, layout };
        (MAPPED.fetch_add(1, Relaxed) < MOST_MAPPED).then_some(memory)
    }

    #[inline]
    fn slot(&self, first_row: usize, meeting: u64, rank: Rank) -> Slot<'_> {
        let Layout { ranks, slot_bytes, .. } = self.layout;
        assert!((rank as usize) < ranks);
        let offset = ((first_row + meeting as usize % 2) * ranks + rank as usize) * slot_bytes;
        // SAFETY: the slot lies within the mapping, and is aligned.
        unsafe {
            let head = self.mapping.as_mut_ptr().add(offset).cast::<AtomicU64>();
            Slot { head: &*head, data: head.add(1).cast(), meeting }
        }
    }

    /// On the way up.
    #[inline]
    pub fn note(&self, meeting: u64, rank: Rank) -> Slot<'_> {
        self.slot(0, meeting, rank)
    }

    /// On the way down.
    #[inline]
    pub fn verdict(&self, meeting: u64, rank: Rank) -> Slot<'_> {
        self.slot(2, meeting, rank)
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn stage(&self, number: u32) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(self.layout.stage_offset(number as usize))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        MAPPED.fetch_sub(1, Relaxed);
    }
}
