use super::broadcast::down_tree;
use super::fold::{self, combine_pair, copy_unless_same, same_place};
use super::folding::Folding;
use super::scratch::Slots;
use super::segments::{elements_in, part, segments};
use super::tree::Tree;
use super::{Flat, direct, halving};
use crate::coll::prelude::*;
use crate::coll::select::{self, AllreduceBy};

impl Flat for Allreduce {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let Self { operands, op } = self;
        if sched.size == 1 && !sched.is_inter() {
            copy_unless_same(&operands.input, &operands.output);
            return Ok(());
        }
        // Boxing the others keeps a nonblocking call's future among the sizes that the allocator serves quickly.
        match select::allreduce(sched, self) {
            AllreduceBy::Direct => Box::pin(direct::reduce(sched, op, operands, None)).await,
            AllreduceBy::Tree => Box::pin(up_and_down(sched, op, operands)).await,
            AllreduceBy::Halving => Box::pin(halving::reduce(sched, op, operands, None)).await,
            AllreduceBy::Doubling => doubling(sched, op, operands).await,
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

/// Recursive doubling.
#[inline]
async fn doubling(sched: &Schedule<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
    let (mut mine, out) = (&operands.input, &operands.output);
    let folding = Folding::new(sched.size);
    let mut scratch = Slots::new(sched);
    scratch
        .reserve_like(out, usize::from(!folding.sits_out(sched.rank) && (sched.size > 2 || operands.is_in_place())))?;
    if folding.is_paired(sched.rank) {
        fold::join_pair(sched, op, mine, out, &scratch).await;
        mine = out;
    }
    let mut bit = if folding.sits_out(sched.rank) { folding.count } else { 1 };
    while bit < folding.count {
        let partner = folding.partner(sched.rank, bit);
        if same_place(mine, out) {
            // The send still reads what the result replaces.
            let theirs = scratch.like(0, out);
            sched.exchange(mine, partner, &theirs, partner).await;
            combine_pair(op, sched.rank < partner, mine, &theirs, out);
        } else {
            let send = sched.send(mine, partner);
            fold::receive_combined(sched, op, partner, mine, out, out).await;
            sched.finish(send).await;
        }
        (mine, bit) = (out, 2 * bit);
    }
    if folding.is_paired(sched.rank) {
        sched.hand_over(out, sched.rank | 1, sched.rank & !1).await;
    }
    Ok(())
}
