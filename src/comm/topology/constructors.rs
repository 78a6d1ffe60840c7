//! Giving a communicator a topology, and asking for it.

use super::{Cartesian, DistributedGraph, Edges, Graph, Shape, Topology};
use crate::coll::plain;
use crate::comm::Communicator;
use crate::comm::encoding::{decode, encode};
use crate::error::Result;
use crate::group::Rank;
use crate::object::Info;
use crate::sync::Shared;
use crate::{ensure, error};

impl Communicator {
    fn shaped(mut self, shape: Shape) -> Self {
        let neighbours = Shared::new(shape.neighbours_of(self.rank()));
        self.topology = Some(Shared::new(Topology { shape, neighbours }));
        self
    }

    /// This process's rank in a topology of `nodes`, unless it is left over.
    pub fn place_among(&self, nodes: u32) -> Result<Option<Rank>> {
        self.require_intra()?;
        ensure!(nodes <= self.size(), Arg, "the topology has {nodes} nodes, but {self} has {}", self.size());
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// The first `nodes` members in `shape`.
    async fn arrange(&self, nodes: u32, shape: Shape) -> Result<Option<Self>> {
        self.place_among(nodes)?;
        Ok(self.restrict(self.group().iter().take(nodes as usize).collect()).await?.map(|part| part.shaped(shape)))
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

    pub async fn create_cartesian(&self, grid: Cartesian) -> Result<Option<Self>> {
        self.arrange(grid.size(), Shape::Cartesian(grid)).await
    }

    /// The slice through this process along the `kept` dimensions.
    pub async fn cartesian_slice(&self, kept: &[bool]) -> Result<Self> {
        let (slice, ranks) = self.cartesian()?.slice_through(self.rank(), kept)?;
        let part = self.restrict(ranks.into_iter().map(|rank| self.group().peer(rank)).collect()).await?;
        Ok(part.expect("a process is in its own slice").shaped(Shape::Cartesian(slice)))
    }

    pub async fn create_graph(&self, graph: Graph) -> Result<Option<Self>> {
        self.arrange(graph.size(), Shape::Graph(graph)).await
    }

    /// Each process gives its own edges.
    pub fn create_adjacent_graph(&self, graph: DistributedGraph, hints: &Info) -> Result<Self> {
        self.require_intra()?;
        self.check_edges(&graph.incoming, "an element of sources")?;
        self.check_edges(&graph.outgoing, "an element of destinations")?;
        let made = self.child(self.private_team()).shaped(Shape::Distributed(graph));
        made.set_info(hints);
        Ok(made)
    }

    /// Any process gives any edges: `degrees[i]` of the `destinations`, in turn, start at `sources[i]`.
    pub async fn create_distributed_graph(
        &self, sources: &[i32], degrees: &[i32], destinations: Edges, hints: &Info,
    ) -> Result<Self> {
        self.require_intra()?;
        self.check_edges(&destinations, "an element of destinations")?;
        for &source in sources {
            self.member("an element of sources", source)?;
        }
        let starts =
            sources.iter().zip(degrees).flat_map(|(&start, &edges)| std::iter::repeat_n(start, edges as usize));
        // For each rank, its edges: whether they come in, their other ends and their weights.
        let mut lists = vec![Vec::new(); self.size() as usize];
        for (edge, (start, &end)) in starts.zip(&destinations.ranks).enumerate() {
            let weight = destinations.weights.as_ref().map_or(0, |weights| weights[edge]);
            lists[start as usize].push((false, end, weight));
            lists[end as usize].push((true, start, weight));
        }
        let no_edges = || Edges { ranks: Vec::new(), weights: destinations.weights.as_ref().map(|_| Vec::new()) };
        let mut graph = DistributedGraph { incoming: no_edges(), outgoing: no_edges() };
        // An empty list takes no bytes, and so no message.
        let messages = lists.iter().map(|list| if list.is_empty() { Vec::new() } else { encode(list) }).collect();
        for message in
            plain::alltoall_bytes(self.team().begin(), messages).await?.iter().filter(|bytes| !bytes.is_empty())
        {
            for (comes_in, rank, weight) in decode::<Vec<(bool, i32, i32)>>(message)? {
                if comes_in { &mut graph.incoming } else { &mut graph.outgoing }.push(rank, weight);
            }
        }
        self.create_adjacent_graph(graph, hints)
    }

    fn check_edges(&self, edges: &Edges, what: &str) -> Result<()> {
        edges.ranks.iter().try_for_each(|&rank| self.member(what, rank).map(drop))?;
        for &weight in edges.weights.iter().flatten() {
            ensure!(weight >= 0, Arg, "a weight is {weight}, but must be at least 0");
        }
        Ok(())
    }
}
