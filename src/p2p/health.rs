//! What has gone wrong with a team: who has failed, and whether it is revoked. All channels of the team share one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use super::packet::{Lane, Topic};
use crate::error;
use crate::error::{Error, Result};
use crate::group::{Group, Peer};
use crate::peers::Peers;
use crate::platform::clock;
use crate::sync::Lock;

/// A collective that waits for a living rank goes on for this long after a member has failed, which may have done its
/// part first. Then it ends, since the rank that it waits for may have given up.
pub const GRACE: Duration = Duration::from_millis(250);

/// The one internal tag that is a matter between two ranks, which the failure of a third does not touch.
pub const PAIRWISE_TAG: i32 = 0;

pub(super) struct Health {
    /// The context of the team's first channel.
    pub id: u64,
    /// In an order that all members see alike. The second is empty unless the team is between two groups.
    pub groups: [Group; 2],
    /// Which of them has this process, and which its messages address.
    pub own: usize,
    pub addressed: usize,
    /// The size of the addressed group, or zero once the team is revoked.
    pub fast_ranks: AtomicU32,
    is_troubled: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    is_revoked: bool,
    /// In the order in which this process learnt of them.
    failed: Vec<Peer>,
    /// How many of those the program has acknowledged.
    acknowledged: usize,
    first_failure: Duration,
    /// Why no collective can end well any more.
    interruption: Option<Error>,
}

impl Health {
    #[inline(always)]
    pub fn new(id: u64, [first, second]: [Group; 2], own: usize) -> Self {
        let addressed = if second.size() == 0 { 0 } else { 1 - own };
        let fast_ranks = if addressed == 0 { first.size() } else { second.size() }.into();
        Self {
            id,
            groups: [first, second],
            own,
            addressed,
            fast_ranks,
            is_troubled: false.into(),
            state: Lock::default(),
        }
    }

    /// Members are numbered through both groups.
    pub fn members(&self) -> u32 {
        self.groups[0].size() + self.groups[1].size()
    }

    pub fn member(&self, number: u32) -> Peer {
        let [first, second] = &self.groups;
        number.checked_sub(first.size()).map_or_else(|| first.peer(number), |rank| second.peer(rank))
    }

    pub fn number_of(&self, peer: Peer) -> Option<u32> {
        let [first, second] = &self.groups;
        first.rank_of(peer).or_else(|| Some(first.size() + second.rank_of(peer)?))
    }

    /// While this is false, every check passes.
    #[inline(always)]
    pub fn is_troubled(&self) -> bool {
        self.is_troubled.load(Relaxed)
    }

    pub fn note_failure(&self, peer: Peer) {
        let state = &mut *self.state.lock();
        if self.number_of(peer).is_some() && !state.failed.contains(&peer) {
            if state.failed.is_empty() {
                state.first_failure = clock::now();
            }
            state.failed.push(peer);
            self.is_troubled.store(true, Relaxed);
        }
    }

    pub fn failed(&self) -> Vec<Peer> {
        self.state.lock().failed.clone()
    }

    /// Acknowledges the first `count` failures, and returns all that are acknowledged now.
    pub fn acknowledge(&self, count: usize) -> Vec<Peer> {
        let state = &mut *self.state.lock();
        state.acknowledged = count.clamp(state.acknowledged, state.failed.len());
        state.failed[..state.acknowledged].into()
    }

    pub fn revoke(&self) {
        self.state.lock().is_revoked = true;
        self.fast_ranks.store(0, Relaxed);
        self.is_troubled.store(true, Relaxed);
    }

    pub fn interrupt(&self, error: &Error) {
        self.state.lock().interruption.get_or_insert_with(|| error.clone());
        self.is_troubled.store(true, Relaxed);
    }

    pub fn check_revocation(&self) -> Result<()> {
        if self.state.lock().is_revoked { Err(error!(Revoked, "the communicator has been revoked")) } else { Ok(()) }
    }

    /// Whether a step of a collective can go on, which needs `other` if that is known.
    pub fn check_collective(&self, peers: &Peers, other: Option<Peer>) -> Result<()> {
        self.check_revocation()?;
        let state = &mut *self.state.lock();
        if state.interruption.is_none() {
            let overdue = state.failed.first().copied().filter(|_| clock::now() >= state.first_failure + GRACE);
            state.interruption = other.into_iter().chain(overdue).find_map(|peer| peers.check(peer).err());
        }
        state.interruption.clone().map_or(Ok(()), Err)
    }

    /// The same for any send or receive.
    #[cold]
    pub fn check(&self, peers: &Peers, topic: Topic, other: Option<Peer>) -> Result<()> {
        if topic.lane == Lane::Internal && topic.tag != Some(PAIRWISE_TAG) {
            return self.check_collective(peers, other);
        }
        self.check_revocation().and_then(|()| other.map_or(Ok(()), |peer| peers.check(peer)))
    }

    /// Fails if a receive from any source may be waiting for a failed process that the program has not acknowledged.
    pub fn check_senders(&self, peers: &Peers) -> Result<()> {
        let state = self.state.lock();
        let is_sender = |&&peer: &&Peer| self.groups[self.addressed].rank_of(peer).is_some();
        state.failed[state.acknowledged..].iter().filter(is_sender).try_for_each(|&peer| peers.check(peer))
    }
}

/// Says when a process has to look for operations that can no longer end.
#[derive(Default)]
pub(super) struct Trouble {
    has_begun: AtomicBool,
    lasts_until: Lock<Option<Duration>>,
}

impl Trouble {
    /// Whether this process has ever heard of a failure or a revocation.
    #[inline]
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }

    pub fn renew(&self) {
        self.has_begun.store(true, Relaxed);
        *self.lasts_until.lock() = Some(clock::now() + GRACE);
    }

    /// True until it has been asked once after the last event's [`GRACE`].
    pub fn is_recent(&self) -> bool {
        let mut lasts_until = self.lasts_until.lock();
        lasts_until.take_if(|end| *end <= clock::now()).or(*lasts_until).is_some()
    }
}
