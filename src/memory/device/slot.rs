//! Pipelines a message through two pinned chunks: the device works on one while the processor works on the other.

use std::ops::Range;

use super::context::{CHUNK, Context, or_exit, revisit, within};
use super::moves::Scattered;
use crate::error::Result;

/// Of one context. Further messages copy each packet on its own.
const MOST_SLOTS: usize = 32;

/// For one message, whose packed form of `bytes` passes through in order.
pub struct Slot {
    context: u64,
    address: usize,
    bytes: usize,
    /// Of a message that is read, where the chunk that has arrived ends.
    ready: usize,
}

impl Slot {
    pub fn take(data: &Scattered, bytes: usize) -> Option<Self> {
        let taken = within(&data.allocation, |context| {
            if context.slots.len() < MOST_SLOTS && context.slots.iter().all(|slot| slot.1) {
                // SAFETY: the context is current.
                context.slots.push((unsafe { context.driver.allocate_pinned(2 * CHUNK) }?, false));
            }
            let id = context.pinned.id;
            Ok(context.slots.iter_mut().find(|slot| !slot.1).map(|(address, is_taken)| {
                *is_taken = true;
                (id, *address)
            }))
        });
        taken.ok()?.map(|(context, address)| Self { context, address, bytes, ready: 0 })
    }

    fn place(&self, offset: usize) -> usize {
        self.address + offset % (2 * CHUNK)
    }

    fn chunk_of(&self, offset: usize) -> Range<usize> {
        let start = offset / CHUNK * CHUNK;
        start..self.bytes.min(start + CHUNK)
    }

    /// Waits for the other chunk, and starts on the one at `offset` if the message has one there.
    fn advance(&self, context: &mut Context, data: &Scattered, packs: bool, offset: usize) -> Result<()> {
        context.wait()?;
        let chunk = self.chunk_of(offset);
        if offset < self.bytes {
            // SAFETY: the chunk is pinned, and the slot waits for the stream before it goes.
            unsafe { data.enqueue(context, packs, chunk.clone(), self.place(chunk.start)) }
        } else {
            Ok(())
        }
    }

    /// The message from `offset` on, unless [`Slot::fetch`] has to get it first.
    pub fn fetched(&self, offset: usize) -> Option<&[u8]> {
        // SAFETY: the device has written this chunk, and now works on the other.
        (offset < self.ready)
            .then(|| unsafe { std::slice::from_raw_parts(self.place(offset) as _, self.ready - offset) })
    }

    /// Gets the next chunk, and starts on the one after.
    pub fn fetch(&mut self, data: &Scattered) {
        let end = self.chunk_of(self.ready).end;
        or_exit(within(&data.allocation, |context| {
            if self.ready == 0 {
                self.advance(context, data, true, 0)?;
            }
            self.advance(context, data, true, end)
        }));
        self.ready = end;
    }

    /// Takes what fits of `part`, the message's bytes from `offset` on. Returns how much, and whether to [`Slot::store`].
    pub fn fill(&mut self, offset: usize, part: &[u8]) -> (usize, bool) {
        let end = self.chunk_of(offset).end;
        let bytes = part.len().min(end - offset);
        // SAFETY: they fit this chunk, and the device works on the other.
        unsafe { (self.place(offset) as *mut u8).copy_from_nonoverlapping(part.as_ptr(), bytes) };
        (bytes, offset + bytes == end)
    }

    /// Starts to unpack the chunk that holds `offset`, and waits if it is the last.
    pub fn store(&mut self, data: &Scattered, offset: usize) {
        or_exit(within(&data.allocation, |context| {
            self.advance(context, data, false, offset)?;
            if self.chunk_of(offset).end == self.bytes { context.wait() } else { Ok(()) }
        }));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        _ = revisit(self.context, |context| {
            context.slots.iter_mut().filter(|slot| slot.0 == self.address).for_each(|slot| slot.1 = false);
            context.wait()
        });
    }
}
