use std::ops::Range;

use super::blocks::share;
use crate::group::Rank;

/// The ranks of a butterfly, whose number is a power of two. Where there are more, each of the first even ranks
/// hands its operand to the next rank and sits out.
#[derive(Clone, Copy)]
pub struct Seats {
    pub count: u32,
    pub shared: u32,
    pub own: u32,
}

impl Seats {
    #[inline]
    pub fn new(rank: Rank, size: u32) -> Self {
        let count = 1 << size.ilog2();
        let shared = size - count;
        Self { count, shared, own: if rank < 2 * shared { rank / 2 } else { rank - shared } }
    }

    #[inline]
    pub fn partner(self, bit: u32) -> Rank {
        let seat = self.own ^ bit;
        if seat < self.shared { 2 * seat + 1 } else { seat + self.shared }
    }

    pub fn first_rank(self, seat: u32) -> Rank {
        seat + seat.min(self.shared)
    }

    /// The elements that this seat and its partner at `bit` keep, of a vector that is halved at each bit.
    pub fn halves(self, elements: usize, bit: u32) -> (Range<usize>, Range<usize>) {
        let mut halves = (0..elements, 0..0);
        for step in 0..=bit.ilog2() {
            let side = self.own >> step & 1;
            halves = (share(&halves.0, side, 2), share(&halves.0, 1 - side, 2));
        }
        halves
    }
}
