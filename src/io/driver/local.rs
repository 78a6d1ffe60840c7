//! A file system of this host, whose cached pages can be mapped and written byte by byte.
//!
//! Reading a span, changing it and writing it back would undo what another process wrote in the gaps meanwhile, unless
//! every writer of the file took locks.

use super::interface::{Coherent, Driver};
use crate::error::Result;
use crate::io::group::Group;
use crate::platform::disk_file::DiskFile;

/// What readying a mapping costs, in calls of `write`, and how much of it can be readied for the cost of one more.
const CALLS_PER_MAPPING: usize = 8;
const MAPPED_PER_CALL: usize = 2 << 10;
/// A `write` locks the whole file. From this length on, waiting for other writers costs more than a mapping.
const CONTENDED_RUN: usize = 256 << 10;

pub(super) struct Local;

impl Driver for Local {
    fn write(&self, disk: &DiskFile, group: &Group, data: &[u8], is_contended: bool) -> Result<()> {
        let (runs, span) = (group.strips.iter().map(|strip| strip.count).sum::<usize>(), group.span.clone());
        let saves_calls = group.has_gaps() && runs > CALLS_PER_MAPPING + span.len() / MAPPED_PER_CALL;
        let scatter = |into: &mut [u8]| group.within_span().for_each(|(strip, at)| strip.scatter(&data[at..], into));
        let is_stored = if saves_calls {
            // A mapping cannot make the file longer, and setting its size could make it shorter.
            disk.write_at(span.end - 1, &data[data.len() - 1..]).is_ok() && disk.store(span, scatter)
        } else if !is_contended || data.len() / runs < CONTENDED_RUN {
            false
        } else if disk.is_cached(span.clone()) {
            disk.store(span, scatter)
        } else if !group.has_gaps() {
            return disk.write_new_pages(span.start, data);
        } else {
            false
        };
        if is_stored { Ok(()) } else { Coherent::write_each(disk, group, data) }
    }
}
