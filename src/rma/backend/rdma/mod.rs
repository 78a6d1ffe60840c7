//! For a target on another node, whose memory the network reaches without its CPU.
//!
//! What the network cannot do, or not as quickly, goes by active messages. So do puts and gets until the key has come.

mod atomics;
mod origin;
mod region;

pub use atomics::{is_words, update_words};
pub use origin::Origin;
pub use region::Region;
