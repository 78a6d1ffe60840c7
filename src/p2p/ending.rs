//! Delivering what is owed, when a communicator, a session or the endpoint ends.

use std::time::Duration;

use super::outbound::Outbound;
use super::{Carried, Endpoint};
use crate::group::Peer;
use crate::transport::Transports;

/// How often a wait looks whether its peer has left.
const DEPARTURE_CHECKS: Duration = Duration::from_millis(10);

impl Endpoint {
    /// Waits until `is_settled` holds for each peer, or `is_excused` does.
    fn settle(&self, is_settled: impl Fn(Peer, &Outbound) -> bool, is_excused: fn(&Transports, Peer) -> bool) {
        for (peer, outbound) in self.outbox().outbound.iter() {
            let is_over = || is_settled(peer, &outbound.lock());
            self.wait_polling(DEPARTURE_CHECKS, || (is_over() || is_excused(self.transports(), peer)).then_some(()));
        }
    }

    /// Waits until all that was sent to other nodes is there. The `last` time, says that this process may exit.
    fn await_receipts(&self, last: bool) {
        if let Some(network) = self.transports().running_network() {
            network.ask_for_receipts(last);
            self.wait_until(|| network.has_receipts().then_some(()));
        }
    }

    /// Waits until every send has at least been announced to its receiver.
    pub fn announce_sends(&self) {
        self.settle(|_, outbound| outbound.is_flushed(), Transports::is_dead);
        self.await_receipts(false);
    }

    /// Reads what has been announced, and waits for the rest of each message that found its receive.
    pub fn finish_receives(&self) {
        while self.progress() {}
        self.settle(|_, outbound| outbound.pipelined.is_empty() && outbound.gets.is_empty(), Transports::has_left);
    }

    /// Waits for the sends that were entrusted to a session. For the world model, whose own ranks meet in a
    /// barrier instead, these are the ones to other jobs.
    pub fn finish_sends(&self, scope: Option<u32>) {
        let is_settled = |peer, outbound: &Outbound| {
            (scope.is_none() && !self.peers().is_stranger(peer))
                || outbound.sends().all(|send| send.custody.lock().scope != scope)
        };
        self.settle(is_settled, if scope.is_none() { Transports::has_left } else { Transports::is_dead });
    }

    /// Waits for every send in one context.
    pub(super) fn finish_sends_in(&self, context: u64) {
        self.settle(|_, outbound| outbound.sends().all(|send| send.label.context != context), Transports::is_dead);
    }

    /// Sends the last answers first.
    pub fn stop(&self) -> Carried {
        self.settle(|_, outbound| outbound.is_flushed(), Transports::has_left);
        self.await_receipts(true);
        self.suspend()
    }
}
