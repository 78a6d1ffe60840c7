use crate::error::Result;
use crate::io::options::Striping;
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

    /// Writes runs, each an offset and its data, that ascend with at most the readable gap between them.
    /// The gaps are never written: they may be another process's to write at this moment.
    fn write_runs(&self, disk: &DiskFile, runs: &[(usize, &[u8])]) -> Result<()> {
        Coherent::write_each(disk, runs)
    }

    /// From this size on, an access takes much longer than handing it to another thread.
    fn long_access(&self) -> usize {
        512 << 10
    }

    fn striping(&self, _: &DiskFile) -> Option<Striping> {
        None
    }
}

/// Any file system whose caches the kernel keeps coherent, such as GPFS.
pub(super) struct Coherent;

impl Coherent {
    pub fn write_each(disk: &DiskFile, runs: &[(usize, &[u8])]) -> Result<()> {
        runs.iter().try_for_each(|&(offset, data)| disk.write_at(offset, data))
    }
}

impl Driver for Coherent {}
