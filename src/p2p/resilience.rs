//! What a team can do about failures: list and acknowledge them, revoke, and agree (ULFM).

use std::time::Duration;

use super::consensus::{Vote, numbers};
use super::health::GRACE;
use super::{Channel, Endpoint, Pending};
use crate::ensure;
use crate::error::Result;
use crate::group::{Group, Peer};
use crate::platform::clock;
use crate::progress::until;

/// How long a wait for a lock or the like goes on once some member has failed. Nothing says whether that one was in
/// the way.
const PATIENCE: Duration = GRACE.saturating_mul(8);

/// What all living members get alike.
pub struct Agreed {
    /// How many agreements the channel had before.
    pub number: u64,
    /// The bits that all members of the addressed group gave.
    pub bits: u32,
    /// Every member that was known to have failed when the last one joined in, and none that lives.
    pub failed: Group,
    /// An error unless all members had acknowledged all of those.
    pub acknowledged: Result<()>,
}

impl Channel {
    /// Ends all that is pending or is later begun on the team's channels, at every member. Waits for nobody.
    pub fn revoke(&self) {
        let endpoint = self.endpoint();
        endpoint.inbox.readers.lock().reception.recovery.revoke(endpoint.matcher(), self.health.id);
        endpoint.transports().wake_threads();
    }

    /// The members of both groups that are known to have failed. Later answers only add to its end.
    pub fn failed(&self) -> Group {
        Group::from_peers(self.health.failed())
    }

    /// Acknowledges the first `count` of those, and returns all that are acknowledged now.
    pub fn acknowledge(&self, count: usize) -> Group {
        Group::from_peers(self.health.acknowledge(count))
    }

    /// Collective over the living members, even of a revoked team. Takes its place in the order now.
    pub fn agree(&self, bits: u32) -> impl Future<Output = Result<Agreed>> + Send + use<> {
        let (endpoint, health) = (self.endpoint().clone(), self.health.clone());
        let mut own = Vote { acknowledged: numbers(&health, &health.acknowledge(0)), ..Vote::default() };
        own.lacking[health.own] = !bits;
        let (number, decision) =
            endpoint.inbox.readers.lock().reception.recovery.agree(endpoint.matcher(), self.id().0, &health, own);
        endpoint.transports().wake_threads();
        async move {
            let vote = until(|| decision.get().cloned()).await?;
            let numbers = || vote.failed.iter().cloned().flatten();
            let failed: Group = numbers().map(|number| health.member(number)).collect();
            ensure!(failed.rank_of(endpoint.me()).is_none(), ProcFailed, "the others take this process for dead");
            failed.iter().for_each(|peer| endpoint.fail(peer));
            until(|| failed.iter().all(|peer| endpoint.peers().check(peer).is_err()).then_some(())).await;
            let mut unacknowledged = numbers().filter(|number| !vote.acknowledged.contains(number));
            Ok(Agreed {
                number,
                bits: !vote.lacking[health.addressed],
                failed,
                acknowledged: unacknowledged.try_for_each(|number| endpoint.peers().check(health.member(number))),
            })
        }
    }

    /// For each look of a wait for what any member may bring about. Fails a while after the first look that finds
    /// the team troubled, whose time it leaves in `since`.
    #[inline]
    pub fn check_patience(&self, since: &mut Option<Duration>) -> Result<()> {
        if !self.health.is_troubled() {
            return Ok(());
        }
        // Otherwise the wait would sleep for long, and be reported as a deadlock.
        self.endpoint().matcher().trouble.renew();
        let now = clock::now();
        if now >= *since.get_or_insert(now) + PATIENCE { self.check_collective(None) } else { Ok(()) }
    }

    /// Such a wait, which also ends at once if `needed` fails.
    pub fn wait_unless_failed<T>(
        &self, noted: Option<Pending>, needed: Option<Peer>, mut ready: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let (endpoint, mut since) = (self.endpoint(), None);
        let mut hope =
            || needed.map_or(Ok(()), |peer| endpoint.peers().check(peer)).and(self.check_patience(&mut since));
        let look = || ready().map(Ok).or_else(|| hope().err().map(Err));
        match noted {
            Some(pending) => endpoint.wait_noting(pending, look),
            None => endpoint.wait_until(look),
        }
    }
}

impl Endpoint {
    /// Reads what the process has sent, and then ends everything that waits for it.
    pub fn fail(&self, peer: Peer) {
        if self.peers().check(peer).is_ok() {
            self.inbox.fail(peer);
            self.transports().wake_threads();
        }
    }
}
