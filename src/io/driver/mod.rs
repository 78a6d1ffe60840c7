//! What differs between file systems. Each process chooses for itself: an NFS server sees as local what it exports.

mod interface;
mod local;
mod lustre;
mod nfs;

use std::path::Path;

use interface::Driver;

use super::group::each_group;
use super::options::{Flag, Mode};
use super::staging;
use crate::datatype::Strip;
use crate::error::Result;
use crate::object::Info;
use crate::platform::disk_file::{DiskFile, FileSystem};

/// Of the runs that a driver gets at once.
const LONGEST_SPAN: usize = 4 << 20;

/// An open file and the driver of its file system.
pub(super) struct Storage {
    pub disk: DiskFile,
    pub driver: &'static dyn Driver,
}

impl Drop for Storage {
    fn drop(&mut self) {
        staging::release();
    }
}

impl Storage {
    /// Only the `first` process to open the file creates it. `shares_writes` says that the file is writable here, and
    /// that another host may have it open.
    pub fn open(path: &Path, mode: Mode, info: &Info, first: bool, shares_writes: bool) -> Result<Self> {
        let creates = first && mode.has(Flag::Create) && !lustre::Lustre::create(path, info);
        let disk = DiskFile::open(path, &mode.open_options(creates, info))?;
        let driver: &dyn Driver = match disk.file_system()? {
            FileSystem::Nfs => &nfs::Nfs,
            FileSystem::Lustre => &lustre::Lustre,
            FileSystem::InPlace => &local::Local,
            FileSystem::Other => &interface::Coherent,
        };
        driver.opened(&disk, shares_writes)?;
        Ok(Self { disk, driver })
    }

    /// Writes `data` to the strips that `walk` names. Runs that lie close together go to the driver together.
    pub fn write(&self, walk: impl FnOnce(&mut dyn FnMut(Strip)), data: &[u8], is_contended: bool) -> Result<()> {
        each_group(self.driver.readable_gap(), LONGEST_SPAN, walk, |group| {
            self.driver.write(&self.disk, group, &data[group.packed.clone()], is_contended).map(|()| true)
        })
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
