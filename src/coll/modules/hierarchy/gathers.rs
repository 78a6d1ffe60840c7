//! Gathers and scatters. Short blocks are packed in the order by node, and cross the network a node's worth at a time.

use std::ops::Range;

use super::nodes::{Hierarchy, Levels};
use crate::coll::algorithms::Runs;
use crate::coll::algorithms::scratch::Slots;
use crate::coll::prelude::*;

/// One rank's memory for a gather or scatter of equal blocks.
struct Relay {
    block: usize,
    /// All blocks, at the root and its leader.
    all: Buffer,
    /// The node's blocks, at its leader.
    node: Buffer,
}

impl Levels<'_> {
    pub(super) async fn allgather(&self, sched: &Schedule<'_>, call: &Allgather) -> Result<()> {
        let total = call.receive.bytes(sched.size);
        if sched.is_verified() && total > SEGMENT && total / sched.size as usize > RELAYED_BLOCK {
            // The ring visits one node after another, so each block enters each node once, while all ranks are busy.
            call.ring(sched, self.own_place(), |place| self.rank_at(place)).await;
            return Ok(());
        }
        call.place_own(sched);
        let (runs, root) = (Runs::new(sched, &call.receive, self.sorted.as_deref())?, self.root_in_node(0));
        runs.load(self.own_place());
        let block = |place: u32| runs.get(place..place + 1);
        let (send, receive) = match root {
            Root::Here => (None, Some(Blocks::Listed(self.places(self.own_node).map(block).collect()))),
            _ => (Some(block(self.own_place())), None),
        };
        self.within_node(sched, Gather { send, receive, root, even: false }).await?;
        let by_node = || Blocks::Listed(self.nodes().map(|node| runs.get(self.places(node))).collect());
        self.among_leaders(sched, || Allgather { send: None, receive: by_node() }).await?;
        self.within_node(sched, Broadcast { data: runs.get(0..sched.size), root }).await?;
        runs.store();
        Ok(())
    }

    fn relay(&self, sched: &Schedule, scratch: &mut Slots, block: usize, root: Root) -> Result<Relay> {
        let (places, leads) = (self.places(self.own_node), self.leaders.is_some());
        let holds_all = root == Root::Here || leads && self.place_of(sched, root).within.is_some();
        let bytes = block * if holds_all { sched.size as usize } else { places.len() * usize::from(leads) };
        scratch.reserve(bytes, 1)?;
        let all = scratch.packed(0, bytes);
        let node =
            if holds_all { all.elements(places.start as usize * block, places.len() * block) } else { all.clone() };
        Ok(Relay { block, all, node })
    }

    pub(super) async fn gather(&self, sched: &Schedule<'_>, call: &Gather, block: usize) -> Result<()> {
        let (mut scratch, place) = (Slots::new(sched), self.place_of(sched, call.root));
        let relay = self.relay(sched, &mut scratch, block, call.root)?;
        let send = call.send.clone().or_else(|| Some(call.receive.as_ref()?.get(sched.rank)));
        let receive = self.leaders.as_ref().map(|_| relay.by_rank());
        self.within_node(sched, Gather { send, receive, root: self.root_in_node(0), even: true }).await?;
        self.among_leaders(sched, || {
            let (send, receive) = relay.between_nodes(self, place.among_leaders);
            Gather { send, receive, root: place.among_leaders, even: false }
        })
        .await?;
        self.hand_over(sched, &relay.all, 0, place.within.unwrap_or(0)).await?;
        if let Some(blocks) = &call.receive {
            (0..sched.size).for_each(|place| sched.copy(&relay.block_at(place), &blocks.get(self.rank_at(place))));
        }
        Ok(())
    }

    pub(super) async fn scatter(&self, sched: &Schedule<'_>, call: &Scatter, block: usize) -> Result<()> {
        let (mut scratch, place) = (Slots::new(sched), self.place_of(sched, call.root));
        let relay = self.relay(sched, &mut scratch, block, call.root)?;
        if let Some(blocks) = &call.send {
            (0..sched.size).for_each(|place| sched.copy(&blocks.get(self.rank_at(place)), &relay.block_at(place)));
        }
        self.hand_over(sched, &relay.all, place.within.unwrap_or(0), 0).await?;
        self.among_leaders(sched, || {
            let (receive, send) = relay.between_nodes(self, place.among_leaders);
            Scatter { send, receive, root: place.among_leaders, even: false }
        })
        .await?;
        // A root whose block stays in place gets it back like any rank, and takes it into the packed copy.
        let receive = call.receive.clone().or_else(|| Some(relay.block_at(self.own_place())));
        let send = self.leaders.as_ref().map(|_| relay.by_rank());
        self.within_node(sched, Scatter { send, receive, root: self.root_in_node(0), even: true }).await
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
        let run = |places: Range<u32>| self.all.elements(places.start as usize * self.block, places.len() * self.block);
        match root {
            Root::Here => {
                (None, Some(Blocks::Listed(hierarchy.nodes().map(|node| run(hierarchy.places(node))).collect())))
            }
            _ => (Some(self.node.clone()), None),
        }
    }
}
