//! Sending and receiving by rank, within one context.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;

use super::context::{Context, Matching};
use super::descriptor::{Receive, State};
use super::health::Health;
use super::outbound::Outbound;
use super::overtaking::Key;
use super::packet::{Kind, Lane, Topic};
use super::queue::Queue;
use super::select::{self, Mode, Protocol};
use super::throttle::Throttle;
use super::{ContextId, Endpoint, Message, Outcome, Pairing, Pattern, Pending, ReceiveReduce, Status, Transfer};
use crate::boot::stall::Role;
use crate::datatype::{Buffer, Run, Scratch};
use crate::error::{Error, Result};
use crate::group::{Group, Peer, Rank};
use crate::progress::{self, Completion};
use crate::sync::{Guard, Shared};
use crate::transport::{INLINE_BYTES, Label, PacketSender, copy_short, pack};

/// The user's messages and Tercet's internal ones share a channel, but never match each other.
pub struct Channel {
    endpoint: Shared<Endpoint>,
    pub(super) context: Shared<Context>,
    id: ContextId,
    rank: Rank,
    addressed: Group,
    pub(super) health: Shared<Health>,
}

impl Channel {
    /// Messages will say that they come from `rank`, and ranks in calls are those of `addressed`.
    pub fn open(endpoint: &Shared<Endpoint>, id: ContextId, rank: Rank, addressed: Group) -> Self {
        Self::of_new_team(endpoint, id, rank, [addressed, Group::empty()], 0)
    }

    /// From this process's `local` group to a `remote` one.
    pub fn open_between(endpoint: &Shared<Endpoint>, id: ContextId, local: Group, remote: Group) -> Self {
        let rank = local.rank_of(endpoint.me()).expect("a process is in its local group");
        let [ours, theirs] = [&local, &remote].map(|group| endpoint.peers().address_of(group.peer(0)));
        let (groups, own) = if ours < theirs { ([local, remote], 0) } else { ([remote, local], 1) };
        Self::of_new_team(endpoint, id, rank, groups, own)
    }

    /// The same members, but apart from this channel's revocation.
    pub fn duplicate(&self, id: ContextId) -> Self {
        let [first, second] = &self.health.groups;
        Self::of_new_team(&self.endpoint, id, self.rank, [first.clone(), second.clone()], self.health.own)
    }

    /// Another channel of the same team, among some of its members. It is revoked and interrupted with this one.
    pub fn part(&self, id: ContextId, rank: Rank, addressed: Group) -> Self {
        Self::new(&self.endpoint, id, rank, addressed, self.health.clone())
    }

    #[inline(always)]
    fn new(endpoint: &Shared<Endpoint>, id: ContextId, rank: Rank, addressed: Group, health: Shared<Health>) -> Self {
        let context = endpoint.matcher().contexts.open(id.0, &health);
        Self { endpoint: endpoint.clone(), context, id, rank, addressed, health }
    }

    #[inline(always)]
    fn of_new_team(endpoint: &Shared<Endpoint>, id: ContextId, rank: Rank, groups: [Group; 2], own: usize) -> Self {
        let health = Shared::new_with(
            #[inline(always)]
            || Health::new(id.0, groups, own),
        );
        let channel = Self::new(endpoint, id, rank, health.groups[health.addressed].clone(), health);
        if endpoint.matcher().trouble.has_begun() {
            endpoint.peers().failed().into_iter().for_each(|peer| channel.health.note_failure(peer));
            if endpoint.inbox.readers.lock().reception.recovery.is_revoked(id.0) {
                channel.health.revoke();
            }
            if channel.health.is_troubled() {
                endpoint.matcher().trouble.renew();
            }
        }
        channel
    }

    /// The calls here that say `short` do not look whether the team is revoked. On its first channel, they are for
    /// ranks below this.
    #[inline(always)]
    pub fn fast_ranks(&self) -> u32 {
        self.health.fast_ranks.load(Relaxed)
    }

    #[inline(always)]
    pub fn check_revocation(&self) -> Result<()> {
        if self.health.is_troubled() { self.health.check_revocation() } else { Ok(()) }
    }

    /// Fails if no message can come from the rank any more.
    pub fn check_sender(&self, rank: Rank) -> Result<()> {
        self.check_revocation().and_then(|()| self.endpoint.peers().check(self.addressed.peer(rank)))
    }

    /// Fails if the team's collectives cannot end well any more, or `other` is needed and has failed. From then on
    /// they send nothing, so that no rank takes one for a success, and all their waits end.
    #[inline(always)]
    pub fn check_collective(&self, other: Option<Peer>) -> Result<()> {
        if self.health.is_troubled() { self.health.check_collective(self.endpoint.peers(), other) } else { Ok(()) }
    }

    /// Makes that so, since a step of a collective has met a failure.
    pub fn interrupt(&self, error: &Error) {
        self.health.interrupt(error);
        self.endpoint.matcher().trouble.renew();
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
        self.finish_send(self.start_send(data, to, tag, mode))
    }

    #[inline(always)]
    pub fn finish_send(&self, transfer: Transfer) -> Result<()> {
        if transfer.is_sent() { Ok(()) } else { self.finish(transfer).into_result().map(drop) }
    }

    #[inline(always)]
    pub fn start_send(&self, data: &Buffer, to: Rank, tag: i32, mode: Mode) -> Transfer {
        self.send_on(Lane::User, data, to, tag, mode)
    }

    /// The first half of a standard send, which is all of it if the data fits a slot and can leave at once.
    #[inline(always)]
    pub fn inject_short(&self, data: Run, to: Rank, tag: i32) -> bool {
        data.bytes() <= INLINE_BYTES
            && self.outbound(self.addressed.peer(to)).is_some_and(
                #[inline(always)]
                |mut outbound| {
                    outbound.try_inject_short(
                        self.label(Lane::User, tag),
                        data.bytes(),
                        #[inline(always)]
                        // SAFETY: the run's maker vouches for it, and the packet has space for it.
                        |into| unsafe { copy_short(data.start(), into, data.bytes()) },
                    )
                },
            )
    }

    /// The second half, or all of a synchronous send.
    #[inline]
    pub fn continue_send(&self, data: Run, to: Rank, tag: i32, mode: Mode) -> Transfer {
        match data.bytes() {
            _ if mode == Mode::Synchronous => self.start_send(&data.into(), to, tag, mode),
            bytes @ ..=INLINE_BYTES
                if self.inject_remote(
                    self.addressed.peer(to),
                    self.label(Lane::User, tag),
                    bytes,
                    #[inline(always)]
                    // SAFETY: as in `inject_short`.
                    |into| unsafe { copy_short(data.start(), into, bytes) },
                ) =>
            {
                Transfer::SENT
            }
            ..=INLINE_BYTES => {
                self.queue_send(self.addressed.peer(to), self.label(Lane::User, tag), &data.into(), Mode::Standard)
            }
            _ => self.start_send(&data.into(), to, tag, Mode::Standard),
        }
    }

    #[inline]
    pub fn send_internal(&self, data: &Buffer, to: Rank, tag: i32) -> Transfer {
        self.send_on(Lane::Internal, data, to, tag, Mode::Standard)
    }

    #[inline(always)]
    pub fn receive(&self, buffer: &Buffer, pattern: Pattern) -> Outcome {
        if !self.health.is_troubled() {
            if let Some(envelope) = self.receive_whole(Lane::User, buffer, pattern) {
                return envelope.status().into();
            }
            // A message that waits here whole needs no descriptor.
            let mut matching = self.context.matching.lock();
            let unexpected = &mut matching.lane(Lane::User).unexpected;
            let (has_backlog, whole) = (!unexpected.is_empty(), unexpected.take_message_if(pattern, Message::is_whole));
            drop(matching);
            if let Some(message) = whole {
                return message.store_whole(self.endpoint.matcher(), buffer);
            }
            if has_backlog && let Some(envelope) = self.receive_past_backlog(buffer, pattern) {
                return envelope.status().into();
            }
        }
        self.finish(self.start_receive(buffer, pattern))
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

    pub fn receive_reducing(&self, buffer: &Buffer, from: Rank, tag: i32, reduce: Shared<ReceiveReduce>) -> Transfer {
        self.receive_on(Lane::Internal, buffer, Pattern::exact(from, tag), Some(reduce))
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
    pub fn wait_for_message<T>(&self, pattern: Pattern, mut find: impl FnMut() -> Option<T>) -> Result<T> {
        let pending =
            Pending { role: Role::Receives, context: self.id, peer: self.awaited(pattern), tag: pattern.tag() };
        self.endpoint.wait_noting(pending, || self.unless_failed(Lane::User, pattern, &mut find))
    }

    /// The same without waiting.
    #[inline]
    pub fn poll_for_message<T>(&self, pattern: Pattern, mut find: impl FnMut() -> Option<T>) -> Result<Option<T>> {
        self.endpoint.poll(|| self.unless_failed(Lane::User, pattern, &mut find)).transpose()
    }

    /// Describes the message that a receive would get now.
    #[inline]
    pub fn peek(&self, pattern: Pattern) -> Option<Status> {
        let status = |queue: &mut Queue<Message>, place| queue.get(place).map(Message::status);
        self.probe(Lane::User, pattern, false, status, |throttle, key| {
            throttle.overtaking.0.get(&key).map(Message::status)
        })
    }

    /// Takes that message out of every other receive's reach.
    pub fn claim(&self, pattern: Pattern) -> Option<Message> {
        self.claim_on(Lane::User, pattern)
    }

    pub async fn send_bytes(&self, bytes: &[u8], to: Rank, tag: i32) -> Result<()> {
        // SAFETY: `bytes` is only read, at once. The transfer owns the copy, so it may outlive this future.
        let transfer = unsafe {
            let copy = Scratch::copy_of(&Buffer::of_bytes(bytes.as_ptr().cast_mut(), bytes.len()))?;
            self.send_internal(copy.buffer(), to, tag).owning(copy)
        };
        transfer.await.map(drop)
    }

    /// Receives an internal message of any length.
    pub async fn receive_bytes(&self, from: Option<Rank>, tag: i32) -> Result<(Vec<u8>, Status)> {
        let pattern = Pattern::new(from, Some(tag));
        let claim = || self.claim_on(Lane::Internal, pattern);
        let message = progress::until(|| self.unless_failed(Lane::Internal, pattern, claim)).await?;
        let mut bytes = ManuallyDrop::new(vec![0; message.status().bytes]);
        // SAFETY: the vector is left alone until the receive is done, and leaks if this future is dropped before.
        let buffer = unsafe { Buffer::of_bytes(bytes.as_mut_ptr(), bytes.len()) };
        let status = message.receive(&self.endpoint, &buffer).await;
        let bytes = ManuallyDrop::into_inner(bytes);
        Ok((bytes, status?))
    }

    /// What a probe finds, or why it need not wait for that.
    #[inline]
    fn unless_failed<T>(&self, lane: Lane, pattern: Pattern, mut find: impl FnMut() -> Option<T>) -> Option<Result<T>> {
        if !self.health.is_troubled() {
            return find().map(Ok);
        }
        let (peers, topic, from) = (self.endpoint.peers(), self.topic(lane, pattern), self.awaited(pattern));
        if let Err(error) = self.health.check(peers, topic, None) {
            return Some(Err(error));
        }
        self.endpoint.read_packets();
        let from_any = || if from.is_none() && lane == Lane::User { self.health.check_senders(peers) } else { Ok(()) };
        let hope = self.health.check(peers, topic, from).and_then(|()| from_any());
        find().map(Ok).or(hope.err().map(Err))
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
        let mut ends =
            [self.endpoint.me(), self.addressed.peer(other)].map(|peer| self.endpoint.peers().address_of(peer));
        ends.rotate_left(is_send.into());
        let id = self.id.child(("partitioned", ends.map(|end| (end.job, end.rank)), tag, number));
        let channel = self.part(id, self.rank, self.addressed.clone());
        channel.set_lasting(true);
        channel
    }

    /// Another channel with the same id.
    pub fn reopen(&self) -> Self {
        self.part(self.id, self.rank, self.addressed.clone())
    }

    fn claim_on(&self, lane: Lane, pattern: Pattern) -> Option<Message> {
        self.probe(lane, pattern, true, Queue::take, |throttle, key| {
            throttle.take_overtaking(self.endpoint.matcher(), key)
        })
    }

    #[inline(always)]
    fn probe<T>(
        &self, lane: Lane, pattern: Pattern, takes: bool, queued: impl FnOnce(&mut Queue<Message>, usize) -> Option<T>,
        overtaking: impl FnOnce(&mut Throttle, Key) -> Option<T>,
    ) -> Option<T> {
        let mut matching = self.context.matching.lock();
        let unexpected = &mut matching.lane(lane).unexpected;
        if let Some(place) = self.endpoint.matcher().find_unexpected(unexpected, pattern, takes) {
            return queued(unexpected, place);
        }
        drop(matching);
        if !self.endpoint.matcher().is_throttling() {
            return None;
        }
        let throttle = &mut self.endpoint.inbox.readers.lock().reception.throttle;
        let key = throttle.probe(self.endpoint.matcher(), self.topic(lane, pattern), pattern, self.awaited(pattern))?;
        overtaking(throttle, key)
    }

    #[inline(always)]
    fn topic(&self, lane: Lane, pattern: Pattern) -> Topic {
        Topic { context: self.id.0, lane, tag: pattern.tag() }
    }

    #[inline(always)]
    fn label(&self, lane: Lane, tag: i32) -> Label {
        Label { kind: Kind::Whole.code(lane), context: self.id.0, source: self.rank, tag }
    }

    /// The path of most messages: no request, no allocation. Writes a packet to the ring if it would overtake nothing.
    #[inline(always)]
    fn inject(&self, to: Peer, label: Label, data: &Buffer, mode: Mode) -> bool {
        let bytes = data.bytes();
        let Some(mut outbound) = select::may_inject(bytes, mode).then(|| self.outbound(to)).flatten() else {
            return false;
        };
        outbound.try_inject(
            bytes,
            #[inline(always)]
            |ring| {
                // SAFETY: the range is the whole of the data.
                select::fits_one_packet(ring, bytes) && unsafe { ring.try_send_data(label, &[], data, 0, bytes) }
            },
        )
    }

    /// A standard send on the node that is over at once, or else nothing.
    pub(super) fn try_inject(&self, data: &Buffer, to: Rank, tag: i32) -> bool {
        !self.health.is_troubled()
            && self.inject(self.addressed.peer(to), self.label(Lane::User, tag), data, Mode::Standard)
    }

    /// Whether a message to the rank stays in this process.
    #[inline(always)]
    pub fn is_own(&self, rank: Rank) -> bool {
        self.addressed.peer(rank) == self.endpoint.me()
    }

    #[inline(always)]
    fn outbound(&self, to: Peer) -> Option<Guard<'_, Outbound>> {
        // No ring leads from a process to itself, and looking for one would put all threads on one lock.
        if to == self.endpoint.me() { None } else { self.endpoint.outbox().outbound.get(to).try_lock() }
    }

    /// As [`Channel::inject`] to another node, for a payload of `bytes` that `fill` writes.
    #[inline(always)]
    fn inject_remote(&self, to: Peer, label: Label, bytes: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let Some(mut outbound) = self.outbound(to) else { return false };
        outbound.try_inject_remote(
            bytes,
            #[inline(always)]
            |connection| connection.try_send(label, &[], bytes, fill),
        )
    }

    #[inline(always)]
    fn send_on(&self, lane: Lane, data: &Buffer, to: Rank, tag: i32, mode: Mode) -> Transfer {
        let (label, to) = (self.label(lane, tag), self.addressed.peer(to));
        if self.health.is_troubled()
            && let Err(error) = self.health.check(self.endpoint.peers(), Topic::of(&label), Some(to))
        {
            return Transfer::failed(error);
        }
        if self.inject(to, label, data, mode) { Transfer::SENT } else { self.queue_send(to, label, data, mode) }
    }

    #[inline(never)]
    fn queue_send(&self, to: Peer, label: Label, data: &Buffer, mode: Mode) -> Transfer {
        let sending = |send| Transfer(State::Sending(send));
        if to == self.endpoint.me() {
            return self
                .endpoint
                .matcher()
                .send_to_self(&self.context, label, data, mode)
                .map_or(Transfer::SENT, sending);
        }
        let lane = Lane::of(&label);
        let is_exchange = || select::is_exchange(lane, self.context.matching.lock().lane(lane).posted.len());
        let protocol = self.endpoint.outbox().protocol(to, data, mode, is_exchange);
        if (mode, protocol) == (Mode::Synchronous, Protocol::Eager)
            && let Some(send) = self.endpoint.outbox().inject_synchronous(to, label, data)
        {
            return sending(send);
        }
        // SAFETY: the range is the whole of the data, and a packet has space for it.
        let fill = |into| unsafe { pack(data, 0, into, data.bytes()) };
        if protocol == Protocol::Inject && self.inject_remote(to, label, data.bytes(), fill) {
            return Transfer::SENT;
        }
        self.endpoint.outbox().start_send(to, label, data, mode, protocol).map_or_else(
            Transfer::completed,
            |(send, lacks_credit)| {
                if lacks_credit {
                    // It has probably come, and the program may not call MPI again for long.
                    self.endpoint.read_packets();
                }
                if send.completion.has_succeeded() { Transfer::SENT } else { sending(send) }
            },
        )
    }

    #[inline(always)]
    fn receive_on(
        &self, lane: Lane, buffer: &Buffer, pattern: Pattern, reduce: Option<Shared<ReceiveReduce>>,
    ) -> Transfer {
        let mut matching = self.context.matching.lock();
        if self.health.is_troubled()
            && let Err(error) = self.check_receive(&mut matching, lane, pattern)
        {
            return Transfer::failed(error);
        }
        if let Some(place) = self.endpoint.matcher().find_unexpected(&mut matching.lane(lane).unexpected, pattern, true)
        {
            return self.receive_unexpected(matching, lane, place, buffer);
        }
        let from = self.awaited(pattern);
        let (receive, posted) = Shared::pair(
            #[inline(always)]
            || Receive {
                completion: Completion::default(),
                buffer: buffer.clone(),
                from,
                context: self.id.0,
                pattern,
                reduce,
            },
        );
        matching.lane(lane).posted.push(pattern, posted);
        drop(matching);
        if self.endpoint.matcher().is_throttling() {
            self.endpoint.matcher().note_wanted(self.topic(lane, pattern), from);
        }
        Transfer(State::Receiving(receive))
    }

    /// What a failed process has sent can still be received.
    #[cold]
    fn check_receive(&self, matching: &mut Matching, lane: Lane, pattern: Pattern) -> Result<()> {
        let needed = self.awaited(pattern).filter(|_| matching.lane(lane).unexpected.find_message(pattern).is_none());
        self.health.check(self.endpoint.peers(), self.topic(lane, pattern), needed)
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
        if self.health.is_troubled() {
            self.endpoint.matcher().trouble.renew();
        }
        self.endpoint.matcher().contexts.close(&self.context);
    }
}
