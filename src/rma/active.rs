//! Fences, and post, start, complete and wait.

use super::control::Signal;
use super::epoch::Epoch;
use super::window::Window;
use crate::error::{Error, Result};
use crate::group::{Group, Rank};
use crate::{coll, error};

impl Window {
    pub fn require_no_epoch(&self) -> Result<()> {
        self.epochs.require_no_access(self)?;
        self.epochs.require_no_exposure(self)
    }

    pub fn fence(&self, no_succeed: bool) -> Result<()> {
        self.require_no_epoch()?;
        let flushed = self.flush_remote(None, false);
        self.team().run(&coll::Barrier).and(flushed)?;
        self.targets.host.drain();
        self.epochs.all.set(if no_succeed { Epoch::Closed } else { Epoch::Fenced });
        Ok(())
    }

    /// Once this returns, no member touches this process's part of the window on behalf of earlier calls.
    pub fn take_leave(&self) -> Result<()> {
        let flushed = self.flush_remote(None, false).or_else(Error::unless_fault);
        let left = self.team().take_leave();
        self.targets.host.drain();
        left.and(flushed)
    }

    pub fn post(&self, origins: &Group) -> Result<()> {
        self.epochs.require_no_exposure(self)?;
        let origins = self.reachable_ranks(origins)?;
        (*self.epochs.posted.lock(), *self.epochs.troubled_since.lock()) = (Some(origins.len() as u32), None);
        let post = |origin| self.signal(origin, Signal::Post(self.team().rank())).map(drop);
        origins.into_iter().map(post).reduce(Result::and).unwrap_or(Ok(()))
    }

    pub fn start(&self, targets: &Group) -> Result<()> {
        self.epochs.require_no_access(self)?;
        let targets = self.reachable_ranks(targets)?;
        for &target in &targets {
            let has_posted = || self.targets.control.take_post(target).then_some(());
            self.team().channel().wait_unless_failed(None, Some(self.group().peer(target)), has_posted)?;
        }
        targets.iter().for_each(|&target| self.epochs.set_on(target, self.members(), Epoch::Started));
        self.epochs.all.set(Epoch::Closed);
        *self.epochs.started.lock() = Some(targets);
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        let targets = self.epochs.started.lock().take();
        let mut outcome = Ok(());
        for target in targets.ok_or_else(|| error!(RmaSync, "no MPI_Win_start is in force on {self}"))? {
            self.epochs.set_on(target, self.members(), Epoch::Closed);
            outcome = outcome.and(self.signal(target, Signal::Complete).map(drop));
        }
        outcome.and(self.flush_remote(None, true))
    }

    pub fn wait(&self) -> Result<()> {
        let ended = self.team().channel().wait_unless_failed(None, None, || self.end_exposure().transpose());
        ended.inspect_err(|_| *self.epochs.posted.lock() = None)?
    }

    pub fn test(&self) -> Result<bool> {
        let has_ended = self.endpoint().poll(|| self.end_exposure().transpose()).transpose()?.is_some();
        // The origin that is missing may be the one that has failed.
        let hope = if has_ended {
            Ok(())
        } else {
            self.team().channel().check_patience(&mut self.epochs.troubled_since.lock())
        };
        hope.map(|()| has_ended).inspect_err(|_| *self.epochs.posted.lock() = None)
    }

    fn end_exposure(&self) -> Result<Option<()>> {
        let mut posted = self.epochs.posted.lock();
        let origins = posted.ok_or_else(|| error!(RmaSync, "no MPI_Win_post is in force on {self}"))?;
        let mut completed = self.epochs.completed.lock();
        let has_ended = self.targets.control.completions().wrapping_sub(*completed) >= origins;
        if has_ended {
            self.targets.host.drain();
        }
        Ok(has_ended.then(|| (*posted, *completed) = (None, completed.wrapping_add(origins))))
    }

    /// Maps the members too, so that nothing can fail once the first of them has been told.
    fn reachable_ranks(&self, group: &Group) -> Result<Vec<Rank>> {
        let rank_here = |(index, peer)| {
            let rank = self.group().rank_of(peer);
            let rank = rank.ok_or_else(|| error!(Group, "rank {index} of group is not a member of {self}"))?;
            self.targets.get(rank).map(|_| rank)
        };
        group.iter().enumerate().map(rank_here).collect()
    }
}
