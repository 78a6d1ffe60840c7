//! Putting layouts one after another, and finding the simplest form of the whole.

use super::layout::{Block, Layout, List, packed_size};
use crate::error;
use crate::error::Result;

/// Blocks are merged if that leaves at most one in so many. Otherwise their equal lengths are worth more.
const MERGED_SHARE: usize = 4;

#[inline]
pub(super) fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    if list.capacity() - list.len() >= more {
        return Ok(());
    }
    list.try_reserve(more).map_err(|_| error!(NoMem, "no memory for a datatype of {} blocks", list.len() + more))
}

/// Copies of `item` at `offsets`. Their total size must fit a `usize`.
pub(super) fn copies(mut item: Layout, offsets: Vec<isize>) -> Result<Layout> {
    let Some(&first) = offsets.first().filter(|_| item.size > 0) else { return Ok(Layout::default()) };
    let steps = || offsets.iter().zip(&offsets[1..]).map(|(before, offset)| offset.wrapping_sub(*before));
    let (count, stride) = (offsets.len(), steps().next().unwrap_or(0));
    if steps().all(|step| step == stride) {
        item.shift(first);
        item.repeat(count, stride);
        return Ok(item);
    }
    if let Some(start) = item.contiguous()
        && steps().filter(|&step| step != item.size as isize).nth(count / MERGED_SHARE).is_none()
    {
        return runs(count / MERGED_SHARE + 1, offsets.iter().map(|offset| (offset.wrapping_add(start), item.size)));
    }
    let size = count * item.size;
    Ok(Layout::of_list(List::Even { offsets, item }, size))
}

/// Runs that are not empty, as offset and length. At most `most` are left when those that touch are merged.
#[inline]
pub(super) fn runs(most: usize, runs: impl Iterator<Item = (isize, usize)>) -> Result<Layout> {
    let (mut blocks, mut end, mut next) = (Joiner::with_capacity(most)?.blocks, 0, 0);
    for (offset, bytes) in runs {
        end += bytes;
        match blocks.last_mut() {
            Some(last) if offset == next => last.end = end,
            _ => blocks.push(Block { offset, end }),
        }
        next = offset.wrapping_add_unsigned(bytes);
    }
    Ok(Joiner { blocks, nested: Vec::new() }.finish())
}

#[derive(Default)]
pub(super) struct Joiner {
    blocks: Vec<Block>,
    /// Each block's own layout, or nothing while every block is a run.
    nested: Vec<Layout>,
}

impl Joiner {
    pub fn with_capacity(blocks: usize) -> Result<Self> {
        let mut joiner = Self::default();
        reserve(&mut joiner.blocks, blocks).map(|()| joiner)
    }

    #[inline(always)]
    pub fn push_run(&mut self, offset: isize, bytes: usize) -> Result<()> {
        if !self.nested.is_empty() {
            return self.push(Layout::run(offset, bytes));
        }
        if bytes == 0 || self.lengthen(offset, bytes) { Ok(()) } else { self.push_block(offset, bytes) }
    }

    /// Adds a run to the last block, which is one, if it starts where that ends.
    #[inline(always)]
    fn lengthen(&mut self, offset: isize, bytes: usize) -> bool {
        let Some((last, before)) = self.blocks.split_last_mut() else { return false };
        let touches = last.offset.wrapping_add_unsigned(last.end - packed_size(before)) == offset;
        if touches {
            last.end += bytes;
        }
        touches
    }

    #[inline(always)]
    fn push_block(&mut self, offset: isize, bytes: usize) -> Result<()> {
        reserve(&mut self.blocks, 1)?;
        self.blocks.push(Block { offset, end: packed_size(&self.blocks) + bytes });
        Ok(())
    }

    pub fn push(&mut self, mut layout: Layout) -> Result<()> {
        let (offset, bytes, is_run) = (std::mem::take(&mut layout.offset), layout.size, layout.contiguous().is_some());
        let follows_run = self.nested.last().is_none_or(|last| last.contiguous().is_some());
        if bytes == 0 || is_run && follows_run && self.lengthen(offset, bytes) {
            if let Some(last) = self.nested.last_mut() {
                last.size += bytes;
            }
            return Ok(());
        }
        if !is_run || !self.nested.is_empty() {
            let (known, count) = (self.nested.len(), self.blocks.len());
            reserve(&mut self.nested, count + 1 - known)?;
            let length = |index: usize| self.blocks[index].end - packed_size(&self.blocks[..index]);
            self.nested.extend((known..count).map(|index| Layout::run(0, length(index))).chain([layout]));
        }
        self.push_block(offset, bytes)
    }

    pub fn finish(self) -> Layout {
        let Self { mut blocks, mut nested } = self;
        let (Some(&first), size) = (blocks.first(), packed_size(&blocks)) else { return Layout::default() };
        let stride = blocks.get(1).map_or(0, |second| second.offset.wrapping_sub(first.offset));
        let is_even = nested.is_empty() && blocks.windows(2).all(|pair| pair[1].end - pair[0].end == first.end);
        let is_strided = || blocks.windows(2).all(|pair| pair[1].offset.wrapping_sub(pair[0].offset) == stride);
        if blocks.len() == 1 || is_even && is_strided() {
            let mut layout = nested.pop().unwrap_or(Layout::run(0, first.end));
            layout.shift(first.offset);
            layout.repeat(blocks.len(), stride);
            return layout;
        }
        if is_even {
            let offsets = blocks.into_iter().map(|block| block.offset).collect();
            return Layout::of_list(List::Even { offsets, item: Layout::run(0, first.end) }, size);
        }
        blocks.shrink_to(2 * blocks.len());
        Layout::of_list(List::uneven(blocks, nested), size)
    }
}
