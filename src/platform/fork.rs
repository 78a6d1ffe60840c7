//! Shared memory that a forked child may write without harming its parent.

use std::os::fd::AsRawFd;
use std::sync::{Mutex, Once, PoisonError};

use memmap2::MmapRaw;

use super::memory_file::MemoryFile;

struct Range {
    address: usize,
    bytes: usize,
    descriptor: i32,
    offset: u64,
}

static RANGES: Mutex<Vec<Range>> = Mutex::new(Vec::new());

impl Range {
    fn make_private(&self) {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE);
        // SAFETY: the same bytes of the same file appear at the same addresses.
        unsafe { libc::mmap(self.address as *mut _, self.bytes, access, flags, self.descriptor, self.offset as i64) };
    }
}

extern "C" fn in_child() {
    // Waiting for a thread that the fork left behind would never end.
    if let Ok(mut ranges) = RANGES.try_lock() {
        ranges.iter().for_each(Range::make_private);
        ranges.clear();
    }
}

/// While this lives, a forked child's writes to a mapping stay in the child.
pub struct CopyOnFork(usize);

impl CopyOnFork {
    /// # Safety
    /// `mapping` shows `file` from `offset`, and both outlive the result.
    pub unsafe fn new(mapping: &MmapRaw, file: &MemoryFile, offset: u64) -> Self {
        static REGISTER: Once = Once::new();
        // SAFETY: the handler neither allocates nor blocks.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        let address = mapping.as_ptr() as usize;
        let range = Range { address, bytes: mapping.len(), descriptor: file.as_raw_fd(), offset };
        RANGES.lock().unwrap_or_else(PoisonError::into_inner).push(range);
        Self(address)
    }

    /// Turns the mapping into private memory with the same contents, which no longer needs the descriptor.
    pub fn make_private(self) {
        self.unlist().inspect(|range| range.make_private());
    }

    fn unlist(&self) -> Option<Range> {
        let mut ranges = RANGES.lock().unwrap_or_else(PoisonError::into_inner);
        let range = ranges.iter().rposition(|range| range.address == self.0).map(|index| ranges.swap_remove(index));
        if ranges.is_empty() {
            *ranges = Vec::new();
        }
        range
    }
}

impl Drop for CopyOnFork {
    fn drop(&mut self) {
        self.unlist();
    }
}
