//! The addresses that some typed data covers, and whether two such sets meet.

use std::ops::Range;

use once_cell::sync::OnceCell;

use crate::datatype::{Buffer, Cursor, Datatype};

/// Only so many are looked at, which bounds the cost of a call.
const MOST_RUNS: usize = 256;

pub struct Footprint {
    pub span: Range<usize>,
    base: usize,
    datatype: Datatype,
    bytes: usize,
    runs: OnceCell<Vec<Range<usize>>>,
}

impl Footprint {
    /// Of the first `bytes` of elements that lie at `base`.
    pub fn new(base: usize, datatype: &Datatype, bytes: usize) -> Self {
        let span = datatype.span(bytes.div_ceil(datatype.size().max(1))).unwrap_or(0..0);
        let span = base.wrapping_add_signed(span.start)..base.wrapping_add_signed(span.end);
        Self { span, base, datatype: datatype.clone(), bytes, runs: OnceCell::new() }
    }

    pub fn of(buffer: &Buffer) -> Self {
        Self::new(buffer.address().addr(), buffer.datatype(), buffer.bytes())
    }

    /// The first runs of the data, in the order of their addresses.
    pub fn runs(&self) -> &[Range<usize>] {
        self.runs.get_or_init(|| {
            let mut cursor = Cursor::new(self.datatype.layout(self.bytes.div_ceil(self.datatype.size().max(1))));
            cursor.seek(0..self.bytes);
            let starts = cursor.take(MOST_RUNS).map(|(offset, bytes)| (self.base.wrapping_add_signed(offset), bytes));
            let mut runs: Vec<_> = starts.map(|(start, bytes)| start..start.saturating_add(bytes)).collect();
            runs.sort_by_key(|run| run.start);
            runs
        })
    }

    pub fn covers_a_byte_twice(&self) -> bool {
        self.datatype.predefined().is_none() && self.runs().windows(2).any(|pair| pair[1].start < pair[0].end)
    }

    /// Some of the bytes that both cover.
    pub fn shared_with(&self, other: &Self) -> Option<Range<usize>> {
        common(&self.span, &other.span)?;
        let (mut own, mut others) = (self.runs(), other.runs());
        loop {
            let (a, b) = (own.first()?, others.first()?);
            match common(a, b) {
                None if a.end <= b.end => own = &own[1..],
                None => others = &others[1..],
                shared => return shared,
            }
        }
    }
}

fn common(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}
