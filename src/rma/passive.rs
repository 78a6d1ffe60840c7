//! Locks and flushes.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::epoch::Epoch;
use super::{LockKind, Window};
use crate::boot::stall::Role;
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::Pending;
use crate::{ensure, sync};

/// How many calls that a program may poll with go by between turns of progress, and between offers of the core.
const CALLS_PER_PROGRESS: u32 = 64;
const CALLS_PER_YIELD: u32 = 512;

impl Window {
    /// With no `kind`, the caller promises that no conflicting lock is held or asked for.
    pub fn lock(&self, rank: Rank, kind: Option<LockKind>) -> Result<()> {
        self.require_no_access_to_many()?;
        ensure!(self.hold(rank).get() == Epoch::Closed, RmaSync, "rank {rank} of {self} is already locked");
        if let Some(kind) = kind {
            self.acquire(rank, kind)?;
        }
        self.order_accesses(true);
        self.everyone.set(Epoch::Closed);
        self.hold(rank).set(Epoch::locked(kind));
        self.locks.add(1);
        Ok(())
    }

    pub fn unlock(&self, rank: Rank) -> Result<()> {
        let epoch = self.hold(rank).get();
        ensure!(epoch.is_passive(), RmaSync, "rank {rank} of {self} was not locked with MPI_Win_lock");
        self.hold(rank).set(Epoch::Closed);
        self.locks.subtract(1);
        self.release(Some(rank), epoch)
    }

    pub fn lock_all(&self, no_check: bool) -> Result<()> {
        self.require_no_access()?;
        if !no_check {
            // Mapping comes first because it can fail, and then no lock may be left behind.
            (0..self.members()).try_for_each(|rank| self.prepare(rank))?;
            (0..self.members()).try_for_each(|rank| self.acquire(rank, LockKind::Shared))?;
        }
        self.order_accesses(true);
        self.everyone.set(if no_check { Epoch::Trusted } else { Epoch::Shared });
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<()> {
        let epoch = self.everyone.get();
        ensure!(epoch.is_passive(), RmaSync, "{self} was not locked with MPI_Win_lock_all");
        self.everyone.set(Epoch::Closed);
        self.release(None, epoch)
    }

    pub(super) fn about_lock(&self, role: Role, rank: Rank) -> Pending {
        Pending { role, context: self.team.channel().id(), peer: Some(self.group().peer(rank)), tag: None }
    }

    /// For a report of what this process holds while it waits.
    pub fn locks_held(&self) -> impl Iterator<Item = Pending> {
        let is_held = |&rank: &Rank| self.everyone.get().lock_taken().or(self.hold(rank).get().lock_taken()).is_some();
        (0..self.members()).filter(is_held).map(|rank| self.about_lock(Role::HoldsLock, rank))
    }

    fn acquire(&self, rank: Rank, kind: LockKind) -> Result<()> {
        if let Some(member) = self.far_member(rank) {
            return member.lock(kind);
        }
        let control = &self.reach(rank)?.control;
        if !control.queue_for_lock(kind, self.rank()) {
            self.host
                .endpoint()
                .wait_noting(self.about_lock(Role::WantsLock, rank), || control.claim_lock(self.rank()).then_some(()));
        }
        Ok(())
    }

    /// Ends a passive epoch on one rank or all. An error at one target leaves no other locked.
    fn release(&self, rank: Option<Rank>, epoch: Epoch) -> Result<()> {
        self.note_poll();
        let Some(kind) = epoch.lock_taken() else {
            self.order_accesses(false);
            return self.settle(rank, false);
        };
        let ranks = rank.map_or(0..self.members(), |rank| rank..rank + 1);
        let outcome = ranks.map(|rank| self.give_up(rank, kind)).reduce(Result::and).unwrap_or(Ok(()));
        // Elsewhere, the atomic instruction that released the lock lets later reads overtake earlier writes.
        if !cfg!(target_arch = "x86_64") {
            fence(SeqCst);
        }
        outcome
    }

    fn give_up(&self, rank: Rank, kind: LockKind) -> Result<()> {
        if let Some(member) = self.far_member(rank) {
            return member.unlock(kind);
        }
        let mut outcome = Ok(());
        self.reach(rank)?.control.unlock(kind, |waiter| outcome = self.wake(waiter).and(outcome.clone()));
        outcome
    }

    /// With no `rank`, for all targets.
    #[inline]
    pub fn flush(&self, rank: Option<Rank>, locally: bool) -> Result<()> {
        self.order_accesses(locally);
        match rank {
            Some(rank) => self.require_lock_on(rank)?,
            None => ensure!(self.has_locks(), RmaSync, "{self} is not locked"),
        }
        self.note_poll();
        self.settle(rank, locally)
    }

    #[inline]
    pub fn sync(&self) {
        self.note_poll();
        fence(SeqCst);
    }

    /// Keeps later accesses from overtaking earlier ones, but if `locally`, reads may still overtake writes.
    #[inline]
    pub(super) fn order_accesses(&self, locally: bool) {
        // Another thread may have cleared the mark, and its fence does nothing for this one.
        if !locally && (self.has_written.load(Relaxed) || sync::concurrent()) {
            self.has_written.store(false, Relaxed);
            fence(SeqCst);
        } else {
            // Gets, and the program's own stores, leave no mark. On x86 this is no instruction.
            fence(AcqRel);
        }
    }

    /// The program may be spinning on memory that changes only once this process, or one that lacks a core, moves on.
    #[inline]
    pub(super) fn note_poll(&self) {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        self.polls.store(polls, Relaxed);
        if polls.is_multiple_of(CALLS_PER_PROGRESS) {
            self.let_others_move(polls);
        }
    }

    /// The same, unless a turn of progress is due.
    #[inline(always)]
    pub(super) fn try_note_poll(&self) -> bool {
        let polls = self.polls.load(Relaxed).wrapping_add(1);
        let may_skip = !polls.is_multiple_of(CALLS_PER_PROGRESS);
        if may_skip {
            self.polls.store(polls, Relaxed);
        }
        may_skip
    }

    #[cold]
    fn let_others_move(&self, polls: u32) {
        let endpoint = self.host.endpoint();
        endpoint.progress();
        if polls.is_multiple_of(CALLS_PER_YIELD) && endpoint.oversubscribed() {
            std::thread::yield_now();
        }
    }
}
