//! What nearly every algorithm and module needs.

pub use super::call::*;
pub(super) use super::schedule::{RequestSet, Schedule, Steps, Waiting};
pub use super::tuning::*;
pub use crate::datatype::Buffer;
pub use crate::error::Result;
pub use crate::group::Rank;
pub use crate::op::{Builtin, Reduction};
pub use crate::p2p::Channel;
