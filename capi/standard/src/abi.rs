//! What the standard ABI settles beyond its numbers.

use std::ffi::c_int;

use tercet_abi::Abi;
pub use tercet_abi::constants::standard as constants;

pub use crate::foundation::raw::{PointerSized as RawFile, PointerSized as RawHandle};

pub const ABI: Abi = Abi::Standard;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    bytes: [u8; 8],
    cancelled: c_int,
    spare: [c_int; 2],
}

crate::foundation::status::plain_status_fields!();
