//! Loads and stores, for a target on this node whose memory is in the shared heap.

use std::ops::Range;

use super::interface::RmaBackend;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::rma::action::{Action, Operation};
use crate::rma::control::{Control, Signal};
use crate::rma::single_word::SingleWord;
use crate::rma::spin::SpinGuard;
use crate::rma::{Host, LockKind};
use crate::sync::Shared;

pub struct Mapped {
    pub base: usize,
    pub control: Control,
    pub peer: Peer,
    pub host: Shared<Host>,
}

/// Those that enclose `target`, in whose addresses the member's memory starts at `base`.
#[inline(always)]
fn offsets(target: &Buffer, base: usize) -> Range<usize> {
    let (origin, span) = ((target.address() as usize).wrapping_sub(base), target.span());
    origin.wrapping_add_signed(span.start)..origin.wrapping_add_signed(span.end)
}

impl Mapped {
    /// Keeps other atomic operations off `target`, in whose addresses the member's memory starts at `base`.
    #[inline(always)]
    pub fn exclude_others(&self, target: &Buffer, base: usize) -> SpinGuard<'_> {
        self.control.exclude_others(offsets(target, base), || self.host.serve())
    }

    #[inline(always)]
    pub fn single_word(&self) -> Option<SingleWord<'_>> {
        // SAFETY: `base` is that of the mapping.
        unsafe { self.control.single_word(self.base) }
    }

    /// # Safety
    /// As for [`RmaBackend::execute`].
    #[inline(never)]
    unsafe fn execute_on_word(&self, word: SingleWord, operation: Operation, target: &Buffer) {
        word.update(|copy| {
            let address = target.address().wrapping_add(copy.wrapping_sub(self.base));
            // SAFETY: the caller's promise, and the copy has all of the member's memory.
            unsafe { apply(operation, &Buffer::new(address, target.count(), target.datatype().clone())) }
        });
    }
}

/// # Safety
/// As for [`RmaBackend::execute`].
#[inline(always)]
unsafe fn apply(operation: Operation, target: &Buffer) {
    if let Some(result) = operation.result {
        result.copy_from(target);
    }
    // SAFETY: the caller's promise.
    unsafe { operation.action.apply_to_buffer(operation.operand, target) };
}

impl RmaBackend for Mapped {
    #[inline(always)]
    fn base(&self) -> usize {
        self.base
    }

    #[inline(always)]
    unsafe fn execute(&self, operation: Operation, target: &Buffer, _: usize) -> Result<()> {
        if let Some(word) = self.single_word().filter(|_| operation.atomic) {
            // SAFETY: the caller's promise.
            unsafe { self.execute_on_word(word, operation, target) };
            return Ok(());
        }
        if let Operation { action: Action::Keep, atomic: true, result: Some(result), .. } = operation
            && self.control.read_undisturbed(offsets(target, self.base), || _ = result.copy_from(target))
        {
            return Ok(());
        }
        let _alone = operation.atomic.then(|| self.exclude_others(target, self.base));
        // SAFETY: the caller's promise.
        unsafe { apply(operation, target) };
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        let has_lock = self.control.handle(signal);
        if !signal.asks_for_lock() {
            self.host.endpoint().transports().wake(self.peer);
        }
        Ok(has_lock)
    }

    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()> {
        self.control.unlock(kind, notify);
        Ok(())
    }
}
