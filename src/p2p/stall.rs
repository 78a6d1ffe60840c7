//! What goes into the report of a long wait.

use std::collections::BTreeSet;

use super::packet::Lane;
use super::{ContextId, Endpoint, Pending};
use crate::boot::stall::Role;

/// How many entries of one queue are worth telling.
const MOST_PER_QUEUE: usize = 8;

impl Endpoint {
    pub fn on_stall(&self, listener: fn(u32)) {
        _ = self.waits.stall_listener.set(listener);
    }

    /// [`Endpoint::wait_until`] for what no queue shows, such as a probe or a lock.
    #[inline]
    pub fn wait_noting<T>(&self, pending: Pending, mut ready: impl FnMut() -> Option<T>) -> T {
        ready().unwrap_or_else(|| {
            self.note(pending);
            // A lock is not released by the process that it belongs to.
            let value = self.wait_for(pending.peer.filter(|_| pending.role != Role::WantsLock), ready);
            self.forget(pending);
            value
        })
    }

    /// Has reports show a wait until it is forgotten.
    pub fn note(&self, pending: Pending) {
        self.waits.noted.lock().push(pending);
    }

    pub fn forget(&self, pending: Pending) {
        let mut noted = self.waits.noted.lock();
        noted.iter().position(|&other| other == pending).map(|place| noted.swap_remove(place));
    }

    /// The oldest few of each queue's unfinished operations and unmatched messages.
    pub fn pending(&self) -> Vec<Pending> {
        let mut all = self.waits.noted.lock().clone();
        let agreeing =
            |(id, peer)| Pending { role: Role::Collective, context: ContextId(id), peer: Some(peer), tag: None };
        all.extend(self.inbox.readers.lock().reception.recovery.awaited().map(agreeing));
        self.matcher().contexts.for_each(|context, matching| {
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
        for (peer, outbound) in self.outbox().outbound.iter() {
            all.extend(outbound.lock().sends().take(MOST_PER_QUEUE).filter_map(|send| {
                let (context, tag) = (ContextId(send.label.context), Some(send.label.tag));
                Pending { role: Role::Sends, context, peer: Some(peer), tag }.on(Lane::of(&send.label))
            }));
        }
        all
    }

    /// The other jobs that this process has met, and that may still be running.
    pub fn partner_jobs(&self) -> Vec<u64> {
        let alive = self.peers().strangers().filter(|&peer| !self.transports().is_dead(peer));
        alive.map(|peer| self.peers().address_of(peer).job).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
