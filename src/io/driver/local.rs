//! A file system of this host, whose cached pages can be mapped and written byte by byte.
//!
//! Reading a span, changing it and writing it back would undo what another process wrote in the gaps meanwhile, unless
//! every writer of the file took locks.

use super::interface::{Coherent, Driver};
use crate::error::Result;
use crate::platform::disk_file::DiskFile;

/// What making a mapping costs, in calls of `write`, and how much of it can be mapped for the cost of one more.
const CALLS_PER_MAPPING: usize = 8;
const MAPPED_PER_CALL: usize = 2 << 10;

pub(super) struct Local;

impl Driver for Local {
    fn write_runs(&self, disk: &DiskFile, runs: &[(usize, &[u8])]) -> Result<()> {
        let pays = runs.len() > CALLS_PER_MAPPING
            && runs.len() - CALLS_PER_MAPPING > (runs[runs.len() - 1].0 - runs[0].0) / MAPPED_PER_CALL;
        if pays && disk.store(runs) { Ok(()) } else { Coherent::write_each(disk, runs) }
    }
}
