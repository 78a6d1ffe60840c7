//! Graphs of which each process keeps only its own edges.

/// The other ends of some edges, with a weight for each unless the graph has none.
#[derive(Default)]
pub struct Edges {
    pub ranks: Vec<i32>,
    pub weights: Option<Vec<i32>>,
}

pub struct DistributedGraph {
    pub incoming: Edges,
    pub outgoing: Edges,
}

impl DistributedGraph {
    pub fn is_weighted(&self) -> bool {
        self.incoming.weights.is_some() || self.outgoing.weights.is_some()
    }
}

impl Edges {
    pub(super) fn push(&mut self, rank: i32, weight: i32) {
        self.ranks.push(rank);
        if let Some(weights) = &mut self.weights {
            weights.push(weight);
        }
    }
}
