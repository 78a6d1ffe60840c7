//! For a target on this node whose memory only it has mapped.
//!
//! An origin leaves commands in the target's queue in shared memory. They are served by whoever comes first: the
//! target, if it is polling inside MPI; otherwise the origin itself by cross-memory attach (CMA); and where that is
//! refused, the target's helper thread.

mod autotuner;
mod batch;
mod command;
mod origin;
mod queue;
mod target_service;
mod transfer;

pub use batch::{Kind, Short};
pub use command::Command;
pub use origin::Origin;
pub use target_service::TargetService;
