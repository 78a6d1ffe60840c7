use super::allreduce::is_worth_slicing;
use super::blocks::{elements_in, part, segments, share, slice_length};
use super::fold::{self, Operands};
use super::room::Room;
use super::rooted::start_with_others;
use super::team::{Collective, Root};
use super::tree::Tree;
use super::tuning::SEGMENT;
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;
use crate::op::Reduction;

pub struct Reduce {
    /// The output is used at the root alone, and the input everywhere but in the root's group of two.
    pub operands: Operands,
    pub op: Reduction,
    pub root: Root,
}

impl Collective for Reduce {
    #[inline]
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let root = match self.root {
            Root::Here if output.bytes() > 0 => wire.rank,
            Root::At(root) if input.bytes() > 0 => root,
            _ => return Ok(()),
        };
        if wire.team.is_inter() && self.root == Root::Here {
            for range in segments(output.count(), elements_in(SEGMENT, output)) {
                wire.receive_whole(&part(output, &range), 0).await;
            }
            Ok(())
        } else if !wire.team.is_inter() && wire.size > 2 && !wire.oversubscribed() && is_worth_slicing(wire, input) {
            Box::pin(self.sliced(wire, root)).await
        } else {
            self.by_tree(wire, root).await
        }
    }
}

impl Reduce {
    /// Between groups, the tree ends at the local rank 0, which sends the result across.
    async fn by_tree(&self, wire: &Wire<'_>, root: Rank) -> Result<()> {
        let (local, vector) = (wire.local(), &self.operands.input);
        let tree = Tree::new(&local, if wire.team.is_inter() { 0 } else { root });
        let relays = wire.team.is_inter() && wire.rank == 0;
        let result_slots = usize::from(self.root != Root::Here && (tree.height > 0 || relays));
        let length = elements_in(SEGMENT, vector);
        let mut room = Room::new(wire);
        room.reserve_like(&vector.elements(0, length), result_slots + fold::slots_to_climb(&local, tree))?;
        for range in segments(vector.count(), length) {
            let mine = part(vector, &range);
            let result = match self.root {
                Root::Here => part(&self.operands.output, &range),
                _ if result_slots > 0 => room.like(0, &mine),
                _ => Buffer::empty(),
            };
            fold::up_tree(&local, &self.op, tree, &mine, &result, &room, result_slots..room.slots()).await;
            if relays {
                wire.finish(wire.forward(&result, root)).await;
            }
        }
        Ok(())
    }

    /// A reduce-scatter and a gather, both direct, for one segment after another.
    async fn sliced(&self, wire: &Wire<'_>, root: Rank) -> Result<()> {
        let Operands { input, output } = &self.operands;
        let length = slice_length(input, wire.size).min(input.count().div_ceil(wire.size as usize));
        let result_slots = usize::from(wire.rank != root);
        let mut room = Room::new(wire);
        room.reserve_like(&input.elements(0, length), result_slots + fold::slots_to_fold(wire.size - 1, true))?;
        let mut flight = Flight::default();
        for range in segments(input.count(), length * wire.size as usize) {
            let slice = |vector: &Buffer, rank: Rank| part(vector, &share(&range, rank, wire.size));
            let result = if wire.rank == root { slice(output, root) } else { room.like(0, &slice(input, wire.rank)) };
            fold::own_slice(wire, &self.op, |rank| slice(input, rank), &result, &room, result_slots..room.slots())
                .await;
            if wire.rank == root {
                start_with_others(wire, &mut flight, |rank| slice(output, rank), Flight::receive_unless_empty).await;
            } else {
                flight.send_unless_empty(wire, &result, root);
            }
            flight.land(wire).await;
        }
        Ok(())
    }
}
