//! Cutting vectors into segments and slices.

use std::ops::Range;

use crate::coll::prelude::*;

/// `0..total` in steps of at most `length`. Nothing is one empty step, since other ranks may have more.
pub fn segments(total: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |start: usize| start..total.min(start + length);
    std::iter::successors(Some(from(0)), move |before| (before.end < total).then(|| from(before.end)))
}

/// How many elements of `vector` fit `bytes`, but at least one if it has any.
#[inline]
pub fn elements_in(bytes: usize, vector: &Buffer) -> usize {
    if vector.bytes() <= bytes { vector.count() } else { (bytes / vector.datatype().size()).max(1) }
}

#[inline]
pub fn part(vector: &Buffer, range: &Range<usize>) -> Buffer {
    vector.elements(range.start, range.len())
}

/// How many elements of `vector` each of `ranks` reduces at a time.
pub fn slice_length(vector: &Buffer, ranks: u32) -> usize {
    elements_in((SEGMENT / ranks as usize).max(SLICE), vector)
}

/// A rank's share of `range`.
pub fn share(range: &Range<usize>, rank: Rank, ranks: u32) -> Range<usize> {
    let boundary = |rank: Rank| range.start + range.len() * rank as usize / ranks as usize;
    boundary(rank)..boundary(rank + 1)
}
