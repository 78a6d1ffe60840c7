//! A window's members on other nodes, and what the window's calls do for them.

use std::sync::{Arc, OnceLock};

use super::correspondent::{Correspondent, Job};
use super::exchange::{Exchange, Opening};
use super::request::Request;
use super::site::Site;
use crate::boot::stall::Role;
use crate::coll::Team;
use crate::datatype::{Buffer, Predefined, Scratch};
use crate::ensure;
use crate::error::Result;
use crate::group::Rank;
use crate::op::Reduction;
use crate::rma::access::check_lengths;
use crate::rma::action::Action;
use crate::rma::control::Extent;
use crate::rma::{Aim, Flavor, Host, LockKind, Window};
use crate::sync::Lock;

/// What a window has if it spans nodes.
pub struct Far {
    members: Box<[(Extent, OnceLock<Box<Correspondent>>)]>,
    /// The members that this process has written to.
    contacted: Lock<Vec<Rank>>,
    exchange: Arc<Exchange>,
    _opening: Opening,
}

impl Far {
    /// Opens this process's part to other nodes. The window is named by its team's context.
    ///
    /// # Safety
    /// The control block at `control`, and the memory that it describes, must outlive the result.
    pub unsafe fn open(host: &Host, team: &Team, control: usize, flavor: Flavor) -> Result<Self> {
        let exchange = host.exchange()?.clone();
        let site = Site::Window { control, members: team.size(), dynamic: flavor == Flavor::Dynamic };
        // SAFETY: the caller's promise.
        let _opening = unsafe { exchange.open(team.channel().id().0, site) };
        Ok(Self { members: Box::default(), contacted: Lock::default(), exchange, _opening })
    }

    pub fn with_members(self, extents: impl Iterator<Item = Extent>) -> Self {
        Self { members: extents.map(|extent| (extent, OnceLock::new())).collect(), ..self }
    }
}

#[derive(Clone, Copy)]
pub struct FarMember<'a> {
    window: &'a Window,
    far: &'a Far,
    rank: Rank,
}

impl Window {
    #[inline(always)]
    pub(in crate::rma) fn far_member(&self, rank: Rank) -> Option<FarMember<'_>> {
        let far = self.far.as_deref()?;
        self.is_far(rank).then_some(FarMember { window: self, far, rank })
    }

    #[inline(never)]
    fn is_far(&self, rank: Rank) -> bool {
        !self.host.endpoint().is_local(self.group().peer(rank))
    }

    /// Completes the operations on one member or all, as far as they are on other nodes.
    #[inline(always)]
    pub(in crate::rma) fn settle(&self, rank: Option<Rank>, locally: bool) -> Result<()> {
        self.far.as_deref().map_or(Ok(()), |far| self.settle_far(far, rank, locally))
    }

    #[inline(never)]
    fn settle_far(&self, far: &Far, rank: Option<Rank>, locally: bool) -> Result<()> {
        let settle = |rank| FarMember { window: self, far, rank }.settle(locally);
        if let Some(rank) = rank {
            return settle(rank);
        }
        let mut outcome = Ok(());
        for rank in (0..).map_while(|index| far.contacted.lock().get(index).copied()) {
            outcome = outcome.and(settle(rank));
        }
        outcome
    }
}

impl<'a> FarMember<'a> {
    pub fn extent(self) -> &'a Extent {
        &self.far.members[self.rank as usize].0
    }

    fn correspondent(self) -> &'a Correspondent {
        self.far.members[self.rank as usize].1.get_or_init(|| {
            self.far.contacted.lock().push(self.rank);
            Box::new(Correspondent::new(self.window.group().peer(self.rank), self.window.team().channel().id().0))
        })
    }

    fn settle(self, locally: bool) -> Result<()> {
        let correspondent = self.far.members[self.rank as usize].1.get();
        self.require_accepted(
            correspondent.is_none_or(|correspondent| correspondent.settle(&self.window.host, locally)),
        )
    }

    fn require_accepted(self, accepted: bool) -> Result<()> {
        let Self { window, rank, .. } = self;
        ensure!(accepted, RmaRange, "an operation reached outside the memory that rank {rank} has in {window}");
        Ok(())
    }

    pub fn lock(self, kind: LockKind) -> Result<()> {
        let (host, origin) = (&self.window.host, self.window.rank());
        let mut request = Request::Lock(kind, origin);
        let count_nudges = || (self.far.exchange.nudges(), self.window.control.nudges());
        loop {
            let (nudges, mut granted) = (count_nudges(), [0]);
            self.require_accepted(self.correspondent().ask(host, request, &mut granted)?)?;
            if granted == [1] {
                return Ok(());
            }
            let pending = self.window.about_lock(Role::WantsLock, self.rank);
            host.endpoint().wait_noting(pending, || (count_nudges() != nudges).then_some(()));
            request = Request::Claim(origin);
        }
    }

    /// Wakes the next in the queue itself, since the thread that serves the target cannot.
    pub fn unlock(self, kind: LockKind) -> Result<()> {
        let mut next = vec![0; self.window.members().div_ceil(8) as usize];
        let accepted = self.correspondent().ask(&self.window.host, Request::Unlock(kind), &mut next)?;
        let mut waiters = (0..self.window.members()).filter(|rank| next[*rank as usize / 8] >> (rank % 8) & 1 == 1);
        waiters.try_for_each(|rank| {
            if self.window.far_member(rank).is_none() {
                self.window.reach(rank)?.control.nudge();
            }
            self.window.wake(rank)
        })?;
        self.require_accepted(accepted)
    }

    pub fn nudge(self) -> Result<()> {
        self.correspondent().nudge(&self.window.host)
    }

    pub fn announce_post(self) -> Result<()> {
        self.correspondent().tell(&self.window.host, Request::Post(self.window.rank()))
    }

    pub fn announce_completion(self) -> Result<()> {
        self.correspondent().tell(&self.window.host, Request::Complete)
    }

    /// The target's memory at its addresses over there. What a dynamic window has attached, only the target knows.
    fn locate(self, aim: Aim) -> Result<Option<Buffer>> {
        if self.window.is_empty_access(&aim)? {
            return Ok(None);
        }
        let (offset, _) = self.window.span_within(self.extent(), &aim)?;
        // SAFETY: only the addresses are used.
        Ok(Some(unsafe { Buffer::new(self.extent().base.wrapping_add(offset) as *mut u8, aim.count, aim.datatype) }))
    }

    #[inline(never)]
    pub fn perform(
        self, aim: Aim, action: Action, atomic: bool, operand: &Buffer, result: Option<&Buffer>,
    ) -> Result<()> {
        let Some(target) = self.locate(aim)? else { return Ok(()) };
        let written = action.bytes_written(operand, &target);
        check_lengths(&target, written, result)?;
        let (host, job) = (&self.window.host, Job { action, atomic, operand, result });
        // SAFETY: the lengths were checked, and the standard has the program keep the result until it synchronises.
        let order = |job, bytes| unsafe { self.correspondent().order(host, job, &target, 0..bytes) };
        if result.is_some() && written < target.bytes() {
            order(Job { action: Action::Keep, ..job }, target.bytes())?;
        }
        order(job, written)
    }

    /// For elements that the target cannot combine: reads some, combines them here, and writes them back unless
    /// they have changed meanwhile.
    #[cold]
    pub fn combine_here(
        self, aim: Aim, reduction: &Reduction, operand: &Buffer, result: Option<&Buffer>,
    ) -> Result<()> {
        const ELEMENTS_AT_ONCE: usize = 256;
        let step = ELEMENTS_AT_ONCE * aim.datatype.basic().map_or(1, Predefined::size);
        let Some(target) = self.locate(aim)? else { return Ok(()) };
        check_lengths(&target, operand.bytes(), result)?;
        let scratch = Scratch::of_bytes(4 * step)?;
        // SAFETY: every access to it is waited for below.
        let space = unsafe { scratch.buffer() };
        for start in (0..target.bytes()).step_by(step) {
            let range = start..target.bytes().min(start + step);
            let part = |first: usize, parts: usize| space.elements(first * range.len(), parts * range.len());
            let (new, expected, seen) = (part(0, 1), part(1, 1), part(2, 1));
            let changed = operand.bytes().saturating_sub(start).min(range.len());
            let input = space.elements(3 * step, changed);
            let fetch = |action| {
                let job = Job { action, atomic: true, operand: &part(0, 2), result: Some(&seen) };
                // SAFETY: the parts are long enough, and the answer is waited for.
                unsafe { self.correspondent().order(&self.window.host, job, &target, range.clone()) }?;
                self.settle(true).map(|()| seen.to_vec())
            };
            let mut old = fetch(Action::Keep)?;
            if changed > 0 {
                // SAFETY: `input` has room, and the operand has that range.
                unsafe { operand.pack(start, input.address(), changed) };
                loop {
                    new.fill_from(&old);
                    expected.fill_from(&old);
                    reduction.apply(&input, &new.elements(0, changed));
                    let found = fetch(Action::ReplaceIfEqual)?;
                    if std::mem::replace(&mut old, found) == old {
                        break;
                    }
                }
            }
            result.inspect(|result| result.unpack_from(start, &old));
        }
        Ok(())
    }
}
