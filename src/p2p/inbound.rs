//! The receiving side: reads the rings and acts on each packet.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::budget::{Account, Charge};
use super::context::Context;
use super::flow::Flow;
use super::message::{Assembly, Body, Envelope, Filling, store};
use super::offer::Offer;
use super::overtaking::Overtaking;
use super::remote::RemoteSenders;
use super::transfer::Receive;
use super::wire::{Kind, Lane, Topic};
use super::{Endpoint, Message, Pattern, Status};
use crate::group::Peer;
use crate::memory::Place;
use crate::progress::Activity;
use crate::sync::{Lock, Shared};
use crate::transport::{INLINE_BYTES, Inlet, POLLED_RINGS, Packet, Payload, SharedCopy, Yields};

/// One busy sender must not keep a turn from ending.
const PACKETS_PER_TURN: usize = 64;

pub(super) struct Sender<I = Inlet> {
    pub ring: usize,
    pub inlet: I,
    pub peer: Peer,
    pub stream: Stream,
}

/// What has to be remembered between a sender's packets.
pub(super) struct Stream {
    account: Account,
    has_requested_credit: bool,
    /// The serial number of its next message, if that overtakes held ones.
    overtaking: Option<u64>,
    /// Where its `More` packets go.
    pub sink: Option<Sink>,
}

pub(super) enum Sink {
    Receive(Filling),
    Assembly(Envelope, Shared<Lock<Assembly>>),
}

#[derive(Default)]
pub(super) struct Inbound {
    pub polled: Vec<Sender>,
    /// The rest, by ring, and those of them that have knocked.
    pub others: FxHashMap<usize, Sender>,
    knocked: Vec<usize>,
    /// The ring that a direct receive last looked at in passing.
    rotation: usize,
    pub matcher: Matcher,
    pub remote: RemoteSenders,
}

#[derive(Default)]
pub(super) struct Matcher {
    pub flow: Flow,
    pub overtaking: Overtaking,
    last_context: Option<Shared<Context>>,
}

#[derive(PartialEq)]
enum Handled {
    /// It stays in the ring for now.
    Left,
    Consumed,
    /// It was consumed, and has ended a receive.
    Completed,
    /// It was consumed, and it is time to write: were all read first, the peer would have nothing to do meanwhile.
    Reciprocate,
}

impl Inbound {
    pub fn admit(&mut self, endpoint: &Endpoint, ring: usize, stream: Option<Stream>) {
        if !self.others.contains_key(&ring) && !self.polled.iter().any(|sender| sender.ring == ring) {
            let (inlet, address) = endpoint.mailbox.inlet(ring);
            let Ok((peer, _)) = endpoint.peers.at(&address) else {
                return log::error!("ignoring messages from {address:?}");
            };
            let stream = stream.unwrap_or_else(|| Stream::new(&self.matcher.flow));
            let sender = Sender { ring, inlet, peer, stream };
            if ring < POLLED_RINGS { self.polled.push(sender) } else { drop(self.others.insert(ring, sender)) }
        }
        if ring >= POLLED_RINGS && !self.knocked.contains(&ring) {
            self.knocked.push(ring);
        }
    }

    #[inline(always)]
    pub fn poll(&mut self, endpoint: &Endpoint) -> Activity {
        let mut moved = false;
        if endpoint.mailbox.door.has_news() || !self.knocked.is_empty() {
            moved = self.answer_knocks(endpoint);
        }
        for sender in &mut self.polled {
            if sender.inlet.has_packet() {
                moved |= sender.drain_ring(endpoint, &mut self.matcher);
            }
        }
        if endpoint.wanted.is_throttling() {
            moved |= self.matcher.serve_throttled(endpoint);
        }
        if moved { Activity::Moved } else { Activity::Idle }
    }

    fn answer_knocks(&mut self, endpoint: &Endpoint) -> bool {
        endpoint.mailbox.door.take_news(|ring| self.admit(endpoint, ring, None));
        let mut moved = false;
        self.knocked.retain(|ring| {
            self.others.get_mut(ring).is_some_and(|sender| {
                moved |= sender.drain(endpoint, &mut self.matcher);
                sender.inlet.has_packet()
            })
        });
        moved
    }

    /// `from`, or whoever sends within `turns`. `None` if the others need a turn of progress.
    #[inline(always)]
    pub fn sender_to_watch(&mut self, endpoint: &Endpoint, from: Option<Peer>, turns: u32) -> Option<&mut Sender> {
        if !self.knocked.is_empty() || endpoint.mailbox.door.has_news() || endpoint.wanted.is_throttling() {
            return None;
        }
        let place = if self.polled.len() == 1 { 0 } else { self.choose(from, turns)? };
        self.polled.get_mut(place).filter(|sender| from.is_none_or(|from| from == sender.peer))
    }

    /// Which of several rings to watch.
    #[inline(never)]
    fn choose(&mut self, from: Option<Peer>, turns: u32) -> Option<usize> {
        let (count, has_packet) = (self.polled.len(), |at: usize| self.polled[at].inlet.has_packet());
        let mut next = || {
            self.rotation = if self.rotation + 1 < count { self.rotation + 1 } else { 0 };
            self.rotation
        };
        let Some(from) = from else {
            return (0..count * (turns as usize / count.max(1)).max(1)).map(|_| next()).find(|&at| has_packet(at));
        };
        let place = self.polled.iter().position(|sender| sender.peer == from)?;
        // One of the others gets a look each time, so that none starves.
        let other = next();
        (other == place || !has_packet(other)).then_some(place)
    }
}

impl Sender {
    /// As [`Sender::drain`], but quicker for a run of short messages that come in the order of their receives.
    #[inline(never)]
    fn drain_ring(&mut self, endpoint: &Endpoint, matcher: &mut Matcher) -> bool {
        let Some(context) = &matcher.last_context else { return self.drain(endpoint, matcher) };
        let mut matching = context.matching.lock();
        let (is_open, posted) = (matching.is_open(), &mut matching.lane(Lane::User).posted);
        let (mut taken, mut has_room) = (0, false);
        while is_open
            && taken < PACKETS_PER_TURN
            && let Some(mut packet) = self.inlet.watch_for_short(Kind::Whole.code(Lane::User), INLINE_BYTES, 0)
            && packet.label.context == context.id
            && let Some(receive) = posted.take_oldest_if(
                Pattern::exact(packet.label.source, packet.label.tag),
                #[inline(always)]
                |receive| packet.length <= receive.buffer.bytes(),
            )
        {
            store(&receive.buffer, packet.payload());
            receive.completion.finish(Envelope::new(&packet.label, packet.length).status().into());
            has_room |= self.inlet.consume(packet);
            taken += 1;
        }
        drop(matching);
        if has_room {
            endpoint.wake(self.peer);
        }
        taken > 0 || self.drain(endpoint, matcher)
    }
}

impl<I: Yields> Sender<I> {
    #[inline(always)]
    pub fn consume(&mut self, endpoint: &Endpoint, packet: Packet) {
        if self.inlet.consume(packet) {
            endpoint.wake(self.peer);
        }
    }

    /// Returns whether it consumed anything.
    #[inline(never)]
    pub fn drain(&mut self, endpoint: &Endpoint, matcher: &mut Matcher) -> bool {
        let mut has_completed = false;
        for handled in 0..PACKETS_PER_TURN {
            let Some(mut packet) = self.inlet.peek() else { return handled > 0 };
            if handled > 0 {
                self.inlet.prefetch();
            }
            let outcome = self.handle(endpoint, matcher, &mut packet, has_completed);
            if outcome == Handled::Left {
                return handled > 0;
            }
            self.consume(endpoint, packet);
            if outcome == Handled::Reciprocate {
                break;
            }
            has_completed |= outcome == Handled::Completed;
        }
        true
    }

    #[inline(always)]
    fn handle(
        &mut self, endpoint: &Endpoint, matcher: &mut Matcher, packet: &mut Packet, has_completed: bool,
    ) -> Handled {
        match Kind::of(&packet.label) {
            Kind::Start | Kind::Offer if let Some(serial) = self.stream.overtaking.take() => {
                let key = (Topic::of(&packet.label).with_any_tag(), self.peer, serial);
                matcher.overtaking.0.insert(key, self.keep(endpoint, packet, Some(self.charge(packet))));
            }
            Kind::Whole | Kind::Start | Kind::Offer => {
                return self.match_message(endpoint, matcher, packet, has_completed);
            }
            Kind::More => return self.stream.append(endpoint, packet.payload()),
            Kind::Data => return self.append_cleared(endpoint, packet.payload()),
            Kind::Clear => {
                let [ticket, bytes] = packet.words();
                endpoint.on_clear(self.peer, ticket, bytes as usize);
            }
            Kind::Invite => {
                let [serial, from, to, bytes] = packet.words();
                if let Some(door) = endpoint.door_of(self.peer) {
                    door.push(SharedCopy { serial, from: from as usize, to: to as usize, bytes: bytes as usize });
                }
            }
            Kind::Done => endpoint.on_answer(self.peer, packet.words::<1>()[0], Status::EMPTY),
            Kind::Cancelled => endpoint.on_answer(self.peer, packet.words::<1>()[0], Status::CANCELLED),
            Kind::Cancel => {
                let ticket = packet.words::<1>();
                let overtaking = matcher.overtaking.of(Topic::of(&packet.label), Some(self.peer));
                let key = { overtaking }.find(|(_, message)| message.ticket == ticket[0]).map(|(key, _)| key);
                if (key.and_then(|key| matcher.take_overtaking(endpoint, key)).is_some()
                    || endpoint.withdraw_message(self.peer, &packet.label, ticket[0]))
                    && let Err(error) = endpoint.answer(self.peer, Kind::Cancelled.label(), &ticket)
                {
                    log::error!("cannot confirm a cancelled send: {error}");
                }
            }
            Kind::CreditRequest => {
                matcher.flow.requesters += u64::from(!std::mem::replace(&mut self.stream.has_requested_credit, true));
                matcher.flow.on_request(self.peer, &self.stream.account, packet.words::<1>()[0]);
                matcher.serve_throttled(endpoint);
            }
            Kind::Credit => endpoint.on_credit(self.peer, packet.words::<1>()[0]),
            Kind::Want => endpoint.on_want(self.peer, Topic::of(&packet.label)),
            Kind::Overtaking => self.stream.overtaking = Some(packet.words::<1>()[0]),
            Kind::Served => {
                // The announced message may have been cancelled.
                self.stream.overtaking = None;
                matcher.on_served(endpoint, self.peer, &packet.label, packet.words::<1>()[0]);
            }
            Kind::Blocked => {
                let [wants_seen, idleness] = packet.words();
                matcher.flow.on_blocked(self.peer, wants_seen, idleness.into());
            }
        }
        Handled::Consumed
    }

    /// After a completion, an unexpected message is left where it is: its receive is probably next.
    #[inline(always)]
    fn match_message(
        &mut self, endpoint: &Endpoint, matcher: &mut Matcher, packet: &mut Packet, has_completed: bool,
    ) -> Handled {
        let (label, last_context) = (&{ packet.label }, &mut matcher.last_context);
        let pattern = Pattern::exact(label.source, label.tag);
        loop {
            let context = match last_context {
                Some(context) if context.id == label.context => context,
                _ => last_context.insert(endpoint.contexts.find(label.context)),
            };
            let mut matching = context.matching.lock();
            if matching.is_retired {
                drop(matching);
                *last_context = None;
                continue;
            }
            let queues = matching.lane(Lane::of(label));
            if let Some(receive) = queues.posted.find_receive(pattern).and_then(|place| queues.posted.take(place)) {
                let is_open = matching.is_open();
                drop(matching);
                if !is_open {
                    endpoint.contexts.retire_if_unused(context);
                }
                return self.deliver(endpoint, packet, receive);
            }
            if has_completed {
                return Handled::Left;
            }
            queues.unexpected.push(pattern, self.keep(endpoint, packet, Some(self.charge(packet))));
            return Handled::Consumed;
        }
    }

    fn charge(&self, packet: &Packet) -> Charge {
        let is_start = Kind::of(&packet.label) == Kind::Start;
        self.stream.account.charge(if is_start { packet.words::<1>()[0] as usize } else { packet.length })
    }

    #[inline(always)]
    fn deliver(&mut self, endpoint: &Endpoint, packet: &mut Packet, receive: Shared<Receive>) -> Handled {
        match (Kind::of(&packet.label), packet.words()) {
            (Kind::Whole, _) if receive.blend.is_some() => {
                let envelope = Envelope::new(&packet.label, packet.length);
                Filling { receive, envelope, offset: 0, end: envelope.bytes }.append(packet.payload());
            }
            (Kind::Whole, _) => {
                store(&receive.buffer, packet.payload());
                receive.completion.finish(Envelope::new(&packet.label, packet.length).outcome(&receive.buffer));
            }
            (Kind::Start, [bytes, 0]) => {
                let envelope = Envelope::new(&packet.label, bytes as usize);
                self.stream.sink = Some(Sink::Receive(Filling { receive, envelope, offset: 0, end: envelope.bytes }));
                return self.stream.append(endpoint, packet.payload());
            }
            _ => self.keep(endpoint, packet, None).deliver(endpoint, receive),
        }
        Handled::Completed
    }

    /// The message that `packet` opens, apart from the ring.
    #[inline(never)]
    fn keep(&mut self, endpoint: &Endpoint, packet: &Packet, charge: Option<Charge>) -> Message {
        let kind = Kind::of(&packet.label);
        let [bytes, ticket, address, large] =
            if kind == Kind::Whole { [packet.length as u64, 0, 0, 0] } else { packet.words() };
        let envelope = Envelope::new(&packet.label, bytes as usize);
        let body = if kind == Kind::Offer {
            Body::Offered(Offer {
                address: address as usize,
                has_large_ring: large != 0,
                place: Place::from_bytes(packet.bytes()),
            })
        } else if envelope.bytes <= INLINE_BYTES {
            Body::Packed(SmallVec::from_slice(packet.bytes()))
        } else if packet.length == envelope.bytes {
            Body::Packed(SmallVec::from_vec(endpoint.spares.filled_with(packet.bytes(), envelope.bytes)))
        } else {
            let packed = endpoint.spares.filled_with(packet.bytes(), envelope.bytes);
            let assembly = Shared::new(Lock::new(Assembly { packed, claimant: None }));
            self.stream.sink = Some(Sink::Assembly(envelope, assembly.clone()));
            Body::Arriving(assembly)
        };
        Message { envelope, sender: self.peer, ticket, body, _charge: charge }
    }

    fn append_cleared(&mut self, endpoint: &Endpoint, part: Payload) -> Handled {
        let mut outbound = endpoint.peers.get(self.peer).outbound.lock();
        if outbound.cleared.pop_front_if(|filling| filling.append(part)).is_some() {
            Handled::Completed
        } else if outbound.could_stream() {
            Handled::Reciprocate
        } else {
            Handled::Consumed
        }
    }
}

impl Stream {
    pub fn new(flow: &Flow) -> Self {
        Self { account: flow.total.new_account(), has_requested_credit: false, overtaking: None, sink: None }
    }

    /// A receive does not outlive its engine.
    pub fn forget_receive(&mut self) {
        self.sink.take_if(|sink| matches!(sink, Sink::Receive(_)));
    }

    fn append(&mut self, endpoint: &Endpoint, part: Payload) -> Handled {
        let is_last = match &mut self.sink {
            None => false,
            Some(Sink::Receive(filling)) => filling.append(part),
            Some(Sink::Assembly(envelope, assembly)) => {
                let mut assembly = assembly.lock();
                if let Some(receive) = assembly.claimant.take() {
                    let mut filling = Filling { receive, envelope: *envelope, offset: 0, end: envelope.bytes };
                    filling.append(assembly.packed[..].into());
                    endpoint.spares.give_back(std::mem::take(&mut assembly.packed));
                    drop(assembly);
                    self.sink = Some(Sink::Receive(filling));
                    return self.append(endpoint, part);
                }
                assembly.packed.extend_from_slice(part.bytes());
                part.spend();
                assembly.packed.len() == envelope.bytes
            }
        };
        if !is_last {
            return Handled::Consumed;
        }
        self.sink = None;
        Handled::Completed
    }
}
