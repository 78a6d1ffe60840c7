//! Point-to-point and partitioned communication.

mod arguments;
pub mod buffering;
pub mod exchange;
mod fast_path;
pub mod partitioned;
pub mod probe;
pub mod receive;
pub mod send;

pub use arguments::{ReceiveArguments, SendArguments, report};
