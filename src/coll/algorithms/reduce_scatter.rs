use std::ops::Range;

use super::Flat;
use super::direct::own_slice;
use super::fold::{self, copy_unless_same};
use super::scratch::Slots;
use super::segments::{elements_in, part, segments, slice_length};
use crate::coll::prelude::*;
use crate::coll::select::{self, ReduceScatterBy};

impl Flat for ReduceScatter {
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        match select::reduce_scatter(sched, self) {
            ReduceScatterBy::Direct if sched.size > 1 => self.direct(sched).await,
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
