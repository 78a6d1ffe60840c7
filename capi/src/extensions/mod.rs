//! The families' `MPIX_` functions. Each family's own header declares them, so they stay out of our `mpi.h`.

mod closures;
pub mod device;
mod enqueue;
mod iov;
mod older_names;
pub mod progress;
pub mod requests;
pub mod streams;
mod thread_communicators;

use crate::prelude::*;

/// For a function that a binary needs in order to load, though Tercet lacks the feature.
fn lacking(feature: &str) -> Result<()> {
    Err(error!(UnsupportedOperation, "Tercet has no {feature}"))
}
