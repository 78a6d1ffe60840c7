//! Overlaps the work within nodes with that between them.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use crate::coll::schedule::Schedule;
use crate::error::Result;
use crate::progress::poll_once;

/// A segment is in at most this many stages' hands at once.
pub const DEPTH: usize = 3;

/// What is done to each segment, in this order. The first and the last stage stay within the node.
pub trait Stages: Sync {
    fn up(&self, sched: &Schedule, segment: usize) -> impl Future<Output = Result<()>> + Send;
    fn across(&self, sched: &Schedule, segment: usize) -> impl Future<Output = Result<()>> + Send;
    fn down(&self, sched: &Schedule, segment: usize) -> impl Future<Output = Result<()>> + Send;
}

/// While one segment crosses the network, the next goes up to the leader and the one before comes down from it.
pub async fn run(sched: &Schedule<'_>, segments: usize, stages: &impl Stages) -> Result<()> {
    let overlapping = sched.overlapping();
    let sched = if segments > 1 { &overlapping } else { sched };
    for step in 0..segments + DEPTH - 1 {
        let segment = |stage: usize| step.checked_sub(stage).filter(|&segment| segment < segments);
        let across =
            async { if let Some(segment) = segment(1) { stages.across(sched, segment).await } else { Ok(()) } };
        let within = async {
            if let Some(segment) = segment(0) {
                stages.up(sched, segment).await?;
            }
            if let Some(segment) = segment(2) { stages.down(sched, segment).await } else { Ok(()) }
        };
        both(across, within).await?;
    }
    Ok(())
}

async fn both(first: impl Future<Output = Result<()>>, second: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut first, mut second) = (pin!(first), pin!(second));
    let mut results = (None, None);
    poll_fn(|_| {
        results.0 = results.0.take().or_else(|| poll_once(first.as_mut()));
        results.1 = results.1.take().or_else(|| poll_once(second.as_mut()));
        match &results {
            (Some(first), Some(second)) => Poll::Ready(first.clone().and(second.clone())),
            _ => Poll::Pending,
        }
    })
    .await
}
