//! The kinds of memory that a buffer or window may lie in.

use std::ops::Range;

use memmap2::{MmapRaw, UncheckedAdvice};

use super::place::Place;

/// They differ in how a peer on the node reaches them.
#[derive(Clone, Copy, Default)]
pub enum MemoryKind {
    /// Mapped by its owner alone, so peers need cross-memory attach or the owner's help.
    #[default]
    Host,
    SharedHeap(Place),
    /// Only a driver reaches it: see [`super::device`].
    Device,
}

impl MemoryKind {
    #[inline]
    pub fn is_device(self) -> bool {
        matches!(self, Self::Device)
    }

    /// Where peers map it, if they can.
    pub fn place(self) -> Option<Place> {
        if let Self::SharedHeap(place) = self { Some(place) } else { None }
    }
}

/// Tells every cache of registrations that the pages behind a range of the shared heap go, and if `is_owner` frees them.
/// UCX and libfabric watch `madvise`, but see no hole that is punched through a descriptor or by another process.
///
/// # Safety
/// The range lies in the shared mapping, and an owner has no further use for its contents.
pub(super) unsafe fn release(mapping: &MmapRaw, range: Range<usize>, is_owner: bool) {
    // Both calls refuse pages that the program has locked.
    _ = mapping.unlock();
    let advice = if is_owner { UncheckedAdvice::Remove } else { UncheckedAdvice::DontNeed };
    // SAFETY: the caller's promise. Removing fails in a forked child, whose copy is private, so the parent keeps its pages.
    _ = unsafe { mapping.unchecked_advise_range(advice, range.start, range.len()) };
}
