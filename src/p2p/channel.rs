//! Sending and receiving by rank, within one context.

use smallvec::SmallVec;

use super::context::{Context, Matching};
use super::inbound::Matcher;
use super::message::{Body, Envelope, store};
use super::outbound::WHOLE_LIMIT;
use super::overtaking::Key;
use super::pairing::Pairing;
use super::queue::Queue;
use super::transfer::{Receive, State};
use super::wire::{Kind, Lane, Topic};
use super::{Blend, ContextId, Endpoint, Message, Outcome, Pattern, Pending, Status, Transfer};
use crate::boot::stall::Role;
use crate::config;
use crate::datatype::{Buffer, Run};
use crate::error::Result;
use crate::group::{Group, Peer, Rank};
use crate::progress::{self, Completion};
use crate::sync::{Guard, Shared};
use crate::transport::{INLINE_BYTES, Inlet, LARGEST_PALLET, Label, Outlet, Packet, Payload, Sends, copy_short};

/// A few microseconds in which a blocking receive watches the rings itself before it is posted.
const DIRECT_TURNS: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Not done until a receive has matched.
    Synchronous,
}

/// The user's messages and Tercet's internal ones share a channel, but never match each other.
pub struct Channel {
    endpoint: Shared<Endpoint>,
    context: Shared<Context>,
    id: ContextId,
    rank: Rank,
    addressed: Group,
}

impl Channel {
    /// Messages will say that they come from `rank`, and ranks in calls are those of `addressed`.
    pub fn open(endpoint: &Shared<Endpoint>, id: ContextId, rank: Rank, addressed: Group) -> Self {
        Self { endpoint: endpoint.clone(), context: endpoint.contexts.open(id.0), id, rank, addressed }
    }

    #[inline(always)]
    pub fn endpoint(&self) -> &Shared<Endpoint> {
        &self.endpoint
    }

    #[inline(always)]
    pub fn id(&self) -> ContextId {
        self.id
    }

    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    #[inline(always)]
    pub fn addressed(&self) -> &Group {
        &self.addressed
    }

    #[inline(always)]
    pub fn send(&self, data: &Buffer, to: Rank, tag: i32, mode: Mode) -> Result<()> {
        let transfer = self.start_send(data, to, tag, mode);
        if transfer.is_sent() { Ok(()) } else { self.finish(transfer).into_result().map(drop) }
    }

    #[inline(always)]
    pub fn start_send(&self, data: &Buffer, to: Rank, tag: i32, mode: Mode) -> Transfer {
        self.send_on(Lane::User, data, to, tag, mode)
    }

    /// Sends a message that fits a slot, in standard mode, if it can leave at once; otherwise does nothing.
    #[inline(always)]
    pub fn try_send_short(&self, data: Run, to: Rank, tag: i32) -> bool {
        data.bytes() <= INLINE_BYTES
            && self.straight_to(
                self.addressed.peer(to),
                data.bytes(),
                #[inline(always)]
                |outlet| {
                    outlet.try_send(
                        self.label(Lane::User, tag),
                        &[],
                        data.bytes(),
                        #[inline(always)]
                        // SAFETY: the run's maker vouches for it, and the slot has room for it.
                        |to| unsafe { copy_short(data.start(), to, data.bytes()) },
                    )
                },
            )
    }

    /// Receives a message that fits a slot, if it is the next to come and comes soon; otherwise does nothing.
    #[inline(always)]
    pub fn try_receive_short(&self, room: Run, pattern: Pattern) -> Option<Status> {
        if room.bytes() > INLINE_BYTES {
            return None;
        }
        let envelope = self.receive_directly(
            Lane::User,
            pattern,
            #[inline(always)]
            |inlet, turns| inlet.watch_for_short(Kind::Whole.code(Lane::User), room.bytes(), turns),
            #[inline(always)]
            // SAFETY: the run's maker vouches for it, and the payload is no longer.
            |payload| unsafe { copy_short(payload.bytes().as_ptr(), room.start(), payload.length()) },
        );
        envelope.map(Envelope::status)
    }

    #[inline]
    pub fn send_internal(&self, data: &Buffer, to: Rank, tag: i32) -> Transfer {
        self.send_on(Lane::Internal, data, to, tag, Mode::Standard)
    }

    #[inline(always)]
    pub fn receive(&self, buffer: &Buffer, pattern: Pattern) -> Outcome {
        match self.receive_whole(Lane::User, buffer, pattern) {
            Some(envelope) => envelope.status().into(),
            None => self.finish(self.start_receive(buffer, pattern)),
        }
    }

    /// For a caller that has nothing else to do: a short message need not be posted for.
    #[inline(always)]
    pub fn await_internal(&self, buffer: &Buffer, from: Rank, tag: i32) -> Outcome {
        match self.receive_whole(Lane::Internal, buffer, Pattern::exact(from, tag)) {
            Some(envelope) => envelope.status().into(),
            None => self.finish(self.receive_internal(buffer, Some(from), tag)),
        }
    }

    #[inline(always)]
    pub fn start_receive(&self, buffer: &Buffer, pattern: Pattern) -> Transfer {
        self.receive_on(Lane::User, buffer, pattern, None)
    }

    pub fn receive_internal(&self, buffer: &Buffer, from: Option<Rank>, tag: i32) -> Transfer {
        self.receive_on(Lane::Internal, buffer, Pattern::new(from, Some(tag)), None)
    }

    pub fn receive_blending(&self, buffer: &Buffer, from: Rank, tag: i32, blend: Shared<Blend>) -> Transfer {
        self.receive_on(Lane::Internal, buffer, Pattern::exact(from, tag), Some(blend))
    }

    #[inline(always)]
    fn finish(&self, transfer: Transfer) -> Outcome {
        self.endpoint.wait(&transfer)
    }

    /// The one process that a receive of `pattern` waits for.
    #[inline(always)]
    pub fn awaited(&self, pattern: Pattern) -> Option<Peer> {
        pattern.source().map(|rank| self.addressed.peer(rank))
    }

    /// Waits until `find` gives a message of `pattern`, as a probe does.
    #[inline]
    pub fn wait_for_message<T>(&self, pattern: Pattern, find: impl FnMut() -> Option<T>) -> T {
        let pending =
            Pending { role: Role::Receives, context: self.id, peer: self.awaited(pattern), tag: pattern.tag() };
        self.endpoint.wait_noting(pending, find)
    }

    /// Describes the message that a receive would get now.
    #[inline]
    pub fn peek(&self, pattern: Pattern) -> Option<Status> {
        let status = |queue: &mut Queue<Message>, place| queue.get(place).map(Message::status);
        self.probe(Lane::User, pattern, status, |matcher, key| matcher.overtaking.0.get(&key).map(Message::status))
    }

    /// Takes that message out of every other receive's reach.
    pub fn claim(&self, pattern: Pattern) -> Option<Message> {
        self.claim_on(Lane::User, pattern)
    }

    pub async fn send_bytes(&self, bytes: &[u8], to: Rank, tag: i32) -> Result<()> {
        // SAFETY: a send only reads, and is awaited while `bytes` is borrowed.
        let data = unsafe { Buffer::of_bytes(bytes.as_ptr().cast_mut(), bytes.len()) };
        self.send_internal(&data, to, tag).await.map(drop)
    }

    /// Receives an internal message of any length.
    pub async fn receive_bytes(&self, from: Option<Rank>, tag: i32) -> Result<(Vec<u8>, Status)> {
        let message = progress::until(|| self.claim_on(Lane::Internal, Pattern::new(from, Some(tag)))).await;
        let mut bytes = vec![0; message.status().bytes];
        // SAFETY: the vector is left alone until the receive is done.
        let buffer = unsafe { Buffer::of_bytes(bytes.as_mut_ptr(), bytes.len()) };
        let status = message.receive(&self.endpoint, &buffer).await?;
        Ok((bytes, status))
    }

    /// Waits until every send on this channel is done, those whose requests were freed too.
    pub fn finish_sends(&self) {
        self.endpoint.finish_sends_in(self.id.0);
    }

    /// Whether messages that nobody has received outlive the channel, for another with the same id.
    pub fn set_lasting(&self, is_lasting: bool) {
        self.context.matching.lock().is_lasting = is_lasting;
    }

    /// Visits the numbering of the partitioned operations in one direction.
    pub fn with_pairing<T>(&self, is_send: bool, other: Rank, tag: i32, visit: impl FnOnce(&mut Pairing) -> T) -> T {
        visit(self.context.matching.lock().partitioned.entry((is_send, other, tag)).or_default())
    }

    /// The channel of the partitioned operation with this number.
    pub fn partitioned(&self, is_send: bool, other: Rank, tag: i32, number: u64) -> Self {
        let mut ends = [self.endpoint.me(), self.addressed.peer(other)].map(|peer| self.endpoint.address_of(peer));
        ends.rotate_left(is_send.into());
        let id = self.id.child(("partitioned", ends.map(|end| (end.job, end.rank)), tag, number));
        let channel = Self::open(&self.endpoint, id, self.rank, self.addressed.clone());
        channel.set_lasting(true);
        channel
    }

    /// Another channel with the same id.
    pub fn reopen(&self) -> Self {
        Self::open(&self.endpoint, self.id, self.rank, self.addressed.clone())
    }

    fn claim_on(&self, lane: Lane, pattern: Pattern) -> Option<Message> {
        self.probe(lane, pattern, Queue::take, |matcher, key| matcher.take_overtaking(&self.endpoint, key))
    }

    #[inline(always)]
    fn probe<T>(
        &self, lane: Lane, pattern: Pattern, queued: impl FnOnce(&mut Queue<Message>, usize) -> Option<T>,
        overtaking: impl FnOnce(&mut Matcher, Key) -> Option<T>,
    ) -> Option<T> {
        let mut matching = self.context.matching.lock();
        let unexpected = &mut matching.lane(lane).unexpected;
        if let Some(place) = unexpected.find_message(pattern) {
            return queued(unexpected, place);
        }
        drop(matching);
        if !self.endpoint.wanted.is_throttling() {
            return None;
        }
        self.endpoint.probe_throttled(self.topic(lane, pattern), pattern, self.awaited(pattern), overtaking)
    }

    #[inline(always)]
    fn topic(&self, lane: Lane, pattern: Pattern) -> Topic {
        Topic { context: self.id.0, lane, tag: pattern.tag() }
    }

    #[inline(always)]
    fn label(&self, lane: Lane, tag: i32) -> Label {
        Label { kind: Kind::Whole.code(lane), context: self.id.0, source: self.rank, tag }
    }

    /// The path of most messages: no request, no allocation. Lets `send` write a packet if it would overtake nothing.
    #[inline(always)]
    fn straight_to(&self, to: Peer, bytes: usize, send: impl FnOnce(&mut Outlet) -> bool) -> bool {
        // No ring leads from a process to itself, and looking for one would put all threads on one lock.
        if to == self.endpoint.me() {
            return false;
        }
        let Some(mut outbound) = self.endpoint.peers.get(to).outbound.try_lock() else { return false };
        outbound.try_inject(bytes, send)
    }

    #[inline(always)]
    fn send_on(&self, lane: Lane, data: &Buffer, to: Rank, tag: i32, mode: Mode) -> Transfer {
        let (label, to, bytes) = (self.label(lane, tag), self.addressed.peer(to), data.bytes());
        let is_sent = mode == Mode::Standard
            && (bytes <= WHOLE_LIMIT || bytes <= LARGEST_PALLET.min(config::EAGER_LIMIT.get() as usize))
            && self.straight_to(
                to,
                bytes,
                #[inline(always)]
                |outlet| {
                    // SAFETY: the range is the whole of the data.
                    (bytes <= WHOLE_LIMIT || outlet.has_pallet(bytes))
                        && unsafe { outlet.try_send_data(label, &[], data, 0, bytes) }
                },
            );
        if is_sent {
            return Transfer::SENT;
        }
        self.send_slowly(to, label, data, mode)
    }

    #[inline(never)]
    fn send_slowly(&self, to: Peer, label: Label, data: &Buffer, mode: Mode) -> Transfer {
        if to != self.endpoint.me() {
            return self.endpoint.start_send(to, label, data, mode);
        }
        let (envelope, pattern) = (Envelope::new(&label, data.bytes()), Pattern::exact(label.source, label.tag));
        let mut matching = self.context.matching.lock();
        let queues = matching.lane(Lane::of(&label));
        let mut transfer = Transfer::SENT;
        if let Some(receive) = queues.posted.find_receive(pattern).and_then(|place| queues.posted.take(place)) {
            drop(matching);
            receive.buffer.copy_from(data);
            receive.completion.finish(envelope.outcome(&receive.buffer));
        } else {
            let (ticket, body) = if mode == Mode::Standard && data.bytes() as u64 <= config::EAGER_LIMIT.get() {
                (0, Body::Packed(SmallVec::from_vec(data.to_vec())))
            } else {
                let send = self.endpoint.new_send(to, label, data, true);
                transfer = Transfer(State::Sending(send.clone()));
                (send.ticket, Body::Local(send))
            };
            queues.unexpected.push(pattern, Message { envelope, sender: to, ticket, body, _charge: None });
            drop(matching);
        }
        self.endpoint.wake_threads();
        transfer
    }

    #[inline(always)]
    fn receive_whole(&self, lane: Lane, buffer: &Buffer, pattern: Pattern) -> Option<Envelope> {
        let fits = |packet: &Packet| packet.label.kind == Kind::Whole.code(lane) && packet.length <= buffer.bytes();
        self.receive_directly(
            lane,
            pattern,
            #[inline(always)]
            |inlet, turns| inlet.watch(turns).filter(fits),
            #[inline(always)]
            |payload| store(buffer, payload),
        )
    }

    /// Lets `watch` wait for a whole message, and reads that if `pattern` accepts it and no other receive has a claim.
    #[inline(always)]
    fn receive_directly(
        &self, lane: Lane, pattern: Pattern, watch: impl FnOnce(&Inlet, u32) -> Option<Packet>,
        read: impl FnOnce(Payload),
    ) -> Option<Envelope> {
        let (endpoint, from) = (&*self.endpoint, self.awaited(pattern));
        if endpoint.has_background_work() || from == Some(endpoint.me()) {
            return None;
        }
        let mut inbound = endpoint.inbound.try_lock()?;
        let mut matching = self.context.matching.lock();
        let queues = matching.lane(lane);
        if !queues.posted.is_empty() || !queues.unexpected.is_empty() {
            return None;
        }
        drop(matching);
        let turns = if endpoint.oversubscribed { 0 } else { DIRECT_TURNS };
        let sender = inbound.sender_to_watch(endpoint, from, turns)?;
        let mut packet = watch(&sender.inlet, turns)?;
        let label = packet.label;
        if label.context != self.id.0 || !pattern.accepts(Pattern::exact(label.source, label.tag)) {
            return None;
        }
        read(packet.payload());
        let envelope = Envelope::new(&label, packet.length);
        sender.consume(endpoint, packet);
        Some(envelope)
    }

    #[inline(always)]
    fn receive_on(&self, lane: Lane, buffer: &Buffer, pattern: Pattern, blend: Option<Shared<Blend>>) -> Transfer {
        let mut matching = self.context.matching.lock();
        if let Some(place) = matching.lane(lane).unexpected.find_message(pattern) {
            return self.receive_unexpected(matching, lane, place, buffer);
        }
        let from = self.awaited(pattern);
        let (receive, posted) = Shared::pair(
            #[inline(always)]
            || Receive { completion: Completion::default(), buffer: buffer.clone(), from, context: self.id.0, blend },
        );
        matching.lane(lane).posted.push(pattern, posted);
        drop(matching);
        if self.endpoint.wanted.is_throttling() {
            self.endpoint.note_wanted(self.topic(lane, pattern), from);
        }
        Transfer(State::Receiving(receive))
    }

    #[inline(never)]
    fn receive_unexpected(&self, mut matching: Guard<Matching>, lane: Lane, place: usize, buffer: &Buffer) -> Transfer {
        let message = matching.lane(lane).unexpected.take(place).expect("it was just found");
        drop(matching);
        message.receive(&self.endpoint, buffer)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.endpoint.contexts.close(&self.context);
    }
}
