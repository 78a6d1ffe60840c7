//! A type signature, boiled down to a few words.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::datatype::{Buffer, Datatype, Predefined};

const MIXED: u64 = u64::MAX;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Signature {
    pub bytes: u64,
    /// The one basic type's place in `Predefined::ALL`, or `MIXED`.
    pub basic: u64,
    pub hash: u64,
}

impl Signature {
    pub fn of(buffer: &Buffer) -> Self {
        Self::of_first(buffer.bytes(), buffer.datatype())
    }

    /// The signature of the first `bytes` of as many elements as that takes.
    pub fn of_first(bytes: usize, datatype: &Datatype) -> Self {
        let (mut hasher, mut left, mut runs) = (DefaultHasher::new(), bytes, 0);
        let mut run = (Predefined::Byte, 0);
        _ = datatype.each_basic(bytes.div_ceil(datatype.size().max(1)), &mut |basic, count| {
            if left == 0 {
                return ControlFlow::Break(());
            }
            if runs == 0 || basic != run.0 {
                (run.0 as u8, run.1).hash(&mut hasher);
                (run, runs) = ((basic, 0), runs + 1);
            }
            let taken = left.min(count * basic.size());
            (run.1, left) = (run.1 + taken, left - taken);
            ControlFlow::Continue(())
        });
        (run.0 as u8, run.1).hash(&mut hasher);
        Self { bytes: bytes as u64, basic: if runs > 1 { MIXED } else { run.0 as u64 }, hash: hasher.finish() }
    }

    fn basic(self) -> Option<Predefined> {
        Predefined::ALL.get(self.basic as usize).copied()
    }

    /// Packed data matches any type, and so by custom do plain bytes.
    pub fn matches(self, other: Self) -> bool {
        let is_untyped = |signature: Self| matches!(signature.basic(), Some(Predefined::Byte | Predefined::Packed));
        self.bytes == other.bytes && (self == other || is_untyped(self) || is_untyped(other))
    }

    pub fn type_name(self) -> &'static str {
        self.basic().map_or("mixed types", Predefined::name)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.basic().map(|basic| basic.size() as u64) {
            _ if self.bytes == 0 => write!(formatter, "nothing"),
            Some(size) if self.bytes.is_multiple_of(size) => {
                write!(formatter, "{} {}", self.bytes / size, self.type_name())
            }
            _ => write!(formatter, "{} bytes of {}", self.bytes, self.type_name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Predefined::*;

    fn first(bytes: usize, basic: Predefined) -> Signature {
        Signature::of_first(bytes, &basic.into())
    }

    #[test]
    fn only_the_sequence_of_basic_types_counts() {
        let triple = Signature::of_first(24, &Datatype::from(Int).repeated(3).unwrap());
        assert!(
            triple.matches(first(24, Int)) && triple.matches(first(24, TwoInt)) && triple.matches(first(24, Packed))
        );
        assert!(
            !triple.matches(first(24, Float))
                && !triple.matches(first(20, Int))
                && !triple.matches(first(24, FloatInt))
        );
        assert!(first(8, DoubleInt).matches(first(8, Double)) && first(0, Int).matches(first(0, Double)));
        assert_eq!(
            [triple, first(12, DoubleInt)].map(|each| each.to_string()),
            ["6 MPI_INT", "12 bytes of mixed types"]
        );
    }
}
