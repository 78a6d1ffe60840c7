use super::Flat;
use super::broadcast::down_tree;
use super::tree::Tree;
use crate::coll::prelude::*;
use crate::coll::select::{self, BarrierBy};

impl Flat for Barrier {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let nothing = Buffer::empty();
        if select::barrier(sched, self) == BarrierBy::Tree {
            up_and_down(sched, &nothing).await;
            return Ok(());
        }
        // Dissemination: each step doubles the number of ranks that this one knows to have arrived.
        let mut distance = 1;
        while distance < sched.size {
            sched.exchange(&nothing, sched.ahead(distance), &nothing, sched.behind(distance)).await;
            distance *= 2;
        }
        Ok(())
    }
}

/// Rank 0 hears from its whole group, and from the other group if there is one, before it lets anyone go.
async fn up_and_down(sched: &Schedule<'_>, nothing: &Buffer) {
    let local = sched.local();
    let tree = Tree::new(&local, 0);
    let mut arrivals = RequestSet::default();
    tree.children().for_each(|child| arrivals.add(local.receive(nothing, child)));
    arrivals.wait_all(&local).await;
    if let Some(parent) = tree.parent {
        local.finish(local.send(nothing, parent)).await;
    }
    if sched.is_inter() && sched.rank == 0 {
        sched.exchange(nothing, 0, nothing, 0).await;
    }
    down_tree(&local, tree, nothing).await;
}
