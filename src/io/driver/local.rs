//! File systems whose caches the kernel keeps coherent: those of one host, and Lustre, GPFS and their like.

use crate::error::Result;
use crate::platform::disk_file::DiskFile;

/// Keeps MPI's consistency rules on one kind of file system. The defaults serve a coherent one.
pub(in crate::io) trait Driver: Sync {
    /// Must see to it that a write changes no other bytes, and that this process reads what a peer wrote for it.
    fn opened(&self, _: &DiskFile, _shares_writes: bool) -> Result<()> {
        Ok(())
    }

    /// With every write that has finished, on any host.
    fn size(&self, disk: &DiskFile) -> Result<usize> {
        disk.size()
    }

    /// Makes visible what others have flushed.
    fn refresh(&self, _: &DiskFile) -> Result<()> {
        Ok(())
    }

    /// Reading a gap of this size costs about as much as another call.
    fn readable_gap(&self) -> usize {
        2 << 10
    }
}

pub(super) struct Local;

impl Driver for Local {}
