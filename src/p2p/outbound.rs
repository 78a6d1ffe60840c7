//! The sending side: what waits for room in a peer's ring, or for its answer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::credit::{Credit, ENVELOPE_COST, Held, Release, share};
use super::message::Filling;
use super::remote::RemoteOutbound;
use super::transfer::{Send, State};
use super::wire::{Kind, Lane, Ticket, Topic};
use super::{Endpoint, Mode, Status, Transfer};
use crate::config;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Peer;
use crate::memory::Place;
use crate::progress::{Activity, Idleness};
use crate::sync::{Guard, Shared};
use crate::transport::{Door, LARGEST_PALLET, Label, Outlet, Sends};

/// A message up to this size is one packet; every ring takes that. So is a longer one that finds a pallet.
pub(super) const WHOLE_LIMIT: usize = 4096;
const LARGEST_PART: usize = 32 << 10;
const KEPT_ENTRIES: usize = 256;

#[derive(Default)]
pub(super) struct Outbound {
    pub door: Option<Door>,
    pub outlet: Option<Outlet>,
    /// In the outlet's stead, for a peer on another node.
    remote: Option<Box<RemoteOutbound>>,
    /// They overtake `messages`, so that a long stream one way does not hold up the other.
    answers: VecDeque<Answer>,
    messages: VecDeque<Entry>,
    pub credit: Credit,
    held: Held<Queued>,
    /// What the peer was last told about a wait for its credit.
    blocked: Option<Idleness>,
    unanswered: FxHashMap<Ticket, Shared<Send>>,
    /// Receives that were cleared, in the order in which their `Data` will come.
    pub cleared: VecDeque<Filling>,
    /// Whether the peer is in the endpoint's backlog.
    is_listed: bool,
}

type Answer = (Label, SmallVec<[u64; 4]>);

enum Entry {
    Message(Queued),
    /// Keeps its place among the messages.
    Control(Label, [u64; 2]),
}

struct Queued {
    send: Shared<Send>,
    /// The kind of its next packet.
    kind: Kind,
    offset: usize,
    end: usize,
    place: Option<Box<Place>>,
}

/// Small enough that the receiver copies one part out while the sender copies the next in.
fn part_bytes(total: usize) -> usize {
    if total >= 16 * LARGEST_PART {
        LARGEST_PART
    } else {
        (total / 4).next_multiple_of(1024).clamp(WHOLE_LIMIT, LARGEST_PART / 2)
    }
}

impl Queued {
    fn cost(&self) -> u64 {
        ENVELOPE_COST + self.end as u64
    }

    /// Writes as many packets as fit. Returns whether it wrote any, and whether that was all. If data `is_coming` the
    /// other way, a stream pauses when it runs out of pallets, since reading will bring more.
    fn advance<S: Sends>(&mut self, outlet: &mut S, is_coming: bool) -> (bool, bool) {
        let Send { data, ticket, label, .. } = &*self.send;
        let part =
            if self.end <= WHOLE_LIMIT { WHOLE_LIMIT } else { part_bytes(self.end).min(outlet.largest_payload()) };
        let (part, mut wrote) = (if S::IS_DEAR { outlet.largest_payload() } else { part }, false);
        loop {
            let opening = [
                data.bytes() as u64,
                *ticket,
                data.contiguous().map_or(0, |start| start as u64),
                (outlet.largest_payload() >= LARGEST_PART / 2).into(),
            ];
            let words = match self.kind {
                Kind::Start => &opening[..2],
                Kind::Offer => &opening[..],
                _ => &[],
            };
            if let Some(place) = self.place.as_ref().map(|place| place.to_bytes()) {
                // SAFETY: there is room for as many bytes.
                let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(place.as_ptr(), place.len()) };
                let is_sent = outlet.try_send(self.kind.with(*label), words, place.len(), fill);
                return (is_sent, is_sent);
            }
            let mut length = part.min(self.end - self.offset);
            if outlet.has_pallet(length.min(LARGEST_PALLET)) {
                length = length.min(LARGEST_PALLET);
            } else if is_coming && wrote && self.kind == Kind::Data {
                return (true, false);
            }
            // SAFETY: `end` lies within the data.
            if !unsafe { outlet.try_send_data(self.kind.with(*label), words, data, self.offset, length) } {
                return (wrote, false);
            }
            (wrote, self.offset) = (true, self.offset + length);
            if self.offset == self.end {
                return (true, true);
            }
            if self.kind == Kind::Start {
                self.kind = Kind::More;
            }
        }
    }
}

impl Outbound {
    #[inline(always)]
    pub fn is_flushed(&self) -> bool {
        self.answers.is_empty() && self.messages.is_empty() && self.held.is_empty() && !self.is_fetching()
    }

    /// Lets `send` write a message of `bytes` to the ring, if it is paid for and would overtake nothing.
    #[inline(always)]
    pub fn try_inject(&mut self, bytes: usize, send: impl FnOnce(&mut Outlet) -> bool) -> bool {
        let (Some(outlet), false) = (&mut self.outlet, self.is_listed) else { return false };
        let cost = ENVELOPE_COST + bytes as u64;
        self.credit.try_spend(cost) && (send(outlet) || (self.credit.refund(cost), false).1)
    }

    fn submit(&mut self, queued: Queued) {
        if self.held.is_empty() && self.credit.try_spend(queued.cost()) {
            return self.messages.push_back(Entry::Message(queued));
        }
        let wanted = self.held.push(queued.send.label, queued);
        self.dispatch(wanted);
        self.release_paid();
    }

    fn release_paid(&mut self) {
        loop {
            let Some((serial, cost)) = self.held.iter().next().map(|(serial, it)| (serial, it.cost())) else { return };
            let (is_paid, needs_more) = self.credit.spend(cost);
            let paid = is_paid.then(|| self.held.release(serial, None)).flatten();
            self.dispatch(paid);
            if needs_more {
                self.messages.push_back(Entry::Control(Kind::CreditRequest.label(), [cost, 0]));
            }
            if !is_paid {
                return;
            }
        }
    }

    fn dispatch(&mut self, release: Option<Release<Queued>>) {
        let Some(Release { overtaking, mut message, served }) = release else { return };
        if let Some(serial) = overtaking {
            self.messages.push_back(Entry::Control(Kind::Overtaking.label(), [serial, 0]));
            message.kind = if message.kind == Kind::Whole { Kind::Start } else { message.kind };
        }
        self.messages.push_back(Entry::Message(message));
        self.tell_served(served);
    }

    fn tell_served(&mut self, served: Option<(Label, u64)>) {
        self.messages.extend(served.map(|(label, oldest_held)| Entry::Control(label, [oldest_held, 0])));
        self.blocked = None;
    }

    /// Returns whether the send had not begun.
    fn withdraw(&mut self, send: &Shared<Send>) -> bool {
        let is_it = |other: &Queued| Shared::same(&other.send, send) && !matches!(other.kind, Kind::More | Kind::Data);
        if let Some(place) = self.messages.iter().position(|entry| matches!(entry, Entry::Message(it) if is_it(it))) {
            return self.messages.remove(place).is_some();
        }
        let serial = self.held.iter().find(|(_, queued)| is_it(queued)).map(|(serial, _)| serial);
        let Some(release) = serial.and_then(|serial| self.held.release(serial, None)) else { return false };
        self.tell_served(release.served);
        self.release_paid();
        true
    }

    /// Whether a message is waiting that could go on in a pallet now.
    pub fn could_stream(&self) -> bool {
        !self.messages.is_empty() && self.outlet.as_ref().is_some_and(|outlet| outlet.has_pallet(LARGEST_PALLET))
    }

    pub fn is_fetching(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| !remote.fetching.is_empty())
    }

    pub fn sends(&self) -> impl Iterator<Item = &Shared<Send>> {
        let queued =
            self.messages.iter().filter_map(|entry| if let Entry::Message(it) = entry { Some(it) } else { None });
        queued.chain(self.held.iter().map(|(_, it)| it)).map(|queued| &queued.send).chain(self.unanswered.values())
    }

    /// Returns whether anything was written.
    fn flush(&mut self) -> bool {
        let Self { outlet, remote, answers, messages, unanswered, cleared, .. } = self;
        if let Some(outlet) = outlet {
            return Self::flush_into(outlet, answers, messages, unanswered, !cleared.is_empty());
        }
        let Some(remote) = remote else { return false };
        let mut moved = false;
        for (_, ticket, Filling { receive, envelope, .. }) in
            remote.fetching.extract_if(.., |(fetch, ..)| fetch.is_done())
        {
            answers.push_back((Kind::Done.label(), [ticket][..].into()));
            receive.completion.finish(envelope.outcome(&receive.buffer));
            moved = true;
        }
        moved | Self::flush_into(&mut remote.outlet, answers, messages, unanswered, false)
    }

    fn flush_into(
        outlet: &mut impl Sends, answers: &mut VecDeque<Answer>, messages: &mut VecDeque<Entry>,
        unanswered: &mut FxHashMap<Ticket, Shared<Send>>, is_coming: bool,
    ) -> bool {
        let mut moved = false;
        while answers.pop_front_if(|(label, words)| outlet.try_send(*label, words, 0, |_| ())).is_some() {
            moved = true;
        }
        while let Some(entry) = messages.front_mut() {
            let (wrote, is_out) = match entry {
                Entry::Message(queued) => queued.advance(outlet, is_coming),
                Entry::Control(label, words) => [outlet.try_send(*label, words, 0, |_| ()); 2].into(),
            };
            moved |= wrote;
            if !is_out {
                return moved;
            }
            let Some(Entry::Message(Queued { send, kind, .. })) = messages.pop_front() else { continue };
            if send.ticket == 0 || kind == Kind::Data {
                send.completion.finish(Status::EMPTY.into());
            } else {
                unanswered.insert(send.ticket, send);
            }
        }
        messages.shrink_to(KEPT_ENTRIES);
        answers.shrink_to(KEPT_ENTRIES);
        moved
    }

    fn answered(&mut self, ticket: Ticket) -> Option<Shared<Send>> {
        let send = self.unanswered.remove(&ticket);
        if self.unanswered.is_empty() {
            self.unanswered.shrink_to(KEPT_ENTRIES);
        }
        send
    }
}

impl Endpoint {
    pub(super) fn new_send(&self, to: Peer, label: Label, data: &Buffer, is_answered: bool) -> Shared<Send> {
        let ticket = if is_answered { self.tickets.add(1) } else { 0 };
        let (completion, custody) = Default::default();
        Shared::new(Send { completion, data: data.clone(), to, label, ticket, custody })
    }

    pub(super) fn start_send(&self, to: Peer, label: Label, data: &Buffer, mode: Mode) -> Transfer {
        let bytes = data.bytes();
        let (kind, is_answered) = match mode {
            _ if bytes as u64 > config::EAGER_LIMIT.get() => (Kind::Offer, true),
            Mode::Synchronous => (if bytes <= WHOLE_LIMIT { Kind::Start } else { Kind::Offer }, true),
            Mode::Standard => (if bytes <= WHOLE_LIMIT { Kind::Whole } else { Kind::Start }, false),
        };
        let send = self.new_send(to, label, data, is_answered);
        let (end, place) = if kind == Kind::Offer { (0, self.place_for(to, data)) } else { (bytes, None) };
        let queued = Queued { send: send.clone(), kind, offset: 0, end, place };
        let mut is_first_held = false;
        let submitted = self.enqueue(to, |outbound| {
            is_first_held = outbound.held.is_empty();
            outbound.submit(queued);
            is_first_held &= !outbound.held.is_empty();
        });
        if is_first_held {
            // The credit has probably come, and the program may not call MPI again for long.
            self.read_packets();
        }
        match submitted {
            Ok(()) if send.completion.is_done() => Transfer::SENT,
            Ok(()) => Transfer(State::Sending(send)),
            Err(error) => Transfer::done(error),
        }
    }

    /// Where the peer could map the data.
    fn place_for(&self, peer: Peer, data: &Buffer) -> Option<Box<Place>> {
        let start = data.contiguous().filter(|_| !self.is_remote(peer))?;
        self.heap.kind_of(start as usize, data.bytes()).place().map(Box::new)
    }

    /// The peer's sending side, with its door mapped.
    pub(super) fn approach(&self, peer: Peer) -> Result<(Guard<'_, Outbound>, Door)> {
        let state = self.peers.get(peer);
        let mut outbound = state.outbound.lock();
        let door = match &outbound.door {
            Some(door) => door.clone(),
            None => outbound.door.insert(self.mailbox.door_of(&state.address)?).clone(),
        };
        Ok((outbound, door))
    }

    #[cold]
    fn open(&self, to: Peer) -> Result<Guard<'_, Outbound>> {
        let state = self.peers.get(to);
        if self.is_remote(to) {
            let remote = self.open_remote(to)?;
            let mut outbound = state.outbound.lock();
            if outbound.remote.is_none() {
                outbound.remote = Some(remote);
                outbound.credit.add(self.first_credit());
            }
            return Ok(outbound);
        }
        let (mut outbound, door) = self.approach(to)?;
        if outbound.outlet.is_none() {
            let bookmark = self.bookmarks.lock().get(&state.address).copied();
            outbound.outlet = Some(self.mailbox.outlet(&state.address, door, bookmark)?);
            outbound.credit.add(self.first_credit());
        }
        Ok(outbound)
    }

    /// What a sender takes without asking.
    fn first_credit(&self) -> u64 {
        share(config::UNEXPECTED_BUDGET.get(), self.world().size().into())
    }

    pub(super) fn on_credit(&self, receiver: Peer, bytes: u64) {
        // As in `on_clear`.
        let _ = self.enqueue(receiver, |outbound| {
            outbound.credit.add(bytes);
            outbound.held.forget_wants();
            outbound.blocked = None;
            outbound.release_paid();
        });
    }

    pub(super) fn on_want(&self, receiver: Peer, topic: Topic) {
        // As in `on_clear`.
        let _ = self.enqueue(receiver, |outbound| {
            let wanted = outbound.held.want(topic);
            outbound.blocked = None;
            outbound.dispatch(wanted);
            outbound.release_paid();
        });
    }

    /// Tells the receivers whose credit a wait for `awaited` may need. Returns whether there are any.
    pub(super) fn report_blocked(&self, awaited: Option<Peer>, idleness: Idleness) -> bool {
        let backlog = self.backlog.lock();
        backlog.iter().filter(|&&peer| awaited.is_none_or(|awaited| awaited == peer)).fold(false, |any, &peer| {
            let mut outbound = self.peers.get(peer).outbound.lock();
            if !outbound.held.is_empty() && outbound.blocked < Some(idleness) {
                outbound.blocked = Some(idleness);
                let words = [outbound.held.wants_seen, idleness as u64];
                outbound.messages.push_back(Entry::Control(Kind::Blocked.label(), words));
                outbound.flush();
            }
            any | !outbound.held.is_empty()
        })
    }

    /// Lets `add` queue something, opening the ring or line first if need be, and sends what fits.
    fn enqueue(&self, to: Peer, add: impl FnOnce(&mut Outbound)) -> Result<()> {
        let mut outbound = self.peers.get(to).outbound.lock();
        if outbound.outlet.is_none() && outbound.remote.is_none() {
            drop(outbound);
            outbound = self.open(to)?;
        }
        add(&mut outbound);
        let was_listed = outbound.is_listed;
        let moved = outbound.flush();
        outbound.is_listed |= !outbound.is_flushed();
        let is_new_backlog = outbound.is_listed && !was_listed;
        drop(outbound);
        if is_new_backlog {
            self.backlog.lock().push(to);
            self.backlog_length.add(1);
        }
        // Another thread may sleep on what has just left, or be the only one that stays to send the rest.
        if is_new_backlog || (was_listed && moved) {
            self.wake_threads();
        }
        Ok(())
    }

    pub(super) fn answer(&self, to: Peer, label: Label, words: &[u64]) -> Result<()> {
        self.enqueue(to, |outbound| outbound.answers.push_back((label, words.into())))
    }

    /// Asks for an offered message: straight from its `address` if the network can, and otherwise in packets.
    pub(super) fn clear(&self, sender: Peer, ticket: Ticket, address: usize, filling: Filling) {
        let receive = filling.receive.clone();
        let asked = self.enqueue(sender, |outbound| {
            if let (Some(remote), Some(to), 1..) = (&mut outbound.remote, receive.buffer.contiguous(), address) {
                // SAFETY: both buffers stay until the `Done` that follows the fetch.
                let fetch = unsafe { remote.outlet.network.fetch(remote.outlet.line, address, to, filling.end) };
                return remote.fetching.push((fetch, ticket, filling));
            }
            outbound.answers.push_back((Kind::Clear.label(), [ticket, filling.end as u64][..].into()));
            outbound.cleared.push_back(filling);
        });
        if let Err(error) = asked {
            receive.completion.finish(error.into());
        }
    }

    pub(super) fn on_clear(&self, receiver: Peer, ticket: Ticket, end: usize) {
        // The ring that carried the offer is open, so this cannot fail.
        let _ = self.enqueue(receiver, |outbound| {
            if let Some(send) = outbound.answered(ticket) {
                let data = Queued { send, kind: Kind::Data, offset: 0, end, place: None };
                outbound.messages.push_back(Entry::Message(data));
            }
        });
    }

    pub(super) fn on_answer(&self, receiver: Peer, ticket: Ticket, status: Status) {
        if let Some(send) = self.peers.get(receiver).outbound.lock().answered(ticket) {
            send.completion.finish(status.into());
        }
    }

    pub(super) fn cancel_send(&self, send: &Shared<Send>) {
        if send.to == self.me() {
            if self.withdraw_message(send.to, &send.label, send.ticket) {
                send.completion.finish(Status::CANCELLED.into());
            }
            return;
        }
        // As in `on_clear`.
        let _ = self.enqueue(send.to, |outbound| {
            if outbound.withdraw(send) {
                send.completion.finish(Status::CANCELLED.into());
            } else if outbound.unanswered.contains_key(&send.ticket) {
                outbound.answers.push_back((Kind::Cancel.with(send.label), [send.ticket][..].into()));
            }
        });
    }

    /// Takes a message that its sender cancelled out of the unexpected ones, if it is still there.
    pub(super) fn withdraw_message(&self, sender: Peer, label: &Label, ticket: Ticket) -> bool {
        let is_it = |message: &super::Message| message.sender == sender && message.ticket == ticket;
        self.contexts
            .with(label.context, |matching| matching.lane(Lane::of(label)).unexpected.withdraw(is_it))
            .is_some()
    }

    pub(super) fn flush_backlog(&self) -> Activity {
        let Some(mut backlog) = self.backlog.try_lock() else { return Activity::Contended };
        let mut moved = false;
        backlog.retain(|&peer| {
            let mut outbound = self.peers.get(peer).outbound.lock();
            moved |= outbound.flush();
            outbound.is_listed = !outbound.is_flushed();
            if !outbound.is_listed {
                self.backlog_length.subtract(1);
            }
            outbound.is_listed
        });
        if moved { Activity::Moved } else { Activity::Idle }
    }
}
