//! Stepping through a layout run by run, from any position.

use std::ops::{ControlFlow, Range};

use smallvec::SmallVec;

use super::layout::{Layout, Strip, Visitor};

/// How many strips one walk fetches, so that its seek is shared among them.
const BATCH: usize = 8;

/// An iterator over a layout's runs, as (offset, bytes).
#[derive(Clone, Debug)]
pub struct Cursor {
    layout: Layout,
    /// The part of the packed form that is not in `batch` yet.
    unfetched: Range<usize>,
    batch: SmallVec<[Strip; BATCH]>,
    current: usize,
    /// Bytes already taken from the current strip's first run.
    taken: usize,
}

impl Visitor for SmallVec<[Strip; BATCH]> {
    #[inline]
    fn strip(&mut self, strip: Strip) -> ControlFlow<()> {
        self.push(strip);
        if self.len() == BATCH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Cursor {
    #[inline]
    pub fn new(layout: Layout) -> Self {
        Self { unfetched: 0..layout.size(), layout, batch: SmallVec::new(), current: 0, taken: 0 }
    }

    /// Goes on with this range of the packed form, as far as the layout has it.
    #[inline]
    pub fn seek(&mut self, packed: Range<usize>) {
        self.unfetched = packed.start..packed.end.min(self.layout.size());
        self.batch.clear();
        (self.current, self.taken) = (0, 0);
    }

    fn fetch(&mut self) {
        self.batch.clear();
        self.current = 0;
        if !self.unfetched.is_empty() {
            let _ = self.layout.walk(0, self.unfetched.start, self.unfetched.len(), &mut self.batch);
            self.unfetched.start += self.batch.iter().map(Strip::size).sum::<usize>();
        }
    }

    /// What is left of the current run.
    #[inline]
    pub fn peek(&mut self) -> Option<(isize, usize)> {
        if self.current == self.batch.len() {
            self.fetch();
        }
        let strip = self.batch.get(self.current)?;
        Some((strip.offset.wrapping_add(self.taken as isize), strip.bytes - self.taken))
    }

    /// Passes `bytes` of the run that [`Cursor::peek`] gave.
    #[inline]
    pub fn advance(&mut self, bytes: usize) {
        let strip = &mut self.batch[self.current];
        self.taken += bytes;
        if self.taken == strip.bytes {
            self.taken = 0;
            strip.offset = strip.offset.wrapping_add(strip.stride);
            strip.count -= 1;
            self.current += usize::from(strip.count == 0);
        }
    }

    /// Walks two layouts together until either ends: (own offset, other's offset, bytes) of each common run.
    #[inline]
    pub fn paired(mut self, mut other: Self) -> impl Iterator<Item = (isize, isize, usize)> {
        std::iter::from_fn(move || {
            let ((own, own_bytes), (others, other_bytes)) = (self.peek()?, other.peek()?);
            let bytes = own_bytes.min(other_bytes);
            self.advance(bytes);
            other.advance(bytes);
            Some((own, others, bytes))
        })
    }
}

impl Iterator for Cursor {
    type Item = (isize, usize);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let run = self.peek()?;
        self.advance(run.1);
        Some(run)
    }
}
