//! Gather and scatter. The root talks to each rank directly: on a node, a tree would only add copies.

use super::blocks::Blocks;
use super::team::{Collective, Root};
use super::tuning::WINDOW;
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;

pub struct Gather {
    /// `None` where the rank sends nothing, or is a root whose block is in place.
    pub send: Option<Buffer>,
    /// At the root.
    pub receive: Option<Blocks>,
    pub root: Root,
    /// Whether every rank knows all blocks to be equally long.
    pub even: bool,
}

pub struct Scatter {
    /// At the root.
    pub send: Option<Blocks>,
    /// `None` where the rank receives nothing, or is a root whose block stays in place.
    pub receive: Option<Buffer>,
    pub root: Root,
    /// Whether every rank knows all blocks to be equally long.
    pub even: bool,
}

impl Collective for Gather {
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let mut flight = Flight::default();
        if let Some(blocks) = &self.receive {
            start_with_others(wire, &mut flight, |rank| blocks.get(rank), Flight::receive_unless_empty).await;
            self.send.iter().for_each(|own| wire.copy(own, &blocks.get(wire.rank)));
        } else if let (Some(own), Root::At(root)) = (&self.send, self.root) {
            flight.send_unless_empty(wire, own, root);
        }
        flight.land(wire).await;
        Ok(())
    }
}

impl Collective for Scatter {
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let mut flight = Flight::default();
        if let Some(blocks) = &self.send {
            start_with_others(wire, &mut flight, |rank| blocks.get(rank), Flight::send_unless_empty).await;
            self.receive.iter().for_each(|own| wire.copy(&blocks.get(wire.rank), own));
        } else if let (Some(own), Root::At(root)) = (&self.receive, self.root) {
            flight.receive_unless_empty(wire, own, root);
        }
        flight.land(wire).await;
        Ok(())
    }
}

/// Starts a transfer with every other rank, and leaves the last of them in `flight`.
pub(super) async fn start_with_others(
    wire: &Wire<'_>, flight: &mut Flight, block: impl Fn(Rank) -> Buffer, start: fn(&mut Flight, &Wire, &Buffer, Rank),
) {
    for rank in (0..wire.size).filter(|&rank| rank != wire.rank || wire.team.is_inter()) {
        if flight.len() >= WINDOW {
            flight.land(wire).await;
        }
        start(flight, wire, &block(rank), rank);
    }
}
