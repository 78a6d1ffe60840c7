//! The sending side: what waits for room in a peer's ring, or for its answer.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::message::Filling;
use super::remote::RemoteOutbound;
use super::transfer::{Send, State};
use super::wire::{Kind, Lane, Ticket};
use super::{Endpoint, Mode, Status, Transfer};
use crate::config;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Peer;
use crate::memory::Place;
use crate::progress::Activity;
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
    messages: VecDeque<Queued>,
    unanswered: FxHashMap<Ticket, Shared<Send>>,
    /// Receives that were cleared, in the order in which their `Data` will come.
    pub cleared: VecDeque<Filling>,
    /// Whether the peer is in the endpoint's backlog.
    is_listed: bool,
}

type Answer = (Label, SmallVec<[u64; 4]>);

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
        self.answers.is_empty() && self.messages.is_empty() && !self.is_fetching()
    }

    /// Its ring, unless packets are waiting for that.
    #[inline(always)]
    pub fn idle_outlet(&mut self) -> Option<&mut Outlet> {
        self.outlet.as_mut().filter(|_| !self.is_listed)
    }

    /// Whether a message is waiting that could go on in a pallet now.
    pub fn could_stream(&self) -> bool {
        !self.messages.is_empty() && self.outlet.as_ref().is_some_and(|outlet| outlet.has_pallet(LARGEST_PALLET))
    }

    pub fn is_fetching(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| !remote.fetching.is_empty())
    }

    pub fn sends(&self) -> impl Iterator<Item = &Shared<Send>> {
        self.messages.iter().map(|queued| &queued.send).chain(self.unanswered.values())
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
        outlet: &mut impl Sends, answers: &mut VecDeque<Answer>, messages: &mut VecDeque<Queued>,
        unanswered: &mut FxHashMap<Ticket, Shared<Send>>, is_coming: bool,
    ) -> bool {
        let mut moved = false;
        while answers.pop_front_if(|(label, words)| outlet.try_send(*label, words, 0, |_| ())).is_some() {
            moved = true;
        }
        while let Some(queued) = messages.front_mut() {
            let (wrote, is_out) = queued.advance(outlet, is_coming);
            moved |= wrote;
            let Some(Queued { send, kind, .. }) = messages.pop_front_if(|_| is_out) else { return moved };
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
        match self.enqueue(to, |outbound| outbound.messages.push_back(queued)) {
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
            outbound.remote.get_or_insert(remote);
            return Ok(outbound);
        }
        let (mut outbound, door) = self.approach(to)?;
        if outbound.outlet.is_none() {
            let bookmark = self.bookmarks.lock().get(&state.address).copied();
            outbound.outlet = Some(self.mailbox.outlet(&state.address, door, bookmark)?);
        }
        Ok(outbound)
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
                outbound.messages.push_back(Queued { send, kind: Kind::Data, offset: 0, end, place: None });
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
            let is_unstarted =
                |other: &Queued| Shared::same(&other.send, send) && !matches!(other.kind, Kind::More | Kind::Data);
            if let Some(place) = outbound.messages.iter().position(is_unstarted) {
                outbound.messages.remove(place);
                send.completion.finish(Status::CANCELLED.into());
            } else if outbound.unanswered.contains_key(&send.ticket) {
                outbound.answers.push_back((Kind::Cancel.with(send.label), [send.ticket][..].into()));
            }
        });
    }

    /// Takes a message that its sender cancelled out of the unexpected ones, if it is still there.
    pub(super) fn withdraw_message(&self, sender: Peer, label: &Label, ticket: Ticket) -> bool {
        let context = self.contexts.find(label.context);
        let is_it = |message: &super::Message| message.sender == sender && message.ticket == ticket;
        let withdrawn = context.matching.lock().lane(Lane::of(label)).unexpected.withdraw(is_it);
        self.contexts.retire_if_unused(&context);
        withdrawn.is_some()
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
