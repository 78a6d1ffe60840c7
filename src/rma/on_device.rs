//! Windows in a GPU's memory. The kernel cannot copy from them, so origins hand their operations to a helper thread.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::memory::device::{self, Allocation};
use crate::memory::{Heap, MemoryKind};

/// Until then, serving an operation asks the driver nothing.
static WAS_EXPOSED: AtomicBool = AtomicBool::new(false);

/// The kind of the memory that the program is putting into a window.
pub fn exposed_kind(heap: &Heap, base: usize, bytes: usize) -> MemoryKind {
    if bytes == 0 || device::find(base).is_none() {
        return heap.kind_of(base, bytes);
    }
    WAS_EXPOSED.store(true, Relaxed);
    MemoryKind::Device
}

/// The device memory that any of a window's runs is in.
#[inline]
pub fn allocation_of(mut runs: impl Iterator<Item = (usize, usize)>) -> Option<Allocation> {
    WAS_EXPOSED.load(Relaxed).then(|| runs.find_map(|run| device::find(run.0)))?
}

/// Lets `change` work on a packed copy of the runs, which goes back if it says so.
///
/// # Safety
/// The runs are accessible.
#[cold]
pub unsafe fn with_packed(
    allocation: &Allocation, runs: impl Iterator<Item = (usize, usize)> + Clone, change: impl FnOnce(&mut [u8]) -> bool,
) {
    let mut packed = vec![0; runs.clone().map(|run| run.1).sum()];
    let pairs = |packed: &mut [u8]| {
        runs.clone().scan(packed.as_mut_ptr() as usize, |at, (run, bytes)| {
            Some((std::mem::replace(at, *at + bytes), run, bytes))
        })
    };
    // SAFETY: the caller's promise, and the copy has room for all runs.
    unsafe {
        device::copy(allocation, pairs(&mut packed));
        if change(&mut packed) {
            device::copy(allocation, pairs(&mut packed).map(|(copy, run, bytes)| (run, copy, bytes)));
        }
    }
}
