//! What a forked child inherits: a snapshot of shared memory, as if it came from `malloc`, and no listening socket.
//!
//! `system`, `popen` and `posix_spawn` run no fork handler, and so copy nothing.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use memmap2::{MmapMut, MmapOptions};
use rustix::mm::{self, MapFlags, ProtFlags};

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
        let mut copy = MmapOptions::new().len(self.bytes).no_reserve_swap().map_anon().ok()?;
        for part in self.file.touched(self.offset..self.offset + self.bytes as u64) {
            let (start, bytes) = ((part.start - self.offset) as usize, (part.end - part.start) as usize);
            // SAFETY: the part lies within both mappings.
            unsafe {
                copy.as_mut_ptr().add(start).copy_from_nonoverlapping((self.address + start) as *const u8, bytes)
            };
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

struct Registry {
    pages: Vec<(u64, Pages)>,
    sockets: Vec<(u64, RawFd)>,
    last_id: u64,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { pages: Vec::new(), sockets: Vec::new(), last_id: 0 });

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn register<T>(list: fn(&mut Registry) -> &mut Vec<(u64, T)>, entry: T) -> u64 {
    static HANDLERS: Once = Once::new();
    // SAFETY: the handlers take no argument, and the C library removes them if this library is unloaded.
    HANDLERS.call_once(|| _ = unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) });
    let registry = &mut *registry();
    registry.last_id += 1;
    let id = registry.last_id;
    list(registry).push((id, entry));
    id
}

/// `None` in a forked child, for what its parent registered.
fn unregister<T>(list: &mut Vec<(u64, T)>, id: u64) -> Option<T> {
    let entry = list.remove(list.binary_search_by_key(&id, |entry| entry.0).ok()?).1;
    if list.is_empty() {
        *list = Vec::new();
    }
    Some(entry)
}

type Prepared = (MutexGuard<'static, Registry>, Vec<Option<MmapMut>>);

thread_local! {
    /// With no destructor, since registering one would leave memory behind.
    static PREPARED: Cell<Option<ManuallyDrop<Prepared>>> = const { Cell::new(None) };
}

extern "C" fn prepare() {
    let registry = registry();
    let copies = registry.pages.iter().map(|(_, pages)| (!super::exit::is_flushing()).then(|| pages.copy())?).collect();
    PREPARED.set(Some(ManuallyDrop::new((registry, copies))));
}

extern "C" fn in_parent() {
    drop(PREPARED.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some((mut registry, copies)) = PREPARED.take().map(ManuallyDrop::into_inner) else { return };
    for ((_, pages), copy) in std::mem::take(&mut registry.pages).into_iter().zip(copies) {
        pages.replace(copy);
    }
    for (_, socket) in std::mem::take(&mut registry.sockets) {
        // SAFETY: its owner finds it unregistered, and so neither uses nor closes it.
        unsafe { rustix::io::close(socket) };
    }
}

/// While this lives, a forked child gets a private copy of some shared memory.
pub struct CopyOnFork(u64);

impl CopyOnFork {
    /// # Safety
    /// The pages that hold `bytes` at `address` show `file` from `offset`, for as long as the result lives.
    pub unsafe fn new(address: usize, bytes: usize, file: Arc<MemoryFile>, offset: u64) -> Self {
        let page = rustix::param::page_size();
        let before = address % page;
        let (address, bytes, offset) =
            (address - before, (before + bytes).next_multiple_of(page), offset - before as u64);
        Self(register(|registry| &mut registry.pages, Pages { address, bytes, file, offset }))
    }

    /// Turns the memory into private memory with the same contents, and gives the file's pages back.
    pub fn make_private(self) {
        let Some(all) = unregister(&mut registry().pages, self.0) else { return };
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
        unregister(&mut registry().pages, self.0);
    }
}

/// A socket that no forked child keeps open, which would hold its name and leave its clients waiting.
pub struct CloseOnFork<S>(u64, Option<S>);

impl<S: AsRawFd> CloseOnFork<S> {
    pub fn new(socket: S) -> Self {
        Self(register(|registry| &mut registry.sockets, socket.as_raw_fd()), Some(socket))
    }

    /// `None` in a forked child.
    pub fn get(&self) -> Option<&S> {
        self.1.as_ref().filter(|_| registry().sockets.iter().any(|entry| entry.0 == self.0))
    }
}

impl<S> Drop for CloseOnFork<S> {
    fn drop(&mut self) {
        let (mut registry, socket) = (registry(), self.1.take());
        match unregister(&mut registry.sockets, self.0) {
            Some(_) => drop(socket),
            None => std::mem::forget(socket),
        }
    }
}
