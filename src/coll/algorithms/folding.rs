//! The one order in which every algorithm combines operands, so that the bits of a result depend on no choice among
//! them: the first ranks in pairs until a power of two is left, and then neighbours again and again.

use crate::group::Rank;

/// Ranks folded into *virtual ranks*, whose number is a power of two. Each of the first `pairs` stands for two ranks.
#[derive(Clone, Copy)]
pub struct Folding {
    pub count: u32,
    pub pairs: u32,
}

impl Folding {
    #[inline]
    pub fn new(size: u32) -> Self {
        let count = 1 << size.ilog2();
        Self { count, pairs: size - count }
    }

    #[inline]
    pub fn is_paired(self, rank: Rank) -> bool {
        rank < 2 * self.pairs
    }

    /// The second rank of a pair acts for both.
    #[inline]
    pub fn sits_out(self, rank: Rank) -> bool {
        self.is_paired(rank) && rank.is_multiple_of(2)
    }

    #[inline]
    pub fn virtual_rank(self, rank: Rank) -> u32 {
        if self.is_paired(rank) { rank / 2 } else { rank - self.pairs }
    }

    #[inline]
    pub fn first_rank(self, virtual_rank: u32) -> Rank {
        virtual_rank + virtual_rank.min(self.pairs)
    }

    #[inline]
    pub fn last_rank(self, virtual_rank: u32) -> Rank {
        self.first_rank(virtual_rank + 1) - 1
    }

    /// The last rank of the virtual rank that differs in `bit` from that of `rank`.
    #[inline]
    pub fn partner(self, rank: Rank, bit: u32) -> Rank {
        self.last_rank(self.virtual_rank(rank) ^ bit)
    }
}

/// The order as a stack machine: push the operands from the last to the first, and after each combine the top two so
/// many times. It works from the right, as `inout = in op inout` does.
#[inline]
pub fn merges(operands: u32) -> impl Iterator<Item = u32> {
    let folding = Folding::new(operands);
    (0..operands).rev().map(move |operand| {
        let own = folding.virtual_rank(operand);
        let is_first = operand == folding.first_rank(own);
        if is_first { u32::from(own < folding.pairs) + (own | folding.count).trailing_zeros() } else { 0 }
    })
}
