//! Choosing between RDMA and active messages, and keeping the order of accumulating operations across the two.

use std::sync::Arc;

use super::atomics::{is_words, update_words};
use super::region::Region;
use crate::datatype::{Buffer, Cursor};
use crate::error::Result;
use crate::group::Rank;
use crate::rma::LockKind;
use crate::rma::action::{Action, Deferred, Operation};
use crate::rma::backend::active_message;
use crate::rma::backend::interface::{LocalCompletion, RmaBackend};
use crate::rma::control::Signal;
use crate::transport::{Access, KeyState};

/// Each run is an access of its own. So more runs than this, if on average they are shorter, are packed into messages.
const FEW_RUNS: usize = 16;
const SHORT_RUN: usize = 512;

#[derive(Clone)]
pub struct Origin {
    pub messages: active_message::Origin,
    pub region: Arc<Region>,
    /// Whether the window uses the network's atomics.
    pub has_atomics: bool,
}

impl RmaBackend for Origin {
    fn base(&self) -> usize {
        0
    }

    unsafe fn execute(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        if operation.atomic {
            self.messages.wait_for_started();
        }
        // SAFETY: the caller's promise.
        self.messages.host.endpoint().block_on(unsafe { self.perform(operation, target, bytes) })
    }

    unsafe fn start(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        let (this, deferred) = (self.clone(), Deferred::new(operation, target));
        // SAFETY: the caller's promise.
        let work = async move { unsafe { this.perform(deferred.operation(), &deferred.target, bytes) }.await };
        self.messages.in_turn(work)
    }

    fn local_completion(&self) -> Option<LocalCompletion> {
        let (messages, region) = (self.messages.local_completion()?, self.region.clone());
        let position = self.messages.has_sent_started().then(|| region.flush(true));
        Some(Box::pin(async move {
            let accepted = messages.await;
            region.reach(position.unwrap_or_else(|| region.flush(true))).await.and(accepted)
        }))
    }

    fn is_settled(&self) -> bool {
        self.messages.is_settled() && self.region.is_settled()
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        if signal == Signal::Complete {
            self.complete_accesses(false)?;
        }
        self.messages.signal(signal)
    }

    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()> {
        self.complete_accesses(false)?;
        self.messages.unlock(kind, notify)
    }

    fn flush(&self, locally: bool) -> Result<()> {
        self.complete_accesses(locally).and(self.messages.flush(locally))
    }
}

impl Origin {
    fn complete_accesses(&self, locally: bool) -> Result<()> {
        self.messages.wait_for_started();
        self.messages.host.endpoint().block_on(self.region.reach(self.region.flush(locally)))
    }

    /// # Safety
    /// As for `execute`.
    async unsafe fn perform(&self, operation: Operation<'_>, target: &Buffer, bytes: usize) -> Result<()> {
        if operation.atomic && self.has_atomics && is_words(target, self.region.base) {
            self.messages.drain().await?;
            // SAFETY: the caller's promise.
            if unsafe { update_words(&self.region, operation, (target, 0), bytes) }.await? {
                return Ok(());
            }
        }
        self.region.space().await?;
        // SAFETY: the caller's promise.
        if unsafe { self.try_transfer(operation, target, bytes) }? {
            return Ok(());
        }
        if operation.atomic {
            self.region.drain_ordered().await?;
        }
        // SAFETY: the caller's promise.
        unsafe { self.messages.perform(operation, target, bytes) }.await
    }

    /// Starts a put or a get, if the operation is one that suits RDMA.
    ///
    /// # Safety
    /// As for `execute`.
    unsafe fn try_transfer(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<bool> {
        let (is_get, span, start) = (operation.action == Action::Keep, target.span(), target.address() as usize);
        let offsets = start.wrapping_add_signed(span.start)..start.wrapping_add_signed(span.end);
        // Any read of a byte is atomic, so it only has to keep its place among the accumulating operations.
        let is_plain = !operation.atomic
            || (is_get
                && target.datatype().basic().is_some_and(|element| element.size() == 1)
                && self.messages.is_drained()
                && !self.region.is_ordered_at(&offsets));
        let Some(own) = operation.only_buffer().filter(|_| is_plain) else { return Ok(false) };
        let (own_layout, layout) = (own.layout(), target.layout());
        if own_layout.run_count().max(layout.run_count()) > FEW_RUNS.max(bytes / SHORT_RUN)
            || self.region.key_state()? != Some(KeyState::Usable)
        {
            return Ok(false);
        }
        let largest = self.messages.host.endpoint().transports().network()?.abilities.largest_access;
        // The shorter of the two buffers has `bytes`.
        let accesses = Cursor::new(own_layout).paired(Cursor::new(layout)).flat_map(|(here, there, bytes)| {
            (0..bytes).step_by(largest).map(move |done| {
                let (address, offset) =
                    ((own.address() as usize).wrapping_add_signed(here), start.wrapping_add_signed(there));
                let (address, offset, bytes) = (address + done, offset + done, largest.min(bytes - done));
                if is_get {
                    Access::Get { to: address, offset, bytes }
                } else {
                    Access::Put { from: address, offset, bytes }
                }
            })
        });
        // SAFETY: the key is usable, and the rest is the caller's promise.
        unsafe { self.region.post(accesses, Arc::default(), operation.atomic.then_some(offsets)) };
        Ok(true)
    }
}
