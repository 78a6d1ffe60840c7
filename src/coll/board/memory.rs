//! A board's layout: two rows of notes, used in turn, then a stage for each rank's operand and one for the result.
//! It is a file of its own, which lasts until the last rank has unmapped it, so freeing needs no agreement.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use memmap2::MmapRaw;

use crate::group::Rank;
use crate::os::memory_file::MemoryFile;

const SLOT_BYTES: usize = 2048;
pub const NOTE_BYTES: usize = SLOT_BYTES - size_of::<Head>();
const ALL_STAGES_BYTES: usize = 2 << 20;
const LARGEST_STAGE: usize = 256 << 10;
/// Bounds the memory of a program that keeps many busy communicators.
const MOST_MAPPED: usize = 8;

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// Starts a slot, so that a short note shares its cache line.
#[repr(C, align(16))]
struct Head {
    meeting: AtomicU64,
    bytes: AtomicUsize,
}

pub struct Memory {
    mapping: MmapRaw,
    ranks: usize,
}

fn stage_bytes(ranks: usize) -> usize {
    (ALL_STAGES_BYTES / ranks.next_power_of_two()).min(LARGEST_STAGE)
}

fn stage_offset(ranks: usize, stage: usize) -> usize {
    2 * ranks * SLOT_BYTES + stage * stage_bytes(ranks)
}

fn file_bytes(ranks: u32) -> usize {
    stage_offset(ranks as usize, ranks as usize + 1)
}

impl Memory {
    pub fn new_file(ranks: u32) -> io::Result<MemoryFile> {
        let file = MemoryFile::create(c"tercet-board")?;
        file.grow_to(file_bytes(ranks) as u64).map(|()| file)
    }

    pub fn map(file: &MemoryFile, ranks: u32) -> Option<Self> {
        let memory = Self { mapping: file.map(0, file_bytes(ranks)).ok()?, ranks: ranks as usize };
        (MAPPED.fetch_add(1, Relaxed) < MOST_MAPPED).then_some(memory)
    }

    fn slot(&self, meeting: u64, rank: Rank) -> *mut u8 {
        assert!((rank as usize) < self.ranks);
        self.mapping.as_mut_ptr().wrapping_add((meeting as usize % 2 * self.ranks + rank as usize) * SLOT_BYTES)
    }

    fn head(&self, meeting: u64, rank: Rank) -> &Head {
        // SAFETY: the slot lies within the mapping, and a head is all atomics.
        unsafe { &*self.slot(meeting, rank).cast() }
    }

    /// The fence makes sure that some rank sees itself as the last to arrive.
    pub fn arrive(&self, meeting: u64, rank: Rank, bytes: usize) {
        let head = self.head(meeting, rank);
        head.bytes.store(bytes, Relaxed);
        head.meeting.store(meeting, Release);
        fence(SeqCst);
    }

    /// The bytes that `rank` named, once it has arrived.
    pub fn arrival(&self, meeting: u64, rank: Rank) -> Option<usize> {
        let head = self.head(meeting, rank);
        (head.meeting.load(Acquire) == meeting).then(|| head.bytes.load(Relaxed))
    }

    pub fn note(&self, meeting: u64, rank: Rank) -> *mut u8 {
        self.slot(meeting, rank).wrapping_add(size_of::<Head>())
    }

    pub fn stage_bytes(&self) -> usize {
        stage_bytes(self.ranks)
    }

    pub fn stage(&self, number: u32) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(stage_offset(self.ranks, number as usize))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        MAPPED.fetch_sub(1, Relaxed);
    }
}
