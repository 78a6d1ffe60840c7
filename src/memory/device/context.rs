//! What Tercet keeps in each of the program's contexts: a stream, pinned memory, kernels, and peers' memory.

use std::ops::Range;
use std::sync::Arc;

use super::discovery::{driver, forget_driver};
use super::driver::{Allocation, Driver, Handle};
use crate::error::Result;
use crate::platform::exit;
use crate::sync::ProcessLock;

/// Long enough that a copy's latency is a fraction of its time.
pub(super) const CHUNK: usize = 512 << 10;
pub(super) const TABLE_BYTES: usize = 192 << 10;

static CONTEXTS: ProcessLock<Vec<Context>> = ProcessLock::new(Vec::new());

/// A peer's allocation, opened here.
pub(super) struct Mapping {
    pub owner: u32,
    pub id: u64,
    pub there: Range<usize>,
    pub base: usize,
}

pub(super) struct Context {
    pub driver: Arc<dyn Driver>,
    /// The context and device that its allocations name.
    key: (Handle, i32),
    handle: Handle,
    pub stream: Handle,
    /// Two chunks, and the table of moves. The program may destroy the context at any time, and the driver then
    /// forgets this allocation, which is the only safe way to learn that the other handles are dead.
    pub pinned: Allocation,
    /// How much of the table the stream may still read.
    pub table_used: usize,
    /// Loaded on first use. Without a module, the driver's copies and the processor do the kernels' work.
    module: Option<Option<Handle>>,
    /// Pairs of pinned chunks, and whether each is taken.
    pub slots: Vec<(usize, bool)>,
    /// The last one used is last.
    pub mappings: Vec<Mapping>,
}

/// Runs `work` in the context of `allocation`, and leaves the thread's current one as it was.
pub(super) fn within<T>(allocation: &Allocation, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    let (driver, key) = (driver().expect("it found the allocation"), (allocation.context, allocation.device));
    let mut all = CONTEXTS.lock();
    all.retain(|context| context.key != key || context.is_alive());
    if !all.iter().any(|context| context.key == key) {
        all.retain(Context::is_alive);
        all.push(Context::new(driver, key)?);
    }
    all.iter_mut().find(|context| context.key == key).expect("it is there").enter(work)
}

/// The same for the context whose pinned memory has this id, unless it is gone.
pub(super) fn revisit<T>(id: u64, work: impl FnOnce(&mut Context) -> Result<T>) -> Option<Result<T>> {
    Some(CONTEXTS.lock().iter_mut().find(|context| context.pinned.id == id && context.is_alive())?.enter(work))
}

/// Data is copied while any call makes progress, often halfway through a message, so no call can return the error.
pub(super) fn or_exit<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("tercet: cannot reach a buffer in GPU memory: {}", error.message());
        exit::at_once(1)
    })
}

/// Gives back all that was taken from the driver, and the driver.
pub fn release() {
    drop(std::mem::take(&mut *CONTEXTS.lock()));
    forget_driver();
}

impl Context {
    fn new(driver: Arc<dyn Driver>, key: (Handle, i32)) -> Result<Self> {
        let handle = if key.0 == 0 { driver.retain_primary_context(key.1)? } else { key.0 };
        // SAFETY: the context lives, since it has an allocation or was just retained.
        let (stream, pinned) = unsafe {
            driver.push_context(handle)?;
            let made = driver.allocate_pinned(2 * CHUNK + TABLE_BYTES).and_then(|pinned| {
                driver.create_stream().map(|stream| (stream, pinned)).inspect_err(|_| _ = driver.free_pinned(pinned))
            });
            driver.pop_context().and(made)?
        };
        let pinned = Allocation { range: pinned..pinned, ..driver.find(pinned).expect("it was just allocated") };
        let (table_used, module, slots, mappings) = Default::default();
        Ok(Self { driver, key, handle, stream, pinned, table_used, module, slots, mappings })
    }

    fn is_alive(&self) -> bool {
        self.driver.find(self.pinned.range.start).is_some_and(|now| now.id == self.pinned.id)
    }

    /// Whether kernels here reach that memory.
    pub fn owns(&self, allocation: &Allocation) -> bool {
        self.key == (allocation.context, allocation.device)
    }

    fn enter<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // SAFETY: every caller has seen that the context is alive.
        unsafe { self.driver.push_context(self.handle) }?;
        let result = work(self);
        // SAFETY: it was pushed above.
        unsafe { self.driver.pop_context() }.and(result)
    }

    pub fn wait(&mut self) -> Result<()> {
        self.table_used = 0;
        // SAFETY: a context is only lent out while it is alive and current.
        unsafe { self.driver.synchronize(self.stream) }
    }

    pub fn module(&mut self) -> Option<Handle> {
        *self.module.get_or_insert_with(|| {
            // SAFETY: as in `wait`.
            unsafe { self.driver.load_kernels() }.inspect_err(|error| log::warn!("no kernels: {error}")).ok()
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.is_alive() {
            // SAFETY: the context is alive, and the stream is idle before anything goes.
            _ = self.enter(|context| unsafe {
                _ = context.wait();
                let Self { driver, stream, pinned, module, slots, mappings, .. } = context;
                mappings.iter().for_each(|mapping| _ = driver.close(mapping.base));
                slots.iter().for_each(|slot| _ = driver.free_pinned(slot.0));
                module.flatten().map(|module| driver.unload_kernels(module));
                driver.destroy_stream(*stream).and(driver.free_pinned(pinned.range.start))
            });
        }
        if self.key.0 == 0 {
            // SAFETY: `new` retained it, and a reset does not undo that.
            _ = unsafe { self.driver.release_primary_context(self.key.1) };
        }
    }
}
