//! Acts on each packet from one peer.

use zerocopy::FromBytes;

use super::budget::{Account, Charge};
use super::context::Context;
use super::descriptor::Receive;
use super::matcher::Matcher;
use super::message::{Assembly, Body, Envelope, Filling, Rts, store};
use super::packet::{CANCELLED, Kind, Lane, Topic, is_synchronous};
use super::recovery::Recovery;
use super::throttle::Throttle;
use super::{Message, Pattern};
use crate::error::Error;
use crate::group::Peer;
use crate::memory::Place;
use crate::memory::device::Export;
use crate::platform::bulk;
use crate::sync::{Lock, Shared};
use crate::transport::{INLINE_BYTES, Label, Packet, PacketReceiver, Payload, RingReceiver, SharedCopy};

/// One busy sender must not keep a turn from ending.
const PACKETS_PER_TURN: usize = 64;
/// Copying more would hold up the threads that post receives.
const LONGEST_UNDER_LOCK: usize = 4096;

pub(super) struct Reader<R> {
    pub ring: usize,
    /// How often the polled rings were reviewed since its last packet.
    pub idle_reviews: u8,
    pub receiver: R,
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
    sink: Option<Sink>,
    last_context: Option<Shared<Context>>,
}

enum Sink {
    Receive(Filling),
    Assembly(Envelope, Shared<Lock<Assembly>>),
}

/// What all readers share. Messages need none of it, unless they overtake.
#[derive(Default)]
pub(super) struct Reception {
    pub throttle: Throttle,
    pub recovery: Recovery,
}

impl Reception {
    pub fn new_stream(&self) -> Stream {
        let account = self.throttle.flow.total.new_account();
        Stream { account, has_requested_credit: false, overtaking: None, sink: None, last_context: None }
    }

    /// Forgets all but the senders to `keep`.
    pub fn retain(&mut self, keep: impl Fn(Peer) -> bool) {
        self.throttle.flow.retain(&keep);
        self.throttle.overtaking.0.retain(|&(_, sender, _), _| keep(sender));
        self.recovery.suspend();
    }
}

#[derive(PartialEq)]
enum Handled {
    /// It stays in the ring for now.
    Left,
    Consumed,
    /// It was consumed, and has ended a receive.
    Completed,
    /// It was consumed, and the next had better wait for another turn.
    Pause,
}

impl Reader<RingReceiver> {
    /// As [`Reader::drain`], but quicker for a run of whole messages whose receives are posted.
    #[inline(always)]
    pub fn drain_ring(
        &mut self, matcher: &Matcher, reception: Option<&mut Reception>, leaves_unexpected: bool,
    ) -> bool {
        self.idle_reviews = 0;
        let whole = self.receiver.next_label().filter(|label| Kind::of(label) == Kind::Whole);
        whole.is_some_and(|label| self.drain_run(matcher, label.context, Lane::of(&label)))
            || self.drain_leaving(matcher, reception, leaves_unexpected)
    }

    #[inline(never)]
    fn drain_run(&mut self, matcher: &Matcher, context: u64, lane: Lane) -> bool {
        let Some(context) = self.stream.last_context.as_deref().filter(|last| last.id == context) else { return false };
        let mut matching = context.matching.lock();
        let (is_open, posted) = (matching.is_open(), &mut matching.lane(lane).posted);
        let (kind, mut taken, mut has_space) = (Kind::Whole.code(lane), 0, false);
        let is_whole = |packet: &Packet| packet.label.kind == kind && packet.length <= LONGEST_UNDER_LOCK;
        // A look for a packet that nobody awaits would take the line from its writer.
        while is_open
            && taken < PACKETS_PER_TURN
            && !posted.is_empty()
            && let Some(mut packet) = self.receiver.poll_short(kind, INLINE_BYTES, 0).or_else(
                #[inline(always)]
                || self.receiver.peek().filter(is_whole),
            )
            && packet.label.context == context.id
            && let Some(receive) = posted.take_receive_if(
                Pattern::exact(packet.label.source, packet.label.tag),
                #[inline(always)]
                |receive| packet.length <= receive.buffer.bytes() && receive.reduce.is_none(),
            )
        {
            store(&receive.buffer, packet.payload());
            receive.completion.finish(Envelope::new(&packet.label, packet.length).status().into());
            has_space |= self.receiver.consume(packet);
            taken += 1;
        }
        drop(matching);
        if has_space {
            matcher.transports().wake(self.peer);
        }
        taken > 0
    }
}

impl<R: PacketReceiver> Reader<R> {
    #[inline(always)]
    pub fn consume(&mut self, matcher: &Matcher, packet: Packet) {
        if self.receiver.consume(packet) {
            matcher.transports().wake(self.peer);
        }
    }

    /// Returns whether it consumed anything. Without the `reception`, it stops at a packet that needs it.
    #[inline(always)]
    pub fn drain(&mut self, matcher: &Matcher, reception: Option<&mut Reception>) -> bool {
        self.drain_leaving(matcher, reception, false)
    }

    /// After a completion it `leaves_unexpected` messages in any case: their receives are probably next.
    #[inline(never)]
    fn drain_leaving(
        &mut self, matcher: &Matcher, mut reception: Option<&mut Reception>, mut leaves_unexpected: bool,
    ) -> bool {
        for handled in 0..PACKETS_PER_TURN {
            let Some(mut packet) = self.receiver.peek() else { return handled > 0 };
            if handled > 0 {
                self.receiver.prefetch();
            }
            let outcome = self.handle(matcher, reception.as_deref_mut(), &mut packet, leaves_unexpected);
            if outcome == Handled::Left {
                return handled > 0;
            }
            self.consume(matcher, packet);
            if outcome == Handled::Pause {
                break;
            }
            leaves_unexpected |= outcome == Handled::Completed;
        }
        true
    }

    #[inline(always)]
    fn handle(
        &mut self, matcher: &Matcher, reception: Option<&mut Reception>, packet: &mut Packet, leaves_unexpected: bool,
    ) -> Handled {
        match (Kind::of(&packet.label), reception) {
            (kind @ (Kind::Whole | Kind::Start | Kind::Rts), _) if kind == Kind::Whole || self.stream.is_in_order() => {
                return self.match_message(matcher, packet, leaves_unexpected);
            }
            (Kind::More, _) => return self.append_more(matcher, packet.payload()),
            (Kind::Data, _) => return self.append_data(matcher, packet.payload()),
            (Kind::Cts, _) => {
                let [ticket, bytes] = packet.words();
                matcher.outbox.on_reply(self.peer, |outbound| outbound.on_cts(ticket, bytes as usize));
            }
            (Kind::Invite, _) => {
                let [serial, from, to, bytes] = packet.words();
                let copy = SharedCopy { serial, from: from as usize, to: to as usize, bytes: bytes as usize };
                matcher.transports().control_block_of(self.peer).inspect(|control| control.push(copy));
            }
            (Kind::Fin, _) => matcher.outbox.on_answer(self.peer, packet.word(), packet.label.tag == CANCELLED),
            (_, Some(reception)) => self.handle_rarer(matcher, reception, packet),
            (_, None) => return Handled::Left,
        }
        Handled::Consumed
    }

    /// Flow control, cancellation and recovery.
    #[inline(never)]
    fn handle_rarer(&mut self, matcher: &Matcher, Reception { throttle, recovery }: &mut Reception, packet: &Packet) {
        match Kind::of(&packet.label) {
            Kind::Start | Kind::Rts if let Some(serial) = self.stream.overtaking.take() => {
                let key = (Topic::of(&packet.label).with_any_tag(), self.peer, serial);
                let message = Message { is_taken: true, ..self.keep(matcher, packet, Some(self.charge(packet))) };
                if matcher.is_still_sent(self.peer, message.ticket, true) {
                    throttle.overtaking.0.insert(key, message);
                }
            }
            Kind::Notice => recovery.on_packet(matcher, self.peer, packet),
            Kind::Cancel => {
                let (label, ticket) = (packet.label, packet.word());
                if (throttle.withdraw(matcher, self.peer, &label, ticket)
                    || matcher.withdraw_message(self.peer, &label, ticket))
                    && let Err(error) =
                        matcher.outbox.answer(self.peer, Label { tag: CANCELLED, ..Kind::Fin.label() }, &[ticket])
                {
                    log::error!("cannot confirm a cancelled send: {error}");
                }
            }
            Kind::CreditRequest => {
                throttle.flow.requesters += u64::from(!std::mem::replace(&mut self.stream.has_requested_credit, true));
                throttle.flow.on_request(self.peer, &self.stream.account, packet.word());
                throttle.serve(matcher);
            }
            Kind::Credit => matcher.outbox.on_reply(self.peer, |outbound| outbound.on_credit(packet.word())),
            Kind::Want => matcher.outbox.on_reply(self.peer, |outbound| outbound.on_want(Topic::of(&packet.label))),
            Kind::Overtaking => self.stream.overtaking = Some(packet.word()),
            Kind::Served => {
                // The announced message may have been cancelled.
                self.stream.overtaking = None;
                throttle.on_served(matcher, self.peer, &packet.label, packet.word());
            }
            Kind::Blocked => {
                let [wants_seen, idleness] = packet.words();
                throttle.flow.on_blocked(self.peer, wants_seen, idleness.into());
            }
            _ => unreachable!("the other kinds need no reception"),
        }
    }

    #[inline(always)]
    fn match_message(&mut self, matcher: &Matcher, packet: &mut Packet, leaves_unexpected: bool) -> Handled {
        let mut last_context = self.stream.last_context.take();
        let handled = self.match_in(&mut last_context, matcher, packet, leaves_unexpected);
        self.stream.last_context = last_context;
        handled
    }

    #[inline(always)]
    fn match_in(
        &mut self, last_context: &mut Option<Shared<Context>>, matcher: &Matcher, packet: &mut Packet,
        leaves_unexpected: bool,
    ) -> Handled {
        let label = &{ packet.label };
        let pattern = Pattern::exact(label.source, label.tag);
        loop {
            let context = match last_context {
                Some(context) if context.id == label.context => context,
                _ => last_context.insert(matcher.contexts.find(label.context)),
            };
            let mut matching = context.matching.lock();
            if matching.is_retired {
                drop(matching);
                *last_context = None;
                continue;
            }
            let queues = matching.lane(Lane::of(label));
            if let Some(place) = queues.posted.find_receive(pattern)
                && (Kind::of(label) == Kind::Whole || matcher.is_still_sent(self.peer, packet.words::<2>()[1], true))
                && let Some(receive) = queues.posted.take(place)
            {
                let is_open = matching.is_open();
                drop(matching);
                if !is_open {
                    matcher.contexts.retire_if_unused(context);
                }
                return self.deliver(matcher, packet, receive);
            }
            if leaves_unexpected {
                return Handled::Left;
            }
            queues.unexpected.push(pattern, self.keep(matcher, packet, Some(self.charge(packet))));
            // A probe may be waiting for it, whose receive then takes the rest straight from the ring.
            return if self.stream.sink.is_some() { Handled::Pause } else { Handled::Consumed };
        }
    }

    fn charge(&self, packet: &Packet) -> Charge {
        let is_start = Kind::of(&packet.label) == Kind::Start;
        self.stream.account.charge(if is_start { packet.word() as usize } else { packet.length })
    }

    #[inline(always)]
    fn deliver(&mut self, matcher: &Matcher, packet: &mut Packet, receive: Shared<Receive>) -> Handled {
        match (Kind::of(&packet.label), packet.words()) {
            (Kind::Whole, _) if receive.reduce.is_some() => {
                let envelope = Envelope::new(&packet.label, packet.length);
                Filling::new(receive, envelope, envelope.bytes).append(packet.payload());
            }
            (kind, [_, ticket]) if kind == Kind::Whole || is_synchronous(packet) => {
                if kind != Kind::Whole {
                    matcher.answer_match(self.peer, ticket);
                }
                store(&receive.buffer, packet.payload());
                receive.completion.finish(Envelope::new(&packet.label, packet.length).outcome(&receive.buffer));
            }
            (Kind::Start, [bytes, 0]) => {
                let envelope = Envelope::new(&packet.label, bytes as usize);
                self.stream.sink = Some(Sink::Receive(Filling::new(receive, envelope, envelope.bytes)));
                return self.stream.append(matcher, packet.payload());
            }
            _ => matcher.deliver(self.keep(matcher, packet, None), receive),
        }
        Handled::Completed
    }

    /// The message that `packet` opens, apart from the ring.
    #[inline(never)]
    fn keep(&mut self, matcher: &Matcher, packet: &Packet, charge: Option<Charge>) -> Message {
        let kind = Kind::of(&packet.label);
        let [bytes, ticket, address, suits] =
            if kind == Kind::Whole { [packet.length as u64, 0, 0, 0] } else { packet.words() };
        let envelope = Envelope::new(&packet.label, bytes as usize);
        let body = if kind == Kind::Rts {
            Body::Rts(Rts {
                address: address as usize,
                suits_pipeline: suits != 0,
                place: Place::from_bytes(packet.bytes()),
                export: Export::read_from_bytes(packet.bytes()).ok().map(Box::new),
            })
        } else if packet.length == envelope.bytes {
            Body::Packed(matcher.spares.copy_of(packet.bytes()))
        } else {
            let packed = matcher.spares.filled_with(packet.bytes(), envelope.bytes);
            let assembly = Shared::new(Lock::new(Assembly { packed, claimant: None }));
            self.stream.sink = Some(Sink::Assembly(envelope, assembly.clone()));
            Body::Arriving(assembly)
        };
        Message { envelope, sender: self.peer, ticket, body, is_taken: false, _charge: charge }
    }

    fn append_more(&mut self, matcher: &Matcher, part: Payload) -> Handled {
        let handled = self.stream.append(matcher, part);
        let could_stream = matcher.outbox.has_backlog() && matcher.outbox.to(self.peer).could_stream();
        if could_stream { Handled::Pause } else { handled }
    }

    fn append_data(&mut self, matcher: &Matcher, part: Payload) -> Handled {
        let mut outbound = matcher.outbox.to(self.peer);
        if outbound.pipelined.pop_front_if(|filling| filling.append(part)).is_some() {
            Handled::Completed
        } else if outbound.could_stream() {
            // Were all read first, the peer would have nothing to do meanwhile.
            Handled::Pause
        } else {
            Handled::Consumed
        }
    }
}

impl Stream {
    /// False if the next message overtakes held ones. The throttling that asked for it may be over by now.
    #[inline(always)]
    pub fn is_in_order(&self) -> bool {
        self.overtaking.is_none()
    }

    /// The rest of a message will never come.
    pub fn fail(&mut self, error: &Error) {
        let receive = self.sink.take().and_then(|sink| match sink {
            Sink::Receive(filling) => Some(filling.receive),
            Sink::Assembly(_, assembly) => assembly.lock().claimant.take(),
        });
        receive.inspect(|receive| receive.completion.finish(error.clone().into()));
    }

    /// Neither a receive nor an open context outlives its engine.
    pub fn suspend(&mut self) {
        self.last_context = None;
        self.sink.take_if(|sink| matches!(sink, Sink::Receive(_)));
    }

    fn append(&mut self, matcher: &Matcher, part: Payload) -> Handled {
        let is_last = match &mut self.sink {
            None => false,
            Some(Sink::Receive(filling)) => filling.append(part),
            Some(Sink::Assembly(envelope, assembly)) => {
                let mut assembly = assembly.lock();
                if let Some(receive) = assembly.claimant.take() {
                    let mut filling = Filling::new(receive, *envelope, envelope.bytes);
                    filling.append(assembly.packed[..].into());
                    matcher.spares.give_back(std::mem::take(&mut assembly.packed));
                    drop(assembly);
                    self.sink = Some(Sink::Receive(filling));
                    return self.append(matcher, part);
                }
                bulk::extend(&mut assembly.packed, part.bytes());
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
