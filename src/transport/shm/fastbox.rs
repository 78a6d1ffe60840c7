//! One cache line that two processes take turns to write: whoever read it last may put a packet in it.
//!
//! A packet in a ring costs two turns between the cores, one to take the line from its polling reader and one to give
//! it back. An answer in the line that has just brought the question costs one.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::AtomicU32;
use super::slot::Slot;

/// One side's view. Its writer and its reader each have a copy, and may be different threads.
#[derive(Clone, Copy)]
pub struct Fastbox {
    slot: NonNull<Slot>,
    turns: NonNull<AtomicU32>,
    side: u32,
}

impl Fastbox {
    /// `turns` counts the packets that this side has written or read. All starts at zero.
    ///
    /// # Safety
    /// Both must outlive it, and each side may have one writer and one reader.
    pub unsafe fn new(slot: &Slot, turns: &AtomicU32, is_second: bool) -> Self {
        Self { slot: slot.into(), turns: turns.into(), side: is_second.into() }
    }

    #[inline(always)]
    fn parts(&self) -> (&Slot, &AtomicU32) {
        // SAFETY: the constructor's promise.
        unsafe { (self.slot.as_ref(), self.turns.as_ref()) }
    }

    /// Of the packet after `turns` others. It keeps its place in the ring's order by naming the slot that it comes before.
    #[inline(always)]
    fn sequence(turns: u32, before: u32) -> u32 {
        before << 16 | turns.wrapping_add(1) & 0xffff
    }

    /// Takes this side's turn, if it has one: the caller must fill the slot, and then give it this sequence number.
    #[inline(always)]
    pub fn take_turn(&self, before: u32) -> Option<(&Slot, u32)> {
        let (slot, count) = self.parts();
        let turns = count.load(Acquire);
        (turns & 1 == self.side).then(|| {
            count.store(turns.wrapping_add(1), Relaxed);
            (slot, Self::sequence(turns, before))
        })
    }

    /// Whether it is the other side's turn.
    #[inline(always)]
    pub fn is_away(&self) -> bool {
        self.parts().1.load(Relaxed) & 1 != self.side
    }

    /// Whether [`Fastbox::slot`] holds the other side's packet, and that is the next in the order.
    #[inline(always)]
    pub fn has_arrived(&self, before: u32) -> bool {
        let (slot, count) = self.parts();
        let turns = count.load(Relaxed);
        turns & 1 != self.side && slot.sequence.load(Acquire) == Self::sequence(turns, before)
    }

    #[inline(always)]
    pub fn slot(&self) -> &Slot {
        self.parts().0
    }

    /// Done with the packet that has arrived, so it is this side's turn.
    #[inline(always)]
    pub fn unload(&self) {
        let count = self.parts().1;
        count.store(count.load(Relaxed).wrapping_add(1), Release);
    }
}
