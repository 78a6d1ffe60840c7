//! An `async fn` is compiled anew in each crate that awaits it. These plain functions make that happen once, here,
//! rather than in every ABI's library and for every way of calling.

use std::pin::Pin;

use super::wire::Wire;
use super::*;
use crate::error::Result;

pub trait Compiled {
    /// On the stack.
    fn run_now(&self, wire: &Wire) -> Result<()>;

    fn run_boxed<'a>(&'a self, wire: &'a Wire) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;
}

macro_rules! compile {
    ($($collective:ty),*) => {$(
        impl Compiled for $collective {
            #[inline(never)]
            fn run_now(&self, wire: &Wire) -> Result<()> {
                wire.team.endpoint().block_on(self.run(wire))
            }

            #[inline(never)]
            fn run_boxed<'a>(&'a self, wire: &'a Wire) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>> {
                Box::pin(self.run(wire))
            }
        }
    )*};
}

compile!(
    Allgather,
    Allreduce,
    Alltoall,
    Barrier,
    Broadcast,
    Gather,
    NeighbourExchange,
    Reduce,
    ReduceScatter,
    Scan,
    Scatter
);
