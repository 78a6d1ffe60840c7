//! Tercet's C interface in MPICH's ABI.
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]

mod abi;
#[path = "../../src/chapters.rs"]
mod chapters;

pub use chapters::*;
