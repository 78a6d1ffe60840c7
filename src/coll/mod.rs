//! Collective operations. Each is a value that implements [`Collective`], so that one algorithm serves the
//! blocking, nonblocking and persistent calls. `docs/collectives.md` says which algorithm runs when.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod board;
mod broadcast;
mod compiled;
mod fold;
mod hierarchy;
mod modules;
mod neighbours;
mod pairwise;
pub mod plain;
mod reduce;
mod reduce_scatter;
mod room;
mod rooted;
mod scan;
mod seats;
mod shared_file;
mod team;
#[cfg(test)]
mod tests;
mod tree;
mod tuning;
pub mod ucc;
mod wire;

pub use allgather::Allgather;
pub use allreduce::Allreduce;
pub use alltoall::Alltoall;
pub use barrier::{Barrier, barrier};
pub use blocks::Blocks;
pub use broadcast::Broadcast;
pub use fold::Operands;
pub use neighbours::{NeighbourExchange, Neighbours};
pub use reduce::Reduce;
pub use reduce_scatter::ReduceScatter;
pub use rooted::{Gather, Scatter};
pub use scan::Scan;
pub use team::{Collective, Root, Round, Team};
