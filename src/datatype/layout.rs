//! Where a type's bytes lie: nested strided loops around a run or a list, and the one walk over them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::predefined::{Kind, Predefined};
use super::shape::Shape;

/// The places of some data's bytes, in packed order. It is as large as its constructors' arguments at most.
#[derive(Debug, Default)]
pub struct Layout {
    pub(super) offset: isize,
    pub(super) size: usize,
    /// Innermost first.
    pub(super) loops: SmallVec<[Loop; 3]>,
    /// What the loops repeat; without a list, one run.
    pub(super) list: Option<Arc<List>>,
}

/// A small vector's own `clone` goes element by element.
impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { loops: SmallVec::from_slice(&self.loops), list: self.list.clone(), ..*self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    pub count: usize,
    pub stride: isize,
    /// Packed bytes of one turn.
    pub unit: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub offset: isize,
    /// Packed bytes up to and including this block.
    pub end: usize,
}

/// `count` runs of `bytes` each, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strip {
    pub offset: isize,
    pub bytes: usize,
    pub count: usize,
    pub stride: isize,
}

/// What one turn of a loop, or one entry of an even list, places.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    layout: &'a Layout,
    /// The inner ones of the layout's.
    loops: &'a [Loop],
    pub bytes: usize,
}

impl Record<'_> {
    pub fn run_count(&self) -> usize {
        let inner = self.layout.list.as_ref().map_or(usize::from(self.bytes > 0), |list| list.run_count());
        self.loops.iter().fold(inner, |runs, level| runs * level.count)
    }

    #[inline]
    pub fn walk(&self, at: isize, visitor: &mut impl Visitor) -> ControlFlow<()> {
        match (self.loops, &self.layout.list) {
            ([], None) => visitor.run(at, self.bytes),
            _ => self.layout.walk_loops(self.loops, at, 0, self.bytes, visitor),
        }
    }
}

/// What a walk feeds. It gets no empty run.
pub(super) trait Visitor {
    fn strip(&mut self, strip: Strip) -> ControlFlow<()>;

    #[inline(always)]
    fn run(&mut self, offset: isize, bytes: usize) -> ControlFlow<()> {
        self.strip(Strip::run(offset, bytes))
    }

    /// Takes `count` records at once, or returns false to get them run by run.
    #[inline(always)]
    fn strided(&mut self, _: Record, _first: isize, _count: usize, _stride: isize) -> bool {
        false
    }

    /// The same for records at `offsets` from `base`.
    #[inline(always)]
    fn listed(&mut self, _: Record, _base: isize, _offsets: &[isize]) -> bool {
        false
    }
}

impl<F: FnMut(Strip)> Visitor for F {
    #[inline]
    fn strip(&mut self, strip: Strip) -> ControlFlow<()> {
        self(strip);
        ControlFlow::Continue(())
    }
}

impl Strip {
    #[inline(always)]
    pub fn run(offset: isize, bytes: usize) -> Self {
        Self { offset, bytes, count: 1, stride: 0 }
    }

    /// The packed size.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes * self.count
    }

    /// Where each run starts.
    #[inline]
    pub fn offsets(self) -> impl Iterator<Item = isize> {
        (0..self.count as isize).map(move |run| self.offset.wrapping_add(run.wrapping_mul(self.stride)))
    }

    /// The offsets that enclose the runs.
    #[inline]
    pub fn span(&self) -> Range<isize> {
        let last = self.stride * (self.count as isize - 1);
        self.offset + last.min(0)..self.offset + last.max(0) + self.bytes as isize
    }
}

impl Layout {
    #[inline]
    pub fn run(offset: isize, bytes: usize) -> Self {
        Self { offset, size: bytes, loops: SmallVec::new(), list: None }
    }

    pub(super) fn of_list(list: List, size: usize) -> Self {
        Self { list: Some(Arc::new(list)), ..Self::run(0, size) }
    }

    pub(super) fn of_padded_pair(pair: Predefined) -> Self {
        let Shape { size, true_upper, .. } = *Shape::of(pair);
        match pair.kind() {
            Kind::Pair(value, index) if true_upper != size as isize => {
                let index_at = true_upper - index.size() as isize;
                let blocks = vec![Block { offset: 0, end: value.size() }, Block { offset: index_at, end: size }];
                Self::of_list(List::uneven(blocks, Vec::new()), size)
            }
            _ => Self::run(0, size),
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The offset of the data, if it is one run.
    #[inline]
    pub fn contiguous(&self) -> Option<isize> {
        (self.loops.is_empty() && self.list.is_none()).then_some(self.offset)
    }

    /// All of the data, if it is one loop of runs.
    #[inline(always)]
    pub(super) fn strip(&self) -> Option<Strip> {
        let (&[Loop { count, stride, unit }], None) = (&self.loops[..], &self.list) else { return None };
        Some(Strip { offset: self.offset, bytes: unit, count, stride })
    }

    /// How many runs a whole walk gives.
    pub fn run_count(&self) -> usize {
        Record { layout: self, loops: &self.loops, bytes: self.size }.run_count()
    }

    #[inline]
    pub fn shift(&mut self, bytes: isize) {
        self.offset = self.offset.wrapping_add(bytes);
    }

    /// Makes this `count` copies of itself, `stride` bytes apart. The total size must fit a `usize`.
    #[inline(always)]
    pub fn repeat(&mut self, count: usize, stride: isize) {
        if count == 1 {
            return;
        }
        let unit = self.size;
        self.size *= count;
        if self.size == 0 {
            *self = Self::default();
            return;
        }
        match self.loops.last_mut() {
            Some(outer) if outer.stride.checked_mul(outer.count as isize) == Some(stride) => outer.count *= count,
            None if self.list.is_none() && stride == unit as isize => {}
            _ => self.loops.push(Loop { count, stride, unit }),
        }
    }

    /// Visits a range of the packed form in order.
    pub fn each_strip(&self, packed: Range<usize>, mut visit: impl FnMut(Strip)) {
        let _ = self.walk(0, packed.start, packed.len(), &mut visit);
    }

    /// The offset of one byte of the packed form.
    pub fn offset_of(&self, position: usize) -> isize {
        let mut offset = 0;
        self.each_strip(position..position + 1, |strip| offset = strip.offset);
        offset
    }

    /// Gives `visit` the offset and length of each run of the first `bytes`. Quicker than a cursor.
    #[inline]
    pub fn for_each_run(&self, bytes: usize, mut visit: impl FnMut(isize, usize)) {
        let _ = self.walk(0, 0, bytes.min(self.size), &mut |strip: Strip| {
            strip.offsets().for_each(|offset| visit(offset, strip.bytes));
        });
    }

    /// Visits `bytes` of the packed form, from `skip` on.
    #[inline]
    pub(super) fn walk(&self, base: isize, skip: usize, bytes: usize, visitor: &mut impl Visitor) -> ControlFlow<()> {
        debug_assert!(skip + bytes <= self.size);
        if bytes == 0 {
            return ControlFlow::Continue(());
        }
        self.walk_loops(&self.loops, base.wrapping_add(self.offset), skip, bytes, visitor)
    }

    fn walk_loops(
        &self, loops: &[Loop], mut at: isize, mut skip: usize, mut bytes: usize, visitor: &mut impl Visitor,
    ) -> ControlFlow<()> {
        let Some((&Loop { stride, unit, .. }, inner)) = loops.split_last() else {
            return match &self.list {
                Some(list) => list.walk(at, skip, bytes, visitor),
                None => visitor.run(at.wrapping_add(skip as isize), bytes),
            };
        };
        if skip > 0 {
            at = at.wrapping_add(stride.wrapping_mul((skip / unit) as isize));
            skip %= unit;
        }
        let repeats_a_run = inner.is_empty() && self.list.is_none();
        while bytes > 0 {
            if skip == 0 && bytes >= unit {
                let (count, record) = (bytes / unit, Record { layout: self, loops: inner, bytes: unit });
                let strip = Strip { offset: at, bytes: unit, count, stride };
                if repeats_a_run {
                    visitor.strip(strip)?;
                } else if !visitor.strided(record, at, count, stride) {
                    strip.offsets().try_for_each(|at| record.walk(at, visitor))?;
                }
                at = at.wrapping_add(stride.wrapping_mul(count as isize));
                bytes -= count * unit;
            } else {
                let part = bytes.min(unit - skip);
                self.walk_loops(inner, at, skip, part, visitor)?;
                at = at.wrapping_add(stride);
                bytes -= part;
                skip = 0;
            }
        }
        ControlFlow::Continue(())
    }
}

/// What the loops repeat.
#[derive(Debug)]
pub(super) enum List {
    /// Copies of one layout.
    Even { offsets: Vec<isize>, item: Layout },
    /// `nested` has each block's own layout, or nothing when every block is a run.
    Uneven { blocks: Vec<Block>, nested: Vec<Layout>, runs: usize },
}

impl List {
    pub fn uneven(blocks: Vec<Block>, nested: Vec<Layout>) -> Self {
        let runs = if nested.is_empty() { blocks.len() } else { nested.iter().map(Layout::run_count).sum() };
        Self::Uneven { blocks, nested, runs }
    }

    fn run_count(&self) -> usize {
        match self {
            Self::Even { offsets, item } => offsets.len() * item.run_count(),
            Self::Uneven { runs, .. } => *runs,
        }
    }

    fn walk(&self, base: isize, skip: usize, bytes: usize, visitor: &mut impl Visitor) -> ControlFlow<()> {
        match self {
            Self::Even { offsets, item } => walk_even(offsets, item, base, skip, bytes, visitor),
            Self::Uneven { blocks, nested, .. } => walk_uneven(blocks, nested, base, skip, bytes, visitor),
        }
    }
}

#[inline]
fn walk_even(
    offsets: &[isize], item: &Layout, base: isize, skip: usize, mut bytes: usize, visitor: &mut impl Visitor,
) -> ControlFlow<()> {
    let (mut index, mut skip, unit) = (skip / item.size, skip % item.size, item.size);
    let (origin, record) = (base.wrapping_add(item.offset), Record { layout: item, loops: &item.loops, bytes: unit });
    while bytes > 0 {
        if skip == 0 && bytes >= unit {
            let whole = &offsets[index..][..bytes / unit];
            if !visitor.listed(record, origin, whole) {
                whole.iter().try_for_each(|&offset| record.walk(origin.wrapping_add(offset), visitor))?;
            }
            (index, bytes) = (index + whole.len(), bytes % unit);
        } else {
            let part = bytes.min(unit - skip);
            item.walk(base.wrapping_add(offsets[index]), skip, part, visitor)?;
            (index, bytes, skip) = (index + 1, bytes - part, 0);
        }
    }
    ControlFlow::Continue(())
}

#[inline]
fn walk_uneven(
    blocks: &[Block], nested: &[Layout], base: isize, mut position: usize, bytes: usize, visitor: &mut impl Visitor,
) -> ControlFlow<()> {
    let end = position + bytes;
    let mut index = if position == 0 { 0 } else { blocks.partition_point(|block| block.end <= position) };
    while position < end {
        let (block, skip) = (blocks[index], position - packed_size(&blocks[..index]));
        let (at, part) = (base.wrapping_add(block.offset), block.end.min(end) - position);
        match nested.get(index) {
            Some(layout) => layout.walk(at, skip, part, visitor)?,
            None => visitor.run(at.wrapping_add(skip as isize), part)?,
        }
        (index, position) = (index + 1, block.end);
        if nested.is_empty() {
            for whole in blocks[index..].iter().take_while(|block| block.end <= end) {
                visitor.run(base.wrapping_add(whole.offset), whole.end - position)?;
                (index, position) = (index + 1, whole.end);
            }
        }
    }
    ControlFlow::Continue(())
}

#[inline]
pub(super) fn packed_size(blocks: &[Block]) -> usize {
    blocks.last().map_or(0, |last| last.end)
}
