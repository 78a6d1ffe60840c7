//! The numbers of the three ABIs, side by side: standard, MPICH, Open MPI.
//!
//! Where a family's header lacks a name, the number is Tercet's own. `ffi-tests` holds the rest against
//! the real headers.

pub mod classes;
pub mod constants;
pub mod handles;

pub use tercet::boot::abi::Abi;

/// One number per ABI.
#[derive(Clone, Copy, Debug)]
pub struct Numbers(pub [i64; 3]);

impl Numbers {
    /// MPICH spells some handles with the top bit set, so those wrap.
    pub const fn of(self, abi: Abi) -> i32 {
        self.0[abi as usize] as i32
    }
}
