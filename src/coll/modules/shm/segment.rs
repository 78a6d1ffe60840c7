//! The layout of a team's shared memory. It is a file of its own, which lasts until the last rank has unmapped it, so
//! freeing needs no agreement.
//!
//! At each position, every rank has a slot for the way up and one for the way down. A slot is a head, and data that
//! lies beside the head if it is short. The heads of one position are neighbours, so that few pages hold all of them.
//! After the slots, each pair of ranks has two boxes for the data that only those two need.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use memmap2::MmapRaw;

use crate::coll::tuning::{OVERSUBSCRIBED_SHM_STAGE, SHM_CELL, SHM_DEPTH, SHM_STAGE, SHORTEST_BOXED};
use crate::group::Rank;
use crate::platform::cpu_profile::{LINE, claim, prefetch};
use crate::platform::memory_file::MemoryFile;

/// Exchanges take the first positions in turn, and one-way epochs the [`SHM_DEPTH`] others.
pub const EXCHANGES: usize = 2;
/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 2 * LINE;
/// Where the data beside a head starts, aligned for any type.
const INLINE_START: usize = 16;
/// Two ranks keep their exchanges' heads in one cache line, so that the trip that brings one's takes the other's back.
const PAIR_HEAD: usize = LINE / 4;
/// How much of the data a waiting rank asks for along with the head.
const PREFETCHED: usize = 8 * LINE;
/// Bounds the memory of a program that keeps many busy communicators: later segments have only their heads.
const MOST_WITH_DATA: usize = 128;
/// The kernel limits the number of mappings.
const MOST_SEGMENTS: usize = 8192;

/// What a head says besides its epoch: the bytes in the slot, or one of the codes from [`LONG`] on.
pub type Code = usize;
/// The blocks lie in the pairs' boxes instead.
pub const IN_BOXES: Code = LONG - 1;
/// From here on, a hash of a length that does not fit.
pub const LONG: Code = 1 << (CODE_BITS - 1);
/// The ranks do not agree, or one of them cannot go on.
pub const DISPUTED: Code = (1 << CODE_BITS) - 1;
const CODE_BITS: u32 = 24;

static SEGMENTS: AtomicUsize = AtomicUsize::new(0);
static WITH_DATA: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Up,
    Down,
}

#[derive(Clone, Copy)]
pub struct Layout {
    ranks: usize,
    /// The most data of a slot, in an exchange and in a one-way epoch.
    pub stage: usize,
    pub cell: usize,
    /// The longest block in a box, or zero if there are none. A rank's boxes take as much as its two exchanges.
    pub boxed: usize,
    stages_start: usize,
    cells_start: usize,
}

impl Layout {
    pub fn new(ranks: u32, oversubscribed: bool, has_data: bool) -> Self {
        let (ranks, inline) = (ranks as usize, LINE_PAIR - INLINE_START);
        let stage = if oversubscribed { OVERSUBSCRIBED_SHM_STAGE } else { SHM_STAGE };
        let (stage, cell) = if has_data { (stage, SHM_CELL) } else { (inline, inline) };
        // The pair's line, the marks, and the heads.
        let stages_start = (1 + ranks + 2 * (EXCHANGES + SHM_DEPTH) * ranks) * LINE_PAIR;
        let cells_start = stages_start + 2 * EXCHANGES * ranks * stride(stage);
        let share = if has_data && ranks > 2 { EXCHANGES * stage / (ranks - 1) } else { 0 };
        let boxed = if share >= SHORTEST_BOXED { share.next_multiple_of(LINE) } else { 0 };
        Self { ranks, stage, cell, boxed, stages_start, cells_start }
    }

    /// Whether it is made for more than the data beside the heads.
    pub fn has_data(self) -> bool {
        self.stage > LINE_PAIR
    }

    #[inline(always)]
    fn boxes_start(self) -> usize {
        self.cells_start + 2 * SHM_DEPTH * self.ranks * stride(self.cell)
    }

    fn file_bytes(self) -> usize {
        self.boxes_start() + if self.boxed > 0 { self.ranks * (self.ranks - 1) * stride(self.boxed) } else { 0 }
    }
}

/// No power of two, at which all ranks' data would compete for a few sets of the cache.
#[inline(always)]
fn stride(bytes: usize) -> usize {
    (bytes + LINE_PAIR) & !(LINE_PAIR - 1)
}

/// What one rank tells others in one epoch.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    head: &'a AtomicU64,
    epoch: u64,
    /// These three are relative to the head.
    inline_start: u8,
    inline_bytes: u8,
    outer_start: usize,
}

impl Slot<'_> {
    /// Where data of that length lies.
    #[inline(always)]
    pub fn data(self, bytes: usize) -> *mut u8 {
        let start = if bytes <= self.inline_bytes.into() { self.inline_start.into() } else { self.outer_start };
        self.head.as_ptr().cast::<u8>().wrapping_add(start)
    }

    #[inline(always)]
    pub fn publish(self, code: Code) {
        self.head.store(self.epoch << CODE_BITS | code as u64, Release);
    }

    #[inline(always)]
    pub fn published(self) -> Option<Code> {
        let code = self.head.load(Acquire) ^ self.epoch << CODE_BITS;
        (code <= DISPUTED as u64).then_some(code as Code)
    }

    #[inline(always)]
    pub fn claim(self) {
        claim(self.head);
    }

    /// Asks for the head, and for the data if it turns out to have `bytes`, so that their trips overlap.
    #[inline(always)]
    pub fn prefetch(self, bytes: usize) {
        prefetch(self.head);
        if (9..IN_BOXES).contains(&bytes) {
            let data = self.data(bytes);
            (0..bytes.min(PREFETCHED)).step_by(LINE).for_each(|at| prefetch(data.wrapping_add(at)));
            prefetch(data.wrapping_add(bytes.min(PREFETCHED) - 1));
        }
    }
}

pub struct Segment {
    mapping: MmapRaw,
    pub layout: Layout,
}

impl Segment {
    /// Whether this process can afford another segment, and one with data. Simulated ranks all share one process.
    pub fn allowance() -> [bool; 2] {
        [SEGMENTS.load(Relaxed) < MOST_SEGMENTS, cfg!(test) || WITH_DATA.load(Relaxed) < MOST_WITH_DATA]
    }

    pub fn map(file: &MemoryFile, layout: Layout) -> io::Result<Self> {
        file.grow_to(layout.file_bytes() as u64)?;
        let mapping = file.map(0, layout.file_bytes())?;
        // A core dump would fill in every page.
        _ = mapping.advise(memmap2::Advice::DontDump);
        SEGMENTS.fetch_add(1, Relaxed);
        WITH_DATA.fetch_add(layout.has_data().into(), Relaxed);
        Ok(Self { mapping, layout })
    }

    /// Two ranks take turns to write the same memory, since a core soonest gets the lines that it has just read.
    #[inline(always)]
    pub fn slot(&self, ranks: u32, epoch: u64, position: usize, way: Way, rank: Rank) -> Slot<'_> {
        let Layout { stage, cell, stages_start, cells_start, .. } = self.layout;
        let (ranks, rank) = (ranks as usize, rank as usize);
        assert!(ranks == self.layout.ranks && rank < ranks && position < EXCHANGES + SHM_DEPTH);
        let (is_exchange, takes_turns) = (position < EXCHANGES, ranks == 2 && way == Way::Up);
        let row = (2 * position + way as usize) * ranks;
        let (head, inline_start, head_bytes) = match (takes_turns, is_exchange) {
            (true, true) => ((2 * position + rank) * PAIR_HEAD, size_of::<u64>(), PAIR_HEAD),
            _ => ((1 + ranks + row + if takes_turns { 0 } else { rank }) * LINE_PAIR, INLINE_START, LINE_PAIR),
        };
        let data = match (takes_turns, is_exchange) {
            (true, true) => stages_start + (rank ^ position) * stride(stage),
            (false, true) => stages_start + (row + rank) * stride(stage),
            _ => cells_start + (row - 2 * EXCHANGES * ranks + if takes_turns { 0 } else { rank }) * stride(cell),
        };
        let (inline_start, inline_bytes) = (inline_start as u8, (head_bytes - inline_start) as u8);
        // SAFETY: the head lies within the mapping, and is aligned.
        let word = unsafe { &*self.mapping.as_ptr().add(head).cast() };
        Slot { head: word, epoch, inline_start, inline_bytes, outer_start: data - head }
    }

    /// The length and the data in the box that `rank` writes first, of the two that it shares with `other`.
    #[inline(always)]
    pub fn pair_box(&self, rank: Rank, other: Rank) -> (&AtomicUsize, *mut u8) {
        let (Layout { ranks, boxed, .. }, rank, other) = (self.layout, rank as usize, other as usize);
        assert!(boxed > 0 && rank < ranks && other < ranks && rank != other);
        let number = rank * (ranks - 1) + other - usize::from(other > rank);
        // SAFETY: the box lies within the mapping, and is aligned. Its stride leaves a line for the length.
        unsafe {
            let start = self.mapping.as_mut_ptr().add(self.layout.boxes_start() + number * stride(boxed));
            (&*start.cast(), start.add(LINE))
        }
    }

    /// The first exchange that a rank has given up, or zero.
    pub fn first_lapse(&self) -> &AtomicU64 {
        // SAFETY: as for a head. The line after the pair's has nothing else.
        unsafe { &*self.mapping.as_ptr().add(LINE).cast() }
    }

    /// An epoch before which `rank` is done with all slots.
    #[inline]
    pub fn mark(&self, rank: Rank) -> &AtomicU64 {
        assert!((rank as usize) < self.layout.ranks);
        // SAFETY: as for a head.
        unsafe { &*self.mapping.as_ptr().add((1 + rank as usize) * LINE_PAIR).cast() }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        SEGMENTS.fetch_sub(1, Relaxed);
        WITH_DATA.fetch_sub(self.layout.has_data().into(), Relaxed);
    }
}
