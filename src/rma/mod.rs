//! One-sided communication. `docs/one-sided.md` explains the design.
//!
//! On a node, every operation is complete, at the origin and at the target, when its call returns. Synchronisation
//! then only orders processes, and a flush has nothing to wait for.

mod access;
mod action;
mod active;
mod control;
mod create;
mod epoch;
mod express;
mod far;
mod hints;
mod host;
mod operations;
mod passive;
mod pieces;
mod private;
mod regions;
mod spin;
mod target;
mod ticket_lock;
mod window;

pub use access::Aim;
pub use control::Extent;
pub use create::Memory;
pub use express::Spot;
pub use far::{FarWord, ServedWord};
pub use hints::alignment;
pub use host::Host;
pub use ticket_lock::LockKind;
pub use window::{Flavor, Window};
