//! Shared memory as anonymous files: /dev/shm does not matter, and nothing outlives its last user.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode, SealFlags, SeekFrom};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::standard_streams;

/// A sparse file in memory that only its owner may open. It never shrinks, so its mappings stay valid.
#[derive(Debug)]
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn create(name: &CStr) -> io::Result<Self> {
        let file =
            standard_streams::avoiding(|| fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING))?;
        fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok(file.into())
    }

    pub fn duplicate(descriptor: BorrowedFd) -> io::Result<Self> {
        Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, 3)?.into())
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// Extends the file with pages that cost nothing until they are touched.
    pub fn grow_to(&self, bytes: u64) -> io::Result<()> {
        if self.size()? >= bytes {
            return Ok(());
        }
        // Past the limit the kernel would send SIGXFSZ before it returned this error.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| bytes > limit) {
            return Err(Errno::FBIG.into());
        }
        // Another process may have grown it further meanwhile.
        self.0.set_len(bytes).or_else(|cause| if self.size()? >= bytes { Ok(()) } else { Err(cause) })
    }

    /// Maps a range for reading and writing; it need not start on a page.
    pub fn map(&self, offset: u64, bytes: usize) -> io::Result<MmapRaw> {
        MmapOptions::new().offset(offset).len(bytes).map_raw(&self.0)
    }

    /// Zeroes a range and gives its pages back.
    pub fn discard(&self, offset: u64, bytes: usize) -> io::Result<()> {
        Ok(fs::fallocate(&self.0, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, bytes as u64)?)
    }

    /// From `offset` up to the result, the file holds only zeros.
    pub fn next_data(&self, offset: u64) -> u64 {
        fs::seek(&self.0, SeekFrom::Data(offset))
            .unwrap_or_else(|cause| if cause == Errno::NXIO { u64::MAX } else { offset })
    }

    pub fn as_file(&self) -> &File {
        &self.0
    }
}

impl From<OwnedFd> for MemoryFile {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Memory and swap together. A sparse file may be made larger, but not filled.
pub fn machine_bytes() -> u64 {
    let facts = rustix::system::sysinfo();
    (facts.totalram + facts.totalswap).saturating_mul(facts.mem_unit.into())
}
