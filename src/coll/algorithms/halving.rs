//! Long reductions on many ranks: each moves about twice the vector, in a logarithmic number of messages.

use std::ops::Range;

use super::fold::{copy_unless_same, join_pair, landing, receive_combined};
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
        let mine = part(input, &range);
        let out = if wants(sched.rank) { part(output, &range) } else { scratch.like(1, &mine) };
        halve(sched, op, &mine, &out, &scratch).await;
        if !folding.sits_out(sched.rank) {
            double(sched, &out, root).await;
        }
        if folding.is_paired(sched.rank) && wants(sched.rank & !1) {
            sched.hand_over(&out, sched.rank | 1, sched.rank & !1).await;
        }
    }
    Ok(())
}

/// Leaves each virtual rank with its [`slice`] of `out` reduced. It uses the first slot of the scratch memory.
pub async fn halve<'a>(
    sched: &Schedule<'_>, op: &Reduction, mut mine: &'a Buffer, out: &'a Buffer, scratch: &Slots<'_>,
) {
    let folding = Folding::new(sched.size);
    if folding.is_paired(sched.rank) {
        join_pair(sched, op, mine, out, scratch).await;
        mine = out;
    }
    if folding.sits_out(sched.rank) {
        return;
    }
    for (_, partner, (kept, given)) in steps(sched, out.count()) {
        let (operand, result) = (part(mine, &kept), part(out, &kept));
        let theirs = landing(&operand, &result, scratch);
        let send = sched.send(&part(mine, &given), partner);
        receive_combined(sched, op, partner, &operand, &theirs, &result).await;
        sched.finish(send).await;
        mine = out;
    }
    copy_unless_same(mine, out);
}

async fn double(sched: &Schedule<'_>, out: &Buffer, root: Option<Rank>) {
    let folding = Folding::new(sched.size);
    let own = folding.virtual_rank(sched.rank);
    for (step, partner, (kept, given)) in steps(sched, out.count()).rev() {
        match root.map(|root| (folding.virtual_rank(root) ^ own) >> step & 1) {
            None => sched.exchange(&part(out, &kept), partner, &part(out, &given), partner).await,
            Some(0) => sched.receive_whole(&part(out, &given), partner).await,
            Some(_) => return sched.finish(sched.send(&part(out, &kept), partner)).await,
        }
    }
}

/// Each with its number, its partner, and the elements that this rank and that one keep.
fn steps(sched: &Schedule, elements: usize) -> impl DoubleEndedIterator<Item = (u32, Rank, Halves)> + use<> {
    let (folding, rank) = (Folding::new(sched.size), sched.rank);
    let own = folding.virtual_rank(rank);
    (0..folding.count.ilog2())
        .map(move |step| (step, folding.partner(rank, 1 << step), halves(own, elements, step + 1)))
}

/// Of the equal parts that [`halve`] cuts a vector into, the one at `place`, and the rank that has it.
pub fn slice(folding: Folding, elements: usize, place: u32) -> (Rank, Range<usize>) {
    let owner = mirrored(folding, place);
    (folding.last_rank(owner), halves(owner, elements, folding.count.ilog2()).0)
}

/// Turns a slice's place into its virtual rank, and back: the first step decides by the lowest bit.
pub fn mirrored(folding: Folding, number: u32) -> u32 {
    number.reverse_bits().unbounded_shr(u32::BITS - folding.count.ilog2())
}

type Halves = (Range<usize>, Range<usize>);

/// The elements that a virtual rank and its last partner have after some steps.
fn halves(own: u32, elements: usize, steps: u32) -> Halves {
    let sides = (0..steps).map(|step| own >> step & 1);
    sides.fold((0..elements, 0..0), |(kept, _), side| (share(&kept, side, 2), share(&kept, 1 - side, 2)))
}
