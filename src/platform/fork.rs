//! What a forked child inherits: a snapshot of shared memory, as if it came from `malloc`, and no listening socket.
//!
//! `system`, `popen` and `posix_spawn` run no fork handler, and so copy nothing.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use memmap2::{MmapMut, MmapOptions};
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::param::page_size;

use super::memory_file::MemoryFile;

/// How much is held twice while memory is made private.
const PIECE_BYTES: usize = 64 << 20;
/// Over the C library, rustix's `mremap_fixed` passes the wrong flag.
const MOVE_TO: libc::c_int = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;

/// Whole pages that show `file` from `offset`.
#[derive(Clone)]
struct Pages {
    address: usize,
    bytes: usize,
    file: Arc<MemoryFile>,
    offset: u64,
}

impl Pages {
    /// Pages that nobody has touched cost nothing in the copy either.
    fn copy(&self) -> Option<MmapMut> {
        let (mut copy, page) = (MmapOptions::new().len(self.bytes).no_reserve_swap().map_anon().ok()?, page_size());
        let (mut is_resident, mut start) = (vec![0; self.bytes / page], 0);
        // SAFETY: there is a byte for each page, and after a failure they are zero.
        unsafe { libc::mincore(self.address as *mut _, self.bytes, is_resident.as_mut_ptr()) };
        while start < self.bytes {
            // The file knows of pages in swap too, but asking it takes a lock that all ranks share.
            if is_resident[start / page] & 1 == 0 {
                start = (self.file.next_data(self.offset + start as u64) - self.offset) as usize;
            }
            let Some(to) = copy.get_mut(start..).and_then(|rest| rest.get_mut(..page)) else { break };
            // SAFETY: the page lies within the shared mapping as well.
            unsafe { to.as_mut_ptr().copy_from_nonoverlapping((self.address + start) as *const u8, page) };
            start += page;
        }
        Some(copy)
    }

    /// Without a copy, writes still stay in this process. Returns whether the file's pages are no longer needed.
    fn replace(&self, copy: Option<MmapMut>) -> bool {
        let (address, bytes) = (self.address as *mut _, self.bytes);
        // SAFETY: either way the same contents appear at the same addresses. A copy that has moved is forgotten.
        unsafe {
            if let Some(mut copy) = copy
                && libc::mremap(copy.as_mut_ptr().cast(), bytes, bytes, MOVE_TO, address) == address
            {
                std::mem::forget(copy);
                return true;
            }
            let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
            _ = mm::mmap(address, bytes, ProtFlags::READ | ProtFlags::WRITE, flags, &self.file, self.offset);
        }
        false
    }
}

enum Inherited {
    Pages(Pages),
    Socket(RawFd),
}

/// In the order of their ids. A forked child starts with none.
type Registry = Vec<(u64, Inherited)>;

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Vec::new());
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn register(entry: Inherited) -> u64 {
    static HANDLERS: Once = Once::new();
    static IDS: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the handlers take no argument, and the C library removes them if this library is unloaded.
    HANDLERS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) });
    let (mut registry, id) = (registry(), IDS.fetch_add(1, Relaxed));
    registry.push((id, entry));
    id
}

fn position(registry: &Registry, id: u64) -> Option<usize> {
    registry.binary_search_by_key(&id, |entry| entry.0).ok()
}

fn unregister(registry: &mut Registry, id: u64) -> Option<Inherited> {
    let (_, entry) = registry.remove(position(registry, id)?);
    // Nothing is left allocated once the last has gone.
    registry.shrink_to(2 * registry.len());
    Some(entry)
}

type Prepared = (MutexGuard<'static, Registry>, Vec<Option<MmapMut>>);

thread_local! {
    /// With no destructor, since registering one would leave memory behind.
    static PREPARED: Cell<Option<ManuallyDrop<Prepared>>> = const { Cell::new(None) };
}

extern "C" fn prepare() {
    let registry = registry();
    let copy = |(_, entry): &(u64, Inherited)| match entry {
        Inherited::Pages(pages) if !super::exit::is_flushing() => pages.copy(),
        _ => None,
    };
    let copies = registry.iter().map(copy).collect();
    PREPARED.set(Some(ManuallyDrop::new((registry, copies))));
}

extern "C" fn in_parent() {
    drop(PREPARED.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some((mut registry, copies)) = PREPARED.take().map(ManuallyDrop::into_inner) else { return };
    for ((_, entry), copy) in std::mem::take(&mut *registry).into_iter().zip(copies) {
        match entry {
            Inherited::Pages(pages) => _ = pages.replace(copy),
            // SAFETY: its owner finds it unregistered, and so neither uses nor closes it.
            Inherited::Socket(socket) => unsafe { rustix::io::close(socket) },
        }
    }
}

/// While this lives, a forked child gets a private copy of some shared memory.
pub struct CopyOnFork(u64);

impl CopyOnFork {
    /// # Safety
    /// The pages that hold `bytes` at `address` show `file` from `offset`, for as long as the result lives.
    pub unsafe fn new(address: usize, bytes: usize, file: Arc<MemoryFile>, offset: u64) -> Self {
        let before = address % page_size();
        let (address, offset) = (address - before, offset - before as u64);
        let bytes = (before + bytes).next_multiple_of(page_size());
        Self(register(Inherited::Pages(Pages { address, bytes, file, offset })))
    }

    /// Turns the memory into private memory with the same contents, and gives the file's pages back.
    pub fn make_private(self) {
        let Some(Inherited::Pages(all)) = unregister(&mut registry(), self.0) else { return };
        for start in (0..all.bytes).step_by(PIECE_BYTES) {
            let (address, offset) = (all.address + start, all.offset + start as u64);
            let piece = Pages { address, offset, bytes: PIECE_BYTES.min(all.bytes - start), ..all.clone() };
            if piece.replace(piece.copy()) {
                _ = piece.file.discard(piece.offset, piece.bytes);
            }
        }
    }
}

impl Drop for CopyOnFork {
    fn drop(&mut self) {
        unregister(&mut registry(), self.0);
    }
}

/// A socket that no forked child keeps open, which would hold its name and leave its clients waiting.
pub struct CloseOnFork<S>(u64, Option<S>);

impl<S: AsRawFd> CloseOnFork<S> {
    pub fn new(socket: S) -> Self {
        Self(register(Inherited::Socket(socket.as_raw_fd())), Some(socket))
    }

    /// `None` in a forked child.
    pub fn get(&self) -> Option<&S> {
        self.1.as_ref().filter(|_| position(&registry(), self.0).is_some())
    }
}

impl<S> Drop for CloseOnFork<S> {
    fn drop(&mut self) {
        let (mut registry, socket) = (registry(), self.1.take());
        match unregister(&mut registry, self.0) {
            Some(_) => drop(socket),
            None => std::mem::forget(socket),
        }
    }
}
