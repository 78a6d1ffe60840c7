//! Collective communication, neighbourhoods included. `movement` and `reduction` hold each operation's one body, and
//! the files named after operations its entry points.

mod allgather;
mod alltoall;
mod arguments;
mod broadcast;
mod fast_path;
mod gather;
mod modes;
mod movement;
mod neighbour_allgather;
mod neighbour_alltoall;
mod reduce;
mod reduce_scatter;
mod reduction;
mod scan;
mod scatter;

pub use modes::blocking;
pub use reduction::{Vectors, allreduce};
