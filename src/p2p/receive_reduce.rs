//! A receive that combines a message with an operand as its parts arrive, which saves a pass over the data.

use crate::datatype::Buffer;
use crate::op::{Kernel, Reduction};
use crate::sync::Counter;

/// What has not been reduced on arrival lands in the receive's buffer, for [`ReceiveReduce::finish`].
pub struct ReceiveReduce {
    kernel: Kernel,
    element_bytes: usize,
    own: usize,
    own_is_left: bool,
    landing: usize,
    result: usize,
    bytes: usize,
    reduced: Counter,
}

impl ReceiveReduce {
    /// For a message that is received into `landing`, which lies apart from `own`. Either may be `result`. `None` unless
    /// the operation is predefined and the buffers are contiguous.
    pub fn new(op: &Reduction, own: &Buffer, own_is_left: bool, landing: &Buffer, result: &Buffer) -> Option<Self> {
        let (kernel, element_bytes) = op.packed_kernel()?;
        let bytes = own.bytes().min(landing.bytes()).min(result.bytes());
        let (own, landing, result) =
            (own.contiguous()? as usize, landing.contiguous()? as usize, result.contiguous()? as usize);
        Some(Self { kernel, element_bytes, own, own_is_left, landing, result, bytes, reduced: Counter::default() })
    }

    /// Returns false, having done nothing, unless `part` is the next whole elements.
    pub(super) fn take(&self, offset: usize, part: &[u8]) -> bool {
        let fits = offset == self.reduced.get() as usize
            && part.len() <= self.bytes - offset
            && part.len().is_multiple_of(self.element_bytes);
        if fits {
            // SAFETY: the part is readable, and fits.
            unsafe { self.combine_next(part.as_ptr(), part.len()) };
        }
        fits
    }

    /// Call once the receive is done.
    pub fn finish(&self) {
        let reduced = self.reduced.get() as usize;
        // SAFETY: that is the rest of the receive's buffer.
        unsafe { self.combine_next((self.landing + reduced) as *const u8, self.bytes - reduced) };
    }

    /// # Safety
    /// `theirs` holds `bytes` of whole elements, and at least that many are left.
    unsafe fn combine_next(&self, theirs: *const u8, bytes: usize) {
        let offset = self.reduced.add(bytes as u64) as usize;
        let (own, result) = ((self.own + offset) as *const u8, (self.result + offset) as *mut u8);
        let (left, right) = if self.own_is_left { (own, theirs) } else { (theirs, own) };
        // SAFETY: the caller's promise, and the buffers' makers vouch for their memory.
        unsafe { (self.kernel)(left, right, result, bytes / self.element_bytes) };
    }
}
