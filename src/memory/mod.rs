//! Kinds of memory, and the shared heap, which the node's other processes can map.

mod allocations;
pub mod device;
mod heap;
mod kind;
mod place;
mod pool;
mod views;

pub use allocations::Allocations;
pub use heap::Heap;
pub use kind::MemoryKind;
pub use place::{Place, SlotPlace};
pub use pool::Block;
pub use views::{ExposedView, View};

#[cfg(test)]
pub(crate) mod tests;
