use std::ops::Range;

use super::direct::own_slice;
use super::fold::{self, copy_unless_same};
use super::folding::Folding;
use super::scratch::Slots;
use super::segments::{elements_in, part, segments, slice_length};
use super::{Flat, halving};
use crate::coll::prelude::*;
use crate::coll::select::{self, ReduceScatterBy};

impl Flat for ReduceScatter {
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        match select::reduce_scatter(sched, self) {
            ReduceScatterBy::Direct if sched.size > 1 => self.direct(sched).await,
            ReduceScatterBy::Halving => self.by_halving(sched).await,
            _ => self.by_allreduce(sched).await,
        }
    }
}

impl ReduceScatter {
    /// Every rank gets all of the result, a segment at a time, and keeps its own part.
    async fn by_allreduce(&self, sched: &Schedule<'_>) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let (own, length) = (self.block(sched.rank), elements_in(SEGMENT, input));
        let mut scratch = Slots::new(sched);
        scratch.reserve_like(&input.elements(0, length), 1)?;
        for range in segments(input.count(), length) {
            let input = part(input, &range);
            let segment =
                Allreduce { operands: Operands { output: scratch.like(0, &input), input }, op: self.op.clone() };
            segment.run(sched).await?;
            let kept = own.start.max(range.start)..own.end.min(range.end);
            if !kept.is_empty() {
                let result = segment.operands.output.elements(kept.start - range.start, kept.len());
                output.elements(kept.start - own.start, kept.len()).copy_from(&result);
            }
        }
        Ok(())
    }

    /// After halving a segment, each rank hands its slice to those whose blocks lie there. In place, that overwrites only
    /// what has been reduced.
    async fn by_halving(&self, sched: &Schedule<'_>) -> Result<()> {
        let (Operands { input, output }, folding) = (&self.operands, Folding::new(sched.size));
        let (own, length) = (self.block(sched.rank), elements_in(SEGMENT, input));
        let (mut scratch, mut requests) = (Slots::new(sched), RequestSet::default());
        scratch.reserve_like(&input.elements(0, length), 2)?;
        for range in segments(input.count(), length) {
            let mine = part(input, &range);
            let reduced = scratch.like(1, &mine);
            halving::halve(sched, &self.op, &mine, &reduced, &scratch).await;
            let slice = |place| {
                let (holder, slice) = halving::slice(folding, range.len(), place);
                (holder, range.start + slice.start..range.start + slice.end)
            };
            for (holder, piece) in overlaps(folding.count, slice, own.clone()) {
                requests.receive(sched, &output.elements(piece.start - own.start, piece.len()), holder);
            }
            if !folding.sits_out(sched.rank) {
                let (_, held) = slice(halving::mirrored(folding, folding.virtual_rank(sched.rank)));
                for (owner, piece) in overlaps(sched.size, |rank| (rank, self.block(rank)), held) {
                    requests.send(sched, &reduced.elements(piece.start - range.start, piece.len()), owner);
                }
            }
            requests.wait_all(sched).await;
        }
        Ok(())
    }

    /// Each step reduces the next slice of every block. In place, a result goes to the front of the vector only after
    /// its step, by when all that lay there has been sent.
    async fn direct(&self, sched: &Schedule<'_>) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let length = slice_length(input, sched.size);
        let longest = (0..sched.size).map(|rank| self.block(rank).len()).max().unwrap_or(0);
        let result_slots = usize::from(self.operands.is_in_place());
        let mut scratch = Slots::new(sched);
        let shape = output.elements(0, length.min(output.count()));
        scratch.reserve_like(&shape, result_slots + fold::slots_to_fold(sched.size - 1, false))?;
        for range in segments(longest, length) {
            let within =
                |block: Range<usize>| block.end.min(block.start + range.start)..block.end.min(block.start + range.end);
            let target = part(output, &within(0..output.count()));
            let result = if result_slots > 0 { scratch.like(0, &target) } else { target.clone() };
            let slice = |rank| part(input, &within(self.block(rank)));
            own_slice(sched, &self.op, slice, &result, &scratch, result_slots).await;
            copy_unless_same(&result, &target);
        }
        Ok(())
    }
}

/// What `wanted` has in common with each of `count` ranges that follow each other, with that range's rank.
fn overlaps(
    count: u32, range_at: impl Fn(u32) -> (Rank, Range<usize>), wanted: Range<usize>,
) -> impl Iterator<Item = (Rank, Range<usize>)> {
    let (mut first, mut end) = (0, count);
    while first < end {
        let middle = first.midpoint(end);
        (first, end) = if range_at(middle).1.end <= wanted.start { (middle + 1, end) } else { (first, middle) };
    }
    let near = (first..count).map(range_at).take_while(move |(_, range)| range.start < wanted.end);
    near.map(move |(rank, range)| (rank, range.start.max(wanted.start)..range.end.min(wanted.end)))
        .filter(|(_, common)| !common.is_empty())
}
