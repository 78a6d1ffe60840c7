//! The heaps of a node's ranks are arenas in the job's segment, so no further descriptor changes hands. Peers keep what
//! they have mapped, so that in the steady state neither allocating nor viewing makes a system call or faults a page.

use std::sync::Arc;

use super::kind::MemoryKind;
use super::place::Place;
use super::pool::{Block, Pool};
use super::views::{View, Views};
use crate::error::Result;
use crate::platform::memory_file::MemoryFile;
use crate::sync::{Lock, Shared};

pub struct Heap {
    pool: Shared<Lock<Pool>>,
    views: Lock<Views>,
}

impl Heap {
    /// The node's `ranks` share out what `file` has after its first `used` bytes.
    pub fn new(file: Arc<MemoryFile>, used: u64, ranks: usize) -> Self {
        Self { pool: Shared::new(Lock::new(Pool::new(file, used))), views: Lock::new(Views::new(ranks)) }
    }

    /// Memory with any contents, aligned to `alignment` (a power of two) and at least to a cache line.
    #[inline]
    pub fn allocate(&self, bytes: usize, alignment: usize) -> Result<Block> {
        self.evicting(
            #[inline(always)]
            || Block::allocate(&self.pool, bytes, alignment),
        )
    }

    pub fn kind_of(&self, address: usize, bytes: usize) -> MemoryKind {
        self.pool.lock().place_of(address, bytes).map_or(MemoryKind::Host, MemoryKind::SharedHeap)
    }

    /// Maps a place in the heap of a process of `job`, asking for that job's `file` only if need be.
    pub fn view(&self, job: u64, place: Place, file: impl FnOnce() -> Result<Arc<MemoryFile>>) -> Result<View> {
        if let Some(view) = self.views.lock().find(job, place) {
            return Ok(view);
        }
        let file = file()?;
        self.evicting(|| self.views.lock().map(job, &file, place))
    }

    #[inline(always)]
    fn evicting<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        attempt().or_else(|_| {
            std::hint::cold_path();
            self.pool.lock().release_idle(0);
            self.views.lock().evict_unused();
            attempt()
        })
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.pool.lock().retire();
    }
}
