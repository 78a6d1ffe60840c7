//! Every rank knows where all others are, so dividing a team by node sends nothing.

use std::ops::{Deref, Range};

use rustc_hash::FxHashMap;

use crate::coll::algorithms::Flat;
use crate::coll::modules::shm::{Handled, InShm, ReleaseGather};
use crate::coll::prelude::*;
use crate::group::Group;
use crate::peers::Node;

/// Nodes are numbered in the order of their leaders, whose ranks in `leaders` these numbers are.
pub struct Hierarchy {
    pub(in crate::coll::modules) node: Channel,
    /// At a leader.
    pub(super) leaders: Option<Channel>,
    pub(super) own_node: u32,
    numbers: FxHashMap<Node, u32>,
    /// The ranks sorted by node, unless they are in that order anyway.
    pub(super) sorted: Option<Box<[Rank]>>,
    /// Where each node starts in that order, and where the last one ends.
    starts: Vec<u32>,
    /// Whether reducing node by node groups the operands as the flat algorithms do.
    pub(super) is_aligned: bool,
}

/// Where the root is, as each level sees it.
#[derive(Clone, Copy)]
pub struct RootPlace {
    pub among_leaders: Root,
    /// Its rank in this rank's node, if it is there.
    pub within: Option<Rank>,
}

/// A hierarchy as one call sees it.
#[derive(Clone, Copy)]
pub struct Levels<'a> {
    pub hierarchy: &'a Hierarchy,
    /// That of this node. The leaders exchange the same messages either way, so each node decides alone.
    pub shm: Option<&'a ReleaseGather>,
}

impl Deref for Levels<'_> {
    type Target = Hierarchy;

    fn deref(&self) -> &Hierarchy {
        self.hierarchy
    }
}

impl Levels<'_> {
    pub(super) async fn within_node(&self, sched: &Schedule<'_>, collective: impl Flat + InShm) -> Result<()> {
        let node = sched.on(&self.node, false);
        match self.shm {
            Some(shm) if shm.run(&node, &collective, None).await == Handled::Done => Ok(()),
            _ => collective.run(&node).await,
        }
    }
}

impl Hierarchy {
    /// `None` if every rank is alone on its node.
    pub fn new(channel: &Channel) -> Option<Self> {
        let (endpoint, group) = (channel.endpoint(), channel.addressed());
        let mut numbers = FxHashMap::default();
        let number = |peer| {
            let next = numbers.len() as u32;
            *numbers.entry(endpoint.peers().address_of(peer).node).or_insert(next)
        };
        let node_of: Vec<u32> = group.iter().map(number).collect();
        if numbers.len() == node_of.len() {
            return None;
        }
        let mut sorted: Vec<Rank> = (0..group.size()).collect();
        sorted.sort_by_key(|&rank| node_of[rank as usize]);
        let nodes: Vec<&[Rank]> = sorted.chunk_by(|&a, &b| node_of[a as usize] == node_of[b as usize]).collect();
        let own_node = node_of[channel.rank() as usize];
        let part = |name: (&str, u32), ranks: &[Rank]| {
            let members: Group = ranks.iter().map(|&rank| group.peer(rank)).collect();
            let rank = ranks.binary_search(&channel.rank()).ok()? as Rank;
            Some(channel.part(channel.id().child(name), rank, members))
        };
        let mut starts = vec![0];
        nodes.iter().for_each(|ranks| starts.push(starts[starts.len() - 1] + ranks.len() as u32));
        let is_even = nodes.iter().all(|ranks| ranks.len() == nodes[0].len());
        Some(Self {
            is_aligned: is_even && node_of.is_sorted() && group.size().is_power_of_two(),
            node: part(("node", own_node), nodes[own_node as usize])?,
            leaders: part(("leaders", 0), &nodes.iter().map(|ranks| ranks[0]).collect::<Vec<_>>()),
            own_node,
            numbers,
            sorted: (!node_of.is_sorted()).then(|| sorted.into()),
            starts,
        })
    }

    pub fn parts(&self) -> impl Iterator<Item = &Channel> {
        self.leaders.iter().chain([&self.node])
    }

    /// Does nothing at other ranks.
    pub(super) async fn among_leaders<C: Flat>(
        &self, sched: &Schedule<'_>, collective: impl FnOnce() -> C,
    ) -> Result<()> {
        let Some(leaders) = &self.leaders else { return Ok(()) };
        collective().run(&sched.on(leaders, true)).await
    }

    /// Moves `data` from one rank of the node to another, which may be the same.
    pub(super) async fn hand_over(&self, sched: &Schedule<'_>, data: &Buffer, from: Rank, to: Rank) -> Result<()> {
        sched.on(&self.node, false).hand_over(data, from, to).await;
        Ok(())
    }

    pub(super) fn place_of(&self, sched: &Schedule, root: Root) -> RootPlace {
        let peer = sched.channel.addressed().peer(root.rank(sched.rank));
        let node = self.numbers[&sched.channel.endpoint().peers().address_of(peer).node];
        let within = self.node.addressed().rank_of(peer);
        RootPlace { among_leaders: Root::of(node, self.own_node), within }
    }

    pub(super) fn root_in_node(&self, rank: Rank) -> Root {
        Root::of(rank, self.node.rank())
    }

    /// A node's places in the order by node.
    pub(super) fn places(&self, node: u32) -> Range<u32> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    pub(super) fn own_place(&self) -> u32 {
        self.places(self.own_node).start + self.node.rank()
    }

    pub(super) fn nodes(&self) -> Range<u32> {
        0..self.numbers.len() as u32
    }

    pub(super) fn rank_at(&self, place: u32) -> Rank {
        self.sorted.as_ref().map_or(place, |sorted| sorted[place as usize])
    }
}
