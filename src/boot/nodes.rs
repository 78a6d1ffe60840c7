//! Which node each rank of a job is on.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::str::FromStr;
use std::sync::Arc;

/// Nodes are numbered from 0 in the order of their first ranks. The default is a job on one node.
#[derive(Clone, Debug, Default, PartialEq)]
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

/// Runs of ranks as `NODExCOUNT`, joined by commas; nothing for one node.
impl fmt::Display for Nodes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let runs = self.0.as_deref().unwrap_or_default().chunk_by(u32::eq);
        out.write_str(&runs.map(|run| format!("{}x{}", run[0], run.len())).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Nodes {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let runs = text.split_terminator(',').map(|run| {
            let (node, count) = run.split_once('x').unwrap_or((run, ""));
            Ok(std::iter::repeat_n(node.parse::<u32>()?, count.parse::<u32>()? as usize))
        });
        Ok(Self::new(runs.collect::<Result<Vec<_>, Self::Err>>()?.into_iter().flatten()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uneven_and_interleaved_placements_survive_as_text() {
        let nodes = Nodes::new(["b", "b", "a", "c", "a", "b"]);
        assert_eq!(nodes.to_string(), "0x2,1x1,2x1,1x1,0x1");
        assert_eq!(nodes.to_string().parse(), Ok(nodes.clone()));
        assert!(nodes.neighbours(5, 6).eq([0, 1, 5]));
        assert_eq!(Nodes::new(["a"; 3]).to_string().parse(), Ok(Nodes::default()));
        assert!("0x2,1".parse::<Nodes>().is_err());
    }
}
