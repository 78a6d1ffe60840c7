//! Communicators and what they are made from: groups, topologies, sessions and connections to other jobs.
//!
//! No process has two communicators with one context. A new context is a hash of its parent's and of a count that
//! collective order keeps equal on all members; where no parent holds all members, one of them draws a fresh one.

mod communicator;
mod create;
pub mod dynamic;
mod groups;
pub mod hardware;
mod hints;
mod inter;
mod meeting;
mod session;
pub mod topology;
mod wire;

#[cfg(test)]
mod tests;

pub use communicator::Communicator;
pub use groups::{Likeness, ScopedGroup};
pub use hints::MEMORY_KINDS;
pub use session::{ProcessSet, Session};

/// The internal tags of this module. Collectives use higher ones.
mod tag {
    pub const CONTEXT: i32 = 0;
    pub const ARRIVED: i32 = 1;
    pub const SWAP: i32 = 2;
}
