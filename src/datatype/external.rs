//! The portable "external32" representation: big-endian, with sizes that the standard fixes.

use std::ops::ControlFlow;

use super::{Buffer, Datatype, Format, Kind, Predefined};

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

    /// How many numbers an element holds, and their format if they are floats.
    fn numbers(self) -> (usize, Option<Format>) {
        match self.kind() {
            Kind::Real(format) => (1, Some(format)),
            Kind::Complex(format) => (2, Some(format)),
            _ => (1, None),
        }
    }
}

fn to_external(basic: Predefined, native: &[u8], external: &mut [u8]) {
    let (numbers, format) = basic.numbers();
    let pairs = native.chunks(basic.size() / numbers).zip(external.chunks_mut(basic.external_size() / numbers));
    for (from, to) in pairs {
        match (format, from.try_into()) {
            (Some(Format::Extended), Ok(bits)) => {
                to.copy_from_slice(&Format::Extended.convert(u128::from_le_bytes(bits), Format::Quad).to_be_bytes());
            }
            _ => to.iter_mut().rev().zip(from).for_each(|(to, from)| *to = *from),
        }
    }
}

fn to_native(basic: Predefined, external: &[u8], native: &mut [u8]) {
    let (numbers, format) = basic.numbers();
    let pairs = external.chunks(basic.external_size() / numbers).zip(native.chunks_mut(basic.size() / numbers));
    for (from, to) in pairs {
        match (format, from.try_into()) {
            (Some(Format::Extended), Ok(bits)) => {
                to.copy_from_slice(&Format::Quad.convert(u128::from_be_bytes(bits), Format::Extended).to_le_bytes());
            }
            _ => {
                let extension = if basic == Predefined::Long && from[0] >= 0x80 { 0xff } else { 0 };
                let bytes = from.iter().rev().copied().chain(std::iter::repeat(extension));
                to.iter_mut().zip(bytes).for_each(|(to, from)| *to = from);
            }
        }
    }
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
        &self, external_bytes: usize, mut convert: impl FnMut(Predefined, usize, &mut [u8], std::ops::Range<usize>),
    ) -> usize {
        let mut block = [0; 4096];
        let (mut native_at, mut external_at) = (0, 0);
        let _ = self.datatype().each_basic(self.count(), &mut |basic, mut left| {
            while left > 0 {
                let room = (external_bytes - external_at) / basic.external_size();
                let count = left.min(block.len() / basic.size()).min(room);
                if count == 0 {
                    return ControlFlow::Break(());
                }
                let external_end = external_at + count * basic.external_size();
                convert(basic, native_at, &mut block[..count * basic.size()], external_at..external_end);
                (native_at, external_at, left) = (native_at + count * basic.size(), external_end, left - count);
            }
            ControlFlow::Continue(())
        });
        native_at
    }

    /// Converts as many basic elements as fit in `external`, and returns their native size.
    pub fn pack_external(&self, external: &mut [u8]) -> usize {
        self.each_group(external.len(), |basic, offset, native, range| {
            self.pack_into(offset, native);
            to_external(basic, native, &mut external[range]);
        })
    }

    /// Converts as many basic elements as `external` holds, and returns their native size.
    pub fn unpack_external(&self, external: &[u8]) -> usize {
        self.each_group(external.len(), |basic, offset, native, range| {
            to_native(basic, &external[range], native);
            self.unpack_from(offset, native);
        })
    }
}
