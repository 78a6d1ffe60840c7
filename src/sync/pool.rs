//! Small blocks kept for reuse while only one thread calls MPI, since requests and datatypes come and go by the
//! million and the C library caches only a handful.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::iter::repeat;
use std::ptr::NonNull;

/// Blocks are aligned to one of these, and their sizes are its multiples.
const STEPS: [usize; 2] = [16, 64];
const CLASSES: usize = 49;
const KEPT_BYTES_PER_CLASS: usize = 512 << 10;

/// A list through the first word of each block, and its length.
struct FreeList(Cell<Option<NonNull<u8>>>, Cell<usize>);

// SAFETY: the lists are used only while `concurrent` is false, that is, by one thread at a time.
unsafe impl Sync for FreeList {}

static FREE: [[FreeList; CLASSES]; STEPS.len()] = [const { [const { FreeList(Cell::new(None), Cell::new(0)) }; _] }; _];

impl FreeList {
    #[inline(always)]
    fn pop(&self) -> Option<NonNull<u8>> {
        let block = self.0.get()?;
        // SAFETY: `release` wrote the link there.
        self.0.set(unsafe { block.cast().read() });
        self.1.set(self.1.get() - 1);
        Some(block)
    }
}

#[inline(always)]
fn class_layout(step: usize, class: usize) -> Layout {
    Layout::from_size_align(class * step, step).expect("a small size")
}

/// The list for `layout` if it may be used now, and the layout of its blocks in any case.
#[inline(always)]
fn class_of(layout: Layout) -> (Option<&'static FreeList>, Layout) {
    let row = usize::from(layout.align() > STEPS[0]);
    let (step, class) = (STEPS[row], layout.size().div_ceil(STEPS[row]));
    if class >= CLASSES || layout.align() > step {
        return (None, layout);
    }
    ((!super::concurrent()).then_some(&FREE[row][class]), class_layout(step, class))
}

#[inline(always)]
pub(super) fn allocate<T>() -> NonNull<T> {
    const { assert!(size_of::<T>() > 0) };
    let (list, layout) = class_of(Layout::new::<T>());
    // SAFETY: the size is not zero.
    let block = list.and_then(FreeList::pop).or_else(|| NonNull::new(unsafe { alloc::alloc(layout) }));
    block.unwrap_or_else(|| alloc::handle_alloc_error(layout)).cast()
}

/// # Safety
/// The block came from [`allocate`], and is not used again.
#[inline(always)]
pub(super) unsafe fn release<T>(block: NonNull<T>) {
    let (list, layout) = class_of(Layout::new::<T>());
    // SAFETY: the caller's promise; every block has room for a link.
    unsafe {
        match list.filter(|list| list.1.get() < KEPT_BYTES_PER_CLASS / layout.size()) {
            Some(list) => {
                block.cast().write(list.0.replace(Some(block.cast())));
                list.1.set(list.1.get() + 1);
            }
            None => alloc::dealloc(block.as_ptr().cast(), layout),
        }
    }
}

/// # Safety
/// No other thread may be using the lists.
pub(super) unsafe fn empty() {
    for (step, (class, list)) in
        STEPS.into_iter().zip(&FREE).flat_map(|(step, row)| repeat(step).zip(row.iter().enumerate()))
    {
        while let Some(block) = list.pop() {
            // SAFETY: the list owned it, and it was allocated with its class's layout.
            unsafe { alloc::dealloc(block.as_ptr(), class_layout(step, class)) };
        }
    }
}
