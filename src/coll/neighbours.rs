use super::blocks::Blocks;
use super::team::Collective;
use super::wire::{Flight, Wire};
use crate::error::Result;
use crate::group::Rank;
use crate::sync::Shared;

/// A rank's edges in a topology, in the order of their blocks. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    pub sources: Vec<Option<Rank>>,
    pub destinations: Vec<Option<Rank>>,
    /// The lists hold two neighbours for each dimension, the lower one first.
    pub cartesian: bool,
}

/// Any of the neighbourhood collectives.
pub struct NeighbourExchange {
    pub neighbours: Shared<Neighbours>,
    pub send: Blocks,
    pub receive: Blocks,
}

impl Collective for NeighbourExchange {
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        // In an arbitrary graph no order of edges is safe to pause in, so all start at once.
        let Neighbours { sources, destinations, cartesian } = &*self.neighbours;
        let mut flight = Flight::default();
        for (edge, to) in (0..).zip(destinations) {
            to.iter().for_each(|&to| flight.add(wire.send(&self.send.get(edge), to)));
        }
        // Repeated edges match in order. What is sent downwards in a grid comes from above, which matters when both
        // neighbours in a dimension are one rank.
        for edge in (0..sources.len() as u32).map(|turn| turn ^ u32::from(*cartesian)) {
            sources[edge as usize].iter().for_each(|&from| flight.add(wire.receive(&self.receive.get(edge), from)));
        }
        flight.land(wire).await;
        Ok(())
    }
}
