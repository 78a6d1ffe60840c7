//! The end of an endpoint, and what the next one of the same process inherits.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Endpoint;
use super::context::Contexts;
use super::flow::Flow;
use super::inbound::Stream;
use super::message::Body;
use super::outbound::Outbound;
use super::remote::Parked;
use crate::group::Peer;
use crate::transport::{Address, Bookmark, Yields};

/// How often a wait looks whether its peer has left.
const DEPARTURE_CHECKS: Duration = Duration::from_millis(10);

/// A peer that is a session ahead may already have written to this process, and rings are not reset.
#[derive(Default)]
pub struct Carried {
    pub(super) contexts: Contexts,
    pub(super) flow: Flow,
    pub(super) overtaking: super::overtaking::Overtaking,
    pub(super) streams: Vec<(usize, Stream)>,
    pub(super) bookmarks: FxHashMap<Address, Bookmark>,
    pub(super) tickets: u64,
    pub(super) network: Option<Parked>,
}

impl Endpoint {
    pub(super) fn is_dead(&self, peer: Peer) -> bool {
        if self.is_remote(peer) {
            return self.uplink.network.get().is_none_or(|network| network.is_gone(&self.address_of(peer)));
        }
        self.door_of(peer).is_none_or(|door| door.pid() != 0 && !crate::platform::process::is_alive(door.pid()))
    }

    fn has_left(&self, peer: Peer) -> bool {
        let has_stopped = match self.uplink.network.get().filter(|_| self.is_remote(peer)) {
            Some(network) => network.is_resting(&self.address_of(peer)),
            None => self.door_of(peer).is_none_or(|door| !door.is_present()),
        };
        has_stopped || self.is_dead(peer)
    }

    /// Waits until `is_settled` holds for each peer, or `is_excused` does.
    fn settle(&self, is_settled: impl Fn(Peer, &Outbound) -> bool, is_excused: impl Fn(Peer) -> bool) {
        for peer in self.peers.known() {
            let is_over = || is_settled(peer, &self.peers.get(peer).outbound.lock());
            self.wait_polling(DEPARTURE_CHECKS, || (is_over() || is_excused(peer)).then_some(()));
        }
    }

    /// Waits until every send has at least been announced to its receiver.
    pub fn announce_sends(&self) {
        self.settle(|_, outbound| outbound.is_flushed(), |peer| self.is_dead(peer));
        self.await_receipts(false);
    }

    /// Reads what has been announced, and waits for the rest of each message that found its receive.
    pub fn finish_receives(&self) {
        while self.progress() {}
        self.settle(|_, outbound| outbound.cleared.is_empty() && !outbound.is_fetching(), |peer| self.has_left(peer));
    }

    /// Waits for the sends that were entrusted to a session. For the world model, whose own ranks meet in a
    /// barrier instead, these are the ones to other jobs.
    pub fn finish_sends(&self, scope: Option<u32>) {
        let is_settled = |peer, outbound: &Outbound| {
            (scope.is_none() && !self.peers.is_stranger(peer))
                || outbound.sends().all(|send| send.custody.lock().scope != scope)
        };
        self.settle(is_settled, |peer| if scope.is_none() { self.has_left(peer) } else { self.is_dead(peer) });
    }

    /// Waits for every send in one context.
    pub(super) fn finish_sends_in(&self, context: u64) {
        self.settle(
            |_, outbound| outbound.sends().all(|send| send.label.context != context),
            |peer| self.is_dead(peer),
        );
    }

    /// Sends the last answers, and lets go of everything that refers back to this endpoint.
    pub fn stop(&self) -> Carried {
        self.settle(|_, outbound| outbound.is_flushed(), |peer| self.has_left(peer));
        self.await_receipts(true);
        self.tasks.abandon();
        self.services.lock().clear();
        let mut bookmarks = std::mem::take(&mut *self.bookmarks.lock());
        for peer in self.peers.known() {
            let state = self.peers.get(peer);
            let outbound = std::mem::take(&mut *state.outbound.lock());
            bookmarks.extend(outbound.outlet.map(|outlet| (state.address, outlet.bookmark())));
        }
        let mut inbound = std::mem::take(&mut *self.inbound.lock());
        inbound.matcher.flow.retain(|peer| !self.peers.is_stranger(peer));
        inbound.matcher.overtaking.0.retain(|&(_, peer, _), _| !self.peers.is_stranger(peer));
        let senders = inbound.polled.into_iter().chain(inbound.others.into_values());
        let streams = senders.map(|mut sender| {
            sender.stream.forget_receive();
            (sender.ring, sender.stream)
        });
        Carried {
            contexts: self
                .contexts
                .salvage(|message| !self.peers.is_stranger(message.sender) && !matches!(message.body, Body::Local(_))),
            streams: streams.collect(),
            flow: inbound.matcher.flow,
            overtaking: inbound.matcher.overtaking,
            bookmarks,
            tickets: self.tickets.get(),
            network: self.park(inbound.remote),
        }
    }

    /// Frees the rings and mappings of other jobs' processes that have ended, so that spawning in a loop stays flat.
    pub(super) fn forget_the_dead(&self) {
        let is_gone = |peer: Peer| {
            self.peers.is_stranger(peer) && self.peers.get(peer).outbound.lock().door.is_some() && self.is_dead(peer)
        };
        let dead: Vec<Peer> = self.peers.known().into_iter().filter(|&peer| is_gone(peer)).collect();
        let mut inbound = self.inbound.lock();
        let inbound = &mut *inbound;
        let is_spent =
            |sender: &mut super::inbound::Sender| dead.contains(&sender.peer) && sender.inlet.peek().is_none();
        let others = inbound.others.extract_if(|_, sender| is_spent(sender)).map(|(_, sender)| sender);
        for sender in inbound.polled.extract_if(.., is_spent).chain(others) {
            self.mailbox.recycle(sender.ring, sender.inlet);
        }
        for &peer in &dead {
            let mut outbound = self.peers.get(peer).outbound.lock();
            (outbound.door, outbound.outlet) = (None, None);
        }
    }
}
