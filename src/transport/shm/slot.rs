//! A cache line that holds a packet, and ends up holding its sequence number.

use std::sync::atomic::Ordering::Release;

use super::primitives::{AtomicU32, UnsafeCell};
use crate::transport::packet::{INLINE_BYTES, Label};

#[repr(C, align(64))]
pub struct Slot {
    pub sequence: AtomicU32,
    pub contents: UnsafeCell<Contents>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Contents {
    /// The kind, the number of words, the cell and the payload's length, in 5, 3, 8 and 16 bits.
    pub shape: u32,
    pub context: u64,
    pub source: u32,
    pub tag: i32,
    /// The words, then the payload if it fits.
    pub inline: [u64; INLINE_BYTES / 8],
}

impl Slot {
    /// For the writer whose turn it is. `fill` is given the place after the words.
    #[inline(always)]
    pub fn write(
        &self, sequence: u32, label: Label, words: &[u64], cell: u8, length: usize, fill: impl FnOnce(*mut u8),
    ) {
        // SAFETY: the credit, or the turn, shows that the reader is done with this slot; it waits for the sequence number.
        self.contents.with_mut(
            #[inline(always)]
            |contents| unsafe {
                let inline = (&raw mut (*contents).inline).cast::<u8>();
                // The payload goes first: the reader polls the line, and would take it back between two writes.
                fill(inline.add(8 * words.len()));
                inline.copy_from_nonoverlapping(words.as_ptr().cast(), 8 * words.len());
                (*contents).shape = shape(label.kind, words.len(), cell) | (length as u32) << 16;
                (*contents).context = label.context;
                (*contents).source = label.source;
                (*contents).tag = label.tag;
            },
        );
        self.sequence.store(sequence, Release);
    }
}

#[inline(always)]
pub fn shape(kind: u8, words: usize, cell: u8) -> u32 {
    u32::from(kind) | (words as u32) << 5 | u32::from(cell) << 8
}
