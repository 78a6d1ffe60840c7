//! Packets between the processes of a node.
//!
//! A job shares one sparse file, its segment. Each rank has a [`ControlBlock`] there, and a row of rings, of which a
//! sender claims one when it first has something to say.

mod control_block;
mod distance;
mod doorbell;
mod eager_cells;
mod fastbox;
mod pair_segment;
mod ring;
mod segment;
mod send_pool;
mod single_copy;
mod slot;
#[cfg(test)]
mod tests;

pub use control_block::{ControlBlock, VERDICTS};
pub use eager_cells::LARGEST_EAGER_CELL;
pub use segment::{Bookmark, RingReceiver, RingSender, Segment};
pub use single_copy::SharedCopy;

/// What rings, fastboxes, eager cells and doorbells are made of; the model checker swaps in its own.
mod primitives;
