//! Floats of 16 bytes, for which Rust has no type.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Sub;

use rustc_apfloat::{Float, ieee};

use super::element::Arithmetic;

/// The bits of one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Wide<F>(u128, PhantomData<F>);

pub(super) type Extended = Wide<ieee::X87DoubleExtended>;
pub(super) type Quad = Wide<ieee::Quad>;

/// A format's operations, which are in software unless the processor has them.
pub(super) trait Operations: Float {
    /// The x87's padding may hold anything.
    fn value(bits: u128) -> Self {
        Self::from_bits(bits & u128::MAX >> (128 - Self::BITS))
    }

    fn sum(left: u128, right: u128) -> u128 {
        (Self::value(left) + Self::value(right)).value.to_bits()
    }

    fn difference(left: u128, right: u128) -> u128 {
        (Self::value(left) - Self::value(right)).value.to_bits()
    }

    fn product(left: u128, right: u128) -> u128 {
        (Self::value(left) * Self::value(right)).value.to_bits()
    }

    fn order(left: u128, right: u128) -> Option<Ordering> {
        Self::value(left).partial_cmp(&Self::value(right))
    }
}

impl Operations for ieee::Quad {}

#[cfg(not(target_arch = "x86_64"))]
impl Operations for ieee::X87DoubleExtended {}

#[cfg(target_arch = "x86_64")]
mod x87 {
    use std::cmp::Ordering;
    use std::mem::MaybeUninit;

    /// Runs the `instructions` with `top` above `below` on the x87's stack, which they leave empty.
    macro_rules! on_stack {
        ($below:ident, $top:ident, [$($instruction:literal),*], $($operands:tt)*) => {
            std::arch::asm!(
                "fld tbyte ptr [{below}]", "fld tbyte ptr [{top}]", $($instruction,)*
                below = in(reg) &raw const $below, top = in(reg) &raw const $top, $($operands)*,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        };
    }

    #[repr(C)]
    struct Stored {
        significand: u64,
        sign_and_exponent: u16,
    }

    macro_rules! arithmetic {
        ($($name:ident: $instruction:literal;)*) => {$(
            #[inline(always)]
            fn $name(left: u128, right: u128) -> u128 {
                let mut stored = MaybeUninit::<Stored>::uninit();
                // SAFETY: it reads ten bytes of each operand, and writes both fields.
                let Stored { significand, sign_and_exponent } = unsafe {
                    on_stack!(left, right, [$instruction, "fstp tbyte ptr [{to}]"], to = in(reg) stored.as_mut_ptr());
                    stored.assume_init()
                };
                u128::from(sign_and_exponent) << 64 | u128::from(significand)
            }
        )*};
    }

    impl super::Operations for rustc_apfloat::ieee::X87DoubleExtended {
        arithmetic! {
            sum: "faddp st(1), st";
            difference: "fsubp st(1), st";
            product: "fmulp st(1), st";
        }

        #[inline(always)]
        fn order(left: u128, right: u128) -> Option<Ordering> {
            let (is_above, is_below, is_unordered): (u8, u8, u8);
            // SAFETY: it reads ten bytes of each operand.
            unsafe {
                on_stack!(
                    right, left, ["fucomip st, st(1)", "fstp st(0)", "seta {a}", "setb {b}", "setp {p}"],
                    a = out(reg_byte) is_above, b = out(reg_byte) is_below, p = out(reg_byte) is_unordered
                );
            }
            (is_unordered == 0).then(|| is_above.cmp(&is_below))
        }
    }
}

impl<F: Operations> From<u8> for Wide<F> {
    fn from(number: u8) -> Self {
        Self(F::from_u128(number.into()).value.to_bits(), PhantomData)
    }
}

impl<F: Operations> Arithmetic for Wide<F> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(F::sum(self.0, other.0), PhantomData)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(F::product(self.0, other.0), PhantomData)
    }
}

impl<F: Operations> Sub for Wide<F> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(F::difference(self.0, other.0), PhantomData)
    }
}

impl<F: Operations> PartialEq for Wide<F> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl<F: Operations> PartialOrd for Wide<F> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        F::order(self.0, other.0)
    }
}

#[cfg(test)]
mod tests {
    use rustc_apfloat::ieee::X87DoubleExtended as X87;

    use super::*;

    #[test]
    fn the_processor_agrees_with_the_software() {
        let mut random = fastrand::Rng::with_seed(3);
        let special = [X87::ZERO, -X87::ZERO, X87::INFINITY, -X87::INFINITY, X87::NAN, X87::SMALLEST, X87::largest()];
        let mut pick = || match special.get(random.usize(..32)) {
            Some(&value) => value,
            None => X87::from_i128(random.i128(..)).value.scalbn(random.i32(-200..0)),
        };
        for (a, b) in (0..5000).map(|_| (pick(), pick())) {
            let [left, right] = [a, b].map(|value| value.to_bits() | 0xabcd << 100);
            let results = [X87::sum, X87::difference, X87::product].map(|operation| operation(left, right));
            for (bits, expected) in results.into_iter().zip([a + b, a - b, a * b].map(|rounded| rounded.value)) {
                assert!(bits == expected.to_bits() || expected.is_nan() && X87::from_bits(bits).is_nan(), "{a}, {b}");
            }
            assert_eq!(X87::order(left, right), a.partial_cmp(&b), "{a}, {b}");
        }
    }
}
