//! Which node each rank of a job is on.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Far above any real job; a slip of the finger must not exhaust memory.
pub const MOST_RANKS: u32 = 1 << 22;

/// Nodes are numbered from 0 in the order of their first ranks. The default is a job on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Runs", try_from = "Runs")]
pub struct Nodes(Option<Arc<[u32]>>);

impl Nodes {
    /// `hosts` says for each rank where it is, by any name.
    pub fn new<T: Eq + Hash>(hosts: impl IntoIterator<Item = T>) -> Self {
        let mut numbers = HashMap::new();
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let of_rank: Arc<[u32]> = hosts.into_iter().map(number).collect();
        Self((numbers.len() > 1).then_some(of_rank))
    }

    #[inline]
    pub fn are_several(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn of(&self, rank: u32) -> u32 {
        self.0.as_ref().map_or(0, |nodes| nodes[rank as usize])
    }

    /// The ranks, in a job of `size`, that are on the node of `rank`.
    pub fn neighbours(&self, rank: u32, size: u32) -> impl Iterator<Item = u32> {
        (0..size).filter(move |&other| self.of(other) == self.of(rank))
    }
}

/// A node, and how many ranks in a row are on it.
type Runs = Vec<(u32, u32)>;

impl From<Nodes> for Runs {
    fn from(nodes: Nodes) -> Self {
        nodes.0.as_deref().unwrap_or_default().chunk_by(u32::eq).map(|run| (run[0], run.len() as u32)).collect()
    }
}

impl TryFrom<Runs> for Nodes {
    type Error = &'static str;

    fn try_from(runs: Runs) -> Result<Self, Self::Error> {
        if runs.iter().map(|&(_, count)| u64::from(count)).sum::<u64>() > MOST_RANKS.into() {
            return Err("too many ranks");
        }
        Ok(Self::new(runs.into_iter().flat_map(|(node, count)| std::iter::repeat_n(node, count as usize))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uneven_and_interleaved_placements_survive_as_runs() {
        let nodes = Nodes::new(["b", "b", "a", "c", "a", "b"]);
        assert_eq!(Runs::from(nodes.clone()), [(0, 2), (1, 1), (2, 1), (1, 1), (0, 1)]);
        assert_eq!(Runs::from(nodes.clone()).try_into(), Ok(nodes.clone()));
        assert!(nodes.neighbours(5, 6).eq([0, 1, 5]));
        assert_eq!(Runs::from(Nodes::new(["a"; 3])).try_into(), Ok(Nodes::default()));
        assert!(Nodes::try_from(vec![(0, 2), (1, u32::MAX)]).is_err());
    }
}
