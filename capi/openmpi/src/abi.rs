//! What Open MPI's ABI settles beyond its numbers.

use std::ffi::{c_int, c_void};
use std::ptr;

use tercet::object::Kind;
use tercet_abi::Abi;
pub use tercet_abi::constants::openmpi as constants;

use crate::attributes::callbacks;
use crate::foundation::raw::NO_HANDLE;
use crate::objects::{self, Object};
use crate::prelude::Out;

pub const ABI: Abi = Abi::OpenMpi;

/// The address of a predefined object, or else an odd number: twice the integer handle, plus one.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RawHandle(*const Object);

pub type RawFile = RawHandle;

// SAFETY: the pointer is a mere number or leads to an immutable static.
unsafe impl Send for RawHandle {}
// SAFETY: as above.
unsafe impl Sync for RawHandle {}

impl RawHandle {
    #[inline(always)]
    pub const fn from_int(kind: Kind, number: i32) -> Self {
        let (objects, number) = (objects::of(kind), number as u32 as usize);
        Self(if number < objects.len() { objects[number] } else { ptr::without_provenance(number << 1 | 1) })
    }

    #[inline(always)]
    pub fn to_int(self, kind: Kind) -> i32 {
        const FIRST_PAGE: usize = 4096;
        let address = self.address();
        if address & 1 == 1 {
            return if address >> 32 == 1 { (address >> 1) as i32 } else { NO_HANDLE };
        }
        if address < FIRST_PAGE || !self.0.is_aligned() {
            return NO_HANDLE;
        }
        // SAFETY: the only aligned handles that the library or Open MPI's header hand out point at objects.
        let object = unsafe { &*self.0 };
        if object.kind == kind as u8 { object.number.into() } else { NO_HANDLE }
    }

    pub fn from_address(address: usize) -> Self {
        Self(ptr::with_exposed_provenance(address))
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.expose_provenance()
    }
}

/// Aligned like an `int`, so that a Fortran status can serve as one.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
}

crate::foundation::status::plain_status_fields!();

/// Open MPI's header names a function for each predefined attribute callback.
macro_rules! attribute_callbacks {
    ($($duplicate:ident $no_copy:ident $no_delete:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $duplicate(
            _: RawHandle, _: c_int, _: *mut c_void, value: usize, copy: Out<usize>, flag: Out<c_int>,
        ) -> c_int {
            callbacks::duplicate(value, copy, flag)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $no_copy(_: RawHandle, _: c_int, _: *mut c_void, _: usize, _: Out<usize>, flag: Out<c_int>) -> c_int {
            flag.set_if_wanted(0);
            constants::MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C" fn $no_delete(_: RawHandle, _: c_int, _: usize, _: *mut c_void) -> c_int {
            constants::MPI_SUCCESS
        }
    )*};
}

attribute_callbacks! {
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN;
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN;
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN;
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN;
}
