//! The arithmetic of each basic type.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use half::f16;

pub(super) trait Arithmetic: Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! arithmetic {
    ($($number:ty),*: $plus:ident $times:ident) => {$(
        impl Arithmetic for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    )*};
}

// Signed integers wrap to the same bits as unsigned ones.
arithmetic!(u8, u16, u32, u64, u128: wrapping_add wrapping_mul);
arithmetic!(f16, f32, f64: add mul);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Arithmetic + Sub<Output = T>> Arithmetic for Complex<T> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0), self.1.plus(other.1))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0.times(other.0) - self.1.times(other.1), self.0.times(other.1).plus(self.1.times(other.0)))
    }
}

/// A binary operation on `T`, as a type, so that each kernel is compiled with it inlined.
pub(super) trait Operator<T> {
    fn apply(left: T, right: T) -> T;
}

pub(super) trait Bits: BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Sized {}

impl<T: BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>> Bits for T {}

/// Anything but zero is true.
pub(super) trait Truth: Copy + PartialEq + From<u8> {
    #[inline(always)]
    fn is_true(self) -> bool {
        self != 0.into()
    }
}

impl<T: Copy + PartialEq + From<u8>> Truth for T {}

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
    Land: Truth, |a, b| u8::from(a.is_true() & b.is_true()).into();
    Lor: Truth, |a, b| u8::from(a.is_true() | b.is_true()).into();
    Lxor: Truth, |a, b| u8::from(a.is_true() ^ b.is_true()).into();
}
