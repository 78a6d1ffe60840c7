//! A buffer's runs, cut to the lengths that the reader asks for.

use crate::datatype::{Buffer, Cursor};

pub struct Pieces {
    base: usize,
    cursor: Cursor,
}

impl Pieces {
    #[inline]
    pub fn of(buffer: &Buffer) -> Self {
        Self { base: buffer.address() as usize, cursor: Cursor::new(buffer.layout()) }
    }

    /// The length of the longest piece that can be taken next.
    #[inline]
    pub fn available(&mut self) -> usize {
        self.cursor.peek().map_or(0, |(_, bytes)| bytes)
    }

    /// The address and length of the next piece of at most `limit` bytes. The buffer must not be used up.
    #[inline]
    pub fn take(&mut self, limit: usize) -> (usize, usize) {
        let (offset, bytes) = self.cursor.peek().expect("the operation is no longer than its buffers");
        self.cursor.advance(bytes.min(limit));
        (self.base.wrapping_add_signed(offset), bytes.min(limit))
    }
}
