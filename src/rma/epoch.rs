//! Which epochs this process has open on a window, and which calls they allow.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::ticket_lock::LockKind;
use crate::ensure;
use crate::error::Result;
use crate::group::Rank;
use crate::sync::{Counter, Lock};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Epoch {
    Closed,
    Fenced,
    Started,
    /// Locked with `MPI_MODE_NOCHECK`, so that no lock was taken.
    Trusted,
    /// By `MPI_Win_lock_all`, which has only left a mark: see `mark.rs`.
    Marked,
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
        [LockKind::Shared, LockKind::Exclusive].into_iter().find(|&kind| Self::locked(Some(kind)) == self)
    }

    #[inline]
    pub fn is_passive(self) -> bool {
        matches!(self, Epoch::Trusted | Epoch::Marked | Epoch::Shared | Epoch::Exclusive)
    }
}

#[derive(Default)]
pub struct EpochCell(AtomicU8);

impl EpochCell {
    #[inline]
    pub fn get(&self) -> Epoch {
        // SAFETY: the byte is zero or came from `set`.
        unsafe { std::mem::transmute::<u8, Epoch>(self.0.load(Relaxed)) }
    }

    pub fn set(&self, epoch: Epoch) {
        self.0.store(epoch as u8, Relaxed);
    }
}

#[derive(Default)]
pub struct Epochs {
    /// The access epoch on all targets at once.
    pub all: EpochCell,
    /// That on each, once any has had one of its own.
    each: OnceLock<Box<[EpochCell]>>,
    /// How many targets are locked one by one.
    pub locks: Counter,
    pub started: Lock<Option<Vec<Rank>>>,
    /// How many origins the open exposure epoch has.
    pub posted: Lock<Option<u32>>,
    /// How many the earlier ones had, wrapping. It is kept here so that only origins write the shared count.
    pub completed: Lock<u32>,
    /// When `MPI_Win_test` first waited for those after a failure.
    pub troubled_since: Lock<Option<std::time::Duration>>,
}

impl Epochs {
    #[inline(always)]
    pub fn on(&self, rank: Rank) -> Epoch {
        self.each.get().map_or(Epoch::Closed, |each| each[rank as usize].get())
    }

    #[inline]
    pub fn set_on(&self, rank: Rank, members: u32, epoch: Epoch) {
        self.each.get_or_init(|| (0..members).map(|_| EpochCell::default()).collect())[rank as usize].set(epoch);
    }

    #[inline(always)]
    pub fn has_access(&self, rank: Rank) -> bool {
        self.all.get() != Epoch::Closed || self.on(rank) != Epoch::Closed
    }

    /// With no `rank`, whether any target is.
    #[inline(always)]
    pub fn is_locked(&self, rank: Option<Rank>) -> bool {
        self.all.get().is_passive() || rank.map_or_else(|| self.locks.get() > 0, |rank| self.on(rank).is_passive())
    }

    /// A fence's epoch does not count: only what follows a fence shows whether it opened one.
    pub fn require_no_access_to_many(&self, window: &impl Display) -> Result<()> {
        ensure!(!self.all.get().is_passive(), RmaSync, "MPI_Win_lock_all is in force on {window}");
        ensure!(self.started.lock().is_none(), RmaSync, "MPI_Win_start on {window} still lacks its MPI_Win_complete");
        Ok(())
    }

    pub fn require_no_access(&self, window: &impl Display) -> Result<()> {
        ensure!(self.locks.get() == 0, RmaSync, "MPI_Win_lock on {window} still lacks its MPI_Win_unlock");
        self.require_no_access_to_many(window)
    }

    pub fn require_no_exposure(&self, window: &impl Display) -> Result<()> {
        ensure!(self.posted.lock().is_none(), RmaSync, "MPI_Win_post on {window} still lacks its MPI_Win_wait");
        Ok(())
    }
}
