//! A k-nomial tree whose subtrees are runs of consecutive ranks, whichever rank is the root. So a reduction keeps
//! the order of ranks, and gives the same bits at every root.
//!
//! Each level joins `radix` blocks into one. A block is led by the root if it holds the root, else by its first rank.

use super::tuning::{OVERSUBSCRIBED_RADIX, RADIX};
use super::wire::Wire;
use crate::group::Rank;

/// One rank's place in the tree.
#[derive(Clone, Copy)]
pub struct Tree {
    rank: Rank,
    size: u32,
    root: Rank,
    radix_bits: u32,
    /// How many levels this rank leads.
    pub height: u32,
    pub parent: Option<Rank>,
}

impl Tree {
    #[inline]
    pub fn new(wire: &Wire, root: Rank) -> Self {
        let radix_bits = if wire.oversubscribed() { OVERSUBSCRIBED_RADIX.ilog2() } else { RADIX.ilog2() };
        let mut tree = Self { rank: wire.rank, size: wire.size, root, radix_bits, height: 0, parent: None };
        while tree.block_length(tree.height) < u64::from(tree.size) {
            let leader = tree.leader(tree.rank, tree.height + 1);
            if leader != tree.rank {
                tree.parent = Some(leader);
                break;
            }
            tree.height += 1;
        }
        tree
    }

    #[inline]
    pub fn radix(&self) -> u32 {
        1 << self.radix_bits
    }

    /// This rank and its children at one of its levels, in rising order.
    #[inline]
    pub fn family(self, level: u32) -> impl DoubleEndedIterator<Item = Rank> + Clone {
        let (first, bits) = (self.block_start(self.rank, level + 1), level * self.radix_bits);
        let blocks = self.radix().min(((self.size - first - 1) >> bits) + 1);
        (0..blocks).map(move |block| self.leader(first + (block << bits), level))
    }

    /// Those with the largest subtrees first.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Rank> {
        (0..self.height).rev().flat_map(move |level| self.family(level)).filter(move |&rank| rank != self.rank)
    }

    #[inline]
    fn block_length(&self, level: u32) -> u64 {
        1 << (level * self.radix_bits)
    }

    #[inline]
    fn block_start(&self, member: Rank, level: u32) -> Rank {
        (u64::from(member) & !(self.block_length(level) - 1)) as Rank
    }

    #[inline]
    fn leader(&self, member: Rank, level: u32) -> Rank {
        let start = self.block_start(member, level);
        if start == self.block_start(self.root, level) { self.root } else { start }
    }
}
