use crate::error::Result;
use crate::io::group::Group;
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

    /// Writes runs with at most the readable gap between them. The gaps are never written: they may be another
    /// process's to write at this moment. It `is_contended` if others are known to write the file too.
    fn write(&self, disk: &DiskFile, group: &Group, data: &[u8], _is_contended: bool) -> Result<()> {
        Coherent::write_each(disk, group, data)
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
    /// With one call for the runs that touch.
    pub fn write_each(disk: &DiskFile, group: &Group, mut data: &[u8]) -> Result<()> {
        let mut runs = group.runs().peekable();
        while let Some(mut run) = runs.next() {
            while let Some(next) = runs.next_if(|next| next.start == run.end) {
                run.end = next.end;
            }
            disk.write_at(run.start, &data[..run.len()])?;
            data = &data[run.len()..];
        }
        Ok(())
    }
}

impl Driver for Coherent {}
