//! Mappings of other processes' arenas.
//!
//! The arenas that a node's ranks make for one window lie side by side in their file, so one wide mapping shows them all.

use std::sync::Arc;

use memmap2::{Advice, MmapRaw};
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use super::kind;
use super::place::{Place, Span};
use crate::error::{Error, Result};
use crate::platform::fork::CopyOnFork;
use crate::platform::memory_file::MemoryFile;
use crate::sync::Shared;

/// How much address space may be mapped for each rank of the node before unused mappings are looked for again.
const EVICTION_INTERVAL: usize = 512 << 20;
/// Arenas up to this size share their mappings.
const SMALL_ARENA: u64 = 4 << 20;
const WIDEST_STRIDE: u64 = 16 << 30;

/// A place in another process's heap, mapped while this lives.
#[derive(Clone)]
pub struct View {
    mapping: Shared<MmapRaw>,
    offset: usize,
}

impl View {
    pub fn address(&self) -> usize {
        self.mapping.as_ptr() as usize + self.offset
    }

    /// Call before the program learns the address of `bytes` here.
    pub fn expose(&self, bytes: usize) -> ExposedView {
        assert!(self.offset + bytes <= self.mapping.len());
        ExposedView { on_fork: None, view: self.clone(), bytes }
    }
}

/// Part of a view that the program uses, and so a network may have registered. The mapping outlives the pages that
/// their owner frees, so dropping this tells the caches of registrations.
pub struct ExposedView {
    on_fork: Option<CopyOnFork>,
    view: View,
    bytes: usize,
}

impl ExposedView {
    /// # Safety
    /// The view shows `place` of `file`.
    pub unsafe fn copy_on_fork(&mut self, file: Arc<MemoryFile>, place: Place) {
        // SAFETY: the caller's promise; it is dropped before the view.
        let register = || unsafe { CopyOnFork::new(self.view.address(), self.bytes, file, place.file_offset()) };
        self.on_fork = (self.bytes > 0).then(register);
    }
}

impl Drop for ExposedView {
    fn drop(&mut self) {
        // SAFETY: `expose` checked the range.
        unsafe { kind::release(&self.view.mapping, self.view.offset..self.view.offset + self.bytes, false) };
    }
}

pub(super) struct Views {
    /// By the job whose file it is.
    kept: FxHashMap<(u64, Span), Shared<MmapRaw>>,
    mapped_since_eviction: usize,
    ranks: usize,
    widest_stride: u64,
}

impl Views {
    /// For a node with that many `ranks`.
    pub(super) fn new(ranks: usize) -> Self {
        Self { kept: FxHashMap::default(), mapped_since_eviction: 0, ranks, widest_stride: WIDEST_STRIDE }
    }

    /// The same span for all arenas of about this size that start in one stride.
    fn around(&self, arena: Span) -> Span {
        let longest = arena.bytes.next_power_of_two().max(SMALL_ARENA);
        let stride = (longest * self.ranks.next_power_of_two() as u64).min(self.widest_stride);
        if stride < longest { arena } else { Span { start: arena.start / stride * stride, bytes: stride + longest } }
    }

    /// While a view of an arena lives, all places in that arena get the same mapping.
    pub(super) fn find(&self, job: u64, place: Place) -> Option<View> {
        [place.arena, self.around(place.arena)].into_iter().find_map(|span| {
            let mapping = self.kept.get(&(job, span))?.clone();
            Some(View { mapping, offset: (place.file_offset() - span.start) as usize })
        })
    }

    #[cold]
    pub(super) fn map(&mut self, job: u64, file: &MemoryFile, place: Place) -> Result<View> {
        if let Some(view) = self.find(job, place) {
            return Ok(view);
        }
        if self.mapped_since_eviction > EVICTION_INTERVAL * self.ranks {
            self.evict_unused();
        }
        // Under a limit on address space, what is mapped in vain stays a small part of it.
        self.widest_stride = getrlimit(Resource::As).current.map_or(u64::MAX, |limit| limit / 64).min(WIDEST_STRIDE);
        let map = |span: Span| file.map(span.start, span.bytes as usize).map(|mapping| (span, mapping));
        let (span, mapping) = map(self.around(place.arena))
            .or_else(|_| map(place.arena))
            .map_err(|cause| Error::from_os("map another process's shared memory", &cause))?;
        // A core dump would fill in every page.
        _ = mapping.advise(Advice::DontDump);
        self.mapped_since_eviction += mapping.len();
        self.kept.insert((job, span), Shared::new(mapping));
        Ok(self.find(job, place).expect("it was just mapped"))
    }

    pub(super) fn evict_unused(&mut self) {
        self.kept.retain(|_, mapping| Shared::owners(mapping) > 1);
        self.mapped_since_eviction = 0;
    }
}
