//! The C interface, shared by the three ABIs: each function once, as `PMPI_X`, by the standard's chapters.

pub mod foundation;
pub mod prelude;

pub mod abi_queries;
pub mod attributes;
pub mod collective;
pub mod communicator;
pub mod conversions;
pub mod datatype;
pub mod dynamic;
pub mod environment;
pub mod errors;
/// cbindgen:ignore
pub mod extensions;
pub mod fault_tolerance;
pub mod file;
pub mod fortran;
pub mod fortran_sections;
pub mod group;
pub mod info;
pub mod memory;
pub mod mpi_t;
pub mod one_sided;
pub mod op;
pub mod p2p;
pub mod request;
pub mod session;
pub mod topology;
