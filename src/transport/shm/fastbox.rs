//! Cache lines that two processes take turns to write: whoever read one last may put a packet in it.
//!
//! A packet in a ring costs two turns between the cores, one to take the line from its polling reader and one to give
//! it back. An answer in the line that has just brought the question costs one. There are two lines, so that in an
//! exchange both sides have one.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::AtomicU32;
use super::slot::Slot;

/// A bit for each line.
const BOTH: u32 = 0b11;
const ONE_PACKET: u32 = BOTH + 1;

/// One side's packets so far, above a bit for each line that flips with each. Its writer and its reader each own a word.
#[derive(Default)]
pub struct Turns {
    pub written: AtomicU32,
    pub read: AtomicU32,
}

/// A packet's place in the order: the slot of the ring that it takes or comes before, and the `count` of packets that went
/// through the lines before it. One in a line adds its side's bit. No slot's first number is zero.
#[inline(always)]
pub fn sequence(slot: u32, count: u32) -> u32 {
    slot.wrapping_add(1) << 16 | count & 0xffff & !BOTH
}

/// One side's view. Its writer and its reader each have a copy, and may be different threads.
#[derive(Clone, Copy)]
pub struct Fastbox {
    lines: [NonNull<Slot>; 2],
    turns: NonNull<Turns>,
    /// The bit of the line that this side has at first.
    side: u32,
    /// That of the line which the reader looks at first. A needless look at the other would take it from its next writer.
    likely: u32,
}

impl Fastbox {
    /// All starts at zero.
    ///
    /// # Safety
    /// The lines and this side's turns must outlive it, and each side may have one writer and one reader.
    pub unsafe fn new(lines: [&Slot; 2], turns: &Turns, is_second: bool) -> Self {
        let side = 1 << u32::from(is_second);
        Self { lines: lines.map(NonNull::from), turns: turns.into(), side, likely: side ^ BOTH }
    }

    #[inline(always)]
    fn turns(&self) -> &Turns {
        // SAFETY: the constructor's promise.
        unsafe { self.turns.as_ref() }
    }

    #[inline(always)]
    fn line(&self, bit: u32) -> &Slot {
        // SAFETY: the constructor's promise.
        unsafe { self.lines[bit as usize >> 1 & 1].as_ref() }
    }

    /// This side's counts, for [`sequence`].
    #[inline(always)]
    pub fn written(&self) -> u32 {
        self.turns().written.load(Relaxed)
    }

    #[inline(always)]
    pub fn read(&self) -> u32 {
        self.turns().read.load(Relaxed)
    }

    /// Takes a line, if this side has one: the caller must fill it, and then give it this sequence number.
    #[inline(always)]
    pub fn take_turn(&self, before: u32) -> Option<(&Slot, u32)> {
        let Turns { written, read } = self.turns();
        let count = written.load(Relaxed);
        let own = (self.side ^ count ^ read.load(Acquire)) & BOTH;
        if own == 0 {
            return None;
        }
        // Always the first of two, so that questions and answers keep to one.
        let bit = 2 - (own & 1);
        written.store(count.wrapping_add(ONE_PACKET) ^ bit, Relaxed);
        Some((self.line(bit), sequence(before, count) | self.side))
    }

    /// The bits of the other side's lines.
    #[inline(always)]
    fn away(&self) -> u32 {
        !(self.side ^ self.read() ^ self.written()) & BOTH
    }

    /// Whether the other side has a line.
    #[inline(always)]
    pub fn is_away(&self) -> bool {
        self.away() != 0
    }

    /// The line with the other side's packet, if that is the next in the order, and its bit.
    #[inline(always)]
    pub fn arrived(&self, before: u32) -> Option<(&Slot, u8)> {
        let (away, expected) = (self.away(), sequence(before, self.read()) | (self.side ^ BOTH));
        for bit in [self.likely, self.likely ^ BOTH] {
            if away & bit != 0 && self.line(bit).sequence.load(Acquire) == expected {
                return Some((self.line(bit), bit as u8));
            }
        }
        None
    }

    /// Done with the packet that has arrived, so its line is this side's.
    #[inline(always)]
    pub fn unload(&mut self, bit: u8) {
        self.likely = u32::from(bit) ^ BOTH;
        let read = &self.turns().read;
        read.store(read.load(Relaxed).wrapping_add(ONE_PACKET) ^ u32::from(bit), Release);
    }
}
