//! Lets a process of the same node map device memory.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::context::{Context, Mapping, or_exit, within};
use super::driver::{Allocation, IpcHandle};
use super::moves::Scattered;
use crate::config;
use crate::error::Result;

const MOST_MAPPINGS: usize = 64;

/// Tells another process where to find a run of device memory.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Export {
    handle: IpcHandle,
    id: u64,
    start: usize,
    end: usize,
    address: usize,
}

impl Export {
    /// The driver refuses managed memory and that from pools.
    pub fn new(allocation: &Allocation, address: usize, bytes: usize) -> Option<Self> {
        let (start, end) = (allocation.range.start, allocation.range.end);
        // SAFETY: the context is current.
        let handle = within(allocation, |context| unsafe { context.driver.export(start) }).ok()?;
        (address + bytes <= end).then_some(Self { handle, id: allocation.id, start, end, address })
    }

    /// The same for an address further on in the run.
    pub fn at(self, address: usize) -> Self {
        Self { address, ..self }
    }

    /// Copies the first `bytes` of `data` to process `owner` if it `writes`, and else from there. Returns false if the
    /// driver cannot map them.
    ///
    /// # Safety
    /// Both have that many, and the owner keeps its memory meanwhile.
    pub unsafe fn copy(&self, owner: u32, writes: bool, data: &Scattered, bytes: usize) -> bool {
        or_exit(within(&data.allocation, |context| {
            let base = match self.map(context, owner) {
                Ok(base) => base,
                Err(error) => {
                    log::info!("cannot map the GPU memory of process {owner}: {error}");
                    return Ok(false);
                }
            };
            // SAFETY: the caller's promise, and kernels reach what their context has opened.
            unsafe { data.enqueue(context, writes, 0..bytes, base + (self.address - self.start)) }?;
            context.wait()?;
            trim(context, config::DEVICE_IPC_CACHE.get() as usize).map(|()| true)
        }))
    }

    fn map(&self, context: &mut Context, owner: u32) -> Result<usize> {
        let Context { driver, mappings, .. } = context;
        let (there, mut known) = (self.start..self.end, None);
        let overlaps =
            |old: &mut Mapping| old.owner == owner && old.there.start < there.end && there.start < old.there.end;
        for old in mappings.extract_if(.., overlaps) {
            match old.id == self.id {
                true => known = Some(old.base),
                // SAFETY: its owner has freed it and been given the address again, and no copy is under way.
                false => unsafe { driver.close(old.base) }?,
            }
        }
        // SAFETY: the context is current.
        let base = known.map_or_else(|| unsafe { driver.open(self.handle) }, Ok)?;
        mappings.push(Mapping { owner, id: self.id, there, base });
        Ok(base)
    }
}

/// A mapping keeps its memory from being used again after the owner has freed it.
fn trim(Context { driver, mappings, .. }: &mut Context, most_bytes: usize) -> Result<()> {
    while mappings.len() > MOST_MAPPINGS || mappings.iter().map(|it| it.there.len()).sum::<usize>() > most_bytes {
        // SAFETY: no copy is under way.
        unsafe { driver.close(mappings.remove(0).base) }?;
    }
    Ok(())
}
