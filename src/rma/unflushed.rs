//! The members of a window that a flush has work with, so that its cost does not grow with the window.

use crate::group::Rank;
use crate::sync::{Counter, Lock};

#[derive(Default)]
pub struct Unflushed {
    /// So that the usual flush reads one word.
    count: Counter,
    ranks: Lock<Vec<Rank>>,
}

impl Unflushed {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    pub fn ranks(&self) -> smallvec::SmallVec<[Rank; 16]> {
        self.ranks.lock().iter().rev().copied().collect()
    }

    pub fn add(&self, rank: Rank) {
        self.ranks.lock().push(rank);
        self.count.add(1);
    }

    pub fn remove(&self, rank: Rank) {
        let mut ranks = self.ranks.lock();
        ranks.iter().rposition(|&listed| listed == rank).map(|place| ranks.swap_remove(place));
        self.count.subtract(1);
    }
}
