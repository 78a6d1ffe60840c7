//! Overlaps the work within nodes with that between them.

use futures_lite::future::zip;

use crate::coll::prelude::*;

/// A segment is in at most this many stages' hands at once.
pub const DEPTH: usize = 3;

/// What is done to each segment, in this order. The first and the last stage stay within the node.
pub enum Stage {
    Up,
    Across,
    Down,
}

/// While one segment crosses the network, the next goes up to the leader and the one before comes down from it.
pub async fn run<'a, Work: Future<Output = Result<()>>>(
    sched: &Schedule<'a>, segments: usize, work: impl Fn(Schedule<'a>, Stage, usize) -> Work,
) -> Result<()> {
    let (sched, work) = (if segments > 1 { sched.overlapping() } else { *sched }, &work);
    for step in 0..segments + DEPTH - 1 {
        let run = move |stage: Stage, age: usize| async move {
            let Some(segment) = step.checked_sub(age).filter(|&segment| segment < segments) else { return Ok(()) };
            work(sched, stage, segment).await
        };
        let (across, within) =
            zip(run(Stage::Across, 1), async { run(Stage::Up, 0).await.and(run(Stage::Down, 2).await) }).await;
        across.and(within)?;
    }
    Ok(())
}
