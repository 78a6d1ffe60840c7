//! Gathers and scatters. Short blocks are packed in the order by node, and cross the network a node's worth at a time.

use std::ops::Range;

use super::{Hierarchy, Steps};
use crate::coll::blocks::part;
use crate::coll::room::Room;
use crate::coll::tuning::{RELAYED_BLOCK, SEGMENT};
use crate::coll::wire::Wire;
use crate::coll::{Allgather, Blocks, Broadcast, Gather, Root, Scatter};
use crate::datatype::Buffer;
use crate::error::Result;

fn run_of(packed: &Buffer, places: Range<u32>, offset: impl Fn(u32) -> usize) -> Buffer {
    part(packed, &(offset(places.start)..offset(places.end)))
}

/// One rank's memory for a gather or scatter of equal blocks.
struct Relay {
    block: usize,
    /// All blocks, at the root and its leader.
    all: Buffer,
    /// The node's blocks, at its leader.
    node: Buffer,
}

impl Hierarchy {
    pub(super) async fn allgather(&self, wire: &Wire<'_>, call: &Allgather) -> Result<()> {
        let total = call.receive.bytes(wire.size);
        call.send.iter().for_each(|own| wire.copy(own, &call.receive.get(wire.rank)));
        if total > SEGMENT && total / wire.size as usize > RELAYED_BLOCK {
            self.ring(wire, &call.receive).await;
            return Ok(());
        }
        if let (Blocks::Even { all, count }, None) = (&call.receive, &self.sorted) {
            return self.spread(wire, all, |place| place as usize * count).await;
        }
        let block = |place: u32| call.receive.get(self.rank_at(place));
        let mut offsets = vec![0];
        (0..wire.size).for_each(|place| offsets.push(offsets[place as usize] + block(place).bytes()));
        let offset = |place: u32| offsets[place as usize];
        let mut room = Room::new(wire);
        room.reserve(total, 1)?;
        let (packed, own) = (room.packed(0, total), self.own_place());
        run_of(&packed, own..own + 1, offset).copy_from(&block(own));
        self.spread(wire, &packed, offset).await?;
        for place in 0..wire.size {
            block(place).copy_from(&run_of(&packed, place..place + 1, offset));
        }
        Ok(())
    }

    fn own_place(&self) -> u32 {
        self.places(self.own_node).start + self.node.rank()
    }

    fn by_node(&self, all: &Buffer, offset: impl Fn(u32) -> usize) -> Blocks {
        Blocks::Listed(self.nodes().map(|node| run_of(all, self.places(node), &offset)).collect())
    }

    /// Fills in `all`, which holds this rank's block.
    async fn spread(&self, wire: &Wire<'_>, all: &Buffer, offset: impl Fn(u32) -> usize) -> Result<()> {
        let (block, root) = (|place: u32| run_of(all, place..place + 1, &offset), self.root_in_node(0));
        let gather = match root {
            Root::Here => (None, Some(Blocks::Listed(self.places(self.own_node).map(block).collect()))),
            _ => (Some(block(self.own_place())), None),
        };
        self.within_node(wire, Gather { send: gather.0, receive: gather.1, root, even: false }).await?;
        self.among_leaders(wire, || Allgather { send: None, receive: self.by_node(all, &offset) }).await?;
        self.within_node(wire, Broadcast { data: all.clone(), root }).await
    }

    /// The ring visits one node after another, so each block enters each node once, while all ranks are busy.
    async fn ring(&self, wire: &Wire<'_>, blocks: &Blocks) {
        let behind = |distance: u32| self.rank_at((self.own_place() + wire.size - distance) % wire.size);
        for age in 0..wire.size - 1 {
            wire.exchange(&blocks.get(behind(age)), behind(wire.size - 1), &blocks.get(behind(age + 1)), behind(1))
                .await;
        }
    }

    /// The size of every block, if they are worth relaying. Leaders could not know the sizes of unequal ones.
    fn relayed_block(even: bool, own: &Option<Buffer>, all: &Option<Blocks>) -> Option<usize> {
        let block = all.as_ref().map(|all| all.get(0)).or(own.clone())?.bytes();
        (even && (1..=RELAYED_BLOCK).contains(&block)).then_some(block)
    }

    fn relay(&self, wire: &Wire, room: &mut Room, block: usize, root: Root) -> Result<Relay> {
        let (places, leads) = (self.places(self.own_node), self.leaders.is_some());
        let holds_all = root == Root::Here || leads && self.place_of(wire, root).within.is_some();
        let bytes = block * if holds_all { wire.size as usize } else { places.len() * usize::from(leads) };
        room.reserve(bytes, 1)?;
        let all = room.packed(0, bytes);
        let node = if holds_all { run_of(&all, places, |place| place as usize * block) } else { all.clone() };
        Ok(Relay { block, all, node })
    }

    pub(super) fn plan_gather<'a>(&'a self, wire: &'a Wire<'a>, call: &'a Gather) -> Option<Steps<'a>> {
        Some(Box::pin(self.gather(wire, call, Self::relayed_block(call.even, &call.send, &call.receive)?)))
    }

    pub(super) fn plan_scatter<'a>(&'a self, wire: &'a Wire<'a>, call: &'a Scatter) -> Option<Steps<'a>> {
        Some(Box::pin(self.scatter(wire, call, Self::relayed_block(call.even, &call.receive, &call.send)?)))
    }

    async fn gather(&self, wire: &Wire<'_>, call: &Gather, block: usize) -> Result<()> {
        let (mut room, place) = (Room::new(wire), self.place_of(wire, call.root));
        let relay = self.relay(wire, &mut room, block, call.root)?;
        let send = call.send.clone().or_else(|| Some(call.receive.as_ref()?.get(wire.rank)));
        let receive = self.leaders.as_ref().map(|_| relay.by_rank());
        self.within_node(wire, Gather { send, receive, root: self.root_in_node(0), even: true }).await?;
        self.among_leaders(wire, || {
            let (send, receive) = relay.between_nodes(self, place.among_leaders);
            Gather { send, receive, root: place.among_leaders, even: false }
        })
        .await?;
        if let Some(root) = place.within {
            self.hand_over(wire, &relay.all, 0, root).await;
        }
        if let Some(blocks) = &call.receive {
            (0..wire.size).for_each(|place| wire.copy(&relay.block_at(place), &blocks.get(self.rank_at(place))));
        }
        Ok(())
    }

    async fn scatter(&self, wire: &Wire<'_>, call: &Scatter, block: usize) -> Result<()> {
        let (mut room, place) = (Room::new(wire), self.place_of(wire, call.root));
        let relay = self.relay(wire, &mut room, block, call.root)?;
        if let Some(blocks) = &call.send {
            (0..wire.size).for_each(|place| wire.copy(&blocks.get(self.rank_at(place)), &relay.block_at(place)));
        }
        if let Some(root) = place.within {
            self.hand_over(wire, &relay.all, root, 0).await;
        }
        self.among_leaders(wire, || {
            let (receive, send) = relay.between_nodes(self, place.among_leaders);
            Scatter { send, receive, root: place.among_leaders, even: false }
        })
        .await?;
        // A root whose block stays in place gets it back like any rank, and takes it into the packed copy.
        let receive = call.receive.clone().or_else(|| Some(relay.block_at(self.own_place())));
        let send = self.leaders.as_ref().map(|_| relay.by_rank());
        self.within_node(wire, Scatter { send, receive, root: self.root_in_node(0), even: true }).await
    }
}

impl Relay {
    fn by_rank(&self) -> Blocks {
        Blocks::Even { all: self.node.clone(), count: self.block }
    }

    fn block_at(&self, place: u32) -> Buffer {
        self.all.elements(place as usize * self.block, self.block)
    }

    /// A leader's own run, or at the root's leader everyone's, with its own in place.
    fn between_nodes(&self, hierarchy: &Hierarchy, root: Root) -> (Option<Buffer>, Option<Blocks>) {
        match root {
            Root::Here => (None, Some(hierarchy.by_node(&self.all, |place| place as usize * self.block))),
            _ => (Some(self.node.clone()), None),
        }
    }
}
