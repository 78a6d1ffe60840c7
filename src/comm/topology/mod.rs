//! Virtual topologies. Ranks keep their order: on one node no order is better than another.

mod cartesian;
mod dims;
mod distributed;
mod graph;

pub use cartesian::Cartesian;
pub use dims::fill_dimensions;
pub use distributed::{DistributedGraph, Edges};
pub use graph::Graph;

use super::Communicator;
use crate::coll::Neighbours;
use crate::error;
use crate::error::Result;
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

impl Communicator {
    fn shaped(mut self, shape: Shape) -> Self {
        let neighbours = Shared::new(shape.neighbours_of(self.rank()));
        self.topology = Some(Shared::new(Topology { shape, neighbours }));
        self
    }

    /// This process's rank in a topology of `nodes`, unless it is left over.
    pub fn place_among(&self, nodes: u32) -> Result<Option<Rank>> {
        self.require_intra()?;
        crate::ensure!(nodes <= self.size(), Arg, "the topology has {nodes} nodes, but {self} has {}", self.size());
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// The first `nodes` members in `shape`. Collective, but sends nothing.
    fn arrange(&self, nodes: u32, shape: Shape) -> Result<Option<Self>> {
        self.place_among(nodes)?;
        Ok(self.restrict(self.group().iter().take(nodes as usize).collect()).map(|part| part.shaped(shape)))
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology().map(|topology| &topology.shape) {
            Some(Shape::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "{self} has no Cartesian topology")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology().map(|topology| &topology.shape) {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "{self} has no graph topology")),
        }
    }

    pub fn distributed_graph(&self) -> Result<&DistributedGraph> {
        match self.topology().map(|topology| &topology.shape) {
            Some(Shape::Distributed(graph)) => Ok(graph),
            _ => Err(error!(Topology, "{self} has no distributed graph topology")),
        }
    }
}
