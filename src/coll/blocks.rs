use std::ops::Range;

use super::tuning::{SEGMENT, SLICE};
use crate::datatype::Buffer;
use crate::group::Rank;

/// One buffer for each rank or neighbour.
#[derive(Clone)]
pub enum Blocks {
    /// The same one for all.
    Same(Buffer),
    /// Consecutive parts of `all`, of `count` elements each.
    Even {
        all: Buffer,
        count: usize,
    },
    Listed(Vec<Buffer>),
}

impl Blocks {
    #[inline]
    pub fn get(&self, rank: Rank) -> Buffer {
        match self {
            Blocks::Same(buffer) => buffer.clone(),
            Blocks::Even { all, count } => all.elements(rank as usize * count, *count),
            Blocks::Listed(blocks) => blocks[rank as usize].clone(),
        }
    }

    /// The size of the first `ranks` blocks together.
    pub(super) fn bytes(&self, ranks: u32) -> usize {
        (0..ranks).map(|rank| self.get(rank).bytes()).sum()
    }
}

/// `0..total` in steps of at most `length`.
pub(super) fn segments(total: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |start: usize| (start < total).then(|| start..total.min(start + length));
    std::iter::successors(from(0), move |before| from(before.end))
}

/// How many elements of `vector` fit `bytes`, but at least one.
#[inline]
pub(super) fn elements_in(bytes: usize, vector: &Buffer) -> usize {
    if vector.bytes() <= bytes { vector.count().max(1) } else { (bytes / vector.datatype().size()).max(1) }
}

#[inline]
pub(super) fn part(vector: &Buffer, range: &Range<usize>) -> Buffer {
    vector.elements(range.start, range.len())
}

/// How many elements of `vector` each of `ranks` reduces at a time.
pub(super) fn slice_length(vector: &Buffer, ranks: u32) -> usize {
    elements_in((SEGMENT / ranks as usize).max(SLICE), vector)
}

/// A rank's share of `range`.
pub(super) fn share(range: &Range<usize>, rank: Rank, ranks: u32) -> Range<usize> {
    let boundary = |rank: Rank| range.start + range.len() * rank as usize / ranks as usize;
    boundary(rank)..boundary(rank + 1)
}
