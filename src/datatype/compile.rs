//! From a constructor's arguments to the type's shape and layout.

use super::Predefined;
use super::join::{self, Joiner};
use super::layout::Layout;
use super::recipe::{Constructor, Distributed, Distribution, Lengths, Order, Slice, Unit};
use super::shape::Shape;
use crate::error::Result;
use crate::{ensure, error};

/// A datatype that another is made of.
pub(super) trait Ingredient: From<Predefined> {
    fn shape(&self) -> &Shape;
    fn element_layout(&self) -> Layout;
}

/// A type map. It is built where it stays: copying so large a value just after writing it stalls the processor.
#[derive(Clone, Debug)]
pub(super) struct Map {
    pub shape: Shape,
    pub layout: Layout,
}

#[inline]
fn fits<T>(value: Option<T>) -> Result<T> {
    value.ok_or_else(|| error!(Arg, "the datatype's size or bounds do not fit in 63 bits"))
}

#[inline]
fn times(count: usize, bytes: isize) -> Result<isize> {
    fits(isize::try_from(count).ok().and_then(|count| count.checked_mul(bytes)))
}

impl Map {
    #[inline(always)]
    pub fn empty() -> Self {
        Self { shape: Shape::EMPTY, layout: Layout::run(0, 0) }
    }

    /// Makes an empty map that of `datatype`.
    #[inline]
    fn take_on(&mut self, datatype: &impl Ingredient) -> &mut Self {
        self.shape = *datatype.shape();
        match self.shape.contiguous_up_to {
            0 => self.layout = datatype.element_layout(),
            _ => (self.layout.offset, self.layout.size) = (self.shape.true_lower, self.shape.size),
        }
        self
    }

    #[inline(always)]
    fn repeat(&mut self, count: usize, stride: isize) -> Result<&mut Self> {
        fits(self.shape.repeat(count, stride))?;
        self.layout.repeat(count, stride);
        Ok(self)
    }

    #[inline]
    fn shift(&mut self, bytes: isize) -> Result<&mut Self> {
        fits(self.shape.shift(bytes))?;
        self.layout.shift(bytes);
        Ok(self)
    }

    #[inline]
    fn resize(&mut self, lower: isize, extent: isize) -> Result<()> {
        fits(self.shape.resize(lower, extent))
    }

    /// Puts `length` of a type after the blocks before. The caller has seen to it that their sizes do not overflow.
    #[inline(always)]
    fn push_block(joiner: &mut Joiner, of: &impl Ingredient, length: usize, displacement: isize) -> Result<()> {
        let shape = of.shape();
        if length <= shape.contiguous_up_to {
            return joiner.push_run(displacement.wrapping_add(shape.true_lower), length * shape.size);
        }
        let mut layout = of.element_layout();
        layout.repeat(length, shape.extent);
        layout.shift(displacement);
        joiner.push(layout)
    }

    /// Makes an empty map that of blocks of one length. Their `displacements` count in `scale` bytes.
    fn place_even(&mut self, of: &impl Ingredient, length: usize, displacements: &[isize], scale: isize) -> Result<()> {
        let Some(&first) = displacements.first() else { return Ok(()) };
        self.take_on(of).repeat(length, of.shape().extent)?;
        let (mut offsets, mut least, mut most) = (Vec::new(), first, first);
        join::reserve(&mut offsets, displacements.len())?;
        offsets.extend(displacements.iter().map(|&displacement| {
            (least, most) = (least.min(displacement), most.max(displacement));
            displacement.wrapping_mul(scale)
        }));
        let (least, most) = (fits(least.checked_mul(scale))?, fits(most.checked_mul(scale))?);
        fits(self.shape.spread(offsets.len(), least.min(most), least.max(most)))?;
        self.layout = join::copies(std::mem::take(&mut self.layout), offsets)?;
        Ok(())
    }

    /// The same for blocks of any lengths.
    fn place(&mut self, of: &impl Ingredient, lengths: &[usize], displacements: &[isize], scale: isize) -> Result<()> {
        let blocks = || lengths.iter().zip(displacements).filter(|&(&length, _)| length > 0);
        let (mut count, mut least, mut most, extent) = (0usize, isize::MAX, isize::MIN, of.shape().extent);
        fits(blocks().try_for_each(|(&length, displacement)| {
            let first = displacement.checked_mul(scale)?;
            let last = first.checked_add(isize::try_from(length - 1).ok()?.checked_mul(extent)?)?;
            let (lower, upper) = if extent < 0 { (last, first) } else { (first, last) };
            (least, most, count) = (least.min(lower), most.max(upper), count.checked_add(length)?);
            Some(())
        }))?;
        self.shape = *of.shape();
        fits(self.shape.spread(count, least, most))?;
        if let Shape { contiguous_up_to: usize::MAX, size: size @ 1.., true_lower, .. } = *of.shape() {
            let run = |(length, displacement): (&usize, &isize)| (displacement * scale + true_lower, length * size);
            return join::runs(lengths.len(), blocks().map(run)).map(|layout| self.layout = layout);
        }
        let mut joiner = Joiner::with_capacity(lengths.len())?;
        blocks()
            .try_for_each(|(&length, displacement)| Self::push_block(&mut joiner, of, length, displacement * scale))?;
        self.layout = joiner.finish();
        Ok(())
    }

    /// The same for blocks of any types.
    fn place_fields(&mut self, of: &[impl Ingredient], lengths: &[usize], displacements: &[isize]) -> Result<()> {
        let mut joiner = Joiner::with_capacity(of.len())?;
        for ((of, &length), &displacement) in of.iter().zip(lengths).zip(displacements) {
            let mut field = *of.shape();
            fits(field.repeat(length, field.extent).and_then(|()| field.shift(displacement)))?;
            fits(self.shape.append(&field))?;
            Self::push_block(&mut joiner, of, length, displacement)?;
        }
        self.layout = joiner.finish();
        Ok(())
    }

    fn joined(parts: [Self; 2]) -> Result<Self> {
        let (mut shape, mut joiner) = (Shape::EMPTY, Joiner::default());
        for part in parts {
            fits(shape.append(&part.shape))?;
            joiner.push(part.layout)?;
        }
        Ok(Self { shape, layout: joiner.finish() })
    }

    #[inline]
    fn select_slice(&mut self, dimensions: &[Slice], order: Order, mut stride: isize) -> Result<()> {
        for index in fastest_first(dimensions.len(), order) {
            let Slice { size, subsize, start } = dimensions[index];
            ensure!(
                subsize <= size && start <= size - subsize,
                Arg,
                "dimension {index} has size {size}, too small for subsize {subsize} from start {start}"
            );
            self.repeat(subsize, stride)?.shift(times(start, stride)?)?;
            stride = times(size, stride)?;
        }
        self.resize(0, stride)
    }

    fn select_share(&mut self, rank: usize, dimensions: &[Distributed], order: Order, mut stride: isize) -> Result<()> {
        for index in fastest_first(dimensions.len(), order) {
            let Distributed { size, processes, .. } = dimensions[index];
            // The process grid is in C order whatever the array's order is.
            let later: usize = dimensions[index + 1..].iter().map(|dimension| dimension.processes).product();
            let block = block_size(index, &dimensions[index])?;
            let cycle = block.saturating_mul(processes);
            let first = block.saturating_mul(rank / later % processes).min(size);
            let (mut whole_blocks, mut rest) = ((size - first) / cycle, (size - first) % cycle);
            if rest >= block {
                (whole_blocks, rest) = (whole_blocks + 1, 0);
            }
            let (mut body, mut tail) = (self.clone(), self.clone());
            let step = times(cycle.min(size), stride)?;
            body.repeat(block.min(size), stride)?.repeat(whole_blocks, step)?;
            tail.repeat(rest, stride)?.shift(times(whole_blocks, step)?)?;
            *self = Self::joined([body, tail])?;
            self.shift(times(first, stride)?)?;
            stride = times(size, stride)?;
        }
        self.resize(0, stride)
    }
}

#[inline]
fn fastest_first(dimensions: usize, order: Order) -> impl Iterator<Item = usize> {
    (0..dimensions).map(move |index| if order == Order::C { dimensions - 1 - index } else { index })
}

fn block_size(index: usize, dimension: &Distributed) -> Result<usize> {
    let &Distributed { size, distribution, argument, processes } = dimension;
    let block = match (distribution, argument) {
        (Distribution::None, _) => size,
        (Distribution::Block, None) => size.div_ceil(processes),
        (Distribution::Cyclic, None) => 1,
        (_, Some(argument)) => {
            ensure!(argument > 0, Arg, "array_of_dargs[{index}] is {argument}, but must be positive");
            argument as usize
        }
    };
    ensure!(
        distribution != Distribution::Block || block.saturating_mul(processes) >= size,
        Arg,
        "array_of_dargs[{index}] is {block}, but {processes} such blocks do not cover {size} elements"
    );
    Ok(block.max(1))
}

fn check_grid(size: usize, rank: usize, dimensions: &[Distributed]) -> Result<()> {
    ensure!(rank < size, Arg, "rank is {rank}, but size is {size}");
    let grid = dimensions.iter().fold(1usize, |grid, dimension| grid.saturating_mul(dimension.processes));
    ensure!(grid == size, Arg, "array_of_psizes makes a grid of {grid} processes, but size is {size}");
    Ok(())
}

/// `map` starts empty.
pub(super) fn compile<T: Ingredient>(recipe: &Constructor<T>, map: &mut Map) -> Result<()> {
    let in_bytes = |distance: isize, unit: Unit, of: &T| match unit {
        Unit::Bytes => Ok(distance),
        Unit::Extents => fits(distance.checked_mul(of.shape().extent)),
    };
    match recipe {
        Constructor::Dup(of) => _ = map.take_on(of),
        Constructor::Contiguous { count, of } => {
            map.take_on(of).repeat(*count, of.shape().extent)?;
        }
        Constructor::Vector { count, length, stride, unit, of } => {
            map.take_on(of).repeat(*length, of.shape().extent)?.repeat(*count, in_bytes(*stride, *unit, of)?)?;
        }
        Constructor::Indexed { lengths, displacements, unit, of } => {
            let scale = in_bytes(1, *unit, of)?;
            match lengths {
                Lengths::Same(length) => map.place_even(of, *length, displacements, scale)?,
                Lengths::Each(all) => match all.first() {
                    Some(first) if all.iter().all(|length| length == first) => {
                        map.place_even(of, *first, displacements, scale)?
                    }
                    _ => map.place(of, all, displacements, scale)?,
                },
            }
        }
        Constructor::Struct { lengths, displacements, of } => map.place_fields(of, lengths, displacements)?,
        Constructor::Subarray { dimensions, order, of } => {
            map.take_on(of).select_slice(dimensions, *order, of.shape().extent)?;
        }
        Constructor::Darray { size, rank, dimensions, order, of } => {
            check_grid(*size, *rank, dimensions)?;
            map.take_on(of).select_share(*rank, dimensions, *order, of.shape().extent)?;
        }
        Constructor::Resized { lower_bound, extent, of } => {
            map.take_on(of).resize(*lower_bound, *extent)?;
        }
        Constructor::Fortran(kind) => {
            let selected = kind.selected().ok_or_else(|| error!(Arg, "Fortran has no kind for {kind:?}"))?;
            map.take_on(&T::from(selected));
        }
    }
    fits(map.shape.finish(map.layout.contiguous().is_some()))
}
