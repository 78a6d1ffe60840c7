//! The arithmetic of each basic type.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use half::f16;
use rustc_apfloat::{Float, StatusAnd, ieee};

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

/// The bits of a float of 16 bytes, for which Rust has no type.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Wide<F>(u128, PhantomData<F>);

pub(super) type Extended = Wide<ieee::X87DoubleExtended>;
pub(super) type Quad = Wide<ieee::Quad>;

impl<F: Float> Wide<F> {
    fn of(rounded: StatusAnd<F>) -> Self {
        Self(rounded.value.to_bits(), PhantomData)
    }

    /// The x87's padding may hold anything.
    fn value(self) -> F {
        F::from_bits(self.0 & u128::MAX >> (128 - F::BITS))
    }
}

impl<F: Float> From<u8> for Wide<F> {
    fn from(number: u8) -> Self {
        Self::of(F::from_u128(number.into()))
    }
}

impl<F: Float> Arithmetic for Wide<F> {
    fn plus(self, other: Self) -> Self {
        Self::of(self.value() + other.value())
    }

    fn times(self, other: Self) -> Self {
        Self::of(self.value() * other.value())
    }
}

impl<F: Float> Sub for Wide<F> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::of(self.value() - other.value())
    }
}

impl<F: Float> PartialEq for Wide<F> {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl<F: Float> PartialOrd for Wide<F> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.value().partial_cmp(&other.value())
    }
}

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
