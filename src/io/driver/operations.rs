use crate::error::Result;
use crate::platform::disk_file::DiskFile;

/// Keeps MPI's consistency rules on one kind of file system.
pub(in crate::io) trait Driver: Sync {
    /// Must see to it that a write changes no other bytes, and that this process reads what a peer wrote for it.
    fn opened(&self, disk: &DiskFile, shares_writes: bool) -> Result<()>;

    /// With every write that has finished, on any host.
    fn size(&self, disk: &DiskFile) -> Result<usize>;

    /// Makes visible what others have flushed.
    fn refresh(&self, disk: &DiskFile) -> Result<()>;

    /// Reading a gap of this size costs about as much as another call.
    fn readable_gap(&self) -> usize;
}
