//! What MPICH's ABI settles beyond its numbers.

use std::ffi::{c_int, c_void};

use tercet::object::Kind;
use tercet_abi::Abi;
pub use tercet_abi::constants::mpich as constants;

use crate::attributes::callbacks;
pub use crate::foundation::raw::PointerSized as RawFile;
use crate::prelude::{MPI_Comm, Out};

pub const ABI: Abi = Abi::Mpich;

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RawHandle(c_int);

impl RawHandle {
    #[inline(always)]
    pub const fn from_int(_: Kind, number: i32) -> Self {
        Self(number)
    }

    #[inline(always)]
    pub fn to_int(self, _: Kind) -> i32 {
        self.0
    }

    pub fn from_address(address: usize) -> Self {
        Self(address as c_int)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0 as u32 as usize
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MPI_Status {
    bytes_low: u32,
    bytes_high_and_cancelled: u32,
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
}

impl MPI_Status {
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes_low as usize | (self.bytes_high_and_cancelled as usize >> 1) << 32
    }

    #[inline(always)]
    pub fn set_bytes(&mut self, bytes: usize) {
        self.bytes_low = bytes as u32;
        self.bytes_high_and_cancelled = ((bytes >> 32) as u32) << 1 | self.bytes_high_and_cancelled & 1;
    }

    #[inline(always)]
    pub fn cancelled(&self) -> bool {
        self.bytes_high_and_cancelled & 1 != 0
    }

    #[inline(always)]
    pub fn set_cancelled(&mut self, cancelled: bool) {
        self.bytes_high_and_cancelled = self.bytes_high_and_cancelled & !1 | u32::from(cancelled);
    }
}

// MPICH's header declares these three as variables, so their values are the library's to choose.
#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: usize = constants::MPI_UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: usize = constants::MPI_WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = constants::MPI_T_PVAR_ALL_HANDLES;

/// What `MPI_COMM_DUP_FN` and its kin stand for.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _: MPI_Comm, _: c_int, _: *mut c_void, value: usize, copy: Out<usize>, flag: Out<c_int>,
) -> c_int {
    callbacks::duplicate(value, copy, flag)
}
