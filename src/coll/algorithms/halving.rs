//! Long reductions on many ranks: each moves about twice the vector, in a logarithmic number of messages.

use std::ops::Range;

use super::fold::{combine_pair, copy_unless_same, join_pair, landing};
use super::folding::Folding;
use super::scratch::Slots;
use super::segments::{elements_in, part, segments, share};
use crate::coll::prelude::*;

/// Recursive halving, and the same steps backwards to `root` or else to all, for one segment after another.
pub async fn reduce(sched: &Schedule<'_>, op: &Reduction, operands: &Operands, root: Option<Rank>) -> Result<()> {
    let (Operands { input, output }, folding) = (operands, Folding::new(sched.size));
    let (length, wants) = (elements_in(SEGMENT, input), |rank| root.is_none_or(|root| root == rank));
    let mut scratch = Slots::new(sched);
    scratch.reserve_like(&input.elements(0, length), if wants(sched.rank) { 1 } else { 2 })?;
    for range in segments(input.count(), length) {
        let mut mine = part(input, &range);
        let out = if wants(sched.rank) { part(output, &range) } else { scratch.like(1, &mine) };
        if folding.is_paired(sched.rank) {
            join_pair(sched, op, &mine, &out, &scratch).await;
            mine = out.clone();
        }
        if !folding.sits_out(sched.rank) {
            halve_and_double(sched, op, &mine, &out, &scratch, root).await;
        }
        if folding.is_paired(sched.rank) && wants(sched.rank & !1) {
            sched.hand_over(&out, sched.rank | 1, sched.rank & !1).await;
        }
    }
    Ok(())
}

async fn halve_and_double<'a>(
    sched: &Schedule<'_>, op: &Reduction, mut mine: &'a Buffer, out: &'a Buffer, scratch: &Slots<'_>,
    root: Option<Rank>,
) {
    let folding = Folding::new(sched.size);
    let own = folding.virtual_rank(sched.rank);
    let steps = (0..folding.count.ilog2())
        .map(|step| (step, folding.partner(sched.rank, 1 << step), halves(own, out.count(), step)));
    for (_, partner, (kept, given)) in steps.clone() {
        let (operand, result) = (part(mine, &kept), part(out, &kept));
        let theirs = landing(&operand, &result, scratch);
        sched.exchange(&part(mine, &given), partner, &theirs, partner).await;
        combine_pair(op, sched.rank < partner, &operand, &theirs, &result);
        mine = out;
    }
    copy_unless_same(mine, out);
    for (step, partner, (kept, given)) in steps.rev() {
        match root.map(|root| (folding.virtual_rank(root) ^ own) >> step & 1) {
            None => sched.exchange(&part(out, &kept), partner, &part(out, &given), partner).await,
            Some(0) => sched.receive_whole(&part(out, &given), partner).await,
            Some(_) => return sched.finish(sched.send(&part(out, &kept), partner)).await,
        }
    }
}

/// The elements that a virtual rank and its partner keep at `step`, of a vector that is halved at each step.
fn halves(own: u32, elements: usize, step: u32) -> (Range<usize>, Range<usize>) {
    let sides = (0..=step).map(|step| own >> step & 1);
    sides.fold((0..elements, 0..0), |(kept, _), side| (share(&kept, side, 2), share(&kept, 1 - side, 2)))
}
