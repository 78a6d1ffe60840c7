//! `MPI_Win_lock_all` in constant time, for a window on one node. Until some member asks for an exclusive lock, it takes
//! no lock, and only sets a mark in the caller's own control block. The first exclusive locks wait for the marks to go.

use std::sync::atomic::Ordering::SeqCst;

use super::Window;
use super::control::Control;
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::Pending;

/// The stages of a window, in their order.
const ALLOWED: u8 = 0;
const FORBIDDEN: u8 = 1;
const GONE: u8 = 2;

impl Window {
    /// `None` on several nodes, and for a member that has died.
    fn control_of(&self, rank: Rank) -> Option<&Control> {
        let target = self.targets.remote.is_none().then(|| self.targets.get(rank).ok())??;
        Some(&target.backend.mapped(true)?.control)
    }

    fn stage(&self) -> u8 {
        self.control_of(0).map_or(GONE, |first| first.marking().load(SeqCst))
    }

    pub(super) fn try_mark(&self) -> bool {
        // The first member has to outlive the others.
        if self.endpoint().peers().is_fault_tolerant || self.stage() != ALLOWED {
            return false;
        }
        // Either an exclusive lock sees the mark, or this sees that it is forbidden.
        self.targets.control.is_marked().store(true, SeqCst);
        let is_allowed = self.stage() == ALLOWED;
        if !is_allowed {
            self.unmark();
        }
        is_allowed
    }

    pub(super) fn unmark(&self) {
        self.targets.control.is_marked().store(false, SeqCst);
        if self.stage() != ALLOWED {
            self.group().iter().for_each(|peer| self.endpoint().transports().wake(peer));
        }
    }

    /// Returns whether some may still be set.
    pub(super) fn forbid_marks(&self) -> bool {
        self.stage() != GONE
            && self.control_of(0).is_some_and(|first| first.marking().fetch_max(FORBIDDEN, SeqCst) != GONE)
    }

    pub(super) fn outwait_marks(&self, pending: Pending) -> Result<()> {
        for control in (0..self.members()).filter_map(|rank| self.control_of(rank)) {
            let is_clear = || (!control.is_marked().load(SeqCst)).then_some(());
            self.team().channel().wait_unless_failed(Some(pending), pending.peer, is_clear)?;
        }
        self.control_of(0).inspect(|first| first.marking().store(GONE, SeqCst));
        Ok(())
    }
}
