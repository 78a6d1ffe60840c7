//! IEEE 754 arithmetic in software, for the formats that Rust lacks. It rounds to nearest, ties to even.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    Single,
    Double,
    /// The x87's 80 bits, stored in 16 bytes.
    Extended,
    Quad,
}

#[derive(Clone, Copy)]
enum Magnitude {
    Zero,
    /// `significand * 2^(exponent - TOP)`, with bit `TOP` the highest that is set.
    Finite {
        exponent: i32,
        significand: u128,
    },
    Infinite,
    NotANumber,
}

/// A number of any format, with spare bits below its significand for rounding.
#[derive(Clone, Copy)]
struct Value {
    negative: bool,
    magnitude: Magnitude,
}

/// Leaves one bit above for a carry.
const TOP: u32 = 126;
const NAN: Value = Value { negative: false, magnitude: Magnitude::NotANumber };

/// Shifts right, and sets the lowest bit if any set bit fell off.
fn shift_sticky(bits: u128, by: u32) -> u128 {
    if by >= u128::BITS { (bits != 0).into() } else { bits >> by | u128::from(bits & ((1 << by) - 1) != 0) }
}

impl Value {
    fn normalized(negative: bool, exponent: i32, significand: u128) -> Self {
        let magnitude = match significand.leading_zeros() {
            u128::BITS => Magnitude::Zero,
            0 => Magnitude::Finite { exponent: exponent + 1, significand: shift_sticky(significand, 1) },
            zeros => {
                Magnitude::Finite { exponent: exponent - (zeros as i32 - 1), significand: significand << (zeros - 1) }
            }
        };
        Self { negative, magnitude }
    }

    fn plus(self, other: Self) -> Self {
        use Magnitude::*;
        let opposite = self.negative != other.negative;
        match (self.magnitude, other.magnitude) {
            (NotANumber, _) | (_, NotANumber) => NAN,
            (Infinite, Infinite) if opposite => NAN,
            (Zero, Zero) => Self { negative: self.negative && other.negative, magnitude: Zero },
            (Infinite, _) | (_, Zero) => self,
            (_, Infinite) | (Zero, _) => other,
            (Finite { exponent, significand }, Finite { exponent: lesser_exponent, significand: lesser }) => {
                if (exponent, significand) < (lesser_exponent, lesser) {
                    return other.plus(self);
                }
                let lesser = shift_sticky(lesser, (exponent - lesser_exponent) as u32);
                let total = if opposite { significand - lesser } else { significand + lesser };
                Self::normalized(self.negative && total != 0, exponent, total)
            }
        }
    }

    fn times(self, other: Self) -> Self {
        use Magnitude::*;
        let negative = self.negative != other.negative;
        match (self.magnitude, other.magnitude) {
            (NotANumber, _) | (_, NotANumber) | (Infinite, Zero) | (Zero, Infinite) => NAN,
            (Infinite, _) | (_, Infinite) => Self { negative, magnitude: Infinite },
            (Zero, _) | (_, Zero) => Self { negative, magnitude: Zero },
            (Finite { exponent: left, significand: a }, Finite { exponent: right, significand: b }) => {
                let (low, high) = a.carrying_mul(b, 0);
                Self::normalized(negative, left + right + (u128::BITS - TOP) as i32, high | u128::from(low != 0))
            }
        }
    }

    /// Ordered like the numbers; both zeros have the same key.
    fn key(self) -> Option<(i32, i128)> {
        const ABOVE_ANY_EXPONENT: i32 = 1 << 20;
        let (scale, significand) = match self.magnitude {
            Magnitude::NotANumber => return None,
            Magnitude::Zero => (0, 0),
            Magnitude::Finite { exponent, significand } => (ABOVE_ANY_EXPONENT + exponent, significand as i128),
            Magnitude::Infinite => (i32::MAX, 0),
        };
        Some(if self.negative { (-scale, -significand) } else { (scale, significand) })
    }
}

impl Format {
    /// C's `long double`.
    pub const LONG_DOUBLE: Self = if cfg!(target_arch = "x86_64") { Self::Extended } else { Self::Quad };

    pub const fn size(self) -> usize {
        match self {
            Self::Half => 2,
            Self::Single => 4,
            Self::Double => 8,
            Self::Extended | Self::Quad => 16,
        }
    }

    /// The widths of the exponent, of the fraction, and of the stored significand (the x87 stores its leading one).
    const fn widths(self) -> (u32, u32, u32) {
        match self {
            Self::Half => (5, 10, 10),
            Self::Single => (8, 23, 23),
            Self::Double => (11, 52, 52),
            Self::Extended => (15, 63, 64),
            Self::Quad => (15, 112, 112),
        }
    }

    fn decode(self, bits: u128) -> Value {
        let (exponent_bits, fraction_bits, stored_bits) = self.widths();
        let highest = (1 << exponent_bits) - 1;
        let negative = bits >> (stored_bits + exponent_bits) & 1 == 1;
        let biased = (bits >> stored_bits) as i32 & highest;
        let fraction = bits & ((1 << fraction_bits) - 1);
        if biased == highest {
            return Value { negative, magnitude: if fraction == 0 { Magnitude::Infinite } else { NAN.magnitude } };
        }
        let significand = u128::from(biased != 0) << fraction_bits | fraction;
        Value::normalized(negative, biased.max(1) - highest / 2, significand << (TOP - fraction_bits))
    }

    fn encode(self, value: Value) -> u128 {
        let (exponent_bits, fraction_bits, stored_bits) = self.widths();
        let highest = (1 << exponent_bits) - 1;
        let one: u128 = 1 << fraction_bits;
        let (biased, significand) = match value.magnitude {
            Magnitude::Zero => (0, 0),
            Magnitude::Infinite => (highest, one),
            Magnitude::NotANumber => (highest, one | one >> 1),
            Magnitude::Finite { exponent, significand } => {
                let biased = exponent + highest / 2;
                let subnormal_by = (1 - biased).max(0) as u32;
                let with_two_spare = shift_sticky(significand, TOP - fraction_bits - 2 + subnormal_by);
                let rounded = (with_two_spare + 1 + (with_two_spare >> 2 & 1)) >> 2;
                // The leading bits say whether the result is subnormal (0), normal (1) or has carried (2).
                let leading = (rounded >> fraction_bits) as i32;
                match biased.max(1) - 1 + leading {
                    biased if biased >= highest => (highest, one),
                    biased => (biased, rounded >> (leading / 2)),
                }
            }
        };
        (u128::from(value.negative) << exponent_bits | biased as u128) << stored_bits
            | significand & ((1 << stored_bits) - 1)
    }

    pub fn sum(self, a: u128, b: u128) -> u128 {
        self.encode(self.decode(a).plus(self.decode(b)))
    }

    pub fn difference(self, a: u128, b: u128) -> u128 {
        let b = self.decode(b);
        self.encode(self.decode(a).plus(Value { negative: !b.negative, ..b }))
    }

    pub fn product(self, a: u128, b: u128) -> u128 {
        self.encode(self.decode(a).times(self.decode(b)))
    }

    pub fn compare(self, a: u128, b: u128) -> Option<Ordering> {
        Some(self.decode(a).key()?.cmp(&self.decode(b).key()?))
    }

    pub fn convert(self, bits: u128, to: Self) -> u128 {
        if self == to { bits } else { to.encode(self.decode(bits)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn awkward(random: &mut fastrand::Rng) -> f64 {
        let special = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, f64::MIN_POSITIVE];
        match random.u8(..5) {
            0 => special[random.usize(..special.len())],
            1 => f64::from_bits(random.u64(..)),
            2 => f64::from_bits(random.u64(..) >> random.u32(9..64)),
            3 => f64::from(random.i8(..)) + f64::from(random.i8(..)) * f64::EPSILON,
            _ => random.f64() - 0.5,
        }
    }

    #[test]
    fn software_agrees_with_the_processor() {
        let mut random = fastrand::Rng::with_seed(754);
        let bits = |x: f64| u128::from(if x.is_nan() { f64::NAN } else { x }.to_bits());
        for _ in 0..50_000 {
            let (a, b) = (awkward(&mut random), awkward(&mut random));
            assert_eq!(Format::Double.sum(bits(a), bits(b)), bits(a + b), "{a:e} + {b:e}");
            assert_eq!(Format::Double.difference(bits(a), bits(b)), bits(a - b), "{a:e} - {b:e}");
            assert_eq!(Format::Double.product(bits(a), bits(b)), bits(a * b), "{a:e} * {b:e}");
            assert_eq!(Format::Double.compare(bits(a), bits(b)), a.partial_cmp(&b));
            if !a.is_nan() {
                assert_eq!(Format::Double.convert(bits(a), Format::Single), (a as f32).to_bits().into());
            }
            let extended = Format::Double.convert(bits(a), Format::Extended);
            let quad = Format::Extended.convert(extended, Format::Quad);
            assert_eq!(Format::Quad.convert(quad, Format::Double), bits(a));
        }
    }

    #[test]
    fn one_and_a_half_in_every_format() {
        let from = |format| Format::Double.convert(1.5f64.to_bits().into(), format);
        assert_eq!(from(Format::Half), 0x3e00);
        assert_eq!(from(Format::Extended), 0x3fff_c000_0000_0000_0000);
        assert_eq!(from(Format::Quad), 0x3fff_8000 << 96);
    }
}
