//! Vectors of 64-bit values in several layouts, and two operations on them.

use std::cell::Cell;

use crate::datatype::{Buffer, Datatype, Predefined, Recipe};
use crate::op::{Builtin, Reduction};

/// What memory holds where nothing has been written.
pub const UNTOUCHED: u64 = 0x5a5a_5a5a_5a5a_5a5a;

#[derive(Clone, Copy, Debug)]
pub enum Spacing {
    Dense,
    /// Every other word, after one word's displacement.
    Gapped,
    /// A negative extent.
    Backwards,
}

impl Spacing {
    pub fn random(random: &mut fastrand::Rng) -> Self {
        [Self::Dense, Self::Dense, Self::Dense, Self::Gapped, Self::Backwards][random.usize(..5)]
    }

    fn datatype(self) -> Datatype {
        let word = Datatype::from(Predefined::Uint64T);
        let (displacement, extent) = match self {
            Self::Dense => return word,
            Self::Gapped => (8, 16),
            Self::Backwards => (0, -8),
        };
        let displaced = Recipe::Struct { lengths: vec![1], displacements: vec![displacement], of: vec![word] };
        Datatype::new(Recipe::Resized { lower_bound: 0, extent, of: Datatype::new(displaced).unwrap() }).unwrap()
    }
}

pub struct Vector {
    words: Vec<Cell<u64>>,
    count: usize,
    spacing: Spacing,
}

impl Vector {
    pub fn new(values: Vec<u64>, spacing: Spacing) -> Self {
        let count = values.len();
        let vector = Self { words: vec![Cell::new(UNTOUCHED); 2 * count + 2], count, spacing };
        values.into_iter().enumerate().for_each(|(index, value)| vector.words[vector.place(index)].set(value));
        vector
    }

    fn place(&self, index: usize) -> usize {
        match self.spacing {
            Spacing::Dense => 1 + index,
            Spacing::Gapped => 2 + 2 * index,
            Spacing::Backwards => self.count - index,
        }
    }

    pub fn buffer(&self) -> Buffer {
        let origin = if matches!(self.spacing, Spacing::Backwards) { self.count } else { 1 };
        // SAFETY: all places lie within `words`, and tests keep a vector until its collective has ended.
        unsafe { Buffer::new(self.words.as_ptr().add(origin) as *mut u8, self.count, self.spacing.datatype()) }
    }

    /// The gaps and both ends count too.
    pub fn holds(&self, values: Vec<u64>) -> bool {
        self.words == Self::new(values, self.spacing).words
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Sum,
    /// Composes the maps `x -> a x + b` that the halves of a value stand for, and so does not commute.
    Compose,
}

impl Operation {
    pub fn apply(self, left: u64, right: u64) -> u64 {
        let halves = |value: u64| ((value >> 32) as u32 | 1, value as u32);
        let ((a, b), (c, d)) = (halves(left), halves(right));
        match self {
            Self::Sum => left.wrapping_add(right),
            Self::Compose => u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b)),
        }
    }

    pub fn reduction(self) -> Reduction {
        let by_element = move |input: &Buffer, inout: &Buffer| {
            let (datatype, count) = (input.datatype(), input.count() as isize);
            for offset in (0..count).map(|index| datatype.true_lower_bound() + index * datatype.extent()) {
                let [left, right] = [input, inout].map(|buffer| buffer.address().wrapping_offset(offset).cast::<u64>());
                // SAFETY: both are elements of their buffers, which have to be aligned.
                unsafe { *right = self.apply(*left, *right) }
            }
        };
        match self {
            Self::Sum => Reduction::builtin(Builtin::Sum, &Predefined::Uint64T.into()).unwrap(),
            Self::Compose => Reduction::user(by_element, false),
        }
    }
}
