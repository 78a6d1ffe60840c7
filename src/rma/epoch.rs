//! Which access epochs this process has open on a window.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::{LockKind, Window};
use crate::ensure;
use crate::error::Result;
use crate::group::Rank;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Epoch {
    Closed,
    Fenced,
    Started,
    /// Locked with `MPI_MODE_NOCHECK`, so that no lock was taken.
    Trusted,
    Shared,
    Exclusive,
}

impl Epoch {
    pub fn locked(kind: Option<LockKind>) -> Self {
        match kind {
            None => Epoch::Trusted,
            Some(LockKind::Shared) => Epoch::Shared,
            Some(LockKind::Exclusive) => Epoch::Exclusive,
        }
    }

    pub fn lock_taken(self) -> Option<LockKind> {
        match self {
            Epoch::Shared => Some(LockKind::Shared),
            Epoch::Exclusive => Some(LockKind::Exclusive),
            _ => None,
        }
    }

    #[inline]
    pub fn is_passive(self) -> bool {
        matches!(self, Epoch::Trusted | Epoch::Shared | Epoch::Exclusive)
    }
}

/// The epoch that is open on one target, or on all.
#[derive(Default)]
pub(super) struct Hold(AtomicU8);

impl Hold {
    #[inline]
    pub fn get(&self) -> Epoch {
        // SAFETY: the byte is zero or came from `set`.
        unsafe { std::mem::transmute::<u8, Epoch>(self.0.load(Relaxed)) }
    }

    pub fn set(&self, epoch: Epoch) {
        self.0.store(epoch as u8, Relaxed);
    }
}

impl Window {
    #[inline]
    pub(super) fn hold(&self, rank: Rank) -> &Hold {
        &self.targets[rank as usize].hold
    }

    #[inline(always)]
    pub(super) fn has_access(&self, rank: Rank) -> bool {
        self.everyone.get() != Epoch::Closed || self.hold(rank).get() != Epoch::Closed
    }

    #[inline]
    pub(super) fn require_access(&self, rank: Rank) -> Result<()> {
        ensure!(
            self.has_access(rank),
            RmaSync,
            "no fence, lock or MPI_Win_start has opened access to rank {rank} of {self}"
        );
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_locked(&self, rank: Rank) -> bool {
        self.everyone.get().is_passive() || self.hold(rank).get().is_passive()
    }

    #[inline(always)]
    pub(super) fn has_locks(&self) -> bool {
        self.everyone.get().is_passive() || self.locks.get() > 0
    }

    #[inline]
    pub fn require_lock_on(&self, rank: Rank) -> Result<()> {
        ensure!(self.is_locked(rank), RmaSync, "rank {rank} of {self} is not locked");
        Ok(())
    }

    /// A fence's epoch does not count: only what follows a fence shows whether it opened one.
    pub(super) fn require_no_access_to_many(&self) -> Result<()> {
        ensure!(!self.everyone.get().is_passive(), RmaSync, "MPI_Win_lock_all is in force on {self}");
        ensure!(self.started.lock().is_none(), RmaSync, "MPI_Win_start on {self} still lacks its MPI_Win_complete");
        Ok(())
    }

    pub(super) fn require_no_access(&self) -> Result<()> {
        ensure!(self.locks.get() == 0, RmaSync, "MPI_Win_lock on {self} still lacks its MPI_Win_unlock");
        self.require_no_access_to_many()
    }

    pub(super) fn require_no_exposure(&self) -> Result<()> {
        ensure!(self.posted.lock().is_none(), RmaSync, "MPI_Win_post on {self} still lacks its MPI_Win_wait");
        Ok(())
    }

    pub fn require_no_epoch(&self) -> Result<()> {
        self.require_no_access()?;
        self.require_no_exposure()
    }
}
