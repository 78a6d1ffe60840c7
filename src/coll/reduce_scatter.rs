use std::ops::Range;

use super::allreduce::allreduce;
use super::blocks::{elements_in, part, segments, slice_length};
use super::fold::{self, Operands, copy_unless_same};
use super::room::Room;
use super::team::Collective;
use super::tuning::{FEW_RANKS, SEGMENT, SHORT_VECTOR};
use super::wire::Wire;
use crate::error::Result;
use crate::group::Rank;
use crate::op::Reduction;

pub struct ReduceScatter {
    /// The input is the whole vector, and the output one rank's block; in place, both start at one address.
    pub operands: Operands,
    /// Where the block of each rank of the local group ends, in elements. `None` if all are equally long.
    pub ends: Option<Vec<usize>>,
    pub op: Reduction,
}

impl Collective for ReduceScatter {
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let Operands { input, output } = &self.operands;
        if input.bytes() == 0 {
            Ok(())
        } else if wire.team.is_inter()
            || input.bytes() <= SHORT_VECTOR && (wire.size > FEW_RANKS || wire.oversubscribed())
        {
            self.by_allreduce(wire).await
        } else if wire.size == 1 {
            copy_unless_same(input, output);
            Ok(())
        } else {
            self.direct(wire).await
        }
    }
}

impl ReduceScatter {
    pub(super) fn block(&self, rank: Rank) -> Range<usize> {
        let (rank, count) = (rank as usize, self.operands.output.count());
        match &self.ends {
            Some(ends) => rank.checked_sub(1).map_or(0, |before| ends[before])..ends[rank],
            None => rank * count..(rank + 1) * count,
        }
    }

    /// Every rank gets all of the result, a segment at a time, and keeps its own part.
    async fn by_allreduce(&self, wire: &Wire<'_>) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let (own, length) = (self.block(wire.rank), elements_in(SEGMENT, input));
        let mut room = Room::new(wire);
        room.reserve_like(&input.elements(0, length), 1)?;
        for range in segments(input.count(), length) {
            let input = part(input, &range);
            let segment = Operands { output: room.like(0, &input), input };
            allreduce(wire, &self.op, &segment).await?;
            let kept = own.start.max(range.start)..own.end.min(range.end);
            if !kept.is_empty() {
                let result = segment.output.elements(kept.start - range.start, kept.len());
                output.elements(kept.start - own.start, kept.len()).copy_from(&result);
            }
        }
        Ok(())
    }

    /// Each step reduces the next slice of every block. In place, a result goes to the front of the vector only after
    /// its step, by when all that lay there has been sent.
    async fn direct(&self, wire: &Wire<'_>) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let length = slice_length(input, wire.size);
        let longest = (0..wire.size).map(|rank| self.block(rank).len()).max().unwrap_or(0);
        let result_slots = usize::from(self.operands.is_in_place());
        let mut room = Room::new(wire);
        let shape = output.elements(0, length.min(output.count()));
        room.reserve_like(&shape, result_slots + fold::slots_to_fold(wire.size - 1, false))?;
        for range in segments(longest, length) {
            let within =
                |block: Range<usize>| block.end.min(block.start + range.start)..block.end.min(block.start + range.end);
            let target = part(output, &within(0..output.count()));
            let result = if result_slots > 0 { room.like(0, &target) } else { target.clone() };
            let slice = |rank| part(input, &within(self.block(rank)));
            fold::own_slice(wire, &self.op, slice, &result, &room, result_slots..room.slots()).await;
            copy_unless_same(&result, &target);
        }
        Ok(())
    }
}
