//! Fences, and post, start, complete and wait.

use super::Window;
use super::epoch::Epoch;
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::{coll, error};

impl Window {
    pub fn fence(&self, no_succeed: bool) -> Result<()> {
        self.require_no_epoch()?;
        self.barrier()?;
        self.everyone.set(if no_succeed { Epoch::Closed } else { Epoch::Fenced });
        Ok(())
    }

    /// Once this returns, no member touches this process's part of the window on behalf of earlier calls.
    pub fn barrier(&self) -> Result<()> {
        let settled = self.settle(None, false);
        self.team().run(&coll::Barrier).and(settled)
    }

    pub fn post(&self, origins: &Group) -> Result<()> {
        self.require_no_exposure()?;
        let origins = self.reachable_ranks(origins)?;
        *self.posted.lock() = Some(origins.len() as u32);
        for origin in origins {
            if let Some(member) = self.far_member(origin) {
                member.announce_post()?;
            } else {
                self.reach(origin)?.control.announce_post(self.rank());
                self.wake(origin)?;
            }
        }
        Ok(())
    }

    pub fn start(&self, targets: &Group) -> Result<()> {
        self.require_no_access()?;
        let targets = self.reachable_ranks(targets)?;
        for &target in &targets {
            self.host.endpoint().wait_until(|| self.control.take_post(target).then_some(()));
            self.hold(target).set(Epoch::Started);
        }
        self.everyone.set(Epoch::Closed);
        *self.started.lock() = Some(targets);
        Ok(())
    }

    pub fn complete(&self) -> Result<()> {
        let targets = self.started.lock().take();
        for target in targets.ok_or_else(|| error!(RmaSync, "no MPI_Win_start is in force on {self}"))? {
            self.hold(target).set(Epoch::Closed);
            if let Some(member) = self.far_member(target) {
                member.announce_completion()?;
            } else {
                self.reach(target)?.control.announce_completion();
                self.wake(target)?;
            }
        }
        self.settle(None, true)
    }

    pub fn wait(&self) -> Result<()> {
        self.host.endpoint().wait_until(|| self.end_exposure().transpose())
    }

    pub fn test(&self) -> Result<bool> {
        Ok(self.host.endpoint().poll(|| self.end_exposure().transpose()).transpose()?.is_some())
    }

    fn end_exposure(&self) -> Result<Option<()>> {
        let mut posted = self.posted.lock();
        let origins = posted.ok_or_else(|| error!(RmaSync, "no MPI_Win_post is in force on {self}"))?;
        Ok(posted.take_if(|_| self.control.take_completions(origins)).map(drop))
    }

    /// Maps the members too, so that nothing can fail once the first of them has been told.
    fn reachable_ranks(&self, group: &Group) -> Result<Vec<Rank>> {
        let rank_here = |(index, peer)| {
            let rank = self.group().rank_of(peer);
            let rank = rank.ok_or_else(|| error!(Group, "rank {index} of group is not a member of {self}"))?;
            self.prepare(rank).map(|()| rank)
        };
        group.iter().enumerate().map(rank_here).collect()
    }
}
