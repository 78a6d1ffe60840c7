//! Collectives on several nodes, made of collectives within each node and among the nodes' first ranks, their leaders.
//!
//! Every rank knows where all others are, so building the two teams sends nothing. They belong to the team that they
//! divide, and refer to nothing above them.

mod gathers;
mod pipeline;
mod vectors;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::barrier::{Barrier, arrive};
use super::broadcast::down_tree;
use super::compiled::{Operation, Steps};
use super::team::{Collective, Root, Team};
use super::tree::Tree;
use super::wire::Wire;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::p2p::Channel;
use crate::transport::Node;

/// Nodes are numbered in the order of their leaders, whose ranks in `leaders` these numbers are.
pub struct Hierarchy {
    node: Team,
    /// At a leader.
    leaders: Option<Team>,
    own_node: u32,
    numbers: FxHashMap<Node, u32>,
    /// The ranks sorted by node, unless they are in that order anyway.
    sorted: Option<Box<[Rank]>>,
    /// Where each node starts in that order, and where the last one ends.
    starts: Vec<u32>,
}

/// Where the root is, as each level sees it.
#[derive(Clone, Copy)]
struct RootPlace {
    among_leaders: Root,
    /// Its rank in this rank's node, if it is there.
    within: Option<Rank>,
}

impl Hierarchy {
    /// `None` if every rank is alone on its node.
    pub fn new(channel: &Channel) -> Option<Self> {
        let (endpoint, group) = (channel.endpoint(), channel.addressed());
        let mut numbers = FxHashMap::default();
        let number = |peer| {
            let next = numbers.len() as u32;
            *numbers.entry(endpoint.node_of(peer)).or_insert(next)
        };
        let node_of: Vec<u32> = group.iter().map(number).collect();
        if numbers.len() == node_of.len() {
            return None;
        }
        let mut sorted: Vec<Rank> = (0..group.size()).collect();
        sorted.sort_by_key(|&rank| node_of[rank as usize]);
        let nodes: Vec<&[Rank]> = sorted.chunk_by(|&a, &b| node_of[a as usize] == node_of[b as usize]).collect();
        let own_node = node_of[channel.rank() as usize];
        let team = |name: (&str, u32), ranks: &[Rank]| {
            let members: Group = ranks.iter().map(|&rank| group.peer(rank)).collect();
            let rank = ranks.binary_search(&channel.rank()).ok()? as Rank;
            Some(Team::new(Channel::open(endpoint, channel.id().child(name), rank, members)))
        };
        let mut starts = vec![0];
        nodes.iter().for_each(|ranks| starts.push(starts[starts.len() - 1] + ranks.len() as u32));
        Some(Self {
            node: team(("node", own_node), nodes[own_node as usize])?,
            leaders: team(("leaders", 0), &nodes.iter().map(|ranks| ranks[0]).collect::<Vec<_>>()),
            own_node,
            numbers,
            sorted: (!node_of.is_sorted()).then(|| sorted.into()),
            starts,
        })
    }

    pub fn parts(&self) -> impl Iterator<Item = &Team> {
        self.leaders.iter().chain([&self.node])
    }

    /// The steps of `operation`, unless it does better without the hierarchy. All ranks come to the same answer.
    pub fn plan<'a>(&'a self, wire: &'a Wire<'a>, operation: Operation<'a>) -> Option<Steps<'a>> {
        match operation {
            Operation::Barrier(_) => Some(Box::pin(self.barrier(wire))),
            Operation::Broadcast(call) => Some(Box::pin(self.broadcast(wire, call))),
            Operation::Allgather(call) => Some(Box::pin(self.allgather(wire, call))),
            Operation::Gather(call) => self.plan_gather(wire, call),
            Operation::Scatter(call) => self.plan_scatter(wire, call),
            Operation::Reduce(call) if self.suits(&call.op) => Some(Box::pin(self.reduce(wire, call))),
            Operation::Allreduce(call) if self.suits(&call.op) => {
                Some(Box::pin(self.allreduce(wire, &call.op, &call.operands)))
            }
            Operation::ReduceScatter(call) if self.suits(&call.op) => self.plan_reduce_scatter(wire, call),
            _ => None,
        }
    }

    async fn barrier(&self, wire: &Wire<'_>) -> Result<()> {
        let (node, nothing) = (wire.on(&self.node), Buffer::empty());
        let tree = Tree::new(&node, 0);
        arrive(&node, tree, &nothing).await;
        self.among_leaders(wire, || Barrier).await?;
        down_tree(&node, tree, &nothing).await;
        Ok(())
    }

    async fn within_node(&self, wire: &Wire<'_>, collective: impl Collective) -> Result<()> {
        collective.run(&wire.on(&self.node)).await
    }

    /// Does nothing at other ranks.
    async fn among_leaders<C: Collective>(&self, wire: &Wire<'_>, collective: impl FnOnce() -> C) -> Result<()> {
        let Some(leaders) = &self.leaders else { return Ok(()) };
        collective().run(&wire.on(leaders)).await
    }

    /// Moves `data` from one rank of the node to another, which may be the same.
    async fn hand_over(&self, wire: &Wire<'_>, data: &Buffer, from: Rank, to: Rank) {
        let node = wire.on(&self.node);
        if from != to && node.rank == from {
            node.finish(node.forward(data, to)).await;
        } else if from != to && node.rank == to {
            node.receive_whole(data, from).await;
        }
    }

    fn place_of(&self, wire: &Wire, root: Root) -> RootPlace {
        let peer = wire.team.channel().addressed().peer(if let Root::At(rank) = root { rank } else { wire.rank });
        let node = self.numbers[&wire.team.endpoint().node_of(peer)];
        let within = self.node.channel().addressed().rank_of(peer);
        RootPlace { among_leaders: if node == self.own_node { Root::Here } else { Root::At(node) }, within }
    }

    fn root_in_node(&self, rank: Rank) -> Root {
        if rank == self.node.rank() { Root::Here } else { Root::At(rank) }
    }

    /// A node's places in the order by node.
    fn places(&self, node: u32) -> Range<u32> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    fn nodes(&self) -> Range<u32> {
        0..self.numbers.len() as u32
    }

    fn rank_at(&self, place: u32) -> Rank {
        self.sorted.as_ref().map_or(place, |sorted| sorted[place as usize])
    }
}
