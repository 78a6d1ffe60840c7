//! Buffers in a GPU's memory. Their datatype says so and denies being contiguous, so all code that would touch the
//! bytes packs and unpacks instead, and buffers on the host pay for no test.

use std::ops::Range;

use super::compile::Ingredient;
use super::shape::Shape;
use super::{Buffer, Datatype, Recipe, Scratch};
use crate::error::Result;
use crate::memory::device::{self, Allocation, Export, Rows, Scattered, Slot};
use crate::sync::Shared;

impl Datatype {
    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.derived.as_ref().is_some_and(|derived| derived.on_device)
    }

    /// The type that the program gave.
    #[inline(always)]
    pub fn on_host(&self) -> &Self {
        match self.recipe() {
            Some(Recipe::Contiguous { of, .. }) if self.is_on_device() => of,
            _ => self,
        }
    }

    /// The same type map, for a buffer that the processor may be unable to touch.
    #[cold]
    pub fn on_device(&self) -> Result<Self> {
        let mut derived = self.on_host().repeated(1)?.derived.expect("it is derived");
        let own = Shared::get_mut(&mut derived).expect("it is new");
        (own.map.shape, own.on_device) = (Shape { contiguous_up_to: 0, ..*self.shape() }, true);
        Ok(derived.into())
    }
}

impl Buffer {
    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.datatype().is_on_device()
    }

    /// The same buffer, marked if it is in device or managed memory.
    pub fn located(self) -> Result<Self> {
        if self.allocation().is_none() {
            return Ok(self);
        }
        // SAFETY: it describes the same bytes.
        Ok(unsafe { Self::new(self.address(), self.count(), self.datatype().on_device()?) })
    }

    /// A datatype of absolute addresses may span several kinds of memory, so each of its strips is looked up.
    fn allocation(&self) -> Option<Allocation> {
        let (datatype, address) = (self.datatype().on_host(), self.address() as usize);
        if self.bytes() == 0 {
            return None;
        }
        let mut found = device::find(address.wrapping_add_signed(datatype.true_lower_bound()));
        if found.is_none() && address == 0 && device::driver_name().is_some() {
            datatype.layout(1).each_strip(0..datatype.size(), |strip| {
                found = found.take().or_else(|| device::find(strip.offset as usize));
            });
        }
        found
    }

    /// The first byte of the data in whatever memory it is, if it is one run.
    pub fn start_of_run(&self) -> Option<usize> {
        Some((self.address() as usize).wrapping_add_signed(self.datatype().on_host().contiguous(self.count())?))
    }

    /// Does nothing for a buffer on the host, which may have been given the datatype of one on a device.
    fn with_rows<T>(&self, visit: impl FnOnce(&Scattered) -> T) -> Option<T> {
        let allocation = self.is_on_device().then(|| self.allocation())??;
        let (layout, base) = (self.datatype().on_host().layout(self.count()), self.address() as usize);
        let walk = |range: Range<usize>, each: &mut dyn FnMut(Rows)| {
            layout.each_strip(range, |strip| {
                let (address, bytes) = (base.wrapping_add_signed(strip.offset), strip.bytes);
                each(Rows { address, bytes, count: strip.count, stride: strip.stride });
            });
        };
        // SAFETY: the buffer's maker vouches for it.
        Some(visit(&unsafe { Scattered::new(allocation, layout.contiguous().is_some(), &walk) }))
    }

    /// Packs or unpacks, unless the buffer is on the host after all.
    ///
    /// # Safety
    /// As for [`Buffer::pack`], but `packed` may be in any kind of memory.
    #[cold]
    pub(super) unsafe fn transfer_on_device(&self, packs: bool, offset: usize, packed: usize, bytes: usize) -> bool {
        // SAFETY: the caller's promise.
        bytes == 0 || self.with_rows(|rows| unsafe { rows.transfer(packs, offset..offset + bytes, packed) }).is_some()
    }

    /// [`Buffer::copy_from`], where neither is one run on the host.
    #[cold]
    pub(super) fn copy_on_device(&self, source: &Self, bytes: usize) {
        const BLOCK: usize = 4 << 20;
        // SAFETY: the makers of both buffers vouch for them, and `bytes` exceeds neither.
        let direct = |scattered: &Self, packs, run: &Self| unsafe {
            run.start_of_run().is_some_and(|start| scattered.transfer_on_device(packs, 0, start, bytes))
        };
        if direct(self, false, source) || direct(source, true, self) {
            return;
        }
        let mut block = vec![0; bytes.min(BLOCK)];
        for offset in (0..bytes).step_by(BLOCK) {
            block.truncate(bytes - offset);
            source.pack_into(offset, &mut block);
            self.unpack_from(offset, &block);
        }
    }

    /// Lends `work` this buffer or, if it is on a device, a copy on the host, which goes back if `work` `writes`.
    pub fn with_host_copy<T>(&self, writes: bool, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        if !self.is_on_device() {
            return work(self);
        }
        let scratch = Scratch::new(self.count(), self.datatype())?;
        // SAFETY: it is filled first, and `work` is done with it when it returns.
        let copy = unsafe { scratch.buffer() };
        copy.copy_from(self);
        work(copy).inspect(|_| _ = writes.then(|| self.copy_from(copy)))
    }

    /// How a process of this node can map the data, if it is one run of device memory.
    pub fn export(&self) -> Option<Export> {
        let start = self.start_of_run().filter(|_| self.is_on_device())?;
        Export::new(&self.allocation()?, start, self.bytes())
    }

    /// Copies the first `bytes` to or from the device memory of process `owner`, if this buffer's device can map it.
    ///
    /// # Safety
    /// As for [`Export::copy`].
    pub unsafe fn copy_with_peer(&self, owner: u32, export: &Export, writes: bool, bytes: usize) -> bool {
        // SAFETY: the caller's promise.
        self.with_rows(|rows| unsafe { export.copy(owner, writes, rows, bytes) }) == Some(true)
    }
}

/// The pinned memory through which a message of several packets leaves or reaches a buffer on a device.
#[derive(Default)]
pub struct Staging(Option<Box<Slot>>);

impl Staging {
    /// A slot is taken at the first packet, so that messages which wait for their turn hold none.
    fn slot(&mut self, buffer: &Buffer, part: Range<usize>, end: usize) -> Option<&mut Slot> {
        if part.start == 0 && part.end < end && self.0.is_none() {
            self.0 = buffer.with_rows(|rows| Slot::take(rows, end))?.map(Box::new);
        }
        self.0.as_deref_mut()
    }

    /// A buffer that starts with some of a `part` of the first `end` bytes of `data`, and is good until the next call.
    #[cold]
    pub fn read(&mut self, data: &Buffer, part: Range<usize>, end: usize) -> Option<Buffer> {
        let slot = self.slot(data, part.clone(), end)?;
        if slot.fetched(part.start).is_none() {
            data.with_rows(|rows| slot.fetch(rows));
        }
        let fetched = slot.fetched(part.start)?;
        // SAFETY: the slot keeps the bytes, which are only read.
        Some(unsafe { Buffer::of_bytes(fetched.as_ptr().cast_mut(), fetched.len().min(part.len())) })
    }

    /// Takes the `part` at `offset` of a message of `end` bytes. All has reached `buffer` once the last part is taken.
    #[cold]
    pub fn write(&mut self, buffer: &Buffer, mut offset: usize, mut part: &[u8], end: usize) {
        let end = end.min(buffer.bytes());
        let Some(slot) = self.slot(buffer, offset..offset + part.len(), end) else {
            return buffer.unpack_from(offset, part);
        };
        while offset < end && !part.is_empty() {
            let (taken, is_full) = slot.fill(offset, part);
            if is_full {
                buffer.with_rows(|rows| slot.store(rows, offset));
            }
            (offset, part) = (offset + taken, &part[taken..]);
        }
    }
}
