use super::broadcast::down_tree;
use super::team::{Collective, Round};
use super::tree::Tree;
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;

pub struct Barrier;

pub async fn barrier(round: Round) -> Result<()> {
    round.run(&Barrier).await
}

impl Collective for Barrier {
    #[inline]
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        let nothing = Buffer::empty();
        if wire.team.is_inter() || wire.oversubscribed() {
            up_and_down(wire, &nothing).await;
            return Ok(());
        }
        // Dissemination: each step doubles the number of ranks that this one knows to have arrived.
        let mut distance = 1;
        while distance < wire.size {
            wire.exchange(&nothing, wire.ahead(distance), &nothing, wire.behind(distance)).await;
            distance *= 2;
        }
        Ok(())
    }
}

/// Rank 0 hears from its whole group, and from the other group if there is one, before it lets anyone go.
async fn up_and_down(wire: &Wire<'_>, nothing: &Buffer) {
    let local = wire.local();
    let tree = Tree::new(&local, 0);
    arrive(&local, tree, nothing).await;
    if wire.team.is_inter() && wire.rank == 0 {
        wire.exchange(nothing, 0, nothing, 0).await;
    }
    down_tree(&local, tree, nothing).await;
}

/// The root returns once all ranks have come.
pub(super) async fn arrive(wire: &Wire<'_>, tree: Tree, nothing: &Buffer) {
    let mut arrivals = Flight::default();
    tree.children().for_each(|child| arrivals.add(wire.receive(nothing, child)));
    arrivals.land(wire).await;
    if let Some(parent) = tree.parent {
        wire.finish(wire.send(nothing, parent)).await;
    }
}
