//! Gather and scatter. The root talks to each rank directly: on a node, a tree would only add copies.

use super::Flat;
use crate::coll::prelude::*;

impl Flat for Gather {
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let mut requests = RequestSet::default();
        if let Some(blocks) = &self.receive {
            // One short block need not be posted for; a long one comes while the root copies its own.
            let other = sched.rank ^ 1;
            let only =
                (sched.size == 2 && !sched.is_inter()).then(|| blocks.get(other)).filter(|it| it.bytes() <= SLICE);
            if only.is_none() {
                start_with_others(sched, &mut requests, |rank| blocks.get(rank), RequestSet::receive).await;
            }
            self.send.iter().for_each(|own| sched.copy(own, &blocks.get(sched.rank)));
            if let Some(block) = &only {
                sched.receive_block(block, other).await;
            }
        } else if let (Some(own), Root::At(root)) = (&self.send, self.root) {
            requests.send(sched, own, root);
        }
        requests.wait_all(sched).await;
        Ok(())
    }
}

impl Flat for Scatter {
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let mut requests = RequestSet::default();
        if let Some(blocks) = &self.send {
            start_with_others(sched, &mut requests, |rank| blocks.get(rank), RequestSet::send).await;
            self.receive.iter().for_each(|own| sched.copy(&blocks.get(sched.rank), own));
        } else if let (Some(own), Root::At(root)) = (&self.receive, self.root) {
            sched.receive_block(own, root).await;
        }
        requests.wait_all(sched).await;
        Ok(())
    }
}

/// Starts a transfer with every other rank, and leaves the last of them in `requests`.
pub(super) async fn start_with_others(
    sched: &Schedule<'_>, requests: &mut RequestSet, block: impl Fn(Rank) -> Buffer,
    start: fn(&mut RequestSet, &Schedule, &Buffer, Rank),
) {
    for rank in (0..sched.size).filter(|&rank| rank != sched.rank || sched.is_inter()) {
        if requests.len() >= WINDOW {
            requests.wait_all(sched).await;
        }
        start(requests, sched, &block(rank), rank);
    }
}
