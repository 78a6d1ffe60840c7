//! Collective operations. Each is a value that implements [`Collective`], so that one algorithm serves the
//! blocking, nonblocking and persistent calls. `select` says which algorithm runs when.

mod agreement;
mod algorithms;
mod call;
mod lengths;
mod modules;
pub mod plain;
mod prelude;
mod schedule;
pub mod select;
mod team;
#[cfg(test)]
mod tests;
mod tuning;

pub use call::*;
pub use modules::{describe, ucc};
pub use plain::barrier;
pub use team::{Collective, Round, Team};
