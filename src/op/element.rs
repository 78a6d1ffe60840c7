//! The arithmetic of each basic type.

use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use crate::datatype::Format;

pub(super) trait Arithmetic: Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($($number:ty),*: $plus:ident $minus:ident $times:ident) => {$(
        impl Arithmetic for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.$minus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )*};
}

// Signed integers wrap to the same bits as unsigned ones.
arithmetic!(u8, u16, u32, u64, u128: wrapping_add wrapping_sub wrapping_mul);
arithmetic!(f32, f64: add sub mul);

macro_rules! software_float {
    ($name:ident($bits:ty) = $format:expr) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($bits);

        impl Arithmetic for $name {
            fn plus(self, other: Self) -> Self {
                Self($format.sum(self.0.into(), other.0.into()) as $bits)
            }

            fn minus(self, other: Self) -> Self {
                Self($format.difference(self.0.into(), other.0.into()) as $bits)
            }

            fn times(self, other: Self) -> Self {
                Self($format.product(self.0.into(), other.0.into()) as $bits)
            }
        }

        impl From<bool> for $name {
            fn from(truth: bool) -> Self {
                Self(Format::Single.convert(f32::from(truth).to_bits().into(), $format) as $bits)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.partial_cmp(other) == Some(Ordering::Equal)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                $format.compare(self.0.into(), other.0.into())
            }
        }
    };
}

software_float!(Half(u16) = Format::Half);
software_float!(Extended(u128) = Format::Extended);
software_float!(Quad(u128) = Format::Quad);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Arithmetic> Arithmetic for Complex<T> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0), self.1.plus(other.1))
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self(self.0.minus(other.0), self.1.minus(other.1))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0.times(other.0).minus(self.1.times(other.1)), self.0.times(other.1).plus(self.1.times(other.0)))
    }
}

/// A binary operation on `T`, as a type, so that each kernel is compiled with it inlined.
pub(super) trait Operator<T> {
    fn apply(left: T, right: T) -> T;
}

pub(super) trait Bits: BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Sized {}

impl<T: BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Bits for T {}

/// Anything but zero is true.
pub(super) trait Truth: Copy + PartialEq + From<bool> {
    #[inline(always)]
    fn is_true(self) -> bool {
        self != false.into()
    }
}

impl<T: Copy + PartialEq + From<bool>> Truth for T {}

macro_rules! operators {
    ($($name:ident: $bound:ident, |$left:ident, $right:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $bound> Operator<T> for $name {
            #[inline(always)]
            fn apply($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

operators! {
    Sum: Arithmetic, |a, b| a.plus(b);
    Prod: Arithmetic, |a, b| a.times(b);
    Min: PartialOrd, |a, b| if a < b { a } else { b };
    Max: PartialOrd, |a, b| if a > b { a } else { b };
    Band: Bits, |a, b| a & b;
    Bor: Bits, |a, b| a | b;
    Bxor: Bits, |a, b| a ^ b;
    Land: Truth, |a, b| (a.is_true() & b.is_true()).into();
    Lor: Truth, |a, b| (a.is_true() | b.is_true()).into();
    Lxor: Truth, |a, b| (a.is_true() ^ b.is_true()).into();
}
