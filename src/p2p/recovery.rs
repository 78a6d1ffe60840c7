//! The notices by which the members of a team revoke it and agree.
//!
//! They are acted on as they are read, with no receive and no credit, so they pass whatever is stuck, and a process
//! plays its part in any MPI call, even after it has freed the communicator.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use super::consensus::{Consensus, Decision, Step, Steps, Vote};
use super::health::{GRACE, Health};
use super::matcher::Matcher;
use super::packet::Kind;
use crate::error;
use crate::group::Peer;
use crate::platform::clock;
use crate::sync::Shared;
use crate::transport::{Label, Packet};

const WORDS: usize = 4;
/// A member that was cut off by a death asks again within moments, so only the latest freed teams are remembered.
const FREED_KEPT: usize = 256;
/// Fewer still pass a revocation on, since that takes their groups.
const FREED_GROUPS_KEPT: usize = 16;

#[derive(Serialize, Deserialize)]
enum Notice {
    Revoked,
    /// The answer of a process that cannot pass a revocation on: it has freed the team, or not made it yet.
    Absent,
    Agreement(u64, Step),
}

#[derive(Default)]
struct Record {
    health: Option<Shared<Health>>,
    is_revoked: bool,
    /// The members that know of the revocation, and those of them that are absent.
    informed: FxHashSet<Peer>,
    absent: FxHashSet<Peer>,
    consensus: Consensus,
    /// The members to which a notice could not be sent.
    unreachable: FxHashSet<Peer>,
    /// Since when the agreement has waited for a process that has left MPI.
    deserted_since: Option<Duration>,
}

/// Only teams that were revoked or have agreed have a record.
#[derive(Default)]
pub(super) struct Recovery {
    records: FxHashMap<u64, Record>,
    /// Oldest first.
    order: VecDeque<u64>,
    /// The notices of which more packets are to come.
    partial: FxHashMap<Peer, Vec<u8>>,
}

impl Recovery {
    fn record(&mut self, id: u64) -> &mut Record {
        if !self.records.contains_key(&id) {
            self.forget_freed();
            self.order.push_back(id);
        }
        self.records.entry(id).or_default()
    }

    fn forget_freed(&mut self) {
        let is_freed = |it: &Record| it.consensus.is_idle() && it.health.iter().all(|it| Shared::owners(it) == 1);
        let mut freed = self.records.values().filter(|record| is_freed(record)).count();
        self.order.retain(|id| {
            let Some(record) = self.records.get_mut(id).filter(|record| is_freed(record)) else { return true };
            freed = freed.saturating_sub(1);
            if freed >= FREED_GROUPS_KEPT {
                (record.health, record.informed, record.absent) = Default::default();
            }
            freed < FREED_KEPT || self.records.remove(id).is_none()
        });
    }

    /// Keeps, for the next engine, what others have said about teams that this one has not agreed in.
    pub fn suspend(&mut self) {
        self.records
            .retain(|_, record| record.consensus.is_unbegun() && (record.is_revoked || !record.consensus.is_idle()));
        self.records.values_mut().for_each(|record| record.health = None);
        self.order.retain(|id| self.records.contains_key(id));
    }

    pub fn resume(&self, matcher: &Matcher) {
        if self.records.values().any(|record| record.is_revoked) {
            matcher.trouble.renew();
        }
    }

    /// The packet's tag says how many more its notice has.
    #[cold]
    pub fn on_packet(&mut self, matcher: &Matcher, from: Peer, packet: &Packet) {
        self.partial.entry(from).or_default().extend(packet.words::<WORDS>().as_bytes());
        let (id, bytes) = (packet.label.context, (packet.label.tag == 0).then(|| self.partial.remove(&from)).flatten());
        let notice = bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        let Some(notice) = notice.filter(|_| matcher.transports().peers.check(from).is_ok()) else { return };
        let (record, mut steps) = (self.record(id), Steps::new());
        match notice {
            Notice::Revoked => {
                record.informed.insert(from);
                record.revoke(matcher, id);
                if record.health.is_none() {
                    record.send(matcher, id, from, &Notice::Absent);
                }
            }
            Notice::Absent => _ = record.absent.insert(from),
            Notice::Agreement(number, step) => record.consensus.hear(from, number, step, &mut steps),
        }
        record.advance(matcher, id, steps);
    }

    pub fn revoke(&mut self, matcher: &Matcher, id: u64) {
        let record = self.record(id);
        record.revoke(matcher, id);
        record.advance(matcher, id, Steps::new());
    }

    pub fn is_revoked(&self, id: u64) -> bool {
        self.records.get(&id).is_some_and(|record| record.is_revoked)
    }

    pub fn agree(&mut self, matcher: &Matcher, id: u64, health: &Shared<Health>, own: Vote) -> (u64, Decision) {
        let record = self.record(id);
        record.health = Some(health.clone());
        let begun = record.consensus.begin(own);
        record.advance(matcher, id, Steps::new());
        begun
    }

    pub fn on_failure(&mut self, matcher: &Matcher, peer: Peer) {
        self.partial.remove(&peer);
        for (&id, record) in &mut self.records {
            record.health.as_ref().inspect(|health| health.note_failure(peer));
            record.advance(matcher, id, Steps::new());
        }
    }

    /// The teams with an agreement under way, each with a member that it waits for.
    pub fn awaited(&self) -> impl Iterator<Item = (u64, Peer)> {
        self.records.values().filter_map(|record| Some((record.health.as_ref()?.id, record.consensus.awaited()?)))
    }

    /// Ends what has waited long enough after a failure. Returns whether to look again soon.
    pub fn review(&mut self, matcher: &Matcher) -> bool {
        let is_recent = matcher.trouble.is_recent();
        if is_recent {
            matcher.abort_doomed();
        }
        self.end_deserted(matcher) | is_recent
    }

    /// A death may send a member to another that has decided and has left MPI since. Such an agreement ends with an
    /// error, once the launcher has had time to report that one as dead instead. Returns whether any may yet end so.
    fn end_deserted(&mut self, matcher: &Matcher) -> bool {
        let mut any = false;
        for (&id, record) in &mut self.records {
            let has_left = |peer: &Peer| record.unreachable.contains(peer) || matcher.transports().has_stopped(*peer);
            let is_troubled = |_: &Peer| record.health.as_ref().is_some_and(|health| health.is_troubled());
            let deserter = record.consensus.awaited().filter(is_troubled).filter(has_left);
            record.deserted_since = deserter.map(|_| record.deserted_since.unwrap_or_else(clock::now));
            any |= deserter.is_some();
            if record.deserted_since.take_if(|since| *since + 4 * GRACE <= clock::now()).is_some() {
                let error = error!(ProcFailed, "the processes that know what was agreed have failed or left MPI");
                record.consensus.decide(Err(error), None, &mut Steps::new());
                record.advance(matcher, id, Steps::new());
                matcher.transports().wake_threads();
            }
        }
        any
    }
}

impl Record {
    fn revoke(&mut self, matcher: &Matcher, id: u64) {
        let is_new = !std::mem::replace(&mut self.is_revoked, true);
        if is_new {
            matcher.trouble.renew();
        }
        if self.health.is_none() {
            self.health = matcher.contexts.with(id, |matching| matching.health.clone());
        }
        if is_new && let Some(health) = &self.health {
            health.revoke();
            matcher.abort_doomed();
        }
    }

    fn advance(&mut self, matcher: &Matcher, id: u64, mut steps: Steps) {
        let me = matcher.transports().peers.me();
        if let Some(health) = self.health.clone() {
            self.consensus.advance(&health, me, &mut steps);
            if self.is_revoked {
                self.spread(matcher, id, &health);
            }
        }
        steps.into_iter().for_each(|(to, number, step)| self.send(matcher, id, to, &Notice::Agreement(number, step)));
        matcher.transports().running_network().inspect(|network| network.flush());
    }

    /// Tells the first living member at each power of two from here. One of those is the next, so all hear of it.
    fn spread(&mut self, matcher: &Matcher, id: u64, health: &Health) {
        let (peers, size) = (&matcher.transports().peers, health.members());
        let own = health.number_of(peers.me()).expect("a process is in its own team");
        for least in (0..u32::BITS).map(|bit| 1 << bit).take_while(|&least| least < size) {
            for peer in (least..size.min(2 * least)).map(|distance| health.member((own + distance) % size)) {
                if peers.check(peer).is_ok() && self.informed.insert(peer) {
                    self.send(matcher, id, peer, &Notice::Revoked);
                }
                if peers.check(peer).is_ok() && !self.absent.contains(&peer) && !self.unreachable.contains(&peer) {
                    break;
                }
            }
        }
    }

    fn send(&mut self, matcher: &Matcher, id: u64, to: Peer, notice: &Notice) {
        let bytes = postcard::to_allocvec(notice).expect("a vector takes any value");
        let pieces = bytes.chunks(8 * WORDS);
        for (more, piece) in (0..pieces.len() as i32).rev().zip(pieces) {
            let (mut words, label) = ([0u64; WORDS], Label { context: id, tag: more, ..Kind::Notice.label() });
            words.as_mut_bytes()[..piece.len()].copy_from_slice(piece);
            if matcher.outbox.answer(to, label, &words).is_err() {
                self.unreachable.insert(to);
            }
        }
    }
}
