//! The memory attached to a dynamic window, listed in shared memory so that origins check their own accesses.

use std::cell::UnsafeCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::slice;

use rustc_hash::FxHashMap;

use super::on_device::exposed_kind;
use super::spin::SpinLock;
use crate::error::Result;
use crate::memory::{Block, Heap, MemoryKind, Place, View};
use crate::{ensure, error};

/// A table's regions form a treap: a search tree by address, and a heap by a hash of it. Entry 0 holds no region,
/// and has the root as its lower child.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Region {
    pub start: usize,
    pub end: usize,
    pub kind: MemoryKind,
    /// The entries of the lower and the higher child, or 0.
    children: [u32; 2],
}

/// An entry, and which of its children.
type Child = (usize, usize);

const ROOT: Child = (0, 0);

fn child(table: &[Region], (entry, side): Child) -> usize {
    table[entry].children[side] as usize
}

fn adopt(table: &mut [Region], (entry, side): Child, child: usize) {
    table[entry].children[side] = child as u32;
}

fn priority(region: &Region) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(region.start)
}

/// Follows the way to `address` until it ends, or `stops` at a region.
#[inline]
fn descend(table: &[Region], address: usize, stops: impl Fn(&Region) -> bool) -> Child {
    let mut link = ROOT;
    loop {
        match child(table, link) {
            entry if entry == 0 || stops(&table[entry]) => return link,
            entry => link = (entry, usize::from(table[entry].start < address)),
        }
    }
}

fn overlapping(table: &[Region], start: usize, end: usize) -> Option<Region> {
    table.first()?;
    let entry = child(table, descend(table, start, |region| region.start < end && start < region.end));
    (entry != 0).then(|| table[entry])
}

/// Puts a childless entry where its priority belongs, and splits what was there between its children.
fn insert(table: &mut [Region], new: usize) {
    let (start, own) = (table[new].start, priority(&table[new]));
    let link = descend(table, start, |region| priority(region) < own);
    let (mut entry, mut open) = (child(table, link), [(new, 0), (new, 1)]);
    adopt(table, link, new);
    while entry != 0 {
        let side = usize::from(table[entry].start > start);
        adopt(table, open[side], entry);
        open[side] = (entry, 1 - side);
        entry = child(table, open[side]);
    }
    open.into_iter().for_each(|link| adopt(table, link, 0));
}

/// Merges the children of the region at `start` in its place, and returns its entry.
fn remove(table: &mut [Region], start: usize) -> Option<usize> {
    let mut link = descend(table, start, |region| region.start == start);
    let removed = Some(child(table, link)).filter(|&entry| entry != 0)?;
    let mut rest = table[removed].children.map(|entry| entry as usize);
    while !rest.contains(&0) {
        let side = usize::from(priority(&table[rest[1]]) > priority(&table[rest[0]]));
        adopt(table, link, rest[side]);
        link = (rest[side], 1 - side);
        rest[side] = child(table, link);
    }
    adopt(table, link, rest[0].max(rest[1]));
    Some(removed)
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Listing {
    table: Place,
    /// In the owner's address space.
    address: usize,
    count: usize,
}

/// Where a member's table of regions is.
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

    /// For the owner, whose table has `count` entries from now on. Those it had are copied if the block is another.
    ///
    /// # Safety
    /// The block has room for them, and stays until the next call. `count` never shrinks.
    unsafe fn change<T>(&self, table: &Block, count: usize, change: impl FnOnce(&mut [Region]) -> T) -> T {
        let (_guard, entries) = (self.lock.lock(|| ()), table.address() as *mut Region);
        // SAFETY: the lock is held, and the caller vouches for both blocks.
        unsafe {
            let old = (*self.listing.get()).replace(Listing { table: table.place(), address: table.address(), count });
            if let Some(old) = old.filter(|old| old.address != table.address()) {
                entries.copy_from_nonoverlapping(old.address as *const Region, old.count);
            }
            (old.map_or(0, |old| old.count)..count).for_each(|entry| entries.add(entry).write(Region::default()));
            change(slice::from_raw_parts_mut(entries, count))
        }
    }
}

pub fn containing(regions: &[Region], address: usize) -> Option<Region> {
    overlapping(regions, address, address.checked_add(1)?)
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
    table: Option<Block>,
    capacity: usize,
    /// The last entry that has held a region.
    last: usize,
    vacant: Vec<usize>,
    /// How many regions of no bytes, which no origin needs to know, have each base.
    empty: FxHashMap<usize, usize>,
}

impl Attachments {
    pub fn attach(&mut self, heap: &Heap, directory: &Directory, start: usize, bytes: usize) -> Result<()> {
        if bytes == 0 {
            *self.empty.entry(start).or_default() += 1;
            return Ok(());
        }
        let end = start.checked_add(bytes).ok_or_else(|| error!(Size, "size is {bytes}, past the last address"))?;
        let overlaps = directory.consult_own(|table| overlapping(table, start, end).is_some());
        ensure!(!overlaps, RmaAttach, "the {bytes} bytes at base {start:#x} overlap memory that is already attached");
        let (entry, mut _outgrown) = (self.vacant.pop().unwrap_or(self.last + 1), None);
        if entry >= self.capacity {
            let capacity = (2 * self.capacity).max(8);
            _outgrown = self.table.replace(heap.allocate(capacity * size_of::<Region>(), align_of::<Region>())?);
            self.capacity = capacity;
        }
        self.last = self.last.max(entry);
        let region = Region { start, end, kind: exposed_kind(heap, start, bytes), children: [0; 2] };
        self.change(directory, |table| {
            table[entry] = region;
            insert(table, entry);
        });
        Ok(())
    }

    pub fn detach(&mut self, directory: &Directory, start: usize) -> Result<()> {
        match self.empty.remove(&start) {
            Some(count) => self.empty.extend((count > 1).then_some((start, count - 1))),
            None => {
                let entry = self.change(directory, |table| remove(table, start)).flatten();
                let unknown = || error!(Base, "base is {start:#x}, which is not attached to the window");
                self.vacant.push(entry.ok_or_else(unknown)?);
            }
        }
        Ok(())
    }

    fn change<T>(&self, directory: &Directory, change: impl FnOnce(&mut [Region]) -> T) -> Option<T> {
        // SAFETY: `attach` sees to the room, and keeps an outgrown block until this has returned.
        self.table.as_ref().map(|table| unsafe { directory.change(table, self.last + 1, change) })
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

    #[test]
    fn regions_attached_in_order_make_a_shallow_tree() {
        let (heap, directory, mut own) = (crate::memory::tests::heap(), Directory::default(), Attachments::default());
        (1..=4096).rev().for_each(|page| own.attach(&heap, &directory, page << 12, 64).unwrap());
        let steps = std::cell::Cell::new(0);
        let count = |_: &Region| (steps.set(steps.get() + 1), false).1;
        directory.consult_own(|table| (1..=4096).for_each(|page| _ = descend(table, page << 12, count)));
        assert!(steps.get() / 4096 < 24);
    }
}
