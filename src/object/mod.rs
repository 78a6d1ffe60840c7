//! What all kinds of object have in common.

mod handle;
mod table;

pub use handle::{Handle, Kind};
pub use table::Table;
