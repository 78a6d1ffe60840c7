//! What the ABIs' representations of handles share. Each ABI has a `RawHandle` and a `RawFile` with these methods.

use tercet::object::Kind;

/// The integer of something that is no handle of the kind in question.
pub const NO_HANDLE: i32 = -1;

/// A pointer whose value is the integer handle.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PointerSized(usize);

impl PointerSized {
    #[inline(always)]
    pub const fn from_int(_: Kind, number: i32) -> Self {
        Self(number as u32 as usize)
    }

    #[inline(always)]
    pub fn to_int(self, _: Kind) -> i32 {
        if u32::try_from(self.0).is_err() {
            std::hint::cold_path();
            return NO_HANDLE;
        }
        self.0 as i32
    }

    pub fn from_address(address: usize) -> Self {
        Self(address)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }
}
