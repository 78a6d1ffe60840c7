//! Files on disk, with failures sorted into MPI's error classes.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::error::{Class, Error, Result};

pub struct DiskFile {
    file: fs::File,
    path: PathBuf,
    unflushed: AtomicBool,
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
    fs::remove_file(path).map_err(|cause| failure("delete", path, &cause))
}

/// Repeats a call that returns -1 and sets errno, while signals interrupt it.
fn uninterrupted(mut call: impl FnMut() -> libc::c_int) -> io::Result<()> {
    while call() == -1 {
        let cause = io::Error::last_os_error();
        if cause.kind() != ErrorKind::Interrupted {
            return Err(cause);
        }
    }
    Ok(())
}

impl DiskFile {
    pub fn open(path: &Path, options: &OpenOptions) -> Result<Self> {
        let file =
            super::standard_streams::avoiding(|| options.open(path)).and_then(|file| match file.metadata()?.is_dir() {
                true => Err(io::Error::from_raw_os_error(libc::EISDIR)),
                false => Ok(file),
            });
        let file = file.map_err(|cause| failure("open", path, &cause))?;
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self { file, path, unflushed: AtomicBool::new(false), locking: Mutex::new(()) })
    }

    /// Still right after the program changes its directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn checked<T>(&self, doing: &str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| failure(doing, &self.path, &cause))
    }

    pub fn size(&self) -> Result<usize> {
        self.checked("find the size of", self.file.metadata()).map(|metadata| metadata.len() as usize)
    }

    pub fn resize(&self, size: usize) -> Result<()> {
        self.unflushed.store(true, Relaxed);
        self.checked("resize", self.file.set_len(size as u64))
    }

    /// Reserves storage for the first `size` bytes, and grows the file if it is shorter.
    pub fn allocate(&self, size: usize) -> Result<()> {
        self.unflushed.store(true, Relaxed);
        loop {
            // SAFETY: the call takes only numbers.
            match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as libc::off_t) } {
                0 => return Ok(()),
                libc::EINVAL if size == 0 => return Ok(()),
                libc::EINTR => {}
                code => return self.checked("reserve space for", Err(io::Error::from_raw_os_error(code))),
            }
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

    /// Runs `access` while no other process writes the range, nor reads it if `writing`, under a lock of its own.
    pub fn locked<T>(&self, range: Range<usize>, writing: bool, access: impl FnOnce() -> Result<T>) -> Result<T> {
        let set_lock = |kind: libc::c_int| {
            let lock = libc::flock {
                l_type: kind as libc::c_short,
                l_whence: libc::SEEK_SET as libc::c_short,
                l_start: range.start as libc::off_t,
                l_len: range.len() as libc::off_t,
                l_pid: 0,
            };
            // SAFETY: the call only reads `lock`.
            let outcome = uninterrupted(|| unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) });
            self.checked("lock", outcome)
        };
        let _one_thread = self.locking.lock().unwrap_or_else(PoisonError::into_inner);
        set_lock(if writing { libc::F_WRLCK } else { libc::F_RDLCK })?;
        let outcome = access();
        set_lock(libc::F_UNLCK).and(outcome)
    }
}
