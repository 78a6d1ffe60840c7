//! Reaching memory that only its owner has mapped.
//!
//! An origin leaves orders at the owner's desk in shared memory. They are served by whoever comes first: the
//! owner, if it is polling inside MPI; otherwise the origin itself by cross-memory attach; and where that is
//! refused, the owner's helper thread.

mod courier;
mod desk;
mod office;
mod order;
mod passage;
mod rivalry;

pub use courier::Courier;
pub use office::Office;
