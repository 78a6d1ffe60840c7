//! The part of a file that one process sees. A position counts the visible bytes before it.

use std::ops::Range;

use super::Representation;
use crate::datatype::{Datatype, Layout, Predefined};
use crate::error::Result;
use crate::{ensure, error};

#[derive(Clone)]
pub struct View {
    pub displacement: usize,
    pub etype: Datatype,
    pub filetype: Datatype,
    pub representation: Representation,
    /// The filetype as it lies in the file.
    tile: Datatype,
    /// The etype's size in the file.
    unit: usize,
}

/// The bytes of the file that one access touches: a range of the packed form of a layout of file offsets.
#[derive(Clone, Default)]
pub(super) struct Region {
    pub layout: Layout,
    pub packed: Range<usize>,
}

/// What a region looks like from afar.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outline {
    pub start: usize,
    pub end: usize,
    pub bytes: usize,
    pub runs: usize,
    /// Whether every run lies after the one before it.
    pub ascending: bool,
}

/// The first number of `range` for which `reached` holds, given that it holds from there on; or the range's end.
fn first_where(mut range: Range<usize>, reached: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        range = if reached(middle) { range.start..middle } else { middle + 1..range.end };
    }
    range.start
}

/// A view's types must not step back, and may overlap only in a file that is not written.
fn check_order(name: &str, datatype: &Datatype, writable: bool) -> Result<()> {
    let lowest = datatype.true_lower_bound();
    ensure!(lowest >= 0, Io, "{name} has data at the negative displacement {lowest}");
    let (mut earliest, mut ordered) = (0, true);
    datatype.layout(1).each_strip(0..datatype.size(), |strip| {
        let shared_bytes = if writable { 0 } else { strip.bytes as isize };
        ordered &=
            strip.offset >= earliest && (strip.count == 1 || strip.stride >= strip.bytes as isize - shared_bytes);
        earliest = strip.span().end - shared_bytes;
    });
    ensure!(ordered, Io, "{name} has displacements that decrease{}", if writable { " or overlap" } else { "" });
    Ok(())
}

impl Default for View {
    fn default() -> Self {
        let [etype, filetype, tile] = [Predefined::Byte; 3].map(Datatype::from);
        Self { displacement: 0, etype, filetype, representation: Representation::Native, tile, unit: 1 }
    }
}

impl View {
    pub(super) fn new(
        etype: Datatype, filetype: Datatype, representation: Representation, writable: bool,
    ) -> Result<Self> {
        check_order("etype", &etype, writable)?;
        check_order("filetype", &filetype, writable)?;
        let (tile, unit) = (representation.in_file(&filetype)?, representation.in_file(&etype)?.size());
        let size = tile.size();
        ensure!(size.is_multiple_of(unit), Io, "filetype has {size} bytes: no whole number of etypes of {unit}");
        Ok(Self { displacement: 0, etype, filetype, representation, tile, unit: unit.max(1) })
    }

    /// How far an access of `count` of `datatype` moves a file pointer.
    pub(super) fn bytes_in_file(&self, count: usize, datatype: &Datatype) -> Result<usize> {
        let (bytes, unit) = (self.representation.in_file(datatype)?.bytes_of(count)?, self.unit);
        ensure!(bytes.is_multiple_of(unit), Io, "the data has {bytes} bytes: no whole number of etypes of {unit}");
        Ok(bytes)
    }

    /// The position that lies `offset` etypes from another.
    pub(super) fn moved(&self, from: usize, offset: i64) -> Result<usize> {
        let position = from as i128 + i128::from(offset) * self.unit as i128;
        ensure!(position >= 0, Arg, "offset is {offset}, which leads before the start of the view");
        ensure!(position <= isize::MAX as i128, Arg, "offset is {offset}, which leads past the largest file");
        Ok(position as usize)
    }

    pub(super) fn in_etypes(&self, position: usize) -> usize {
        position / self.unit
    }

    /// The offset in the file of a position.
    pub(super) fn file_offset(&self, position: usize) -> Result<usize> {
        let region = self.region(position, 1)?;
        Ok(if region.packed.is_empty() {
            self.displacement
        } else {
            region.layout.offset_of(region.packed.start) as usize
        })
    }

    /// The position of the first etype that starts at or after the end of a file of `size` bytes.
    pub(super) fn end(&self, size: usize) -> usize {
        let visible =
            if self.tile.extent() > 0 && self.tile.size() > 0 { isize::MAX as usize } else { self.tile.size() };
        let is_past = |etypes| self.file_offset(etypes * self.unit).ok().is_none_or(|offset| offset >= size);
        first_where(0..visible / self.unit, is_past) * self.unit
    }

    /// A view without data has only empty regions.
    pub(super) fn region(&self, position: usize, bytes: usize) -> Result<Region> {
        let size = self.tile.size();
        if size == 0 || bytes == 0 {
            return Ok(Region::default());
        }
        let packed = position % size..position % size + bytes;
        let tiles = packed.end.div_ceil(size);
        let origin = self.displacement as i128 + (position / size) as i128 * self.tile.extent() as i128;
        let inside = |offset: isize| (0..=isize::MAX as i128).contains(&(origin + offset as i128));
        if self.tile.bytes_of(tiles).is_err()
            || !self.tile.span(tiles).is_some_and(|span| inside(span.start) && inside(span.end))
        {
            return Err(error!(Arg, "{bytes} bytes from byte {position} of the view lie outside any file"));
        }
        let mut layout = self.tile.layout(tiles);
        layout.shift(origin as isize);
        Ok(Region { layout, packed })
    }
}

impl Region {
    pub fn outline(&self) -> Outline {
        let mut outline = Outline { start: usize::MAX, end: 0, bytes: self.packed.len(), runs: 0, ascending: true };
        self.layout.each_strip(self.packed.clone(), |strip| {
            let (start, end) = (strip.span().start as usize, strip.span().end as usize);
            outline.ascending &= start >= outline.end && (strip.count == 1 || strip.stride >= strip.bytes as isize);
            (outline.start, outline.end) = (outline.start.min(start), outline.end.max(end));
            outline.runs += strip.count;
        });
        outline
    }

    /// The part of a packed range, whose runs ascend, that lies within these offsets of the file.
    pub fn within(&self, packed: Range<usize>, offsets: &Range<usize>) -> Range<usize> {
        let from = |offset| first_where(packed.clone(), |at| self.layout.offset_of(at) as usize >= offset);
        from(offsets.start)..from(offsets.end)
    }
}
