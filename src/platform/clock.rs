//! The clock that all processes of a node share.

use std::time::Duration;

use rustix::time::{ClockId, clock_getres, clock_gettime};

/// The time since the node started.
pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

pub fn resolution() -> Duration {
    clock_getres(ClockId::Monotonic).try_into().unwrap_or_default()
}
