//! What an MPI_Request stands for.

mod generalized;
mod idle;
mod kinds;
mod partitioned;
mod partitions;

pub use generalized::{Callbacks, Generalized};
pub use idle::IdleRequests;
pub use kinds::{Observed, Observer, Persistent, Request, State};
pub use partitions::Partitions;
