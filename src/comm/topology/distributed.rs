//! Graphs of which each process keeps only its own edges.

use super::Shape;
use crate::coll::plain;
use crate::comm::{Communicator, wire};
use crate::ensure;
use crate::error::Result;
use crate::object::Info;

/// The far ends of some edges, with a weight for each unless the graph has none.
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
    fn check(&self, communicator: &Communicator, what: &str) -> Result<()> {
        for &rank in &self.ranks {
            communicator.member(what, rank)?;
        }
        for &weight in self.weights.iter().flatten() {
            ensure!(weight >= 0, Arg, "a weight is {weight}, but must be at least 0");
        }
        Ok(())
    }

    fn push(&mut self, rank: i32, weight: i32) {
        self.ranks.push(rank);
        if let Some(weights) = &mut self.weights {
            weights.push(weight);
        }
    }
}

impl Communicator {
    /// Each process gives its own edges. Collective, but sends nothing.
    pub fn create_adjacent_graph(&self, graph: DistributedGraph, hints: &Info) -> Result<Self> {
        self.require_intra()?;
        graph.incoming.check(self, "an element of sources")?;
        graph.outgoing.check(self, "an element of destinations")?;
        let made = self.child(self.private_team()).shaped(Shape::Distributed(graph));
        made.set_info(hints);
        Ok(made)
    }

    /// Any process gives any edges: `degrees[i]` of the `destinations`, in turn, start at `sources[i]`.
    pub async fn create_distributed_graph(
        &self, sources: &[i32], degrees: &[i32], destinations: Edges, hints: &Info,
    ) -> Result<Self> {
        const OUTGOING: i32 = 0;
        const INCOMING: i32 = 1;
        self.require_intra()?;
        destinations.check(self, "an element of destinations")?;
        for &source in sources {
            self.member("an element of sources", source)?;
        }
        let starts =
            sources.iter().zip(degrees).flat_map(|(&start, &edges)| std::iter::repeat_n(start, edges as usize));
        let mut letters = vec![Vec::new(); self.size() as usize];
        for (edge, (start, &end)) in starts.zip(&destinations.ranks).enumerate() {
            let weight = destinations.weights.as_ref().map_or(0, |weights| weights[edge]);
            letters[start as usize].extend(wire::numbers_to_bytes([OUTGOING, end, weight]));
            letters[end as usize].extend(wire::numbers_to_bytes([INCOMING, start, weight]));
        }
        let no_edges = || Edges { ranks: Vec::new(), weights: destinations.weights.as_ref().map(|_| Vec::new()) };
        let mut graph = DistributedGraph { incoming: no_edges(), outgoing: no_edges() };
        for letter in plain::alltoall_bytes(self.team().begin(), letters).await? {
            for [direction, rank, weight] in wire::records_from_bytes(&letter) {
                if direction == INCOMING { &mut graph.incoming } else { &mut graph.outgoing }.push(rank, weight);
            }
        }
        self.create_adjacent_graph(graph, hints)
    }
}
