//! All that waits for one peer: for its credit, for space on the way there, or for its answer.

use std::collections::VecDeque;

use super::credit::{Credit, ENVELOPE_COST, Held, Release};
use super::descriptor::Send;
use super::message::Filling;
use super::packet::{Kind, Ticket, Topic};
use super::send_queue::{Entry, Queued, SendQueue};
use crate::error::Error;
use crate::progress::Idleness;
use crate::sync::Shared;
use crate::transport::{Get, LARGEST_EAGER_CELL, Label, NetworkSender, PacketSender, RingSender, Sender};

#[derive(Default)]
pub(super) struct Outbound {
    pub sender: Option<Sender>,
    pub credit: Credit,
    /// Whether the peer is in the outbox's backlog.
    pub is_listed: bool,
    pub queue: SendQueue,
    held: Held<Queued>,
    /// What the peer was last told about a wait for its credit.
    blocked: Option<Idleness>,
    /// Receives that sent a CTS, in the order in which their `Data` will come.
    pub pipelined: VecDeque<Filling>,
    /// Receives whose data the network is getting.
    pub gets: Vec<(Get, Filling)>,
}

impl Outbound {
    #[inline(always)]
    pub fn is_flushed(&self) -> bool {
        self.queue.is_empty() && self.held.is_empty() && self.gets.is_empty()
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn sends(&self) -> impl Iterator<Item = &Shared<Send>> {
        self.queue.sends().chain(self.held.iter().map(|(_, queued)| &queued.send))
    }

    /// Whether a message is waiting that could go on in an eager cell now.
    pub fn could_stream(&self) -> bool {
        !self.queue.entries.is_empty()
            && matches!(&self.sender, Some(Sender::Ring(ring)) if ring.has_eager_cell(LARGEST_EAGER_CELL))
    }

    /// Whether all of a message could be written to the ring now.
    pub fn has_space_for(&self, bytes: usize) -> bool {
        self.credit.may_inject(ENVELOPE_COST + bytes as u64)
            && matches!(&self.sender, Some(Sender::Ring(ring)) if ring.has_space_for(bytes))
    }

    /// Whether a message is paid for, and could go on in the eager cells that the peer's messages bring.
    pub fn may_trade(&self, bytes: usize) -> bool {
        self.held.is_empty()
            && self.credit.covers(ENVELOPE_COST + bytes as u64)
            && matches!(&self.sender, Some(Sender::Ring(ring)) if ring.trades_eager_cells())
    }

    /// Lets `send` write a message of `bytes` to the ring, if it is paid for and would overtake nothing.
    #[inline(always)]
    pub fn try_inject(&mut self, bytes: usize, send: impl FnOnce(&mut RingSender) -> bool) -> bool {
        let Some(Sender::Ring(ring)) = &mut self.sender else { return false };
        self.credit.paying(
            ENVELOPE_COST + bytes as u64,
            #[inline(always)]
            || send(ring),
        )
    }

    /// The same to any node, for a payload that is kept within its envelope.
    #[inline(always)]
    pub fn try_inject_short(&mut self, label: Label, length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        match &mut self.sender {
            Some(Sender::Ring(ring)) => self.credit.paying(
                ENVELOPE_COST,
                #[inline(always)]
                || ring.try_send(label, &[], length, fill),
            ),
            Some(Sender::Network(connection)) => self.credit.paying(
                ENVELOPE_COST,
                #[inline(always)]
                || connection.try_inject(label, length, fill),
            ),
            None => false,
        }
    }

    /// As [`Outbound::try_inject`], for a peer on another node.
    #[inline(always)]
    pub fn try_inject_remote(&mut self, bytes: usize, send: impl FnOnce(&mut NetworkSender) -> bool) -> bool {
        let Some(Sender::Network(connection)) = &mut self.sender else { return false };
        self.credit.paying(
            ENVELOPE_COST + bytes as u64,
            #[inline(always)]
            || send(connection),
        )
    }

    /// Returns whether anything was written.
    pub fn flush(&mut self) -> bool {
        match &mut self.sender {
            None => false,
            Some(Sender::Ring(ring)) => self.queue.flush(ring, !self.pipelined.is_empty()),
            Some(Sender::Network(connection)) => {
                self.gets.extract_if(.., |(get, _)| get.is_complete()).for_each(|(_, filling)| filling.finish());
                let _cork = (self.queue.answers.len() > 1).then(|| connection.network.cork());
                self.queue.flush(connection, false)
            }
        }
    }

    pub fn submit(&mut self, queued: Queued) {
        if self.held.is_empty() && self.credit.try_spend(queued.cost()) {
            return self.queue.entries.push_back(Entry::Message(queued));
        }
        let wanted = self.held.push(queued.send.label, queued);
        self.dispatch(wanted);
        self.release_paid();
    }

    pub fn on_credit(&mut self, bytes: u64) {
        self.credit.add(bytes);
        self.held.forget_wants();
        self.blocked = None;
        self.release_paid();
    }

    pub fn on_want(&mut self, topic: Topic) {
        let wanted = self.held.want(topic);
        self.blocked = None;
        self.dispatch(wanted);
        self.release_paid();
    }

    pub fn on_cts(&mut self, ticket: Ticket, end: usize) {
        let data = |send| {
            Entry::Message(Queued {
                send,
                kind: Kind::Data,
                is_traded: false,
                offset: 0,
                end,
                mapping: None,
                staging: Default::default(),
            })
        };
        let send = self.queue.answered(ticket);
        self.queue.entries.extend(send.map(data));
    }

    /// Tells the peer, if its credit is awaited.
    pub fn report_blocked(&mut self, idleness: Idleness) {
        if self.is_holding() && self.blocked < Some(idleness) {
            self.blocked = Some(idleness);
            self.queue
                .entries
                .push_back(Entry::Control(Kind::Blocked.label(), [self.held.wants_seen, idleness as u64]));
            self.flush();
        }
    }

    fn release_paid(&mut self) {
        loop {
            let Some((serial, cost)) = self.held.iter().next().map(|(serial, it)| (serial, it.cost())) else { return };
            let (is_paid, needs_more) = self.credit.spend(cost);
            let paid = is_paid.then(|| self.held.release(serial, None)).flatten();
            self.dispatch(paid);
            if needs_more {
                self.queue.entries.push_back(Entry::Control(Kind::CreditRequest.label(), [cost, 0]));
            }
            if !is_paid {
                return;
            }
        }
    }

    fn dispatch(&mut self, release: Option<Release<Queued>>) {
        let Some(Release { overtaking, mut message, served }) = release else { return };
        if let Some(serial) = overtaking {
            self.queue.entries.push_back(Entry::Control(Kind::Overtaking.label(), [serial, 0]));
            message.kind = if message.kind == Kind::Whole { Kind::Start } else { message.kind };
        }
        self.queue.entries.push_back(Entry::Message(message));
        self.tell_served(served);
    }

    fn tell_served(&mut self, served: Option<(Label, u64)>) {
        self.queue.entries.extend(served.map(|(label, oldest_held)| Entry::Control(label, [oldest_held, 0])));
        self.blocked = None;
    }

    /// Ends a send that has not begun as cancelled, and one that has if it can `withdraw` it. Otherwise it asks the peer.
    pub fn cancel(&mut self, send: &Shared<Send>, withdraw: impl FnOnce() -> bool) {
        let is_queued = |entry: &Entry| matches!(entry, Entry::Message(queued) if queued.is_unstarted(send));
        let held = self.held.iter().find(|(_, queued)| queued.is_unstarted(send)).map(|(serial, _)| serial);
        if let Some(release) = held.and_then(|serial| self.held.release(serial, None)) {
            self.tell_served(release.served);
            self.release_paid();
        } else if let Some(place) = self.queue.entries.iter().position(is_queued) {
            self.queue.entries.remove(place);
        } else {
            let is_out = self.queue.unanswered.contains_key(&send.ticket);
            self.queue.answers.extend(is_out.then(|| (Kind::Cancel.with(send.label), [send.ticket][..].into())));
            if !is_out || !withdraw() {
                return;
            }
            self.queue.answered(send.ticket);
        }
        send.finish_cancelled();
    }

    /// Cancels the sends for which `verdict` has an error. Returns whether one must wait until it has been written.
    pub fn abort(&mut self, verdict: impl Fn(&Send) -> Option<Error>, withdraw: impl Fn(&Send) -> bool) -> bool {
        let is_new = |send: &&Shared<Send>| send.custody.lock().abortion.is_none();
        let doomed = self.sends().filter(is_new).filter_map(|send| Some((send.clone(), verdict(send)?)));
        let (mut doomed, mut must_wait) = (doomed.collect::<Vec<_>>(), false);
        if let Some(Entry::Message(first)) = self.queue.entries.front().filter(|_| !doomed.is_empty()) {
            let is_begun = |(send, _): &mut (_, _)| Shared::same(send, &first.send) && !first.is_unstarted(send);
            must_wait = doomed.extract_if(.., is_begun).count() > 0;
        }
        for (send, error) in doomed {
            send.custody.lock().abortion = Some(error);
            self.cancel(&send, || withdraw(&send));
        }
        must_wait
    }

    /// Ends everything that waits for the peer.
    pub fn fail(&mut self, error: &Error) {
        let was = std::mem::replace(self, Self { is_listed: self.is_listed, ..Self::default() });
        let fillings = was.pipelined.iter().chain(was.gets.iter().map(|(.., filling)| filling));
        let completions = fillings.map(|it| &it.receive.completion).chain(was.sends().map(|send| &send.completion));
        completions.for_each(|completion| completion.finish(error.clone().into()));
    }
}
