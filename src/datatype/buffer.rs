//! Typed memory: the user's, and scratch space laid out like it.

use std::alloc;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{self, NonNull};

use super::compile::Ingredient;
use super::{Cursor, Datatype, Layout, Predefined, copy};
use crate::error;
use crate::error::Result;
use crate::platform::bulk;

/// Contiguous bytes: a [`Buffer`] that fits two registers. Whoever makes one vouches for the memory.
#[derive(Clone, Copy)]
pub struct Run {
    start: *mut u8,
    bytes: usize,
}

impl Run {
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        Self { start, bytes }
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.bytes
    }
}

impl From<Run> for Buffer {
    #[inline(always)]
    fn from(run: Run) -> Self {
        // SAFETY: the run's maker vouches for it.
        unsafe { Self::of_bytes(run.start, run.bytes) }
    }
}

/// An address, a count and a datatype. Whoever makes one vouches for the memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    address: *mut u8,
    count: usize,
    datatype: Datatype,
}

// SAFETY: a buffer is only a description; the contract of `Buffer::new` holds for every thread.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// While the buffer or anything made from it is used, its data must stay accessible in the way it is used: written
    /// before it is read, and written by one thread or operation at a time, with no other reading it.
    /// Its size must not overflow: see [`Datatype::bytes_of`].
    #[inline(always)]
    pub unsafe fn new(address: *mut u8, count: usize, datatype: Datatype) -> Self {
        Self { address, count, datatype }
    }

    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn of_bytes(address: *mut u8, bytes: usize) -> Self {
        Self { address, count: bytes, datatype: Predefined::Byte.into() }
    }

    #[inline(always)]
    pub fn empty() -> Self {
        Self { address: ptr::dangling_mut(), count: 0, datatype: Predefined::Byte.into() }
    }

    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.count * self.datatype.size()
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    #[inline(always)]
    pub fn address(&self) -> *mut u8 {
        self.address
    }

    /// The first byte of the data, if it is one run on the host. It may be null when there is no data.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.datatype.contiguous(self.count).map(|offset| self.address.wrapping_offset(offset))
    }

    /// The places of all the data, relative to [`Buffer::address`].
    #[inline]
    pub fn layout(&self) -> Layout {
        self.datatype.layout(self.count)
    }

    /// Gives `visit` the address and length of each run of the first `bytes`.
    #[inline]
    pub fn for_each_run(&self, bytes: usize, mut visit: impl FnMut(*mut u8, usize)) {
        let at_address = |offset, bytes| visit(self.address.wrapping_offset(offset), bytes);
        self.datatype.with_layout(self.count, |layout| layout.for_each_run(bytes, at_address));
    }

    /// The offsets from [`Buffer::address`] that enclose the data, if there is any and they do not overflow.
    #[inline(always)]
    pub fn span(&self) -> Range<isize> {
        let shape = self.datatype.shape();
        let last = (self.count as isize - 1).wrapping_mul(shape.extent);
        shape.true_lower.wrapping_add(last.min(0))..shape.true_upper.wrapping_add(last.max(0))
    }

    /// A range of whole elements.
    #[inline(always)]
    pub fn elements(&self, first: usize, count: usize) -> Self {
        assert!(first <= self.count && count <= self.count - first, "elements outside the buffer");
        let address = self.address.wrapping_offset(self.datatype.extent().wrapping_mul(first as isize));
        Self { address, count, datatype: self.datatype.clone() }
    }

    /// Copies out `bytes` of the packed form, from `offset` on.
    ///
    /// # Safety
    /// The range must be inside the packed form; `to` must be writable for `bytes` and apart from the data.
    #[inline]
    pub unsafe fn pack(&self, offset: usize, to: *mut u8, bytes: usize) {
        // SAFETY: the caller vouches for `to`, and the buffer's maker for the data.
        unsafe {
            match self.contiguous() {
                Some(data) => bulk::copy(data.wrapping_add(offset), to, bytes),
                None => self.transfer::<true>(offset, to, bytes),
            }
        }
    }

    /// Copies in `bytes` of the packed form, from `offset` on.
    ///
    /// # Safety
    /// The range must be inside the packed form; `from` must be readable for `bytes` and apart from the data.
    #[inline]
    pub unsafe fn unpack(&self, offset: usize, from: *const u8, bytes: usize) {
        // SAFETY: the caller vouches for `from`, which is only read, and the buffer's maker for the data.
        unsafe {
            match self.contiguous() {
                Some(data) => bulk::copy(from, data.wrapping_add(offset), bytes),
                None => self.transfer::<false>(offset, from.cast_mut(), bytes),
            }
        }
    }

    #[inline(never)]
    unsafe fn transfer<const PACK: bool>(&self, offset: usize, packed: *mut u8, bytes: usize) {
        // SAFETY: the contract is that of `pack` or `unpack`.
        if self.is_on_device() && unsafe { self.transfer_on_device(PACK, offset, packed as usize, bytes) } {
            return;
        }
        // SAFETY: as above.
        let transfer = |layout: &Layout| unsafe { copy::transfer::<PACK>(layout, self.address, offset, packed, bytes) };
        self.datatype.with_layout(self.count, transfer)
    }

    /// Copies as many bytes as both buffers have, and returns that number.
    #[inline]
    pub fn copy_from(&self, source: &Self) -> usize {
        let bytes = self.bytes().min(source.bytes());
        // SAFETY: the makers of both buffers vouch for them, and `bytes` exceeds neither.
        unsafe {
            match (source.contiguous(), self.contiguous()) {
                (Some(from), Some(to)) => bulk::copy(from, to, bytes),
                (Some(from), None) => self.unpack(0, from, bytes),
                (None, Some(to)) => source.pack(0, to, bytes),
                (None, None) if self.is_on_device() || source.is_on_device() => self.copy_on_device(source, bytes),
                (None, None) => self.copy_scattered(source, bytes),
            }
        }
        bytes
    }

    /// Long runs go directly. Short ones are faster through the packing loops and a block that stays in cache.
    fn copy_scattered(&self, source: &Self, bytes: usize) {
        const LONG_RUN: usize = 128;
        const BLOCK: usize = 8192;
        let (from, to) = (source.layout(), self.layout());
        if [&from, &to].iter().all(|layout| layout.size() / LONG_RUN >= layout.run_count()) {
            for (from, to, bytes) in Cursor::new(from).paired(Cursor::new(to)) {
                // SAFETY: each is a run of its buffer.
                unsafe { bulk::copy(source.address.wrapping_offset(from), self.address.wrapping_offset(to), bytes) };
            }
            return;
        }
        let mut block = MaybeUninit::<[u8; BLOCK]>::uninit();
        for offset in (0..bytes).step_by(BLOCK) {
            let part = BLOCK.min(bytes - offset);
            // SAFETY: the part fits the block and both buffers.
            unsafe {
                copy::transfer::<true>(&from, source.address, offset, block.as_mut_ptr().cast(), part);
                copy::transfer::<false>(&to, self.address, offset, block.as_mut_ptr().cast(), part);
            }
        }
    }

    /// The packed form.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.bytes());
        // SAFETY: packing fills exactly the bytes that were reserved.
        unsafe {
            self.pack(0, packed.as_mut_ptr(), self.bytes());
            packed.set_len(self.bytes());
        }
        packed
    }

    /// Fills `packed` with the packed form from `offset` on, as far as both reach.
    pub fn pack_into(&self, offset: usize, packed: &mut [u8]) {
        // SAFETY: the range is cut to fit both sides.
        unsafe { self.pack(offset, packed.as_mut_ptr(), packed.len().min(self.bytes().saturating_sub(offset))) }
    }

    /// Unpacks `packed` as the packed form from `offset` on, as far as both reach.
    pub fn unpack_from(&self, offset: usize, packed: &[u8]) {
        // SAFETY: the range is cut to fit both sides.
        unsafe { self.unpack(offset, packed.as_ptr(), packed.len().min(self.bytes().saturating_sub(offset))) }
    }

    pub fn fill_from(&self, packed: &[u8]) {
        self.unpack_from(0, packed);
    }

    /// The runs of the data, from `offset` of the packed form on.
    pub fn runs(&self, offset: usize) -> impl Iterator<Item = (*mut u8, usize)> + Send + use<> {
        let mut cursor = Cursor::new(self.layout());
        cursor.seek(offset..usize::MAX);
        let base = self.address.expose_provenance();
        cursor.map(move |(offset, bytes)| (ptr::with_exposed_provenance_mut(base.wrapping_add_signed(offset)), bytes))
    }
}

/// Owned, uninitialised memory, laid out like some elements of a type.
#[derive(Debug)]
pub struct Scratch {
    buffer: Buffer,
    memory: NonNull<u8>,
    allocated: alloc::Layout,
}

// SAFETY: it owns its memory, which is reached only through the buffer.
unsafe impl Send for Scratch {}
// SAFETY: as above.
unsafe impl Sync for Scratch {}

impl Scratch {
    /// Enough for any basic type, and what the system's allocator gives without extra work.
    const ALIGNMENT: usize = 16;

    pub fn new(count: usize, datatype: &Datatype) -> Result<Self> {
        let no_memory = || error!(NoMem, "no memory for a copy of {count} elements of {} bytes", datatype.extent());
        let span = datatype.bytes_of(count).ok().and(datatype.span(count)).ok_or_else(no_memory)?;
        // A user's operation may assign whole C structs, with the padding at their end.
        let padding = datatype.shape().alignment.into();
        let start = span.start & !(Self::ALIGNMENT as isize - 1);
        let bytes = span.end.abs_diff(start).saturating_add(padding);
        let allocated = alloc::Layout::from_size_align(bytes, Self::ALIGNMENT).map_err(|_| no_memory())?;
        // SAFETY: the padding makes the size positive.
        let memory = NonNull::new(unsafe { alloc::alloc(allocated) }).ok_or_else(no_memory)?;
        let address = memory.as_ptr().wrapping_offset(start.wrapping_neg());
        Ok(Self { buffer: Buffer { address, count, datatype: datatype.on_host().clone() }, memory, allocated })
    }

    /// The packed form of `data`.
    pub fn copy_of(data: &Buffer) -> Result<Self> {
        Self::of_bytes(data.bytes()).inspect(|copy| _ = copy.buffer.copy_from(data))
    }

    pub fn of_bytes(bytes: usize) -> Result<Self> {
        Self::new(bytes, &Predefined::Byte.into())
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.buffer.bytes()
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.buffer.address
    }

    /// # Safety
    /// As for [`Buffer::new`]: a clone or a part of the buffer, which a transfer keeps, does not keep the memory.
    #[inline]
    pub unsafe fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.memory.as_ptr(), self.allocated) }
    }
}
