//! Locks and flushes.

use std::fmt;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::backend::active_message;
use super::control::Signal;
use super::epoch::Epoch;
use super::{Flavor, LockKind, Window};
use crate::boot::stall::Role;
use crate::error::{Error, Result};
use crate::group::{Peer, Rank};
use crate::p2p::{Endpoint, Pending};
use crate::progress::{Sequence, Status, Task};
use crate::{ensure, sync};

/// How many calls that a program may poll with go by between turns of progress, and between offers of the core.
const CALLS_PER_PROGRESS: u32 = 64;
const CALLS_PER_YIELD: u32 = 512;

/// Says which `target` an earlier operation has failed at, unless the cause is its death.
#[cold]
fn at_target(endpoint: &Endpoint, peer: Peer, error: Error, target: fmt::Arguments) -> Error {
    let named = || Error::new(error.class(), format_args!("at {target}: {}", error.message()));
    endpoint.peers().check(peer).err().unwrap_or_else(named)
}

impl Window {
    /// With no `kind`, the caller promises that no conflicting lock is held or asked for.
    pub fn lock(&self, rank: Rank, kind: Option<LockKind>) -> Result<()> {
        self.epochs.require_no_access_to_many(self)?;
        ensure!(self.epochs.on(rank) == Epoch::Closed, RmaSync, "rank {rank} of {self} is already locked");
        let may_meet_marks = kind == Some(LockKind::Exclusive) && self.forbid_marks();
        kind.map_or(Ok(()), |kind| self.acquire(rank, kind))?;
        if may_meet_marks {
            let give_back = |_: &_| _ = self.release(Some(rank), Epoch::Exclusive);
            self.outwait_marks(self.about_lock(Role::WantsLock, rank)).inspect_err(give_back)?;
        }
        self.order_accesses(true);
        self.epochs.all.set(Epoch::Closed);
        self.epochs.set_on(rank, self.members(), Epoch::locked(kind));
        self.epochs.locks.add(1);
        Ok(())
    }

    pub fn unlock(&self, rank: Rank) -> Result<()> {
        let epoch = self.epochs.on(rank);
        ensure!(epoch.is_passive(), RmaSync, "rank {rank} of {self} was not locked with MPI_Win_lock");
        self.epochs.set_on(rank, self.members(), Epoch::Closed);
        self.epochs.locks.subtract(1);
        self.release(Some(rank), epoch).and(self.check_member(rank))
    }

    pub fn lock_all(&self, no_check: bool) -> Result<()> {
        self.epochs.require_no_access(self)?;
        let epoch = match no_check {
            true => Epoch::Trusted,
            false if self.try_mark() => Epoch::Marked,
            false => Epoch::Shared,
        };
        if epoch == Epoch::Shared {
            // Mapping comes first because it can fail, and then no lock may be left behind.
            let unless_dead = |rank, outcome: Result<()>| {
                outcome.or_else(|error| self.check_member(rank).map_or(Ok(()), |()| Err(error)))
            };
            let neighbours = |end| (0..end).filter(|&rank| self.is_neighbour(rank));
            neighbours(self.members()).try_for_each(|rank| unless_dead(rank, self.targets.get(rank).map(drop)))?;
            for rank in neighbours(self.members()) {
                let give_back = |_: &_| neighbours(rank).for_each(|taken| _ = self.release(Some(taken), Epoch::Shared));
                unless_dead(rank, self.acquire(rank, LockKind::Shared)).inspect_err(give_back)?;
            }
        }
        self.order_accesses(true);
        self.epochs.all.set(epoch);
        Ok(())
    }

    /// Whether the member is on this node.
    fn is_neighbour(&self, rank: Rank) -> bool {
        self.targets.remote.is_none() || self.endpoint().peers().is_local(self.group().peer(rank))
    }

    /// `MPI_Win_lock_all` leaves a member on another node to its first operation.
    pub(super) fn lock_on_first_use(
        &self, rank: Rank, messages: &active_message::Origin, has_request: bool,
    ) -> Result<()> {
        if self.epochs.all.get() != Epoch::Shared || messages.has_shared_lock() {
            return Ok(());
        }
        messages.ask_for_shared_lock(&self.targets.control, self.team())?;
        if has_request { Ok(()) } else { self.await_shared_lock(rank, messages) }
    }

    fn await_shared_lock(&self, rank: Rank, messages: &active_message::Origin) -> Result<()> {
        self.endpoint().wait_noting(self.about_lock(Role::WantsLock, rank), || messages.locked())
    }

    /// Whether `MPI_Win_lock_all` has the member's lock.
    fn has_shared_lock(&self, rank: Rank) -> bool {
        self.targets.if_used(rank).is_some_and(|target| target.backend.messages().is_none_or(|it| it.has_shared_lock()))
    }

    pub fn unlock_all(&self) -> Result<()> {
        let epoch = self.epochs.all.get();
        ensure!(epoch.is_passive(), RmaSync, "{self} was not locked with MPI_Win_lock_all");
        self.epochs.all.set(Epoch::Closed);
        let outcome = self.release(None, epoch);
        if epoch == Epoch::Marked {
            self.unmark();
        }
        outcome
    }

    #[inline]
    fn check_member(&self, rank: Rank) -> Result<()> {
        let peers = self.endpoint().peers();
        if peers.has_failures() { peers.check(self.group().peer(rank)) } else { Ok(()) }
    }

    fn about_lock(&self, role: Role, rank: Rank) -> Pending {
        Pending { role, context: self.team().channel().id(), peer: Some(self.group().peer(rank)), tag: None }
    }

    /// For a report of what this process holds while it waits.
    pub fn locks_held(&self) -> impl Iterator<Item = Pending> {
        let on_all = move |rank| match self.epochs.all.get() {
            Epoch::Shared => self.has_shared_lock(rank),
            epoch => epoch == Epoch::Marked,
        };
        let is_held = move |&rank: &Rank| on_all(rank) || self.epochs.on(rank).lock_taken().is_some();
        (0..self.members()).filter(is_held).map(|rank| self.about_lock(Role::HoldsLock, rank))
    }

    pub(super) fn signal(&self, rank: Rank, signal: Signal) -> Result<bool> {
        let target = self.targets.get(rank)?;
        (target.backend.signal(signal), self.targets.relist(rank, target)).0
    }

    /// A waiter watches its own control block, and so leaves the lock's cache line alone.
    fn acquire(&self, rank: Rank, kind: LockKind) -> Result<()> {
        self.check_member(rank)?;
        let (own, origin) = (&self.targets.control, self.team().rank());
        let (mut signal, mut seen) = (Signal::Lock(kind, origin), own.notifications());
        while !self.signal(rank, signal)? {
            let news = || Some(own.notifications()).filter(|&count| count != seen);
            let pending = self.about_lock(Role::WantsLock, rank);
            signal = Signal::Claim(origin);
            match self.team().channel().wait_unless_failed(Some(pending), pending.peer, news) {
                Ok(count) => seen = count,
                // The holder may have died between releasing the lock and saying so.
                Err(error) => return if self.signal(rank, signal)? { Ok(()) } else { Err(error) },
            }
        }
        Ok(())
    }

    /// Ends a passive epoch on one rank or all. An error at one target leaves no other locked.
    fn release(&self, rank: Option<Rank>, epoch: Epoch) -> Result<()> {
        self.note_poll();
        let Some(kind) = epoch.lock_taken() else {
            self.order_accesses(false);
            return self.flush_remote(rank, false);
        };
        let mut outcome = Ok(());
        let is_all = rank.is_none();
        for rank in rank.map_or(0..self.members(), |rank| rank..rank + 1) {
            let Some(target) = self.targets.if_used(rank) else { continue };
            if let Some(messages) = target.backend.messages().filter(|_| is_all) {
                outcome = outcome.and(self.await_shared_lock(rank, messages));
                if !messages.forget_shared_lock() {
                    continue;
                }
            }
            let mut notify = |next| {
                outcome = outcome.clone().and(self.signal(next, Signal::Notify).map(drop).or_else(Error::unless_fault))
            };
            let unlocked = target.backend.unlock(kind, &mut notify);
            outcome = outcome.and(unlocked).and(self.flush_remote(Some(rank), true));
        }
        // Elsewhere, the atomic instruction that released the lock lets later reads overtake earlier writes.
        if !cfg!(target_arch = "x86_64") {
            fence(SeqCst);
        }
        outcome
    }

    #[inline]
    pub fn require_lock_on(&self, rank: Rank) -> Result<()> {
        ensure!(self.epochs.is_locked(Some(rank)), RmaSync, "rank {rank} of {self} is not locked");
        Ok(())
    }

    /// With no `rank`, for all targets.
    #[inline]
    pub fn flush(&self, rank: Option<Rank>, locally: bool) -> Result<()> {
        self.order_accesses(locally);
        match rank {
            Some(rank) => self.require_lock_on(rank)?,
            None => ensure!(self.epochs.is_locked(None), RmaSync, "{self} is not locked"),
        }
        self.note_poll();
        self.flush_remote(rank, locally)
    }

    /// What ends once the operations on `rank` so far are complete here, unless they are at once.
    pub fn completion(&self, rank: Rank) -> Result<Option<Task>> {
        let Some(accepted) = self.targets.if_used(rank).and_then(|target| target.backend.local_completion()) else {
            return self.flush(Some(rank), true).map(|()| None);
        };
        let (host, peer) = (self.targets.host.clone(), self.group().peer(rank));
        let sequence = Sequence(self.team().channel().id().0, rank.into());
        Ok(Some(self.endpoint().spawn_in(Some(sequence), true, async move {
            let blame = |error| at_target(host.endpoint(), peer, error, format_args!("rank {rank}"));
            accepted.await.map(|()| Status::EMPTY).map_err(blame)
        })))
    }

    /// Has the results of the operations on a member arrive, in any kind of epoch.
    pub fn complete_locally(&self, rank: Rank) -> Result<()> {
        self.flush_remote(Some(rank), true)
    }

    /// Completes the operations on one member or all, as far as they wait in batches or are on other nodes.
    #[inline(always)]
    pub(super) fn flush_remote(&self, rank: Option<Rank>, locally: bool) -> Result<()> {
        if self.targets.unflushed.is_empty() { Ok(()) } else { self.flush_listed(rank, locally) }
    }

    fn flush_listed(&self, rank: Option<Rank>, locally: bool) -> Result<()> {
        let flush = |rank| {
            let Some(target) = self.targets.if_used(rank) else { return Ok(()) };
            let outcome = target.backend.flush(locally);
            self.targets.relist(rank, target);
            let peer = self.group().peer(rank);
            outcome.map_err(|error| at_target(self.endpoint(), peer, error, format_args!("rank {rank} of {self}")))
        };
        let all = || self.targets.unflushed.ranks().into_iter().map(flush).reduce(Result::and).unwrap_or(Ok(()));
        rank.map_or_else(all, flush)
    }

    #[inline]
    pub fn sync(&self) {
        self.serve_commands();
        self.note_poll();
        fence(SeqCst);
    }

    /// What the program polls for may be waiting in this process's queue.
    #[inline(always)]
    pub(super) fn serve_commands(&self) {
        if matches!(self.flavor, Flavor::Create | Flavor::Dynamic) {
            self.serve_now();
        }
    }

    #[inline(never)]
    fn serve_now(&self) {
        self.targets.host.serve();
    }

    /// Keeps later accesses from overtaking earlier ones, but if `locally`, reads may still overtake writes.
    #[inline]
    pub(super) fn order_accesses(&self, locally: bool) {
        // Another thread may have cleared the mark, and its fence does nothing for this one.
        if !locally && (self.has_written.load(Relaxed) || sync::is_threaded()) {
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
        let endpoint = self.endpoint();
        endpoint.progress();
        if polls.is_multiple_of(CALLS_PER_YIELD) && endpoint.oversubscribed() {
            std::thread::yield_now();
        }
    }
}
