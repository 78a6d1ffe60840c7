//! Loads and stores, for a target on this node whose memory is in the shared heap.

use super::interface::RmaBackend;
use crate::datatype::{Buffer, Scratch};
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::op::Reduction;
use crate::rma::action::{Action, Operation};
use crate::rma::control::{Control, Signal};
use crate::rma::host::Host;
use crate::rma::spin::SpinGuard;
use crate::rma::ticket_lock::LockKind;
use crate::sync::Shared;

pub struct Mapped {
    pub base: usize,
    pub control: Control,
    pub peer: Peer,
    pub host: Shared<Host>,
}

impl Mapped {
    /// Keeps other atomic operations off the target.
    #[inline]
    pub fn exclude_others(&self) -> SpinGuard<'_> {
        self.control.atomic().lock(|| self.host.serve())
    }

    /// [`RmaBackend::accumulate_pairs`] for any back end that holds this control block's lock itself.
    pub unsafe fn accumulate_in_copy(
        &self, backend: &dyn RmaBackend, op: &Reduction, operand: &Buffer, old: &Buffer, target: &Buffer,
    ) -> Result<()> {
        let fetch = Operation { action: Action::Keep, atomic: false, operand, result: Some(old) };
        let _alone = self.exclude_others();
        // SAFETY: the caller's promise. The scratch is filled, and operations on a node are complete when they return.
        unsafe {
            backend.execute(fetch, target, target.bytes())?;
            let scratch = Scratch::copy_of(&old.elements(0, operand.bytes()))?;
            op.apply(operand, scratch.buffer());
            let store = Operation { action: Action::Replace, operand: scratch.buffer(), result: None, ..fetch };
            backend.execute(store, target, operand.bytes())
        }
    }
}

impl RmaBackend for Mapped {
    #[inline(always)]
    fn base(&self) -> usize {
        self.base
    }

    #[inline(always)]
    unsafe fn execute(&self, operation: Operation, target: &Buffer, _: usize) -> Result<()> {
        let _alone = operation.atomic.then(|| self.exclude_others());
        if let Some(result) = operation.result {
            result.copy_from(target);
        }
        // SAFETY: the caller's promise.
        unsafe { operation.action.apply_to_buffer(operation.operand, target) };
        Ok(())
    }

    unsafe fn accumulate_pairs(&self, op: &Reduction, operand: &Buffer, old: &Buffer, target: &Buffer) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.accumulate_in_copy(self, op, operand, old, target) }
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        let has_lock = self.control.handle(signal);
        if !signal.asks_for_lock() {
            self.host.endpoint().wake(self.peer);
        }
        Ok(has_lock)
    }

    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()> {
        self.control.unlock(kind, notify);
        Ok(())
    }
}
