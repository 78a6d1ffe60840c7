//! Ranks on other hosts. Each host runs a proxy that starts them and relays; mpiexec alone decides.
//!
//! Proxies log in to further hosts, and so form a tree. Parent and child talk over the standard streams of ssh or srun,
//! so neither listens on a network port.

pub mod call_back;
pub mod frame;
pub mod link;
pub mod logins;
pub mod proxy;
pub mod relay;
pub mod shell;
pub mod tunnel;
