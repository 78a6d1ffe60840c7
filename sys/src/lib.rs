//! Declarations of the libraries that Tercet loads at run time. Bindgen writes them, and they are committed, so that a
//! build needs neither the headers nor libclang. `tests/drift.rs` lists what is taken, and says how to write them anew.

#![allow(nonstandard_style, unsafe_op_in_unsafe_fn, clippy::all)]

#[rustfmt::skip]
pub mod libfabric;
#[rustfmt::skip]
pub mod pmix;
#[rustfmt::skip]
pub mod ucc;
#[rustfmt::skip]
pub mod ucx;
