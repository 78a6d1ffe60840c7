//! What differs between file systems. Each process chooses for itself: an NFS server sees as local what it exports.

mod local;
mod nfs;

use std::fs::OpenOptions;
use std::path::Path;

use local::Driver;

use crate::error::Result;
use crate::platform::disk_file::DiskFile;

/// An open file and the driver of its file system.
pub(super) struct Storage {
    pub disk: DiskFile,
    pub driver: &'static dyn Driver,
}

impl Storage {
    /// `shares_writes` says that the file is writable here, and that another host may have it open.
    pub fn open(path: &Path, options: &OpenOptions, shares_writes: bool) -> Result<Self> {
        let disk = DiskFile::open(path, options)?;
        let driver: &dyn Driver = if disk.is_on_nfs()? { &nfs::Nfs } else { &local::Local };
        driver.opened(&disk, shares_writes)?;
        Ok(Self { disk, driver })
    }

    pub fn size(&self) -> Result<usize> {
        self.driver.size(&self.disk)
    }

    /// Given a size that it has cached, an NFS client does nothing, so the size is asked for first.
    pub fn resize(&self, size: usize) -> Result<()> {
        self.size().and_then(|_| self.disk.resize(size))
    }

    pub fn allocate(&self, size: usize) -> Result<()> {
        self.disk.allocate(self.size()?, size)
    }
}
