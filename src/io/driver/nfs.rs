//! NFS, whose clients write back whole cached pages and trust cached sizes.
//!
//! Direct I/O goes to the server byte for byte, at any alignment. Unlike a lock around each access, it takes one round
//! trip, and works on a mount without locks.

use super::interface::Driver;
use crate::error::Result;
use crate::platform::disk_file::DiskFile;

pub(super) struct Nfs;

impl Driver for Nfs {
    fn opened(&self, disk: &DiskFile, shares_writes: bool) -> Result<()> {
        if shares_writes { disk.bypass_cache() } else { self.size(disk).map(drop) }
    }

    fn size(&self, disk: &DiskFile) -> Result<usize> {
        disk.size_at_server()
    }

    /// The server's time stamps may be too coarse to show a change, so the pages go in any case.
    fn refresh(&self, disk: &DiskFile) -> Result<()> {
        self.size(disk).and_then(|_| disk.drop_cache())
    }

    fn readable_gap(&self) -> usize {
        64 << 10
    }

    fn long_access(&self) -> usize {
        1
    }
}
