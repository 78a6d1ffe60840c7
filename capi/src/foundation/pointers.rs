//! Pointer arguments: the one place where the library takes the caller's word.
//!
//! Only a C caller makes an [`In`] or an [`Out`], and the standard has it pass memory that is as large as the
//! call's other arguments say, and that lasts as long as the operation. Methods check for null, and rely on the rest.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use tercet::error;
use tercet::error::{Error, Result};

use super::numbers::{Integer, length_of};
use crate::abi::constants::{MPI_IN_PLACE, MPI_UNDEFINED};

/// C's `const T *`.
#[repr(transparent)]
pub struct In<T>(*const T);

/// C's `T *`.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// Either kind of pointer.
pub trait Pointer: Copy {
    fn address(self) -> usize;
}

#[cold]
fn null(name: &str) -> Error {
    error!(Arg, "{name} is a null pointer")
}

macro_rules! readable {
    ($type:ident, $raw:ty) => {
        impl<T> Clone for $type<T> {
            #[inline(always)]
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $type<T> {}

        // SAFETY: any thread may finish an operation, and the caller leaves the memory to it until then.
        unsafe impl<T> Send for $type<T> {}
        // SAFETY: as above.
        unsafe impl<T> Sync for $type<T> {}

        impl<T> Pointer for $type<T> {
            #[inline(always)]
            fn address(self) -> usize {
                self.0 as usize
            }
        }

        impl<T> $type<T> {
            pub const NULL: Self = Self(ptr::null_mut());

            #[inline(always)]
            pub fn pointer(self) -> $raw {
                self.0
            }

            #[inline(always)]
            pub fn is_null(self) -> bool {
                self.0.is_null()
            }

            #[inline(always)]
            pub fn is_in_place(self) -> bool {
                self.address() == MPI_IN_PLACE
            }

            /// For a `void *` whose real type the standard gives in words.
            #[inline(always)]
            pub fn cast<U>(self) -> $type<U> {
                $type(self.0.cast())
            }

            /// An element of an array that is not null.
            #[inline(always)]
            pub fn at(self, index: usize) -> Self {
                Self(self.0.wrapping_add(index))
            }

            #[inline(always)]
            pub fn check(self, name: &str) -> Result<Self> {
                if self.is_null() { Err(null(name)) } else { Ok(self) }
            }

            #[inline(always)]
            pub fn get(self, name: &str) -> Result<T>
            where
                T: Copy,
            {
                // SAFETY: the caller's word, for a pointer that is not null.
                self.check(name).map(|checked| unsafe { checked.0.read_unaligned() })
            }

            /// Tells the checker how many elements an array must have.
            #[inline(always)]
            pub fn note_length(self, name: &str, length: usize) {
                if length > 1 {
                    tercet::tool::given_array(name, self.address(), length.saturating_mul(size_of::<T>()));
                }
            }

            /// An empty array may be any pointer.
            #[inline(always)]
            pub fn slice<'call>(self, name: &str, length: usize) -> Result<&'call [T]> {
                if length == 0 {
                    return Ok(&[]);
                }
                self.note_length(name, length);
                // SAFETY: the caller's word, for a pointer that is not null.
                self.check(name).map(|checked| unsafe { slice::from_raw_parts(checked.0, length) })
            }
        }

        impl $type<c_char> {
            pub fn bytes<'call>(self, name: &str) -> Result<&'call [u8]> {
                // SAFETY: the caller's word that the string ends.
                self.check(name).map(|checked| unsafe { CStr::from_ptr(checked.0) }.to_bytes())
            }

            pub fn text<'call>(self, name: &str) -> Result<Cow<'call, str>> {
                self.bytes(name).map(String::from_utf8_lossy)
            }
        }
    };
}

readable!(In, *const T);
readable!(Out, *mut T);

impl<T> From<Out<T>> for In<T> {
    #[inline(always)]
    fn from(out: Out<T>) -> Self {
        Self(out.0)
    }
}

impl<T> Out<T> {
    #[inline(always)]
    pub fn set_if_wanted(self, value: T) {
        if !self.is_null() {
            // SAFETY: the caller's word, for a pointer that is not null.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    #[inline(always)]
    pub fn set(self, name: &str, value: T) -> Result<()> {
        self.check(name).map(|checked| checked.set_if_wanted(value))
    }

    /// Writes the first elements of an array.
    #[inline]
    pub fn fill(self, name: &str, values: impl IntoIterator<Item = T>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.check(name)?.at(index).set(name, value))
    }

    /// An empty array may be any pointer.
    #[inline(always)]
    pub fn slice_mut<'call>(self, name: &str, length: usize) -> Result<&'call mut [T]> {
        if length == 0 {
            return Ok(&mut []);
        }
        self.note_length(name, length);
        // SAFETY: the caller's word, which includes that an output overlaps no other argument.
        self.check(name).map(|checked| unsafe { slice::from_raw_parts_mut(checked.0, length) })
    }
}

impl<T: Integer> Out<T> {
    #[inline(always)]
    pub fn set_number(self, name: &str, number: impl Integer) -> Result<()> {
        let too_large = move || error!(ValueTooLarge, "{name} cannot hold {number}; use the large-count function");
        self.set(name, T::narrow(number.wide()).ok_or_else(too_large)?)
    }

    /// Writes `MPI_UNDEFINED` for a number that does not fit.
    #[inline(always)]
    pub fn set_or_undefined(self, name: &str, number: impl Integer) -> Result<()> {
        match T::narrow(number.wide()) {
            Some(number) => self.set(name, number),
            None => self.set_number(name, MPI_UNDEFINED),
        }
    }
}

impl Out<c_int> {
    #[inline(always)]
    pub fn set_flag(self, name: &str, flag: bool) -> Result<()> {
        self.set(name, flag.into())
    }
}

impl Out<c_char> {
    /// Writes as much of `text` as fits in `capacity` bytes with its terminator, and returns that length.
    pub fn set_text(self, name: &str, text: &str, capacity: impl Integer) -> Result<c_int> {
        let Some(room) = length_of(name, capacity)?.checked_sub(1) else { return Ok(0) };
        let kept = &text.as_bytes()[..text.len().min(room)];
        self.fill(name, kept.iter().map(|&byte| byte as c_char).chain([0]))?;
        Ok(kept.len() as c_int)
    }

    /// `length` holds the room on the way in, and what all of `text` needs on the way out, terminator included.
    pub fn set_sized_text(self, name: &str, text: &str, length: Out<c_int>) -> Result<()> {
        let length_name = format!("the length of {name}");
        self.set_text(name, text, length_of(&length_name, length.get(&length_name)?)?)?;
        length.set_number(&length_name, text.len() + 1)
    }
}
