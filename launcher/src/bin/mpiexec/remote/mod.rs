//! Ranks on other hosts. Each host runs an agent that starts them and relays; mpiexec alone decides.
//!
//! The two talk over the standard streams of ssh or srun, so neither listens on a network port.

pub mod agent;
pub mod parcel;
pub mod relay;
pub mod shell;
