//! Shared memory as anonymous files: /dev/shm does not matter, and nothing outlives its last user.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use memmap2::{MmapOptions, MmapRaw};

pub fn page_size() -> usize {
    // SAFETY: sysconf only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A sparse file in memory that only its owner may open.
#[derive(Debug)]
pub struct MemoryFile(File);

impl MemoryFile {
    pub fn create(name: &CStr) -> io::Result<Self> {
        // SAFETY: `name` is a C string.
        let descriptor = super::checked(unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(Self(file))
    }

    /// Opens the file that another process of this user holds as `descriptor`.
    pub fn open(pid: u32, descriptor: i32) -> io::Result<Self> {
        File::options().read(true).write(true).open(format!("/proc/{pid}/fd/{descriptor}")).map(Self)
    }

    pub fn duplicate(descriptor: BorrowedFd) -> io::Result<Self> {
        Ok(Self(descriptor.try_clone_to_owned()?.into()))
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// Extends the file with pages that cost nothing until they are touched.
    pub fn grow_to(&self, bytes: u64) -> io::Result<()> {
        if self.size()? >= bytes {
            return Ok(());
        }
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        super::checked(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
        // Past the limit the kernel would send SIGXFSZ before it returned this error.
        if bytes > limit.rlim_cur {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        self.0.set_len(bytes)
    }

    /// Maps a range for reading and writing; it need not start on a page.
    pub fn map(&self, offset: u64, bytes: usize) -> io::Result<MmapRaw> {
        MmapOptions::new().offset(offset).len(bytes).map_raw(&self.0)
    }

    /// Zeroes a range and gives its pages back.
    pub fn discard(&self, offset: u64, bytes: usize) -> io::Result<()> {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: fallocate takes no pointer.
        super::checked(unsafe { libc::fallocate(self.0.as_raw_fd(), mode, offset as i64, bytes as i64) }).map(drop)
    }
}

impl From<std::os::fd::OwnedFd> for MemoryFile {
    fn from(descriptor: std::os::fd::OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl From<MemoryFile> for File {
    fn from(file: MemoryFile) -> Self {
        file.0
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for MemoryFile {
    fn as_raw_fd(&self) -> i32 {
        self.0.as_raw_fd()
    }
}

/// Memory and swap together. A sparse file may be made larger, but not filled.
pub fn machine_bytes() -> u64 {
    // SAFETY: the structure holds only integers.
    let mut facts: libc::sysinfo = unsafe { std::mem::zeroed() };
    // SAFETY: `facts` is writable.
    if unsafe { libc::sysinfo(&mut facts) } != 0 {
        return u64::MAX;
    }
    (facts.totalram + facts.totalswap).saturating_mul(facts.mem_unit.into())
}
