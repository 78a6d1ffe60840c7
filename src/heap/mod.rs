//! Memory that the node's other processes can map.
//!
//! Each process has one sparse file, cut into arenas. Peers map an arena when they first need it and keep it, so
//! that in the steady state neither allocating nor viewing makes a system call or faults a page.

mod loans;
mod pool;
mod views;

pub use loans::Loans;
pub use pool::Block;
pub use views::View;

use crate::error::Result;
use crate::sync::{Lock, Shared};
use pool::Pool;
use views::Views;

/// Arenas start and end on multiples of this.
const GRANULE: usize = 256 << 10;
/// How much memory is kept for reuse after it was freed.
const IDLE_BUDGET: usize = 8 << 20;

/// Tells another process where to find an address of this one's heap.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Place {
    arena: ArenaName,
    offset: usize,
}

/// Always means the same bytes of the same file, so a mapping kept under it never goes stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
struct ArenaName {
    /// Tells apart the files that one process had under the same descriptor.
    file_serial: u32,
    descriptor: i32,
    first_granule: u32,
    granules: u32,
}

impl ArenaName {
    fn file_offset(&self) -> u64 {
        u64::from(self.first_granule) * GRANULE as u64
    }

    fn bytes(&self) -> usize {
        self.granules as usize * GRANULE
    }
}

impl Place {
    /// The default place is nowhere.
    pub fn is_somewhere(&self) -> bool {
        self.arena.granules != 0
    }

    pub fn to_bytes(self) -> [u8; size_of::<Self>()] {
        // SAFETY: it is made of integers, with no padding.
        unsafe { std::mem::transmute(self) }
    }

    /// Nowhere, unless they are as many as `to_bytes` gives.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        // SAFETY: as in `to_bytes`.
        bytes
            .try_into()
            .map_or(Self::default(), |bytes| unsafe { std::mem::transmute::<[u8; size_of::<Self>()], Self>(bytes) })
    }

    pub fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// Another process: the number by which this one knows it, which is never reused, and its process id, which may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub number: u32,
    pub pid: u32,
}

#[derive(Default)]
pub struct Heap {
    pool: Shared<Lock<Pool>>,
    views: Lock<Views>,
}

impl Heap {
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

    /// Maps a place in the heap of a process that is still running.
    pub fn view(&self, owner: Owner, place: Place) -> Result<View> {
        let attempt = || self.views.lock().view(owner, place);
        attempt().or_else(|_| {
            self.make_room();
            attempt()
        })
    }

    #[cold]
    fn make_room(&self) {
        self.pool.lock().release_idle(0);
        self.views.lock().drop_unused();
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.pool.lock().retire();
    }
}

#[cfg(test)]
mod tests;
