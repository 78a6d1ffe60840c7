//! Communicators and what they are made from: groups, topologies, sessions and connections to other jobs.
//!
//! No process has two communicators with one context. A new context is a hash of its parent's and of a count that
//! collective order keeps equal on all members; where no parent holds all members, one of them draws a fresh one.

mod communicator;
mod create;
pub mod dynamic;
mod encoding;
mod groups;
mod handshake;
pub mod hardware;
mod hints;
mod inter;
mod session;
mod streams;
pub mod topology;

#[cfg(test)]
mod tests;

pub use communicator::Communicator;
pub use groups::{Likeness, ScopedGroup};
pub use hints::{is_supported_kind, memory_kinds};
pub use session::{ProcessSet, Session};
