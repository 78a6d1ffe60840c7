//! The allocator. An arena holds slots of one power of two, or a single large block; the file is sparse, so
//! rounding up costs only address space.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;
use slab::Slab;

use super::kind;
use super::place::{GRANULE, Place, SLOTTED_ARENA, SMALLEST_SLOT, Span};
use crate::error::{Error, Result};
use crate::platform::fork::CopyOnFork;
use crate::platform::memory_file::{MemoryFile, machine_bytes};
use crate::sync::{Lock, Shared};
use crate::{ensure, error};

/// How much memory is kept for reuse after it was freed.
pub(super) const IDLE_BUDGET: usize = 8 << 20;
/// A large block whose program has touched only this fraction, from its start, counts as so much when it is freed.
const SPARSE_FRACTION: usize = 16;
/// What every mapping is aligned to.
const NATURAL_ALIGNMENT: usize = 4096;

struct Arena {
    /// Dropped before the mapping that it names.
    on_fork: Option<CopyOnFork>,
    mapping: MmapRaw,
    span: Span,
    slot_bytes: usize,
    /// Slots from this one on were never handed out.
    untouched: u32,
    returned: Vec<u32>,
    /// The most memory that it holds, while it is idle.
    idle_bytes: usize,
}

impl Arena {
    fn address(&self) -> usize {
        self.mapping.as_ptr() as usize
    }

    fn touched_bytes(&self) -> usize {
        self.untouched as usize * self.slot_bytes
    }

    /// Programs take work space for their largest case, again and again, and use little of it.
    fn is_sparse(&self, file: &MemoryFile) -> bool {
        let Span { start, bytes } = self.span;
        self.slot_bytes > GRANULE && file.next_data(start + bytes / SPARSE_FRACTION as u64) >= start + bytes
    }

    fn is_full(&self) -> bool {
        self.returned.is_empty() && self.touched_bytes() + self.slot_bytes > self.mapping.len()
    }

    fn is_idle(&self) -> bool {
        self.returned.len() == self.untouched as usize
    }

    fn take_slot(&mut self) -> u32 {
        self.returned.pop().unwrap_or_else(|| {
            self.untouched += 1;
            self.untouched - 1
        })
    }
}

/// The part of the file from `start` on: a granule that counts the bytes reserved by all ranks, and then those bytes.
struct Backing {
    file: Arc<MemoryFile>,
    start: u64,
    header: Option<MmapRaw>,
    /// The spans of released arenas. Using them again bounds the file, and finds them mapped by peers.
    vacant: Vec<Span>,
}

impl Backing {
    fn reserve(&mut self, bytes: u64) -> io::Result<Span> {
        if let Some(index) = self.vacant.iter().rposition(|span| span.bytes == bytes) {
            return Ok(self.vacant.swap_remove(index));
        }
        let first = self.start + GRANULE as u64;
        let header = match &mut self.header {
            Some(header) => header,
            none => none.insert(self.file.grow_to(first).and_then(|()| self.file.map(self.start, size_of::<u64>()))?),
        };
        // SAFETY: the word is mapped and aligned, and all ranks use it only as this atomic.
        let reserved = unsafe { AtomicU64::from_ptr(header.as_mut_ptr().cast()) };
        let before = reserved.fetch_add(bytes, Relaxed);
        // Taking a failed reservation back leaves room for smaller ones under a limit on file size.
        let undo = |_: &io::Error| _ = reserved.compare_exchange(before + bytes, before, Relaxed, Relaxed);
        self.file.grow_to(first + before + bytes).inspect_err(undo)?;
        Ok(Span { start: first + before, bytes })
    }
}

/// Arenas go by their keys in the slab.
#[derive(Default)]
pub(super) struct Pool {
    arenas: Slab<Arena>,
    by_address: BTreeMap<usize, usize>,
    /// By [`class_of`] their slot size, the arenas that have a free slot.
    with_room: Vec<Vec<usize>>,
    /// The arenas with no block, longest idle first, and the memory that they hold.
    idle: Vec<usize>,
    idle_bytes: usize,
    /// Gone once the heap is.
    backing: Option<Backing>,
}

/// Powers of two, and for blocks with an arena of their own three more sizes between each two.
fn slot_size(bytes: usize) -> Option<usize> {
    let power = bytes.max(SMALLEST_SLOT).checked_next_power_of_two()?;
    Some(if power <= GRANULE { power } else { bytes.next_multiple_of((power / 8).max(GRANULE)) })
}

/// A small number of its own for each slot size.
#[inline]
fn class_of(slot_bytes: usize) -> usize {
    let power = slot_bytes.ilog2();
    4 * (power - SMALLEST_SLOT.ilog2()) as usize + (slot_bytes >> (power - 2) & 3)
}

impl Pool {
    pub(super) fn new(file: Arc<MemoryFile>, used: u64) -> Self {
        let backing = Backing { file, start: used.next_multiple_of(GRANULE as u64), header: None, vacant: Vec::new() };
        Self { backing: Some(backing), ..Self::default() }
    }

    /// Returns the arena, the slot, and its address and place.
    #[inline(always)]
    fn take(&mut self, slot_bytes: usize) -> Result<(usize, u32, usize, Place)> {
        let key = match self.with_room.get(class_of(slot_bytes)).and_then(|arenas| arenas.last()) {
            Some(&key) => key,
            None => self.add_arena(slot_bytes)?,
        };
        let arena = &mut self.arenas[key];
        if arena.is_idle() {
            self.idle.retain(|&idle| idle != key);
            self.idle_bytes -= arena.idle_bytes;
        }
        let slot = arena.take_slot();
        if arena.is_full() {
            self.with_room[class_of(slot_bytes)].pop();
        }
        let offset = slot as usize * slot_bytes;
        Ok((key, slot, arena.address() + offset, Place { arena: arena.span, offset }))
    }

    #[cold]
    fn add_arena(&mut self, slot_bytes: usize) -> Result<usize> {
        let bytes = if slot_bytes <= GRANULE { SLOTTED_ARENA } else { slot_bytes };
        let arena = self.map_arena(bytes, slot_bytes).map_err(|cause| {
            let error = Error::from_os(format_args!("get {bytes} bytes of shared memory"), &cause);
            error!(NoMem, "{}", error.message())
        })?;
        let (address, key) = (arena.address(), self.arenas.insert(arena));
        self.by_address.insert(address, key);
        self.with_room.resize_with(self.with_room.len().max(class_of(slot_bytes) + 1), Vec::new);
        self.with_room[class_of(slot_bytes)].push(key);
        Ok(key)
    }

    fn remove_arena(&mut self, key: usize) -> Option<Arena> {
        self.arenas.try_remove(key).inspect(|arena| _ = self.by_address.remove(&arena.address()))
    }

    fn map_arena(&mut self, bytes: usize, slot_bytes: usize) -> io::Result<Arena> {
        let backing = self.backing.as_mut().expect("only a heap allocates");
        let span = backing.reserve(bytes as u64)?;
        let mapping = backing.file.map(span.start, bytes).inspect_err(|_| backing.vacant.push(span))?;
        // SAFETY: the arena drops this before its mapping.
        let on_fork =
            Some(unsafe { CopyOnFork::new(mapping.as_ptr() as usize, bytes, backing.file.clone(), span.start) });
        Ok(Arena { on_fork, mapping, span, slot_bytes, untouched: 0, returned: Vec::new(), idle_bytes: 0 })
    }

    fn give_back(&mut self, key: usize, slot: u32) {
        let Some(arena) = self.arenas.get_mut(key) else { return };
        if arena.is_full() {
            self.with_room[class_of(arena.slot_bytes)].push(key);
        }
        arena.returned.push(slot);
        if !arena.is_idle() {
            return;
        }
        let mut held = arena.touched_bytes();
        if self.idle_bytes + held > IDLE_BUDGET && self.backing.as_ref().is_some_and(|it| arena.is_sparse(&it.file)) {
            held /= SPARSE_FRACTION;
        }
        (arena.idle_bytes, self.idle_bytes) = (held, self.idle_bytes + held);
        // One that can never be kept goes first, so that it does not push the others out.
        self.idle.insert(if held > IDLE_BUDGET { 0 } else { self.idle.len() }, key);
        let budget = if self.backing.is_some() { IDLE_BUDGET } else { 0 };
        if self.idle_bytes > budget {
            self.release_idle(budget);
        }
    }

    pub(super) fn release_idle(&mut self, budget: usize) {
        while self.idle_bytes > budget {
            let key = self.idle.remove(0);
            let arena = self.remove_arena(key).expect("an idle arena exists");
            self.idle_bytes -= arena.idle_bytes;
            self.with_room[class_of(arena.slot_bytes)].retain(|&other| other != key);
            if let Some(backing) = &mut self.backing {
                // SAFETY: no block is left in the arena.
                unsafe { kind::release(&arena.mapping, 0..arena.mapping.len(), true) };
                backing.vacant.push(arena.span);
            }
        }
    }

    pub(super) fn place_of(&self, address: usize, bytes: usize) -> Option<Place> {
        let (start, &key) = self.by_address.range(..=address).next_back()?;
        let (arena, offset) = (&self.arenas[key], address - start);
        (offset.checked_add(bytes)? <= arena.mapping.len()).then_some(Place { arena: arena.span, offset })
    }

    /// Lets go of the file. Blocks that are still out live on as private memory.
    pub(super) fn retire(&mut self) {
        self.release_idle(0);
        self.arenas.iter_mut().filter_map(|(_, arena)| arena.on_fork.take()).for_each(CopyOnFork::make_private);
        self.backing = None;
    }
}

/// An allocation, freed on drop.
pub struct Block {
    pool: Shared<Lock<Pool>>,
    arena: usize,
    slot: u32,
    address: usize,
    place: Place,
}

impl Block {
    #[inline(always)]
    pub(super) fn allocate(pool: &Shared<Lock<Pool>>, bytes: usize, alignment: usize) -> Result<Self> {
        let padded = if alignment > NATURAL_ALIGNMENT { bytes.saturating_add(alignment) } else { bytes.max(alignment) };
        if padded > IDLE_BUDGET {
            let limit = machine_bytes();
            ensure!(padded as u64 <= limit, NoMem, "{padded} bytes exceed the machine's memory and swap of {limit}");
        }
        let slot_bytes = slot_size(padded).ok_or_else(|| error!(NoMem, "{bytes} bytes exceed the address space"))?;
        let (arena, slot, address, place) = pool.lock().take(slot_bytes)?;
        let padding = address.wrapping_neg() & (alignment - 1);
        Ok(Self { pool: pool.clone(), arena, slot, address: address + padding, place: place.advanced(padding) })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// Leaves the memory mapped for good, and frees only what keeps track of it.
    pub(super) fn abandon(self) {
        let arena = self.pool.lock().remove_arena(self.arena);
        std::mem::forget(arena.map(|arena| arena.mapping));
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.pool.lock().give_back(self.arena, self.slot);
    }
}
