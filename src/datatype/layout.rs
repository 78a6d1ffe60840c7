//! Where a type's bytes lie: nested strided loops around a run or a list, and the one walk over them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::predefined::{Kind, Predefined};
use super::shape::Shape;
use crate::error;
use crate::error::Result;

/// The places of some data's bytes, in packed order. It is as large as its constructors' arguments at most.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub(super) offset: isize,
    pub(super) size: usize,
    /// Innermost first.
    pub(super) loops: SmallVec<[Loop; 3]>,
    /// What the loops repeat; without a list, one run.
    pub(super) list: Option<Arc<List>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    pub count: usize,
    pub stride: isize,
    /// Packed bytes of one turn.
    pub unit: usize,
}

#[derive(Debug, Default)]
pub(super) struct List {
    pub blocks: Vec<Block>,
    /// Each block's own layout, or nothing when every block is a run.
    pub nested: Vec<Layout>,
    runs: usize,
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

/// What a walk feeds. It gets no empty run.
pub(super) trait Visitor {
    fn strip(&mut self, strip: Strip) -> ControlFlow<()>;

    #[inline(always)]
    fn run(&mut self, offset: isize, bytes: usize) -> ControlFlow<()> {
        self.strip(Strip { offset, bytes, count: 1, stride: 0 })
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
    /// The packed size.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes * self.count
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

    pub(super) fn of_padded_pair(pair: Predefined) -> Self {
        let Shape { size, true_upper, .. } = *Shape::of(pair);
        match pair.kind() {
            Kind::Pair(value, index) if true_upper != size as isize => {
                let index_at = true_upper - index.size() as isize;
                let blocks = vec![Block { offset: 0, end: value.size() }, Block { offset: index_at, end: size }];
                Self { list: Some(Arc::new(List::new(blocks, Vec::new()))), ..Self::run(0, size) }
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

    /// How many runs a whole walk gives.
    pub fn run_count(&self) -> usize {
        let inner = self.list.as_ref().map_or(usize::from(self.size > 0), |list| list.runs);
        self.loops.iter().fold(inner, |runs, level| runs * level.count)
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
            (0..strip.count as isize).for_each(|run| visit(strip.offset.wrapping_add(run * strip.stride), strip.bytes));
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
            if repeats_a_run && skip == 0 && bytes >= unit {
                let count = bytes / unit;
                visitor.strip(Strip { offset: at, bytes: unit, count, stride })?;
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

impl List {
    pub fn new(blocks: Vec<Block>, nested: Vec<Layout>) -> Self {
        let runs = if nested.is_empty() { blocks.len() } else { nested.iter().map(Layout::run_count).sum() };
        Self { blocks, nested, runs }
    }

    pub fn size(&self) -> usize {
        self.start_of(self.blocks.len())
    }

    #[inline]
    fn start_of(&self, block: usize) -> usize {
        block.checked_sub(1).map_or(0, |before| self.blocks[before].end)
    }

    #[inline]
    fn walk(&self, base: isize, mut position: usize, bytes: usize, visitor: &mut impl Visitor) -> ControlFlow<()> {
        let first = if position == 0 { 0 } else { self.blocks.partition_point(|block| block.end <= position) };
        let mut skip = position - self.start_of(first);
        let end = position + bytes;
        for (index, block) in (first..).zip(&self.blocks[first..]) {
            let at = base.wrapping_add(block.offset);
            let part = block.end.min(end) - position;
            match self.nested.get(index) {
                Some(layout) => layout.walk(at, skip, part, visitor)?,
                None => visitor.run(at.wrapping_add(skip as isize), part)?,
            }
            if block.end >= end {
                break;
            }
            (position, skip) = (block.end, 0);
        }
        ControlFlow::Continue(())
    }
}

/// Puts layouts one after another, and finds the simplest form of the whole.
#[derive(Default)]
pub(super) struct Joiner(List);

impl Joiner {
    pub fn push(&mut self, mut layout: Layout) -> Result<()> {
        if layout.size == 0 {
            return Ok(());
        }
        let list = &mut self.0;
        let (count, start) = (list.blocks.len(), list.size());
        let block = Block { offset: std::mem::take(&mut layout.offset), end: start + layout.size };
        let is_run = layout.contiguous().is_some();
        if is_run && count > 0 && list.nested.last().is_none_or(|last| last.contiguous().is_some()) {
            let length = start - list.start_of(count - 1);
            let last = &mut list.blocks[count - 1];
            if last.offset.wrapping_add(length as isize) == block.offset {
                last.end = block.end;
                if let Some(last) = list.nested.last_mut() {
                    last.size += layout.size;
                }
                return Ok(());
            }
        }
        let no_memory = |_| error!(NoMem, "no memory for a datatype of more than {count} blocks");
        if !is_run || !list.nested.is_empty() {
            list.nested.try_reserve(count + 1 - list.nested.len()).map_err(no_memory)?;
            for earlier in list.nested.len()..count {
                list.nested.push(Layout::run(0, list.blocks[earlier].end - list.start_of(earlier)));
            }
            list.nested.push(layout);
        }
        list.blocks.try_reserve(1).map_err(no_memory)?;
        list.blocks.push(block);
        Ok(())
    }

    pub fn finish(self) -> Layout {
        let List { blocks, mut nested, .. } = self.0;
        let (Some(first), Some(last)) = (blocks.first(), blocks.last()) else { return Layout::default() };
        let stride = blocks.get(1).map_or(0, |second| second.offset.wrapping_sub(first.offset));
        let evenly = |pair: &[Block]| {
            pair[1].offset.wrapping_sub(pair[0].offset) == stride && pair[1].end - pair[0].end == first.end
        };
        if blocks.len() == 1 || nested.is_empty() && blocks.windows(2).all(evenly) {
            let mut layout = nested.pop().unwrap_or(Layout::run(0, first.end));
            layout.shift(first.offset);
            layout.repeat(blocks.len(), stride);
            return layout;
        }
        Layout { size: last.end, list: Some(Arc::new(List::new(blocks, nested))), ..Layout::default() }
    }
}
