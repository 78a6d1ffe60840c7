//! For a target on another node.
//!
//! An origin posts requests, which the target's transport serves on any of its threads, so a target that computes holds
//! nobody up. Each request is answered in order; a flush waits for the answers.

mod dispatcher;
mod header;
mod origin;
mod target;

pub use dispatcher::{Dispatcher, Registration};
pub use origin::Origin;
