//! Virtual topologies. Ranks keep their order: on one node no order is better than another.

mod cartesian;
mod constructors;
mod dims;
mod distributed;
mod graph;

pub use cartesian::Cartesian;
pub use dims::fill_dimensions;
pub use distributed::{DistributedGraph, Edges};
pub use graph::Graph;

use crate::coll::Neighbours;
use crate::group::Rank;
use crate::sync::Shared;

pub enum Shape {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(DistributedGraph),
}

pub struct Topology {
    pub shape: Shape,
    pub(super) neighbours: Shared<Neighbours>,
}

impl Shape {
    fn neighbours_of(&self, rank: Rank) -> Neighbours {
        let listed = |ranks: &[i32]| ranks.iter().map(|&rank| Some(rank as Rank)).collect::<Vec<_>>();
        let (sources, destinations) = match self {
            Shape::Cartesian(grid) => (grid.adjacent(rank), grid.adjacent(rank)),
            Shape::Graph(graph) => (listed(graph.adjacent(rank)), listed(graph.adjacent(rank))),
            Shape::Distributed(graph) => (listed(&graph.incoming.ranks), listed(&graph.outgoing.ranks)),
        };
        Neighbours { sources, destinations, cartesian: matches!(self, Shape::Cartesian(_)) }
    }
}
