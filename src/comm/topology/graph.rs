//! Graphs that every process knows whole.

use crate::ensure;
use crate::error::Result;
use crate::group::Rank;

pub struct Graph {
    /// For each node, where its edges end.
    index: Vec<i32>,
    edges: Vec<i32>,
}

impl Graph {
    /// How many edges `index` stands for.
    pub fn count_edges(index: &[i32]) -> Result<i32> {
        index.iter().enumerate().try_fold(0, |start, (node, &end)| {
            ensure!(end >= start, Arg, "index[{node}] is {end}, but must be at least {start}");
            Ok(end)
        })
    }

    pub fn new(index: &[i32], edges: &[i32]) -> Result<Self> {
        let (wanted, nodes) = (Self::count_edges(index)?, index.len());
        ensure!(wanted as usize == edges.len(), Arg, "index stands for {wanted} edges, but there are {}", edges.len());
        for (at, &node) in edges.iter().enumerate() {
            ensure!((node as usize) < nodes, Arg, "edges[{at}] is {node}, but the graph has {nodes} nodes");
        }
        Ok(Self { index: index.into(), edges: edges.into() })
    }

    pub fn index(&self) -> &[i32] {
        &self.index
    }

    pub fn edges(&self) -> &[i32] {
        &self.edges
    }

    pub fn size(&self) -> u32 {
        self.index.len() as u32
    }

    pub fn adjacent(&self, rank: Rank) -> &[i32] {
        let start = rank.checked_sub(1).map_or(0, |before| self.index[before as usize]);
        &self.edges[start as usize..self.index[rank as usize] as usize]
    }
}
