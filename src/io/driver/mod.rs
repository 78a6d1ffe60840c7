//! What differs between file systems. Each process chooses for itself: an NFS server sees as local what it exports.

mod interface;
mod local;
mod lustre;
mod nfs;

use std::path::Path;

use interface::Driver;

use super::options::{Flag, Mode};
use crate::error::Result;
use crate::object::Info;
use crate::platform::disk_file::{DiskFile, FileSystem};

/// The most runs, and the longest span of them, that a driver gets at once.
const MOST_RUNS: usize = 1 << 14;
const LONGEST_SPAN: usize = 4 << 20;

/// An open file and the driver of its file system.
pub(super) struct Storage {
    pub disk: DiskFile,
    pub driver: &'static dyn Driver,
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

    /// Writes runs, each an offset and its data. Those that lie close together go to the driver together.
    pub fn write_runs<'a>(&self, runs: impl Iterator<Item = (usize, &'a [u8])>) -> Result<()> {
        let (mut group, gap) = (smallvec::SmallVec::<[(usize, &[u8]); 8]>::new(), self.driver.readable_gap());
        let (mut start, mut end) = (0, 0);
        for (offset, data) in runs {
            let is_close = offset.wrapping_sub(end) <= gap && offset + data.len() - start <= LONGEST_SPAN;
            if group.is_empty() || !is_close || group.len() == MOST_RUNS {
                self.driver.write_runs(&self.disk, &group)?;
                group.clear();
                start = offset;
            }
            group.push((offset, data));
            end = offset + data.len();
        }
        self.driver.write_runs(&self.disk, &group)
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
