//! The allocator. An arena holds slots of one power of two, or a single large block; the file is sparse, so
//! rounding up costs only address space.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use memmap2::MmapRaw;
use rustc_hash::FxHashMap;

use super::{ArenaName, GRANULE, IDLE_BUDGET, Place};
use crate::error::{Error, Result};
use crate::platform::fork::CopyOnFork;
use crate::platform::memory_file::{MemoryFile, machine_bytes};
use crate::sync::{Lock, Shared};
use crate::{ensure, error};

/// Two cache lines, since processors fetch them in pairs.
const SMALLEST_SLOT: usize = 128;
const SLOTTED_ARENA: usize = 4 * GRANULE;
/// What every mapping is aligned to.
const NATURAL_ALIGNMENT: usize = 4096;

struct Arena {
    /// Dropped before the mapping that it names.
    on_fork: Option<CopyOnFork>,
    mapping: MmapRaw,
    name: ArenaName,
    slot_bytes: usize,
    /// Slots from this one on were never handed out.
    untouched: u32,
    returned: Vec<u32>,
}

impl Arena {
    fn touched_bytes(&self) -> usize {
        self.untouched as usize * self.slot_bytes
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

struct Backing {
    file: MemoryFile,
    serial: u32,
    granules: u32,
    /// Ranges of released arenas. Using them again bounds the file, and finds them mapped by peers.
    vacant: Vec<ArenaName>,
}

impl Backing {
    fn create() -> io::Result<Self> {
        static FILES: AtomicU32 = AtomicU32::new(0);
        let file = MemoryFile::create(c"tercet-heap")?;
        Ok(Self { file, serial: FILES.fetch_add(1, Relaxed), granules: 0, vacant: Vec::new() })
    }

    fn reserve(&mut self, bytes: usize) -> io::Result<ArenaName> {
        if let Some(index) = self.vacant.iter().rposition(|name| name.bytes() == bytes) {
            return Ok(self.vacant.swap_remove(index));
        }
        let end = u32::try_from(self.granules as usize + bytes / GRANULE).map_err(|_| io::ErrorKind::FileTooLarge)?;
        self.file.grow_to(u64::from(end) * GRANULE as u64)?;
        let first_granule = std::mem::replace(&mut self.granules, end);
        let descriptor = self.file.as_raw_fd();
        Ok(ArenaName { file_serial: self.serial, descriptor, first_granule, granules: end - first_granule })
    }
}

/// Arenas go by their addresses.
#[derive(Default)]
pub(super) struct Pool {
    arenas: BTreeMap<usize, Arena>,
    addresses: FxHashMap<ArenaName, usize>,
    /// By slot size, the arenas that have a free slot.
    with_room: BTreeMap<usize, Vec<usize>>,
    /// The arenas with no block, longest idle first, and the memory that they hold.
    idle: Vec<usize>,
    idle_bytes: usize,
    backing: Option<Backing>,
}

/// Powers of two, and for blocks with an arena of their own three more sizes between each two.
fn slot_size(bytes: usize) -> Option<usize> {
    let power = bytes.max(SMALLEST_SLOT).checked_next_power_of_two()?;
    Some(if power <= GRANULE { power } else { bytes.next_multiple_of((power / 8).max(GRANULE)) })
}

impl Pool {
    /// Returns the arena's address, the slot, and its place.
    fn take(&mut self, slot_bytes: usize) -> Result<(usize, u32, Place)> {
        let address = match self.with_room.get(&slot_bytes).and_then(|arenas| arenas.last()) {
            Some(&address) => address,
            None => self.add_arena(slot_bytes)?,
        };
        let arena = self.arenas.get_mut(&address).expect("a listed arena exists");
        if arena.is_idle() {
            self.idle.retain(|&idle| idle != address);
            self.idle_bytes -= arena.touched_bytes();
        }
        let slot = arena.take_slot();
        if arena.is_full() {
            self.with_room.entry(slot_bytes).or_default().pop();
        }
        Ok((address, slot, Place { arena: arena.name, offset: slot as usize * slot_bytes }))
    }

    #[cold]
    fn add_arena(&mut self, slot_bytes: usize) -> Result<usize> {
        let bytes = if slot_bytes <= GRANULE { SLOTTED_ARENA } else { slot_bytes };
        let arena = self.map_arena(bytes, slot_bytes).map_err(|cause| {
            let error = Error::from_os(format_args!("get {bytes} bytes of shared memory"), &cause);
            error!(NoMem, "{}", error.message())
        })?;
        let address = arena.mapping.as_ptr() as usize;
        self.addresses.insert(arena.name, address);
        self.arenas.insert(address, arena);
        self.with_room.entry(slot_bytes).or_default().push(address);
        Ok(address)
    }

    fn map_arena(&mut self, bytes: usize, slot_bytes: usize) -> io::Result<Arena> {
        let backing = match &mut self.backing {
            Some(backing) => backing,
            none => none.insert(Backing::create()?),
        };
        let name = backing.reserve(bytes)?;
        let mapping = backing.file.map(name.file_offset(), bytes).inspect_err(|_| backing.vacant.push(name))?;
        // SAFETY: the arena drops this before its mapping, and `retire` before the file.
        let on_fork = Some(unsafe { CopyOnFork::new(&mapping, &backing.file, name.file_offset()) });
        Ok(Arena { on_fork, mapping, name, slot_bytes, untouched: 0, returned: Vec::new() })
    }

    fn give_back(&mut self, address: usize, slot: u32) {
        let Some(arena) = self.arenas.get_mut(&address) else { return };
        if arena.is_full() {
            self.with_room.entry(arena.slot_bytes).or_default().push(address);
        }
        arena.returned.push(slot);
        if !arena.is_idle() {
            return;
        }
        let held = arena.touched_bytes();
        self.idle_bytes += held;
        // One that can never be kept goes first, so that it does not push the others out.
        self.idle.insert(if held > IDLE_BUDGET { 0 } else { self.idle.len() }, address);
        self.release_idle(if self.backing.is_some() { IDLE_BUDGET } else { 0 });
    }

    pub(super) fn release_idle(&mut self, budget: usize) {
        while self.idle_bytes > budget {
            let address = self.idle.remove(0);
            let arena = self.arenas.remove(&address).expect("an idle arena exists");
            self.addresses.remove(&arena.name);
            self.idle_bytes -= arena.touched_bytes();
            self.with_room.entry(arena.slot_bytes).or_default().retain(|&other| other != address);
            if let Some(backing) = &mut self.backing {
                // A failure only leaves the pages in place until the range is used again.
                let _ = backing.file.discard(arena.name.file_offset(), arena.name.bytes());
                backing.vacant.push(arena.name);
            }
        }
    }

    pub(super) fn place_of(&self, address: usize, bytes: usize) -> Option<Place> {
        let (start, arena) = self.arenas.range(..=address).next_back()?;
        let offset = address - start;
        (offset.checked_add(bytes)? <= arena.mapping.len()).then_some(Place { arena: arena.name, offset })
    }

    pub(super) fn address_of(&self, place: Place) -> usize {
        self.addresses[&place.arena] + place.offset
    }

    /// Closes the file. Blocks that are still out live on as private memory.
    pub(super) fn retire(&mut self) {
        self.release_idle(0);
        self.arenas.values_mut().filter_map(|arena| arena.on_fork.take()).for_each(CopyOnFork::make_private);
        self.backing = None;
    }
}

/// An allocation, freed on drop.
pub struct Block {
    pool: Shared<Lock<Pool>>,
    arena: usize,
    slot: u32,
    place: Place,
}

impl Block {
    pub(super) fn allocate(pool: &Shared<Lock<Pool>>, bytes: usize, alignment: usize) -> Result<Self> {
        let padded = if alignment > NATURAL_ALIGNMENT { bytes.saturating_add(alignment) } else { bytes.max(alignment) };
        if padded > IDLE_BUDGET {
            let limit = machine_bytes();
            ensure!(padded as u64 <= limit, NoMem, "{padded} bytes exceed the machine's memory and swap of {limit}");
        }
        let slot_bytes = slot_size(padded).ok_or_else(|| error!(NoMem, "{bytes} bytes exceed the address space"))?;
        let (arena, slot, place) = pool.lock().take(slot_bytes)?;
        let padding = (arena + place.offset).wrapping_neg() & (alignment - 1);
        Ok(Self { pool: pool.clone(), arena, slot, place: place.advanced(padding) })
    }

    pub fn address(&self) -> usize {
        self.arena + self.place.offset
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// Leaves the memory mapped for good, and frees only what keeps track of it.
    pub(super) fn abandon(self) {
        let arena = self.pool.lock().arenas.remove(&self.arena);
        std::mem::forget(arena.map(|arena| arena.mapping));
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.pool.lock().give_back(self.arena, self.slot);
    }
}
