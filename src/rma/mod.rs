//! One-sided communication. `docs/one-sided.md` explains the design.

mod action;
mod active;
mod backend;
mod control;
mod create;
mod epoch;
mod fast_path;
mod hints;
mod host;
mod mark;
mod on_device;
mod operations;
mod passive;
mod pieces;
mod regions;
mod single_word;
mod spin;
mod storage;
mod targets;
mod ticket_lock;
mod unflushed;
mod window;
mod word;

pub use control::Extent;
pub use fast_path::Patch;
pub use hints::alignment;
pub use host::Host;
pub use operations::TargetBuffer;
pub use storage::{Flavor, Memory};
pub use ticket_lock::LockKind;
pub use window::Window;
pub use word::AtomicWord;
