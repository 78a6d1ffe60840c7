//! The steps that reductions share. Operands are always combined in the order of their ranks, never in the order of
//! arrival: that serves operations that do not commute, and makes every result repeatable.

use std::ops::Range;

use super::blocks::part;
use super::room::Room;
use super::tree::Tree;
use super::tuning::WINDOW;
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::group::Rank;
use crate::op::Reduction;

/// A rank's vector and the place of the result, which are one and the same with `MPI_IN_PLACE`.
#[derive(Clone)]
pub struct Operands {
    pub input: Buffer,
    pub output: Buffer,
}

impl Operands {
    pub fn in_place(vector: Buffer) -> Self {
        Self { input: vector.clone(), output: vector }
    }

    #[inline]
    pub(super) fn is_in_place(&self) -> bool {
        same_place(&self.input, &self.output)
    }

    #[inline]
    pub(super) fn part(&self, range: &Range<usize>) -> Self {
        Self { input: part(&self.input, range), output: part(&self.output, range) }
    }
}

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
pub fn landing(mine: &Buffer, out: &Buffer, room: &Room) -> Buffer {
    if same_place(mine, out) { room.like(0, out) } else { out.clone() }
}

/// The slots with which [`fold`] receives from `others` ranks at once.
#[inline]
pub fn slots_to_fold(others: u32, in_place: bool) -> usize {
    (others as usize).saturating_sub(usize::from(!in_place)).min(WINDOW)
}

/// Combines `mine` and a message from each other rank of `family`, which rises and has such a rank, into `out`.
/// It works from the right, as `inout = in op inout` does, and uses only the room's `slots`.
pub async fn fold(
    wire: &Wire<'_>, op: &Reduction, family: impl DoubleEndedIterator<Item = Rank> + Clone, mine: &Buffer,
    out: &Buffer, room: &Room<'_>, mut slots: Range<usize>,
) {
    // The first message lands where the partial result then grows, which must not be on top of `mine`.
    let first = if same_place(mine, out) { room.like(slots.start, out) } else { out.clone() };
    slots.start += usize::from(same_place(mine, out));
    let place =
        |turn: usize| if turn == 0 { first.clone() } else { room.like(slots.start + (turn - 1) % slots.len(), out) };

    let mut senders = family.clone().rev().filter(|&rank| rank != wire.rank);
    let mut receives = Flight::default();
    let (mut partial, mut mine_used, mut turn) = (None, false, 0);
    for rank in family.rev() {
        let operand = if rank == wire.rank {
            mine_used = true;
            mine.clone()
        } else {
            if receives.len() == 0 {
                let batch = turn..turn + slots.len() + usize::from(turn == 0);
                batch.zip(&mut senders).for_each(|(turn, from)| receives.add(wire.receive(&place(turn), from)));
                receives.reverse();
            }
            let receive = receives.take_last().expect("a fold has a slot for each batch");
            wire.finish_whole(receive, out.bytes()).await;
            turn += 1;
            place(turn - 1)
        };
        partial = Some(match partial {
            None => operand,
            Some(partial) => {
                let target = if mine_used { out } else { &first };
                op.combine(&operand, &partial, target);
                target.clone()
            }
        });
    }
}

/// The slots with which [`up_tree`] runs best.
#[inline]
pub fn slots_to_climb(wire: &Wire, tree: Tree) -> usize {
    if tree.height == 0 { 0 } else { wire.size.min(tree.radix()) as usize - 1 }
}

/// Reduces towards the tree's root. `out` gets the result there, and partial results at other ranks with children.
pub async fn up_tree(
    wire: &Wire<'_>, op: &Reduction, tree: Tree, mine: &Buffer, out: &Buffer, room: &Room<'_>, slots: Range<usize>,
) {
    let mut partial = mine;
    for family in (0..tree.height).map(|level| tree.family(level)) {
        if family.clone().nth(1).is_some() {
            fold(wire, op, family, partial, out, room, slots.clone()).await;
            partial = out;
        }
    }
    match tree.parent {
        Some(parent) => wire.finish(wire.forward(partial, parent)).await,
        None => copy_unless_same(partial, out),
    }
}

/// Each rank sends every other its slice, and reduces its own into `out`. Empty slices are left out.
pub async fn own_slice(
    wire: &Wire<'_>, op: &Reduction, slice: impl Fn(Rank) -> Buffer, out: &Buffer, room: &Room<'_>, slots: Range<usize>,
) {
    let mut sends = Flight::default();
    for to in (1..wire.size).map(|distance| wire.ahead(distance)) {
        sends.send_unless_empty(wire, &slice(to), to);
    }
    if out.bytes() > 0 {
        fold(wire, op, 0..wire.size, &slice(wire.rank), out, room, slots).await;
    }
    sends.land(wire).await;
}
