//! Memory that the node's other processes can map.
//!
//! The heaps of a node's ranks are arenas in the job's segment, so no further descriptor changes hands. Peers keep what
//! they have mapped, so that in the steady state neither allocating nor viewing makes a system call or faults a page.

mod loans;
mod place;
mod pool;
mod views;

use std::sync::Arc;

pub use loans::Loans;
pub use place::Place;
pub use pool::Block;
pub use views::{ExposedView, View};

use crate::error::Result;
use crate::platform::memory_file::MemoryFile;
use crate::sync::{Lock, Shared};
use pool::Pool;
use views::Views;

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
    pub fn allocate(&self, bytes: usize, alignment: usize) -> Result<Block> {
        Block::allocate(&self.pool, bytes, alignment).or_else(|_| {
            self.make_room();
            Block::allocate(&self.pool, bytes, alignment)
        })
    }

    /// Where peers find this range, if it lies in the heap.
    pub fn place_of(&self, address: usize, bytes: usize) -> Option<Place> {
        self.pool.lock().place_of(address, bytes)
    }

    /// The address of a place in a live block of this heap.
    pub fn address_of(&self, place: Place) -> usize {
        self.pool.lock().address_of(place)
    }

    /// Maps a place in the heap of a process of `job`, asking for that job's `file` only if need be.
    pub fn view(&self, job: u64, place: Place, file: impl FnOnce() -> Result<Arc<MemoryFile>>) -> Result<View> {
        if let Some(view) = self.views.lock().find(job, place) {
            return Ok(view);
        }
        let file = file()?;
        let attempt = || self.views.lock().map(job, &file, place);
        attempt().or_else(|_| {
            self.make_room();
            attempt()
        })
    }

    #[cold]
    fn make_room(&self) {
        self.pool.lock().release_idle(0);
        self.views.lock().evict_unused();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.pool.lock().retire();
    }
}

#[cfg(test)]
pub(crate) mod tests;
