use super::blocks::{elements_in, part, segments, share, slice_length};
use super::broadcast::down_tree;
use super::fold::{self, Operands, combine_pair, copy_unless_same, landing, same_place};
use super::room::Room;
use super::seats::Seats;
use super::team::Collective;
use super::tree::Tree;
use super::tuning::{
    FEW_RANKS, OVERSUBSCRIBED_SHORT_VECTOR, PAIR_SHORT_VECTOR, REMOTE_SHORT_VECTOR, SEGMENT, SHORT_VECTOR, SLICE,
};
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;
use crate::op::Reduction;
use crate::p2p::Blend;

pub struct Allreduce {
    pub operands: Operands,
    pub op: Reduction,
}

impl Collective for Allreduce {
    #[inline]
    fn run(&self, wire: &Wire<'_>) -> impl Future<Output = Result<()>> {
        allreduce(wire, &self.op, &self.operands)
    }
}

#[inline]
pub(super) async fn allreduce(wire: &Wire<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
    let Operands { input, output } = operands;
    let bytes = input.bytes();
    if bytes == 0 {
        Ok(())
    } else if wire.team.is_inter() {
        up_and_down(wire, op, operands).await
    } else if wire.size == 1 {
        copy_unless_same(input, output);
        Ok(())
    } else if is_worth_slicing(wire, input) {
        Box::pin(sliced(wire, op, operands)).await
    } else if wire.oversubscribed() {
        up_and_down(wire, op, operands).await
    } else {
        butterfly(wire, op, operands).await
    }
}

#[inline]
fn short_vector(wire: &Wire) -> usize {
    match (wire.oversubscribed(), wire.team.spans_nodes()) {
        (true, _) => OVERSUBSCRIBED_SHORT_VECTOR,
        (_, true) => REMOTE_SHORT_VECTOR,
        _ if wire.size == 2 => PAIR_SHORT_VECTOR,
        _ => SHORT_VECTOR,
    }
}

/// Whether each rank had better reduce a slice of its own, straight from all the others.
#[inline]
pub(super) fn is_worth_slicing(wire: &Wire, vector: &Buffer) -> bool {
    vector.bytes() > short_vector(wire)
        && vector.count() >= wire.size as usize
        && (wire.size <= FEW_RANKS || vector.bytes() / wire.size as usize >= SLICE)
}

/// Reduces to rank 0 and broadcasts from there; in between, two groups swap their results.
async fn up_and_down(wire: &Wire<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
    let local = wire.local();
    let tree = Tree::new(&local, 0);
    let length = elements_in(SEGMENT, &operands.input);
    let swaps = wire.team.is_inter() && wire.rank == 0;
    let mut room = Room::new(wire);
    room.reserve_like(&operands.input.elements(0, length), fold::slots_to_climb(&local, tree) + usize::from(swaps))?;
    for range in segments(operands.input.count(), length) {
        let Operands { input, output } = operands.part(&range);
        let reduced = if swaps { room.like(0, &output) } else { output.clone() };
        fold::up_tree(&local, op, tree, &input, &reduced, &room, usize::from(swaps)..room.slots()).await;
        if swaps {
            wire.exchange(&reduced, 0, &output, 0).await;
        }
        down_tree(&local, tree, &output).await;
    }
    Ok(())
}

/// A reduce-scatter and an allgather, both direct, for one segment after another.
async fn sliced(wire: &Wire<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
    let Operands { input, output } = operands;
    let length = slice_length(input, wire.size).min(input.count().div_ceil(wire.size as usize));
    let mut room = Room::new(wire);
    room.reserve_like(&input.elements(0, length), fold::slots_to_fold(wire.size - 1, operands.is_in_place()))?;
    let mut flight = Flight::default();
    for range in segments(input.count(), length * wire.size as usize) {
        let slice = |vector: &Buffer, rank: Rank| part(vector, &share(&range, rank, wire.size));
        let result = slice(output, wire.rank);
        fold::own_slice(wire, op, |rank| slice(input, rank), &result, &room, 0..room.slots()).await;
        for distance in 1..wire.size {
            flight.send_unless_empty(wire, &result, wire.ahead(distance));
            flight.receive_unless_empty(wire, &slice(output, wire.behind(distance)), wire.behind(distance));
        }
        flight.land(wire).await;
    }
    Ok(())
}

/// Recursive doubling for a short vector; for a longer one, recursive halving and then doubling.
#[inline]
async fn butterfly(wire: &Wire<'_>, op: &Reduction, operands: &Operands) -> Result<()> {
    let (mut mine, out) = (&operands.input, &operands.output);
    let seats = Seats::new(wire.rank, wire.size);
    let shares_seat = seats.own < seats.shared;
    if shares_seat && wire.rank.is_multiple_of(2) {
        wire.finish(wire.send(mine, wire.rank + 1)).await;
        wire.receive_whole(out, wire.rank + 1).await;
        return Ok(());
    }
    let mut room = Room::new(wire);
    room.reserve_like(out, usize::from(wire.size > 2 || operands.is_in_place()))?;
    if shares_seat {
        let theirs = landing(mine, out, &room);
        wire.receive_whole(&theirs, wire.rank - 1).await;
        op.combine(&theirs, mine, out);
        mine = out;
    }
    if out.bytes() > short_vector(wire) && out.count() >= seats.count as usize {
        Box::pin(halve_and_double(wire, op, seats, mine, out, &room)).await;
    } else {
        let mut bit = 1;
        while bit < seats.count {
            let partner = seats.partner(bit);
            if out.bytes() > SLICE
                && !same_place(mine, out)
                && let Some(blend) = Blend::new(op, mine, wire.rank < partner, out)
            {
                Box::pin(wire.exchange_blending(mine, partner, out, blend)).await;
            } else {
                let theirs = landing(mine, out, &room);
                wire.exchange(mine, partner, &theirs, partner).await;
                combine_pair(op, wire.rank < partner, mine, &theirs, out);
            }
            (mine, bit) = (out, 2 * bit);
        }
    }
    if shares_seat {
        wire.finish(wire.forward(out, wire.rank - 1)).await;
    }
    Ok(())
}

async fn halve_and_double<'a>(
    wire: &Wire<'_>, op: &Reduction, seats: Seats, mut mine: &'a Buffer, out: &'a Buffer, room: &Room<'_>,
) {
    let steps = (0..seats.count.ilog2()).map(|step| (seats.partner(1 << step), seats.halves(out.count(), 1 << step)));
    for (partner, (kept, given)) in steps.clone() {
        let (operand, result) = (part(mine, &kept), part(out, &kept));
        let theirs = landing(&operand, &result, room);
        wire.exchange(&part(mine, &given), partner, &theirs, partner).await;
        combine_pair(op, wire.rank < partner, &operand, &theirs, &result);
        mine = out;
    }
    for (partner, (kept, given)) in steps.rev() {
        wire.exchange(&part(out, &kept), partner, &part(out, &given), partner).await;
    }
}
