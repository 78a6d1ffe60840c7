use std::ops::Range;

use super::broadcast::down_tree;
use super::fold::{self, combine_pair, copy_unless_same, landing, same_place};
use super::folding::Folding;
use super::scratch::Slots;
use super::segments::{elements_in, part, segments, share};
use super::tree::Tree;
use super::{Flat, direct};
use crate::coll::prelude::*;
use crate::coll::select::{self, AllreduceBy};
use crate::p2p::ReceiveReduce;

impl Flat for Allreduce {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let Self { operands, op } = self;
        if sched.size == 1 && !sched.is_inter() {
            copy_unless_same(&operands.input, &operands.output);
            return Ok(());
        }
        match select::allreduce(sched, self) {
            AllreduceBy::Direct => Box::pin(direct::reduce(sched, op, operands, None)).await,
            AllreduceBy::Tree => up_and_down(sched, op, operands).await,
            by => butterfly(sched, op, operands, by == AllreduceBy::Halving).await,
        }
    }
}

/// Reduces to rank 0 and broadcasts from there; in between, two groups swap their results.
async fn up_and_down(sched: &Schedule<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
    let local = sched.local();
    let tree = Tree::reducing(local.rank, local.size, 0, Tree::radix(&local));
    let length = elements_in(select::tree_segment(sched), &operands.input);
    let swaps = sched.is_inter() && sched.rank == 0;
    let mut scratch = Slots::new(sched);
    scratch.reserve_like(&operands.input.elements(0, length), fold::slots_to_climb(tree) + usize::from(swaps))?;
    for range in segments(operands.input.count(), length) {
        let (input, output) = (part(&operands.input, &range), part(&operands.output, &range));
        let reduced = if swaps { scratch.like(0, &output) } else { output.clone() };
        fold::up_tree(&local, op, tree, &input, &reduced, &scratch, usize::from(swaps)).await;
        if swaps {
            sched.exchange(&reduced, 0, &output, 0).await;
        }
        down_tree(&local, tree, &output).await;
    }
    Ok(())
}

/// Recursive doubling, or recursive halving and then doubling. The first rank of each pair hands its operand to the
/// second, and sits out.
#[inline]
async fn butterfly(sched: &Schedule<'_>, op: &Reduction, operands: &Operands, halves: bool) -> Result<()> {
    let (mut mine, out) = (&operands.input, &operands.output);
    let folding = Folding::new(sched.size);
    let is_paired = sched.rank < 2 * folding.pairs;
    if is_paired && sched.rank.is_multiple_of(2) {
        sched.finish(sched.send(mine, sched.rank + 1)).await;
        sched.receive_whole(out, sched.rank + 1).await;
        return Ok(());
    }
    let mut scratch = Slots::new(sched);
    scratch.reserve_like(out, usize::from(sched.size > 2 || operands.is_in_place()))?;
    if is_paired {
        let theirs = landing(mine, out, &scratch);
        sched.receive_whole(&theirs, sched.rank - 1).await;
        op.combine(&theirs, mine, out);
        mine = out;
    }
    if halves {
        Box::pin(halve_and_double(sched, op, folding, mine, out, &scratch)).await;
    } else {
        let mut bit = 1;
        while bit < folding.count {
            let partner = folding.partner(sched.rank, bit);
            if out.bytes() > SLICE
                && !same_place(mine, out)
                && let Some(reduce) = ReceiveReduce::new(op, mine, sched.rank < partner, out)
            {
                Box::pin(sched.exchange_reducing(mine, partner, out, reduce)).await;
            } else {
                let theirs = landing(mine, out, &scratch);
                sched.exchange(mine, partner, &theirs, partner).await;
                combine_pair(op, sched.rank < partner, mine, &theirs, out);
            }
            (mine, bit) = (out, 2 * bit);
        }
    }
    if is_paired {
        sched.finish(sched.send(out, sched.rank - 1)).await;
    }
    Ok(())
}

async fn halve_and_double<'a>(
    sched: &Schedule<'_>, op: &Reduction, folding: Folding, mut mine: &'a Buffer, out: &'a Buffer, scratch: &Slots<'_>,
) {
    let own = folding.virtual_rank(sched.rank);
    let steps =
        (0..folding.count.ilog2()).map(|step| (folding.partner(sched.rank, 1 << step), halves(own, out.count(), step)));
    for (partner, (kept, given)) in steps.clone() {
        let (operand, result) = (part(mine, &kept), part(out, &kept));
        let theirs = landing(&operand, &result, scratch);
        sched.exchange(&part(mine, &given), partner, &theirs, partner).await;
        combine_pair(op, sched.rank < partner, &operand, &theirs, &result);
        mine = out;
    }
    for (partner, (kept, given)) in steps.rev() {
        sched.exchange(&part(out, &kept), partner, &part(out, &given), partner).await;
    }
}

/// The elements that a virtual rank and its partner keep at `step`, of a vector that is halved at each step.
fn halves(own: u32, elements: usize, step: u32) -> (Range<usize>, Range<usize>) {
    let sides = (0..=step).map(|step| own >> step & 1);
    sides.fold((0..elements, 0..0), |(kept, _), side| (share(&kept, side, 2), share(&kept, 1 - side, 2)))
}
