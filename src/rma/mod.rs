//! One-sided communication. `docs/one-sided.md` explains the design.
//!
//! Every operation is complete, at the origin and at the target, when its call returns. Synchronisation therefore
//! only orders processes, and a flush has nothing to wait for.

mod access;
mod action;
mod active;
mod control;
mod create;
mod epoch;
mod hints;
mod host;
mod operations;
mod passive;
mod private;
mod regions;
mod spin;
mod target;
mod ticket_lock;
mod window;

pub use access::Aim;
pub use create::Memory;
pub use hints::alignment;
pub use host::Host;
pub use ticket_lock::LockKind;
pub use window::{Flavor, Segment, Window};
