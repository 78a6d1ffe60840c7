//! Which node each rank of a job is on. A regular placement takes 16 bytes, however large the job.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Far above any real job; a slip of the finger must not exhaust memory.
pub const MOST_RANKS: u32 = 1 << 22;

/// From `first_rank` to the next block's, so many consecutive `nodes` take `width` ranks each, round after round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Block {
    first_rank: u32,
    first_node: u32,
    nodes: NonZeroU32,
    width: NonZeroU32,
}

impl Block {
    /// The one that follows the start of `rest`, which has the node of each rank from `first_rank` on.
    fn fit(first_rank: u32, rest: &[u32]) -> Option<Self> {
        let width = rest.chunk_by(u32::eq).next()?.len();
        let is_next = |(turn, node): &(&[u32], u32)| turn.iter().all(|other| other == node);
        let nodes = rest.chunks(width).zip(rest[0]..).take_while(is_next).count();
        let [nodes, width] = [nodes, width].map(|count| NonZeroU32::new(count as u32));
        Some(Self { first_rank, first_node: rest[0], nodes: nodes?, width: width? })
    }

    #[inline]
    fn node_of(&self, rank: u32) -> u32 {
        self.first_node + (rank - self.first_rank) / self.width % self.nodes
    }

    /// The ranks below `end` that it gives to `node`, a round at a time.
    fn turns_of(self, node: u32, end: u32) -> impl Iterator<Item = Range<u32>> {
        let (nodes, width) = (self.nodes.get(), self.width.get());
        let place = node.checked_sub(self.first_node).filter(|&place| place < nodes);
        let starts =
            (place.map_or(end, |place| self.first_rank + place * width)..end).step_by((nodes * width) as usize);
        starts.map(move |start| start..end.min(start + width))
    }
}

/// Nodes are numbered from 0 in the order of their first ranks. The default is a job on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nodes(Vec<Block>);

impl Nodes {
    /// `hosts` says for each rank where it is, by any name.
    pub fn new<T: Eq + Hash>(hosts: impl IntoIterator<Item = T>) -> Self {
        let (mut numbers, mut blocks, mut rank) = (HashMap::new(), Vec::new(), 0);
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let of_rank: Vec<u32> = hosts.into_iter().map(number).collect();
        while let Some(block) = Block::fit(rank, &of_rank[rank as usize..]) {
            blocks.push(block);
            while of_rank.get(rank as usize) == Some(&block.node_of(rank)) {
                rank += 1;
            }
        }
        Self(if numbers.len() > 1 { blocks } else { Vec::new() })
    }

    #[inline]
    pub fn are_several(&self) -> bool {
        !self.0.is_empty()
    }

    #[inline]
    pub fn of(&self, rank: u32) -> u32 {
        self.0[..self.0.partition_point(|block| block.first_rank <= rank)].last().map_or(0, |block| block.node_of(rank))
    }

    /// The ranks, in a job of `size`, that are on the node of `rank`.
    pub fn neighbours(&self, rank: u32, size: u32) -> impl Iterator<Item = u32> {
        let (blocks, node) = (&self.0, self.of(rank));
        let ends = blocks.iter().skip(1).map(|block| block.first_rank).chain([size]);
        let turns = blocks.iter().zip(ends).flat_map(move |(block, end)| block.turns_of(node, end));
        turns.chain(blocks.is_empty().then_some(0..size)).flatten()
    }

    /// Each node's first rank, in a job on several.
    pub fn first_ranks(&self) -> Vec<u32> {
        let mut ranks = Vec::new();
        for block in &self.0 {
            let new = ranks.len() as u32 - block.first_node..block.nodes.get();
            ranks.extend(new.map(|place| block.first_rank + place * block.width.get()));
        }
        ranks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_placement_is_kept() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let turns: Vec<_> = (0..random.u32(1..6)).flat_map(|_| vec![random.u8(..4); random.usize(1..3)]).collect();
            let hosts: Vec<_> = turns.into_iter().cycle().take(random.usize(1..30)).collect();
            let (nodes, size) = (Nodes::new(&hosts), hosts.len() as u32);
            let on_host_of =
                |rank: u32| Vec::from_iter((0..size).filter(|&it| hosts[it as usize] == hosts[rank as usize]));
            let firsts: Vec<u32> = (0..size).filter(|&rank| on_host_of(rank)[0] == rank).collect();
            for rank in 0..size {
                assert_eq!(Vec::from_iter(nodes.neighbours(rank, size)), on_host_of(rank), "{hosts:?}");
                assert_eq!(firsts[nodes.of(rank) as usize], on_host_of(rank)[0], "{hosts:?}");
            }
            assert_eq!(nodes.first_ranks(), if firsts.len() > 1 { firsts } else { Vec::new() });
        }
    }

    #[test]
    fn ranks_in_rows_or_in_turns_take_one_block() {
        for (width, hosts) in [(100, 1000), (1, 1000), (7, 333)] {
            assert_eq!(Nodes::new((0..100_000).map(|rank| rank / width % hosts)).0.len(), 1);
        }
    }
}
