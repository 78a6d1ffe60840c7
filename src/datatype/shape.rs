//! A type map's sizes and bounds, by the standard's definitions.

use super::predefined::{Kind, Predefined};

/// Every operation gives `None` when a size or an address would overflow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub size: usize,
    /// The largest count of this type whose data is one run.
    pub contiguous_up_to: usize,
    /// Where the data starts and ends; both are 0 if there is none.
    pub true_lower: isize,
    pub true_upper: isize,
    /// Provisional until [`Shape::finish`], unless marked.
    pub lower: isize,
    pub upper: isize,
    pub extent: isize,
    /// Basic elements, with a pair counted as two.
    pub elements: usize,
    pub lower_marked: bool,
    pub upper_marked: bool,
    pub splits_elements: bool,
    pub alignment: u8,
    /// The only predefined type that holds data here.
    pub basic: Option<Predefined>,
}

static PREDEFINED: [Shape; Predefined::ALL.len()] = {
    let mut shapes = [Shape::EMPTY; Predefined::ALL.len()];
    let mut index = 0;
    while index < shapes.len() {
        shapes[index] = Shape::describe(Predefined::ALL[index]);
        index += 1;
    }
    shapes
};

impl Predefined {
    /// Bytes of data, without a pair's padding.
    #[inline]
    pub fn size(self) -> usize {
        Shape::of(self).size
    }

    /// The distance between neighbours in an array.
    #[inline]
    pub fn extent(self) -> usize {
        Shape::of(self).extent as usize
    }

    /// The logarithm of its size, if that is whole and it has no gaps.
    #[inline(always)]
    pub(super) fn size_shift(self) -> Option<u8> {
        static ALL: [Option<u8>; Predefined::ALL.len()] = {
            let (mut shifts, mut index) = ([None; _], 0);
            while index < Predefined::ALL.len() {
                let size = Predefined::ALL[index].run_size();
                shifts[index] = if size.is_power_of_two() { Some(size.ilog2() as u8) } else { None };
                index += 1;
            }
            shifts
        };
        ALL[self as usize]
    }

    /// Its size, if any number of it is one run; otherwise zero.
    pub const fn run_size(self) -> usize {
        let shape = Shape::describe(self);
        if shape.contiguous_up_to == usize::MAX { shape.size } else { 0 }
    }
}

impl Shape {
    pub const EMPTY: Self = Self {
        size: 0,
        contiguous_up_to: usize::MAX,
        true_lower: 0,
        true_upper: 0,
        lower: 0,
        upper: 0,
        extent: 0,
        elements: 0,
        lower_marked: false,
        upper_marked: false,
        splits_elements: false,
        alignment: 1,
        basic: None,
    };

    #[inline(always)]
    pub fn of(predefined: Predefined) -> &'static Self {
        &PREDEFINED[predefined as usize]
    }

    /// Of a shape that [`Shape::of`] gave.
    #[inline(always)]
    pub fn name(&self) -> Predefined {
        self.basic.unwrap_or(if self.lower_marked { Predefined::Lb } else { Predefined::Ub })
    }

    const fn describe(predefined: Predefined) -> Self {
        let (size, end, alignment, elements) = match predefined.kind() {
            Kind::Integer(number) => (number.size(), number.size(), number.size(), 1),
            Kind::Real(format) => (format.size(), format.size(), format.size(), 1),
            Kind::Complex(format) => (2 * format.size(), 2 * format.size(), format.size(), 1),
            Kind::Logical(bytes) | Kind::Opaque(bytes) => (bytes as usize, bytes as usize, bytes as usize, 1),
            Kind::Byte => (1, 1, 1, 1),
            Kind::Pair(value, index) => {
                let (value, index) = (Self::describe(value).size, Self::describe(index).size);
                (value + index, value.next_multiple_of(index) + index, if value > index { value } else { index }, 2)
            }
            Kind::Marker => {
                let lower_marked = matches!(predefined, Predefined::Lb);
                return Self { lower_marked, upper_marked: !lower_marked, ..Self::EMPTY };
            }
        };
        let extent = end.next_multiple_of(alignment);
        Self {
            size,
            contiguous_up_to: if size == extent { usize::MAX } else { (size == end) as usize },
            true_upper: end as isize,
            upper: extent as isize,
            extent: extent as isize,
            elements,
            alignment: alignment as u8,
            basic: Some(predefined),
            ..Self::EMPTY
        }
    }

    /// Makes this `count` copies of itself, `stride` bytes apart.
    #[inline]
    pub fn repeat(&mut self, count: usize, stride: isize) -> Option<()> {
        let last = isize::try_from(count.saturating_sub(1)).ok()?.checked_mul(stride)?;
        self.spread(count, last.min(0), last.max(0))
    }

    /// Makes this `count` copies of itself, of which the lowest is moved by `least` bytes and the highest by `most`.
    #[inline]
    pub fn spread(&mut self, count: usize, least: isize, most: isize) -> Option<()> {
        if count == 0 {
            *self = Self::EMPTY;
            return Some(());
        }
        self.size = self.size.checked_mul(count).filter(|&size| size <= isize::MAX as usize)?;
        self.elements *= count;
        self.move_bounds(least, most)
    }

    #[inline]
    pub fn shift(&mut self, bytes: isize) -> Option<()> {
        self.move_bounds(bytes, bytes)
    }

    #[inline]
    fn move_bounds(&mut self, lower: isize, upper: isize) -> Option<()> {
        if self.size > 0 {
            self.true_lower = self.true_lower.checked_add(lower)?;
            self.true_upper = self.true_upper.checked_add(upper)?;
        }
        self.lower = self.lower.checked_add(lower)?;
        self.upper = self.upper.checked_add(upper)?;
        Some(())
    }

    #[inline]
    pub fn resize(&mut self, lower: isize, extent: isize) -> Option<()> {
        (self.lower, self.upper) = (lower, lower.checked_add(extent)?);
        (self.lower_marked, self.upper_marked) = (true, true);
        Some(())
    }

    #[inline]
    pub fn append(&mut self, next: &Self) -> Option<()> {
        if next.lower_marked {
            self.lower = if self.lower_marked { self.lower.min(next.lower) } else { next.lower };
            self.lower_marked = true;
        }
        if next.upper_marked {
            self.upper = if self.upper_marked { self.upper.max(next.upper) } else { next.upper };
            self.upper_marked = true;
        } else if !self.upper_marked && next.size > 0 {
            self.upper = if self.size > 0 { self.upper.max(next.upper) } else { next.upper };
        }
        if self.size == 0 {
            (self.true_lower, self.true_upper, self.basic) = (next.true_lower, next.true_upper, next.basic);
        } else if next.size > 0 {
            self.true_lower = self.true_lower.min(next.true_lower);
            self.true_upper = self.true_upper.max(next.true_upper);
            self.basic = self.basic.filter(|_| self.basic == next.basic);
        }
        self.size = self.size.checked_add(next.size).filter(|&size| size <= isize::MAX as usize)?;
        self.elements += next.elements;
        self.alignment = self.alignment.max(next.alignment);
        Some(())
    }

    /// Settles the bounds that no marker fixes: they enclose the parts, each with its padding, and are padded again.
    #[inline]
    pub fn finish(&mut self, one_run: bool) -> Option<()> {
        self.true_upper.checked_sub(self.true_lower)?;
        if !self.lower_marked {
            self.lower = match (self.upper_marked, self.size) {
                (true, 0) => self.upper,
                (true, _) => self.true_lower.min(self.upper),
                (false, _) => self.true_lower,
            };
        }
        if !self.upper_marked {
            let end = if self.size == 0 { self.lower } else { self.upper.max(self.lower) };
            let padding = self.lower.wrapping_sub(end) & (isize::from(self.alignment) - 1);
            self.upper = end.checked_add(padding)?;
        }
        self.extent = self.upper.checked_sub(self.lower)?;
        let dense = self.size == 0 || one_run && self.extent == self.size as isize;
        self.contiguous_up_to = if dense { usize::MAX } else { one_run.into() };
        Some(())
    }
}
