//! An `async fn` is compiled anew in each crate that awaits it. These plain functions make that happen once, here,
//! rather than in every ABI's library and for every way of calling.

use std::pin::Pin;

use super::wire::Wire;
use super::*;
use crate::error::Result;

pub type Steps<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

pub trait Compiled {
    fn operation(&self) -> Operation<'_>;

    /// On the stack.
    fn run_now(&self, wire: &Wire) -> Result<()>;

    fn run_boxed<'a>(&'a self, wire: &'a Wire) -> Steps<'a>;
}

macro_rules! compile {
    ($($collective:ident),*) => {
        /// Any collective, as the modules that may take it over see it.
        #[derive(Clone, Copy)]
        pub enum Operation<'a> {
            $($collective(&'a $collective),)*
        }

        $(impl Compiled for $collective {
            #[inline(always)]
            fn operation(&self) -> Operation<'_> {
                Operation::$collective(self)
            }

            #[inline(never)]
            fn run_now(&self, wire: &Wire) -> Result<()> {
                wire.team.endpoint().block_on(self.run(wire))
            }

            #[inline(never)]
            fn run_boxed<'a>(&'a self, wire: &'a Wire) -> Steps<'a> {
                Box::pin(self.run(wire))
            }
        })*
    };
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
