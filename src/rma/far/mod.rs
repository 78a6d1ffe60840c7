//! Targets on other nodes.
//!
//! An origin posts requests, which the target's link serves on any of its threads, so a target that computes holds
//! nobody up. Each request is answered in order; a flush waits for the answers.

mod correspondent;
mod exchange;
mod members;
mod request;
mod site;
mod word;

pub use exchange::Exchange;
pub use members::Far;
pub use word::{FarWord, ServedWord};
