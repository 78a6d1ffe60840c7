//! The steps that reductions share. Operands are combined in the order of [`super::folding`], never in the order of
//! arrival: that serves operations that do not commute, and makes every result repeatable.

use smallvec::SmallVec;

use super::folding::merges;
use super::scratch::Slots;
use super::tree::Tree;
use crate::coll::prelude::*;
use crate::p2p::ReceiveReduce;

#[inline]
pub fn same_place(a: &Buffer, b: &Buffer) -> bool {
    a.address() == b.address()
}

#[inline]
pub fn copy_unless_same(from: &Buffer, to: &Buffer) {
    if !same_place(from, to) {
        to.copy_from(from);
    }
}

/// `out` becomes this rank's and its partner's operands combined, the lower rank's on the left.
#[inline]
pub fn combine_pair(op: &Reduction, mine_first: bool, mine: &Buffer, theirs: &Buffer, out: &Buffer) {
    if mine_first { op.combine(mine, theirs, out) } else { op.combine(theirs, mine, out) }
}

/// Where a partner's operand can land: in `out` itself unless that holds this rank's.
#[inline]
pub fn landing(mine: &Buffer, out: &Buffer, scratch: &Slots) -> Buffer {
    if same_place(mine, out) { scratch.like(0, out) } else { out.clone() }
}

/// `out` becomes `mine` and the message from `partner` combined. What cannot be as it arrives, waits in `theirs`.
#[inline]
pub async fn receive_combined(
    sched: &Schedule<'_>, op: &Reduction, partner: Rank, mine: &Buffer, theirs: &Buffer, out: &Buffer,
) {
    let mine_first = sched.rank < partner;
    match (out.bytes() > SLICE).then(|| ReceiveReduce::new(op, mine, mine_first, theirs, out)).flatten() {
        Some(reduce) => Box::pin(sched.receive_reducing(partner, theirs, reduce)).await,
        None => {
            sched.receive_whole(theirs, partner).await;
            combine_pair(op, mine_first, mine, theirs, out);
        }
    }
}

/// The first rank of a pair hands its operand to the second, which combines both into `out`.
pub async fn join_pair(sched: &Schedule<'_>, op: &Reduction, mine: &Buffer, out: &Buffer, scratch: &Slots<'_>) {
    if sched.rank.is_multiple_of(2) {
        return sched.finish(sched.send(mine, sched.rank + 1)).await;
    }
    receive_combined(sched, op, sched.rank - 1, mine, &landing(mine, out, scratch), out).await;
}

/// The slots with which [`fold`] receives from `others` ranks at once.
#[inline]
pub fn slots_to_fold(others: u32, in_place: bool) -> usize {
    (others as usize).saturating_sub(usize::from(!in_place))
}

/// Combines `mine` and a message from each other rank of `family`, which rises and has such a rank, into `out`.
/// It leaves the first `kept` slots of the scratch memory alone.
pub async fn fold(
    sched: &Schedule<'_>, op: &Reduction, family: impl DoubleEndedIterator<Item = Rank> + ExactSizeIterator + Clone,
    mine: &Buffer, out: &Buffer, scratch: &Slots<'_>, kept: usize,
) {
    const MINE: u8 = u8::MAX;
    const OUT: u8 = MINE - 1;
    let place = |slot: u8| match slot {
        MINE => mine.clone(),
        OUT => out.clone(),
        _ => scratch.like(slot.into(), out),
    };
    // The first message lands where the result then grows, unless that is on top of `mine`.
    let direct = (!same_place(mine, out) || out.bytes() == 0).then_some(OUT);
    if family.len() == 2
        && let Some(partner) = family.clone().find(|&rank| rank != sched.rank)
    {
        return receive_combined(sched, op, partner, mine, &place(direct.unwrap_or(kept as u8)), out).await;
    }
    let mut free: SmallVec<[u8; 16]> = (kept..scratch.count()).map(|slot| slot as u8).chain(direct).collect();
    let (mut receives, mut stack) = (SmallVec::<[_; 8]>::new(), SmallVec::<[u8; 16]>::new());
    let (mut senders, mut merges_left) = (family.clone().rev().filter(|&rank| rank != sched.rank), family.len() - 1);
    for (merges, rank) in merges(family.len() as u32).zip(family.rev()) {
        let mut left = MINE;
        if rank != sched.rank {
            if receives.is_empty() {
                let batch = std::iter::from_fn(|| free.pop()).zip(&mut senders);
                receives.extend(batch.map(|(slot, from)| (slot, sched.receive(&place(slot), from))));
                receives.reverse();
            }
            let (slot, receive) = receives.pop().expect("a fold has a slot beside its partial results");
            sched.finish_whole(receive, out.bytes()).await;
            left = slot;
        }
        for right in stack.drain(stack.len() - merges as usize..).rev() {
            merges_left -= 1;
            let target = match (merges_left, right) {
                (0, _) => OUT,
                (_, MINE) => left,
                _ => right,
            };
            op.combine(&place(left), &place(right), &place(target));
            free.extend((left != target && left != MINE).then_some(left));
            left = target;
        }
        stack.push(left);
    }
}

/// The slots with which [`up_tree`] runs best.
#[inline]
pub fn slots_to_climb(tree: Tree) -> usize {
    if tree.height == 0 { 0 } else { tree.family(0).len() - 1 }
}

/// Reduces towards the tree's root. `out` gets the result there, and partial results at other ranks with children.
pub async fn up_tree(
    sched: &Schedule<'_>, op: &Reduction, tree: Tree, mine: &Buffer, out: &Buffer, scratch: &Slots<'_>, kept: usize,
) {
    let mut partial = mine;
    for family in (0..tree.height).map(|level| tree.family(level)) {
        fold(sched, op, family, partial, out, scratch, kept).await;
        partial = out;
    }
    match tree.parent {
        Some(parent) => sched.finish(sched.send(partial, parent)).await,
        None => copy_unless_same(partial, out),
    }
}
