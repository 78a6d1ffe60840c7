//! File systems whose caches the kernel keeps coherent: those of one host, and Lustre, GPFS and their like.

use super::Driver;
use crate::error::Result;
use crate::platform::disk_file::DiskFile;

pub(super) struct Local;

impl Driver for Local {
    fn opened(&self, _: &DiskFile, _: bool) -> Result<()> {
        Ok(())
    }

    fn size(&self, disk: &DiskFile) -> Result<usize> {
        disk.size()
    }

    fn refresh(&self, _: &DiskFile) -> Result<()> {
        Ok(())
    }

    fn readable_gap(&self) -> usize {
        2 << 10
    }
}
