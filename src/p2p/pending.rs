//! What a process is waiting for. It is looked up only after a long sleep, so the fast paths record nothing.

use once_cell::sync::OnceCell;

use super::wire::Lane;
use super::{ContextId, Endpoint};
use crate::boot::stall::Role;
use crate::group::Peer;
use crate::sync::Lock;
use crate::transport::Network;

/// Internal tags below this belong to no collective.
const FIRST_COLLECTIVE_TAG: i32 = 1 << 16;
/// How many entries of one queue are worth telling.
const MOST_PER_QUEUE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pending {
    pub role: Role,
    pub context: ContextId,
    pub peer: Option<Peer>,
    pub tag: Option<i32>,
}

impl Pending {
    /// An internal message counts only as a step of a collective.
    fn on(self, lane: Lane) -> Option<Self> {
        if matches!(lane, Lane::User) {
            return Some(self);
        }
        let is_step = self.role != Role::Keeps && self.tag >= Some(FIRST_COLLECTIVE_TAG);
        is_step.then_some(Self { role: Role::Collective, tag: None, ..self })
    }
}

#[derive(Default)]
pub(super) struct Stalls {
    /// Gets the value of the bell, after each full sleep in which it did not ring.
    pub listener: OnceCell<fn(u32)>,
    /// The waits that no queue shows.
    noted: Lock<Vec<Pending>>,
}

impl Endpoint {
    pub fn on_stall(&self, listener: fn(u32)) {
        _ = self.stalls.listener.set(listener);
    }

    /// [`Endpoint::wait_until`] for what no queue shows, such as a probe or a lock.
    #[inline]
    pub fn wait_noting<T>(&self, pending: Pending, mut ready: impl FnMut() -> Option<T>) -> T {
        ready().unwrap_or_else(|| {
            self.stalls.noted.lock().push(pending);
            // A lock is not released by the process that it belongs to.
            let value = self.wait_for(pending.peer.filter(|_| pending.role != Role::WantsLock), ready);
            let mut noted = self.stalls.noted.lock();
            noted.iter().position(|&other| other == pending).map(|place| noted.swap_remove(place));
            value
        })
    }

    /// The oldest few of each queue's unfinished operations and unmatched messages.
    pub fn pending(&self) -> Vec<Pending> {
        let mut all = self.stalls.noted.lock().clone();
        self.contexts.for_each(|context, matching| {
            for lane in [Lane::User, Lane::Internal] {
                let queues = matching.lane(lane);
                let posted = queues.posted.iter().map(|(pattern, receive)| (Role::Receives, receive.from, pattern));
                let kept =
                    queues.unexpected.iter().map(|(pattern, message)| (Role::Keeps, Some(message.sender), pattern));
                let entries = posted.take(MOST_PER_QUEUE).chain(kept.take(MOST_PER_QUEUE));
                all.extend(
                    entries.filter_map(|(role, peer, pattern)| {
                        Pending { role, context, peer, tag: pattern.tag() }.on(lane)
                    }),
                );
            }
        });
        for peer in self.peers.known() {
            let outbound = self.peers.get(peer).outbound.lock();
            all.extend(outbound.sends().take(MOST_PER_QUEUE).filter_map(|send| {
                let (context, tag) = (ContextId(send.label.context), Some(send.label.tag));
                Pending { role: Role::Sends, context, peer: Some(peer), tag }.on(Lane::of(&send.label))
            }));
        }
        all
    }

    /// The network, if something has started it.
    pub fn running_network(&self) -> Option<&Network> {
        self.uplink.network.get().map(|network| &**network)
    }

    /// The other jobs that this process has met, and that may still be running.
    pub fn partner_jobs(&self) -> Vec<u64> {
        let strangers =
            self.peers.known().into_iter().filter(|&peer| self.peers.is_stranger(peer) && !self.is_dead(peer));
        let jobs: std::collections::BTreeSet<u64> = strangers.map(|peer| self.address_of(peer).job).collect();
        jobs.into_iter().collect()
    }
}
