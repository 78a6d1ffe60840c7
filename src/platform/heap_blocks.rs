//! The exact bounds of the program's heap blocks, learnt by standing between it and the C library's allocator.
//!
//! A block that is not listed is merely unknown, but a listed one must be right. So every `free` has to be seen,
//! this library's too, and the list starts afresh once another object has been loaded.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{caller, import_table, loader, process, sanitizer};

// The allocator under names that are never redirected.
unsafe extern "C" {
    fn __libc_malloc(bytes: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, bytes: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

const FILTER_WORDS: usize = 1024;
/// The latest blocks that the program has freed are kept from reuse, so that a buffer in one is known to be stale.
const MOST_KEPT: usize = 64;
const LARGEST_KEPT: usize = 256 << 10;

#[derive(Clone)]
pub struct Block {
    pub range: Range<usize>,
    /// No earlier block can have started here, so no dangling pointer points to it.
    pub is_first: bool,
    pub is_freed: bool,
    was_asked_for: bool,
}

struct Blocks {
    by_start: BTreeMap<usize, Block>,
    /// A bit for each hash of the start of a block that the program has freed.
    freed: [u64; FILTER_WORDS],
    kept: VecDeque<usize>,
    generation: u64,
}

impl Blocks {
    /// Frees all but the latest kept blocks.
    fn keep(&mut self, most: usize) {
        for start in self.kept.drain(..self.kept.len().saturating_sub(most)) {
            self.by_start.remove(&start);
            // SAFETY: the program has freed the block, and this is its only release.
            unsafe { __libc_free(start as *mut c_void) };
        }
    }

    fn clear(&mut self) {
        self.keep(0);
        (self.by_start, self.kept) = Default::default();
    }
}

static BLOCKS: Mutex<Blocks> =
    Mutex::new(Blocks { by_start: BTreeMap::new(), freed: [0; _], kept: VecDeque::new(), generation: 0 });
static IS_ON: AtomicBool = AtomicBool::new(false);
/// The thread that has the list, whose own allocations come back here.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
static ON_FREE: OnceLock<fn(Range<usize>)> = OnceLock::new();

fn with_blocks<T>(visit: impl FnOnce(&mut Blocks) -> Option<T>) -> Option<T> {
    if !IS_ON.load(Relaxed) || HOLDER.load(Relaxed) == process::thread_id() {
        return None;
    }
    let mut blocks = BLOCKS.lock().unwrap_or_else(PoisonError::into_inner);
    HOLDER.store(process::thread_id(), Relaxed);
    let result = visit(&mut blocks);
    HOLDER.store(0, Relaxed);
    result
}

fn filter_bit(start: usize) -> (usize, u64) {
    (start / 16 / 64 % FILTER_WORDS, 1 << (start / 16 % 64))
}

/// Lists a block, which may be another allocator's.
pub fn allocated(start: usize, bytes: usize) {
    with_blocks(|blocks| {
        let (word, bit) = filter_bit(start);
        let is_first = blocks.freed[word] & bit == 0;
        (start != 0).then(|| {
            blocks
                .by_start
                .insert(start, Block { range: start..start + bytes, is_first, is_freed: false, was_asked_for: false })
        })
    });
}

/// Before the block's memory can be given out again.
pub fn freeing(start: usize) {
    release(start, false);
}

/// Says whether the block is kept, to be freed later.
fn release(start: usize, may_keep: bool) -> bool {
    let released = with_blocks(|blocks| {
        let ((word, bit), entry) = (filter_bit(start), blocks.by_start.get_mut(&start)?);
        let block = entry.clone();
        entry.is_freed = true;
        blocks.freed[word] |= bit;
        let is_kept = may_keep && !block.is_freed && block.range.len() <= LARGEST_KEPT;
        if is_kept {
            blocks.kept.push_back(start);
            blocks.keep(MOST_KEPT);
        } else {
            blocks.by_start.remove(&start);
        }
        Some((block, is_kept))
    });
    let Some((block, is_kept)) = released else { return false };
    ON_FREE.get().filter(|_| block.was_asked_for).inspect(|on_free| on_free(block.range));
    is_kept
}

extern "C" fn malloc(bytes: usize) -> *mut c_void {
    // SAFETY: takes only a number.
    let block = unsafe { __libc_malloc(bytes) };
    allocated(block as usize, bytes);
    block
}

extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: takes only numbers.
    let block = unsafe { __libc_calloc(count, size) };
    allocated(block as usize, count.wrapping_mul(size));
    block
}

extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    // SAFETY: takes only numbers.
    let block = unsafe { libc::aligned_alloc(alignment, bytes) };
    allocated(block as usize, bytes);
    block
}

unsafe extern "C" fn posix_memalign(block: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: the caller's own arguments; success fills in the block.
    unsafe {
        let failure = libc::posix_memalign(block, alignment, bytes);
        allocated(if failure == 0 { *block as usize } else { 0 }, bytes);
        failure
    }
}

unsafe extern "C" fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    freeing(old as usize);
    // SAFETY: the caller's own arguments.
    let block = unsafe { __libc_realloc(old, bytes) };
    allocated(block as usize, bytes);
    block
}

/// Leaves this library's blocks unlisted: their ends would make later blocks of the program's seem reused.
unsafe extern "C" fn own_realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    freeing(old as usize);
    // SAFETY: the caller's own arguments.
    unsafe { __libc_realloc(old, bytes) }
}

unsafe extern "C" fn free(block: *mut c_void) {
    if !release(block as usize, true) {
        // SAFETY: the caller's own argument.
        unsafe { __libc_free(block) }
    }
}

/// A program that asks may use all that it is told of.
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the caller's own argument.
    let bytes = unsafe { libc::malloc_usable_size(block) };
    with_blocks(|blocks| blocks.by_start.get_mut(&(block as usize)).map(|it| it.range.end = it.range.start + bytes));
    bytes
}

/// The name, the allocator's function and its stand-in. The first two release memory.
fn functions(is_own: bool) -> [(&'static CStr, usize, usize); 7] {
    [
        (c"free", __libc_free as *const (), free as *const ()),
        (c"realloc", __libc_realloc as _, if is_own { own_realloc as _ } else { realloc as _ }),
        (c"malloc", __libc_malloc as _, malloc as _),
        (c"calloc", __libc_calloc as _, calloc as _),
        (c"aligned_alloc", libc::aligned_alloc as _, aligned_alloc as _),
        (c"posix_memalign", libc::posix_memalign as _, posix_memalign as _),
        (c"malloc_usable_size", libc::malloc_usable_size as _, malloc_usable_size as _),
    ]
    .map(|(name, real, stand_in)| (name, real as usize, stand_in as usize))
}

fn redirect_all(to_stand_ins: bool) {
    for object in loader::objects() {
        let is_own =
            loader::segments(object.bias, &object.headers, libc::PT_LOAD).any(|it| caller::is_own_code(it.start));
        let functions = functions(is_own);
        let choose = |wanted: &CStr| {
            let &(_, real, stand_in) =
                functions[..if is_own { 2 } else { functions.len() }].iter().find(|it| it.0 == wanted)?;
            Some(if to_stand_ins { (real, stand_in) } else { (stand_in, real) })
        };
        // SAFETY: each stand-in calls the function that it stands for.
        unsafe { import_table::redirect(&object, choose) };
    }
}

/// `on_free` hears of the end of each block that [`block_at`] has given. Does nothing where the allocator is not the
/// C library's, or valgrind has taken its place.
pub fn start(on_free: fn(Range<usize>)) {
    extern "C" fn in_child() {
        IS_ON.store(false, Relaxed);
    }
    // SAFETY: only looks a name up.
    let is_in_use = |&(name, real, _): &(&CStr, usize, _)| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize == real;
    if ON_FREE.set(on_free).is_ok() && functions(false).iter().all(is_in_use) && !sanitizer::is_under_memcheck() {
        // SAFETY: the handler only stores a flag. Another thread may hold the list at a fork.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        IS_ON.store(true, Relaxed);
        catch_up();
    }
}

/// Call before [`block_at`].
pub fn catch_up() {
    let generation = loader::generation();
    if with_blocks(|blocks| (blocks.generation != generation).then_some(())).is_some() {
        redirect_all(true);
        with_blocks(|blocks| {
            blocks.clear();
            blocks.generation = generation;
            Some(())
        });
    }
}

pub fn stop() {
    with_blocks(|blocks| {
        IS_ON.store(false, Relaxed);
        blocks.clear();
        Some(())
    })
    .inspect(|()| redirect_all(false));
}

pub fn block_at(address: usize) -> Option<Block> {
    with_blocks(|blocks| {
        let (_, block) = blocks.by_start.range_mut(..=address).next_back()?;
        (block.range.contains(&address) || block.range.start == address).then(|| {
            block.was_asked_for = true;
            block.clone()
        })
    })
}
