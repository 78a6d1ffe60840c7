//! Tercet's engine: MPI's semantics, with no ABI and no C type. `docs/architecture.md` is the map.

pub mod boot;
pub mod coll;
pub mod comm;
pub mod config;
pub mod datatype;
pub mod engine;
pub mod error;
pub mod group;
pub mod io;
pub mod logger;
pub mod memory;
pub mod object;
pub mod op;
pub mod p2p;
pub mod peers;
pub mod platform;
pub mod progress;
pub mod request;
pub mod rma;
#[cfg(test)]
mod simulator;
pub mod sync;
pub mod tool;
pub mod transport;
