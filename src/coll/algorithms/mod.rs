//! The algorithms that need nothing but messages between any two ranks.

mod allgather;
mod allreduce;
mod alltoall;
mod alone;
mod barrier;
mod broadcast;
mod bruck;
mod direct;
mod fold;
mod folding;
mod halving;
mod neighbours;
mod pairwise;
mod reduce;
mod reduce_scatter;
mod rooted;
mod scan;
pub mod scratch;
pub mod segments;
mod tree;

pub use allgather::Runs;
pub use alone::run_alone;
pub use folding::Folding;
pub use tree::Tree;

use crate::coll::prelude::*;

pub trait Flat {
    /// Plays this rank's part. A failed transfer is noted on the schedule and stops nothing; an error is returned
    /// only for lack of memory, and only while no transfer is under way.
    fn run(&self, sched: &Schedule) -> impl Future<Output = Result<()>> + Send;
}

pub fn steps<'a>(sched: &'a Schedule, call: Call<'a>) -> Steps<'a> {
    macro_rules! boxed {
        ($($collective:ident)*) => { match call { $(Call::$collective(call) => Box::pin(call.run(sched))),* } };
    }
    with_collectives!(boxed)
}
