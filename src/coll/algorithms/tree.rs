//! A k-nomial tree whose subtrees are runs of consecutive ranks, whichever rank is the root. So a reduction keeps
//! the order of ranks, and gives the same bits at every root.
//!
//! Each level joins `radix` blocks into one. A block is led by the root if it holds the root, else by its first rank.

use super::folding::Folding;
use crate::coll::prelude::*;

/// One rank's place in the tree.
#[derive(Clone, Copy)]
pub struct Tree {
    rank: Rank,
    folding: Folding,
    root: Rank,
    radix_bits: u32,
    /// How many levels this rank leads.
    pub height: u32,
    pub parent: Option<Rank>,
}

impl Tree {
    #[inline]
    pub fn new(sched: &Schedule, root: Rank) -> Self {
        Self::of(sched.rank, Folding { count: sched.size, pairs: 0 }, root, Self::radix(sched))
    }

    /// Its blocks are of virtual ranks, so that combining each family in the one order combines all ranks in it.
    #[inline]
    pub fn reducing(rank: Rank, size: u32, root: Rank, radix: u32) -> Self {
        Self::of(rank, Folding::new(size), root, radix)
    }

    #[inline]
    pub fn radix(sched: &Schedule) -> u32 {
        if sched.oversubscribed() { OVERSUBSCRIBED_RADIX } else { RADIX }
    }

    #[inline]
    fn of(rank: Rank, folding: Folding, root: Rank, radix: u32) -> Self {
        let mut tree = Self { rank, folding, root, radix_bits: radix.ilog2(), height: 0, parent: None };
        while 1 << (tree.height * tree.radix_bits) < u64::from(folding.count) {
            let leader = tree.leader(tree.block_start(rank, tree.height + 1), tree.height + 1);
            if leader != rank {
                tree.parent = Some(leader);
                break;
            }
            tree.height += 1;
        }
        tree
    }

    /// The leaders that meet at `level` in this rank's block, in rising order.
    #[inline]
    pub fn family(self, level: u32) -> impl DoubleEndedIterator<Item = Rank> + ExactSizeIterator + Clone {
        let (first, bits) = (self.block_start(self.rank, level + 1), level * self.radix_bits);
        let blocks = (((self.folding.count - first - 1) >> bits) + 1).min(1 << self.radix_bits);
        let members =
            if level > 0 { 0..blocks } else { self.folding.first_rank(first)..self.folding.first_rank(first + blocks) };
        members.map(move |member| if level > 0 { self.leader(first + (member << bits), level) } else { member })
    }

    /// Those with the largest subtrees first.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Rank> {
        (0..self.height).rev().flat_map(move |level| self.family(level)).filter(move |&rank| rank != self.rank)
    }

    /// As a virtual rank.
    #[inline]
    fn block_start(&self, member: Rank, level: u32) -> u32 {
        self.folding.virtual_rank(member) & (u64::MAX << (level * self.radix_bits)) as u32
    }

    #[inline]
    fn leader(&self, start: u32, level: u32) -> Rank {
        if start == self.block_start(self.root, level) { self.root } else { self.folding.first_rank(start) }
    }
}
