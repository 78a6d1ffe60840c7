//! Files on disk, with failures sorted into MPI's error classes.

use std::ffi::c_int;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use memmap2::MmapRaw;
use rustix::fs::{Advice, AtFlags, CWD, FallocateFlags, OFlags, StatxFlags};
use rustix::fs::{fadvise, fallocate, fcntl_getfl, fcntl_setfl, fstatfs, statx};
use rustix::io::{Errno, retry_on_intr};

use crate::error::{Class, Error, Result};

pub(super) const LUSTRE_MAGIC: u32 = 0x0bd0_0bd0;

#[derive(Clone, Copy)]
pub enum FileSystem {
    Nfs,
    Lustre,
    /// One of this host, where a page that has its room on the disk keeps it.
    InPlace,
    Other,
}

pub struct DiskFile {
    pub(super) file: fs::File,
    /// The same file, if `file` is for writing only: a mapping needs the right to read.
    pub(super) readable: OnceLock<Option<fs::File>>,
    /// The last part that was mapped, and its offset. Its pages stay ready for the next write there.
    pub(super) window: Mutex<Option<(usize, MmapRaw)>>,
    /// Its new pages have turned out small, and those come quicker by `write`.
    pub(super) lacks_huge_pages: AtomicBool,
    path: PathBuf,
    pub(super) unflushed: AtomicBool,
    /// The kernel's locks belong to the open file, so they do not keep this process's threads apart.
    locking: Mutex<()>,
}

#[cold]
fn failure(doing: &str, path: &Path, cause: &io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(libc::EIO) {
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::EROFS => Class::ReadOnly,
        libc::ENOSPC | libc::EFBIG => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::EBUSY | libc::ETXTBSY => Class::FileInUse,
        libc::EMFILE | libc::ENFILE | libc::ENOMEM => return Error::from_os(format_args!("{doing} {path:?}"), cause),
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {doing} {path:?}: {cause}"))
}

pub fn delete(path: &Path) -> Result<()> {
    refresh_folder(path);
    fs::remove_file(path).map_err(|cause| failure("delete", path, &cause))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An NFS client remembers which names a folder had, though another host may have changed them since.
fn refresh_folder(path: &Path) {
    _ = statx(CWD, folder_of(path), AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME);
}

/// A byte-range lock, until it is dropped.
pub struct RangeLock<'a>(&'a DiskFile, Range<usize>);

impl Drop for RangeLock<'_> {
    fn drop(&mut self) {
        _ = self.0.lock_call(libc::F_OFD_SETLK, libc::F_UNLCK, &self.1);
    }
}

impl AsFd for DiskFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl DiskFile {
    pub fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        refresh_folder(path);
        let file =
            super::standard_streams::avoiding(|| options.open(path)).and_then(|file| match file.metadata()?.is_dir() {
                true => Err(io::Error::from_raw_os_error(libc::EISDIR)),
                false => Ok(file),
            });
        let file = file.map_err(|cause| failure("open", path, &cause))?;
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self {
            file,
            readable: OnceLock::new(),
            window: Mutex::default(),
            lacks_huge_pages: AtomicBool::new(false),
            path,
            unflushed: AtomicBool::new(false),
            locking: Mutex::new(()),
        })
    }

    /// Still right after the program changes its directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn checked<T>(&self, doing: &str, outcome: std::result::Result<T, impl Into<io::Error>>) -> Result<T> {
        outcome.map_err(|cause| failure(doing, &self.path, &cause.into()))
    }

    pub fn size(&self) -> Result<usize> {
        self.checked("find the size of", self.file.metadata()).map(|metadata| metadata.len() as usize)
    }

    /// The size that a network file system's server has, whatever this host has cached.
    pub fn size_at_server(&self) -> Result<usize> {
        let status = statx(&self.file, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC, StatxFlags::SIZE);
        self.checked("find the size of", status).map(|status| status.stx_size as usize)
    }

    pub fn file_system(&self) -> Result<FileSystem> {
        const XFS_MAGIC: u32 = 0x5846_5342;
        let magic = match retry_on_intr(|| fstatfs(&self.file)) {
            // A file system in user space need not answer.
            Err(Errno::NOSYS) => return Ok(FileSystem::Other),
            outcome => self.checked("find the file system of", outcome)?.f_type as u32,
        };
        let in_place =
            [libc::EXT4_SUPER_MAGIC, libc::TMPFS_MAGIC, libc::OVERLAYFS_SUPER_MAGIC].map(|magic| magic as u32);
        Ok(match magic {
            // A device or a pipe is the host's own, wherever its name is.
            _ if !self.checked("examine", self.file.metadata())?.is_file() => FileSystem::Other,
            LUSTRE_MAGIC => FileSystem::Lustre,
            _ if magic == libc::NFS_SUPER_MAGIC as u32 => FileSystem::Nfs,
            _ if magic == XFS_MAGIC || in_place.contains(&magic) => FileSystem::InPlace,
            _ => FileSystem::Other,
        })
    }

    pub fn bypass_cache(&self) -> Result<()> {
        let changed = fcntl_getfl(&self.file).and_then(|flags| fcntl_setfl(&self.file, flags | OFlags::DIRECT));
        self.checked("bypass the cache for", changed)
    }

    pub fn drop_cache(&self) -> Result<()> {
        self.checked("drop the cache of", fadvise(&self.file, 0, None, Advice::DontNeed))
    }

    pub fn resize(&self, size: usize) -> Result<()> {
        self.unflushed.store(true, Relaxed);
        self.checked("resize", self.file.set_len(size as u64))
    }

    /// Reserves storage for the first `size` bytes of a file that has `present` bytes, and grows it if it is shorter.
    pub fn allocate(&self, present: usize, size: usize) -> Result<()> {
        static ZEROS: [u8; 1 << 16] = [0; _];
        self.unflushed.store(true, Relaxed);
        match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, size as u64)) {
            Err(_) if size == 0 => Ok(()),
            Err(Errno::OPNOTSUPP) => (present..size)
                .step_by(ZEROS.len())
                .try_for_each(|offset| self.write_at(offset, &ZEROS[..ZEROS.len().min(size - offset)])),
            outcome => self.checked("reserve space for", outcome),
        }
    }

    /// Gives fewer bytes than asked only at the end of the file.
    pub fn read_at(&self, offset: usize, into: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.file.read_at(&mut into[done..], (offset + done) as u64) {
                Ok(0) => break,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                outcome => done += self.checked("read", outcome)?,
            }
        }
        Ok(done)
    }

    pub fn write_at(&self, offset: usize, data: &[u8]) -> Result<()> {
        let outcome = self.file.write_all_at(data, offset as u64);
        self.unflushed.store(true, Relaxed);
        self.checked("write", outcome)
    }

    /// Sends what this process wrote to the storage device.
    pub fn flush(&self) -> Result<()> {
        if !self.unflushed.swap(false, Relaxed) {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            outcome => self.checked("flush", outcome),
        }
    }

    /// Returns the kind of lock that the call left in its argument.
    fn lock_call(&self, command: c_int, kind: c_int, range: &Range<usize>) -> rustix::io::Result<c_int> {
        let (l_start, l_len) = (range.start as libc::off_t, range.len() as libc::off_t);
        let mut lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        // SAFETY: the call touches only `lock`. Rustix has no locks of ranges.
        retry_on_intr(|| match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
            _ => Ok(lock.l_type.into()),
        })
    }

    pub fn try_lock(&self, range: Range<usize>) -> Option<RangeLock<'_>> {
        self.lock_call(libc::F_OFD_SETLK, libc::F_WRLCK, &range).ok().map(|_| RangeLock(self, range))
    }

    /// Whether another's lock can be seen from here.
    pub fn is_locked(&self, range: Range<usize>) -> bool {
        self.lock_call(libc::F_OFD_GETLK, libc::F_WRLCK, &range).is_ok_and(|kind| kind != libc::F_UNLCK)
    }

    /// Runs `access` while no other process writes the range, nor reads it if `writing`, under a lock of its own.
    pub fn locked<T>(&self, range: Range<usize>, writing: bool, access: impl FnOnce() -> Result<T>) -> Result<T> {
        let _one_thread = self.locking.lock().unwrap_or_else(PoisonError::into_inner);
        let kind = if writing { libc::F_WRLCK } else { libc::F_RDLCK };
        self.checked("lock", self.lock_call(libc::F_OFD_SETLKW, kind, &range))?;
        let _held = RangeLock(self, range);
        access()
    }
}
