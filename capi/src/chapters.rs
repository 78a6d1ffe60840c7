//! The C interface, shared by the three ABIs: each function once, as `PMPI_X`, by the standard's chapters.

pub mod foundation;
pub mod prelude;

pub mod abi_queries;
pub mod attributes;
pub mod conversions;
pub mod environment;
pub mod errors;
pub mod info;
pub mod p2p;
pub mod request;
pub mod tool;
