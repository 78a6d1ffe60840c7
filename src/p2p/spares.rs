//! Buffers that held unexpected messages, kept for the next ones.
//!
//! The C library gives a few of them back to the kernel as soon as they are freed together, and faulting their pages in
//! again takes longer than the messages do.

use std::collections::VecDeque;

use super::message::Kept;
use crate::platform::bulk;
use crate::sync::Lock;
use crate::transport::INLINE_BYTES;

const SMALLEST_KEPT: usize = 2048;
const MOST_KEPT: usize = 64;
const KEPT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Spares(Lock<Shelf>);

#[derive(Default)]
struct Shelf {
    /// Oldest first.
    buffers: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    #[inline]
    pub fn copy_of(&self, message: &[u8]) -> Kept {
        match message.len() {
            ..=INLINE_BYTES => Kept::from_slice(message),
            bytes => Kept::from_vec(self.filled_with(message, bytes)),
        }
    }

    /// A copy of `start`, with room for `bytes` in all.
    pub fn filled_with(&self, start: &[u8], bytes: usize) -> Vec<u8> {
        let spare = (bytes >= SMALLEST_KEPT).then(|| self.0.lock().take(bytes)).flatten();
        let mut buffer = spare.unwrap_or_else(|| Vec::with_capacity(bytes));
        bulk::extend(&mut buffer, start);
        buffer
    }

    #[inline]
    pub fn give_back(&self, buffer: Vec<u8>) {
        if (SMALLEST_KEPT..=KEPT_BYTES).contains(&buffer.capacity()) {
            self.0.lock().put(buffer);
        }
    }
}

impl Shelf {
    /// The newest that fits, which is the likeliest to be in the cache.
    fn take(&mut self, bytes: usize) -> Option<Vec<u8>> {
        let place = self.buffers.iter().rposition(|buffer| (bytes..2 * bytes).contains(&buffer.capacity()))?;
        self.remove(place)
    }

    fn put(&mut self, mut buffer: Vec<u8>) {
        buffer.clear();
        self.bytes += buffer.capacity();
        self.buffers.push_back(buffer);
        while self.bytes > KEPT_BYTES || self.buffers.len() > MOST_KEPT {
            self.remove(0);
        }
    }

    fn remove(&mut self, place: usize) -> Option<Vec<u8>> {
        self.buffers.remove(place).inspect(|buffer| self.bytes -= buffer.capacity())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_serves_again_if_it_is_nearly_filled() {
        let spares = Spares::default();
        let first = spares.filled_with(b"old", 10_000);
        let address = first.as_ptr();
        spares.give_back(first);
        for unfit in [5000, 10_001] {
            let other = spares.filled_with(b"", unfit);
            assert_ne!(other.as_ptr(), address);
        }
        let second = spares.filled_with(b"new", 6000);
        assert_eq!((second.as_ptr(), &second[..]), (address, &b"new"[..]));
    }

    #[test]
    fn what_is_kept_is_bounded() {
        for (bytes, kept) in [(100, 0), (SMALLEST_KEPT, MOST_KEPT), (KEPT_BYTES / 4, 4), (KEPT_BYTES + 1, 0)] {
            let spares = Spares::default();
            (0..100).for_each(|_| spares.give_back(Vec::with_capacity(bytes)));
            let shelf = spares.0.lock();
            assert_eq!((shelf.buffers.len(), shelf.bytes), (kept, kept * bytes));
        }
    }
}
