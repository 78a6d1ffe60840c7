//! Mappings of other processes' arenas.

use memmap2::MmapRaw;
use rustc_hash::FxHashMap;

use super::{ArenaName, Owner, Place};
use crate::error::{Error, Result};
use crate::platform::memory_file::MemoryFile;
use crate::sync::Shared;

/// How much address space may be mapped before the unused mappings are looked for again.
const SWEEP_INTERVAL: usize = 256 << 20;

/// A place in another process's heap, mapped while this lives.
#[derive(Clone)]
pub struct View {
    arena: Shared<MmapRaw>,
    offset: usize,
}

impl View {
    pub fn address(&self) -> usize {
        self.arena.as_ptr() as usize + self.offset
    }
}

#[derive(Default)]
pub(super) struct Views {
    kept: FxHashMap<(Owner, ArenaName), Shared<MmapRaw>>,
    mapped_since_sweep: usize,
}

impl Views {
    pub(super) fn view(&mut self, owner: Owner, place: Place) -> Result<View> {
        let arena = match self.kept.get(&(owner, place.arena)) {
            Some(arena) => arena.clone(),
            None => self.map(owner, place.arena)?,
        };
        Ok(View { arena, offset: place.offset })
    }

    #[cold]
    fn map(&mut self, owner: Owner, name: ArenaName) -> Result<Shared<MmapRaw>> {
        if self.mapped_since_sweep > SWEEP_INTERVAL {
            self.drop_unused();
        }
        let arena = MemoryFile::open(owner.pid, name.descriptor)
            .and_then(|file| file.map(name.file_offset(), name.bytes()))
            .map(Shared::new)
            .map_err(|cause| Error::from_os(format_args!("map the shared memory of process {}", owner.pid), &cause))?;
        self.mapped_since_sweep += name.bytes();
        self.kept.insert((owner, name), arena.clone());
        Ok(arena)
    }

    pub(super) fn drop_unused(&mut self) {
        self.kept.retain(|_, arena| Shared::owners(arena) > 1);
        self.mapped_since_sweep = 0;
    }
}
