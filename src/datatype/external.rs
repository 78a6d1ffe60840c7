//! The portable "external32" representation: big-endian, with sizes that the standard fixes.

use std::ops::{ControlFlow, Range};

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::{Buffer, Datatype, Format, Kind, Predefined};
use crate::error::Result;
use crate::{ensure, error};

const _: () = assert!(cfg!(target_endian = "little"));

impl Predefined {
    /// Of a type that is not a pair.
    pub fn external_size(self) -> usize {
        match self {
            Self::Long | Self::UnsignedLong => 4,
            Self::Wchar => 2,
            _ => self.size(),
        }
    }

    /// The byte that widens an integer of this type whose highest byte is `top`.
    fn extension(self, top: u8) -> u8 {
        if self == Self::Long && top >= 0x80 { 0xff } else { 0 }
    }

    /// How many numbers an element holds, and their format if they are floats.
    fn numbers(self) -> (usize, Option<Format>) {
        match self.kind() {
            Kind::Real(format) => (1, Some(format)),
            Kind::Complex(format) => (2, Some(format)),
            _ => (1, None),
        }
    }
}

/// Converts in either direction, unless the elements change by more than the order of their bytes.
fn try_swap(basic: Predefined, from: &[u8], to: &mut [u8]) -> bool {
    let (numbers, format) = basic.numbers();
    macro_rules! swap {
        ($word:ty) => {
            for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
                *to = <$word>::from_le_bytes(*from).to_be_bytes();
            }
        };
    }
    match basic.size() / numbers {
        _ if basic.external_size() != basic.size() || format == Some(Format::Extended) => return false,
        1 => to.copy_from_slice(from),
        2 => swap!(u16),
        4 => swap!(u32),
        8 => swap!(u64),
        _ => return false,
    }
    true
}

/// Fails for a value that the narrower external form cannot hold.
fn to_external(basic: Predefined, native: &[u8], external: &mut [u8]) -> Result<()> {
    if try_swap(basic, native, external) {
        return Ok(());
    }
    let (numbers, format) = basic.numbers();
    let pairs = native.chunks(basic.size() / numbers).zip(external.chunks_mut(basic.external_size() / numbers));
    for (from, to) in pairs {
        if let (Some(Format::Extended), Ok(bits)) = (format, from.try_into()) {
            let value = X87DoubleExtended::from_bits(u128::from_le_bytes(bits) & Format::EXTENDED_BITS);
            to.copy_from_slice(&FloatConvert::<Quad>::convert(value, &mut false).value.to_bits().to_be_bytes());
            continue;
        }
        to.iter_mut().rev().zip(from).for_each(|(to, from)| *to = *from);
        let (kept, dropped) = from.split_at(to.len());
        if dropped.iter().any(|&byte| byte != basic.extension(to[0])) {
            let highest = i128::from(basic.extension(from[from.len() - 1]).cast_signed());
            let value = from.iter().rfold(highest, |value, &byte| value << 8 | i128::from(byte));
            let (name, bytes) = (basic.name(), kept.len());
            return Err(error!(Conversion, "an {name} is {value}, which does not fit in external32's {bytes} bytes"));
        }
    }
    Ok(())
}

/// Fails for a number beyond the range of the x87.
fn to_native(basic: Predefined, external: &[u8], native: &mut [u8]) -> Result<()> {
    if try_swap(basic, external, native) {
        return Ok(());
    }
    let (numbers, format) = basic.numbers();
    let pairs = external.chunks(basic.external_size() / numbers).zip(native.chunks_mut(basic.size() / numbers));
    for (from, to) in pairs {
        if let (Some(Format::Extended), Ok(bits)) = (format, from.try_into()) {
            let quad = Quad::from_bits(u128::from_be_bytes(bits));
            let value: X87DoubleExtended = quad.convert(&mut false).value;
            let fits = (value.is_infinite(), value.is_zero()) == (quad.is_infinite(), quad.is_zero());
            ensure!(fits, Conversion, "the data holds {quad}, which is outside the range of {}", basic.name());
            to.copy_from_slice(&value.to_bits().to_le_bytes());
            continue;
        }
        let bytes = from.iter().rev().copied().chain(std::iter::repeat(basic.extension(from[0])));
        to.iter_mut().zip(bytes).for_each(|(to, from)| *to = from);
    }
    Ok(())
}

impl Datatype {
    /// Never more than [`Datatype::size`].
    pub fn external_size(&self) -> usize {
        self.total(&Predefined::external_size)
    }
}

impl Buffer {
    /// Calls `convert(type, native offset, native bytes, external range)` for groups of like elements, while they
    /// fit in `external_bytes`. Returns the native bytes that they cover.
    fn each_group(
        &self, external_bytes: usize, mut convert: impl FnMut(Predefined, usize, &mut [u8], Range<usize>) -> Result<()>,
    ) -> Result<usize> {
        let mut block = [0; 4096];
        let (mut native_at, mut external_at) = (0, 0);
        let walk = self.datatype().each_basic(self.count(), &mut |basic, mut left| {
            while left > 0 {
                let fitting = (external_bytes - external_at) / basic.external_size();
                let count = left.min(block.len() / basic.size()).min(fitting);
                let (native, external_end) = (count * basic.size(), external_at + count * basic.external_size());
                let converted = convert(basic, native_at, &mut block[..native], external_at..external_end);
                if count == 0 || converted.is_err() {
                    return ControlFlow::Break(converted);
                }
                (native_at, external_at, left) = (native_at + native, external_end, left - count);
            }
            ControlFlow::Continue(())
        });
        walk.break_value().transpose().map(|_| native_at)
    }

    /// Converts as many basic elements as fit in `external`, and returns their native size.
    pub fn pack_external(&self, external: &mut [u8]) -> Result<usize> {
        self.each_group(external.len(), |basic, offset, native, range| {
            self.pack_into(offset, native);
            to_external(basic, native, &mut external[range])
        })
    }

    /// Converts as many basic elements as `external` holds, and returns their native size.
    pub fn unpack_external(&self, external: &[u8]) -> Result<usize> {
        self.each_group(external.len(), |basic, offset, native, range| {
            to_native(basic, &external[range], native).map(|()| self.unpack_from(offset, native))
        })
    }
}
