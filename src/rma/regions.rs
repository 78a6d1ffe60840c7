//! The memory attached to a dynamic window, listed in shared memory so that origins check their own accesses.

use std::cell::UnsafeCell;
use std::slice;

use super::spin::SpinLock;
use crate::error::Result;
use crate::memory::{Block, Heap, MemoryKind, Place, View};
use crate::{ensure, error};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Region {
    pub start: usize,
    pub end: usize,
    pub kind: MemoryKind,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Listing {
    table: Place,
    /// In the owner's address space.
    address: usize,
    count: usize,
}

/// Where a member's sorted table of regions is.
#[derive(Default)]
#[repr(C)]
pub struct Directory {
    /// Guards the listing and the table.
    lock: SpinLock,
    listing: UnsafeCell<Option<Listing>>,
}

impl Directory {
    /// For another process, which maps the table with `view`.
    pub fn consult<T>(&self, view: impl FnOnce(Place) -> Result<View>, read: impl FnOnce(&[Region]) -> T) -> Result<T> {
        let _guard = self.lock.lock(|| ());
        // SAFETY: the lock is held, and the owner changes or moves the listing and its table only under the lock.
        unsafe {
            let Some(Listing { table, count, .. }) = *self.listing.get() else { return Ok(read(&[])) };
            view(table).map(|view| read(slice::from_raw_parts(view.address() as *const Region, count)))
        }
    }

    /// For any thread of the owner.
    pub fn consult_own<T>(&self, read: impl FnOnce(&[Region]) -> T) -> T {
        let _guard = self.lock.lock(|| ());
        // SAFETY: as in `consult`.
        read(unsafe {
            (*self.listing.get()).map_or(&[], |own| slice::from_raw_parts(own.address as *const Region, own.count))
        })
    }
}

pub fn containing(regions: &[Region], address: usize) -> Option<Region> {
    regions
        .get(regions.partition_point(|region| region.end <= address))
        .filter(|region| region.start <= address)
        .copied()
}

/// Whether regions that follow each other without a gap hold the whole range.
pub fn cover(regions: &[Region], mut start: usize, end: usize) -> bool {
    while start < end {
        let Some(region) = containing(regions, start) else { return false };
        start = region.end;
    }
    true
}

/// The owner's side of a directory.
#[derive(Default)]
pub struct Attachments {
    regions: Vec<Region>,
    /// The bases of regions of no bytes, which no origin needs to know.
    empty: Vec<usize>,
    table: Option<Block>,
    capacity: usize,
}

impl Attachments {
    pub fn attach(&mut self, heap: &Heap, directory: &Directory, start: usize, bytes: usize) -> Result<()> {
        if bytes == 0 {
            self.empty.push(start);
            return Ok(());
        }
        let end = start.checked_add(bytes).ok_or_else(|| error!(Size, "size is {bytes}, past the last address"))?;
        let index = self.regions.partition_point(|region| region.end <= start);
        let overlaps = self.regions.get(index).is_some_and(|next| next.start < end);
        ensure!(!overlaps, RmaAttach, "the {bytes} bytes at base {start:#x} overlap memory that is already attached");
        let mut outgrown = None;
        if self.regions.len() == self.capacity {
            let capacity = (2 * self.capacity).max(8);
            outgrown = self.table.replace(heap.allocate(capacity * size_of::<Region>(), align_of::<Region>())?);
            self.capacity = capacity;
        }
        self.regions.insert(index, Region { start, end, kind: heap.kind_of(start, bytes) });
        self.publish(directory, if outgrown.is_some() { 0 } else { index });
        Ok(())
    }

    pub fn detach(&mut self, directory: &Directory, start: usize) -> Result<()> {
        if let Some(index) = self.empty.iter().position(|&base| base == start) {
            self.empty.swap_remove(index);
            return Ok(());
        }
        let found = self.regions.binary_search_by_key(&start, |region| region.start);
        let index = found.map_err(|_| error!(Base, "base is {start:#x}, which is not attached to the window"))?;
        self.regions.remove(index);
        self.publish(directory, index);
        Ok(())
    }

    fn publish(&self, directory: &Directory, first_changed: usize) {
        let Some(table) = &self.table else { return };
        let changed = &self.regions[first_changed..];
        let _guard = directory.lock.lock(|| ());
        // SAFETY: the lock is held, and the table has room for all regions.
        unsafe {
            (table.address() as *mut Region)
                .add(first_changed)
                .copy_from_nonoverlapping(changed.as_ptr(), changed.len());
            *directory.listing.get() =
                Some(Listing { table: table.place(), address: table.address(), count: self.regions.len() });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn origins_see_exactly_what_is_attached() {
        let (heap, directory, mut own) = (crate::memory::tests::heap(), Directory::default(), Attachments::default());
        let mut random = fastrand::Rng::with_seed(3);
        let mut base_of = [None; 300];
        for _ in 0..3000 {
            let start = random.usize(..290);
            let end = start + random.usize(1..10);
            if random.u8(..3) == 0 {
                assert_eq!(own.detach(&directory, start).is_ok(), base_of[start] == Some(start));
                base_of.iter_mut().filter(|base| **base == Some(start)).for_each(|base| *base = None);
            } else {
                let vacant = base_of[start..end].iter().all(Option::is_none);
                assert_eq!(own.attach(&heap, &directory, start, end - start).is_ok(), vacant);
                if vacant {
                    base_of[start..end].fill(Some(start));
                }
            }
            let covered = directory.consult_own(|all| cover(all, start, end));
            assert_eq!(covered, base_of[start..end].iter().all(Option::is_some));
        }
    }
}
