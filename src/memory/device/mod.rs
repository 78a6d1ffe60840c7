//! Memory on a GPU. Nothing here runs until the program has loaded a driver.

mod context;
mod cuda;
mod discovery;
mod driver;
mod ipc;
mod kernels;
mod moves;
mod slot;

pub use context::release;
pub use discovery::{driver_name, find, load_cuda, wait_for_stream};
pub use driver::Allocation;
pub use ipc::Export;
pub use kernels::{Arithmetic, Element};
pub use moves::{Rows, Scattered, combine, copy};
pub use slot::Slot;
