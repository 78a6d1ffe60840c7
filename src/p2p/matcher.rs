//! Pairs messages with receives, and gets their data across.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::{Context, Contexts};
use super::descriptor::{Receive, Send};
use super::health::Trouble;
use super::message::{Body, Envelope, Filling, Kept, Rts, store};
use super::outbox::Outbox;
use super::packet::{Kind, Lane, Ticket, Topic};
use super::queue::Queue;
use super::select::{self, DataPath, Mode, Policy, Protocol, Way};
use super::spares::Spares;
use super::tickets::{has_word, is_open};
use super::{Message, Pattern};
use crate::datatype::Buffer;
use crate::error::Error;
use crate::group::Peer;
use crate::platform::cross_memory::{self, range};
use crate::progress::{Completion, Outcome, Status};
use crate::sync::{Lock, Shared};
use crate::transport::{Label, Packet, Payload, SharedCopy, Transports};

pub(super) struct Matcher {
    pub contexts: Contexts,
    pub spares: Spares,
    pub policy: Policy,
    /// While some sender is throttled, threads list here what they post, for the one that makes progress.
    pub is_throttling: AtomicBool,
    pub wanted: Lock<Vec<(Topic, Option<Peer>)>>,
    pub trouble: Trouble,
    pub outbox: Outbox,
}

impl Matcher {
    #[inline(always)]
    pub fn transports(&self) -> &Transports {
        &self.outbox.transports
    }

    /// To be asked after the look at a context's queues, whose lock orders it against the start of the throttling.
    #[inline(always)]
    pub fn is_throttling(&self) -> bool {
        self.is_throttling.load(Relaxed)
    }

    #[cold]
    pub fn note_wanted(&self, topic: Topic, from: Option<Peer>) {
        self.wanted.lock().push((topic, from));
        self.transports().wake_threads();
    }

    #[inline(always)]
    pub fn store_kept(&self, buffer: &Buffer, message: Kept) {
        store(buffer, message[..].into());
        if message.spilled() {
            self.spares.give_back(message.into_vec());
        }
    }

    /// False if the sender has cancelled the message. A caller who `takes` it keeps the sender from doing so.
    #[inline]
    pub fn is_still_sent(&self, sender: Peer, ticket: Ticket, takes: bool) -> bool {
        !has_word(ticket) || self.transports().control_block_of(sender).is_none_or(|it| is_open(&it, ticket, takes))
    }

    /// Takes a synchronous message unless it was cancelled, and says so before the payload is read.
    #[inline(never)]
    pub fn take_synchronous(&self, sender: Peer, packet: &Packet) -> bool {
        let [_, ticket] = packet.words();
        self.is_still_sent(sender, ticket, true) && (self.answer_match(sender, ticket), true).1
    }

    /// All of the message is here, so a sender that cannot be told is no reason to fail.
    pub fn answer_match(&self, sender: Peer, ticket: Ticket) {
        if let Err(error) = self.outbox.answer(sender, Kind::Fin.label(), &[ticket]) {
            log::error!("cannot answer a synchronous send: {error}");
        }
    }

    /// The place of the oldest message for `pattern`. Cancelled ones on the way are dropped.
    #[inline(always)]
    pub fn find_unexpected(&self, unexpected: &mut Queue<Message>, pattern: Pattern, takes: bool) -> Option<usize> {
        if unexpected.is_empty() { None } else { self.search_unexpected(unexpected, pattern, takes) }
    }

    #[inline(never)]
    fn search_unexpected(&self, unexpected: &mut Queue<Message>, pattern: Pattern, takes: bool) -> Option<usize> {
        let is_sent =
            |it: &Message| !has_word(it.ticket) || it.is_taken || self.is_still_sent(it.sender, it.ticket, takes);
        loop {
            let place = unexpected.find_message(pattern)?;
            if unexpected.get(place).is_some_and(is_sent) || unexpected.take(place).is_none() {
                return Some(place);
            }
        }
    }

    /// Moves the data into the receive that matched, or arranges for that.
    pub fn deliver(&self, message: Message, receive: Shared<Receive>) {
        let (Message { envelope, sender, ticket, body, .. }, buffer) = (message, &receive.buffer);
        match body {
            Body::Packed(packed) => self.store_kept(buffer, packed),
            Body::Arriving(assembly) => {
                let mut assembly = assembly.lock();
                if assembly.packed.len() < envelope.bytes {
                    return match self.transports().peers.check(sender) {
                        Ok(()) => assembly.claimant = Some(receive),
                        Err(error) => receive.completion.finish(error.into()),
                    };
                }
                store(buffer, assembly.packed[..].into());
                self.spares.give_back(std::mem::take(&mut assembly.packed));
            }
            Body::Local(send) => {
                buffer.copy_from(&send.data);
                send.completion.finish(Status::EMPTY.into());
                receive.completion.finish(envelope.outcome(buffer));
                return self.transports().wake_threads();
            }
            Body::Rts(rts) if let end @ 1.. = envelope.bytes.min(buffer.bytes()) => {
                let path = self.policy.data_path(self.transports(), sender, &rts, buffer, end);
                if !self.copy_across(path, sender, &rts, buffer, end) {
                    let filling = Filling::new(receive, envelope, end);
                    return self.outbox.request_data(sender, ticket, path, rts.address, filling);
                }
            }
            Body::Rts(_) => {}
        }
        let answered = if ticket == 0 { Ok(()) } else { self.outbox.answer(sender, Kind::Fin.label(), &[ticket]) };
        receive.completion.finish(answered.map_or_else(Outcome::from, |()| envelope.outcome(buffer)));
    }

    /// Copies the first `bytes` out of the sender's memory, if that is the path and it works.
    fn copy_across(&self, path: DataPath, sender: Peer, rts: &Rts, buffer: &Buffer, bytes: usize) -> bool {
        if let (DataPath::Ipc, Some(export)) = (path, &rts.export) {
            // SAFETY: both sides hold `bytes`, and the sender keeps its data until it is answered.
            return unsafe { buffer.copy_with_peer(self.transports().pid_of(sender), export, false, bytes) };
        }
        let (DataPath::Mapped | DataPath::CrossMemory, Some(to)) = (path, buffer.contiguous()) else { return false };
        let (transports, pid) = (self.transports(), self.transports().pid_of(sender));
        let view = (path == DataPath::Mapped).then(|| transports.view(sender, rts.place).ok()).flatten();
        // SAFETY: both sides hold `bytes`, within which `pull` stays, and the sender keeps its data until it is answered.
        let read = |at: usize, length: usize| unsafe {
            let Some(view) = &view else {
                let [mut here, mut there] = [to as usize, rts.address].map(|start| [range(start + at, length)]);
                return cross_memory::read(pid, &mut here, &mut there);
            };
            Payload::new((view.address() + at) as *const u8, length, false).spend_into(to.add(at), length, bytes);
            Ok(())
        };
        let invite = |SharedCopy { serial, from, to, bytes }| {
            // Without the invitation the receiver merely copies everything itself.
            _ = self.outbox.answer(sender, Kind::Invite.label(), &[serial, from as u64, to as u64, bytes as u64]);
        };
        let invite = self.policy.takes_help.then_some(invite);
        let is_dead = || transports.is_dead(sender);
        // SAFETY: the receive's buffer holds `bytes`.
        let pulled =
            unsafe { transports.control().copy_share().pull(rts.address, to as usize, bytes, read, invite, is_dead) };
        if let Err(cause) = &pulled {
            log::info!("single copy from process {pid} failed ({cause}); using the ring");
            if cause.raw_os_error() != Some(libc::EFAULT) {
                transports.forbid_single_copy(sender);
            }
        }
        pulled.is_ok()
    }

    /// Returns the send, unless it is over.
    pub fn send_to_self(&self, context: &Context, label: Label, data: &Buffer, mode: Mode) -> Option<Shared<Send>> {
        let (envelope, me) = (Envelope::new(&label, data.bytes()), self.transports().peers.me());
        let mut matching = context.matching.lock();
        let (queues, mut send) = (matching.lane(Lane::of(&label)), None);
        if let Some(receive) = queues.take_receive(envelope.pattern()) {
            drop(matching);
            receive.buffer.copy_from(data);
            receive.completion.finish(envelope.outcome(&receive.buffer));
        } else {
            let (ticket, body) =
                if mode == Mode::Standard && select::protocol(data.bytes(), mode, Way::Other) != Protocol::Rendezvous {
                    (0, Body::Packed(SmallVec::from_vec(data.to_vec())))
                } else {
                    let send = send.insert(self.outbox.new_send(me, label, data, true));
                    (send.ticket, Body::Local(send.clone()))
                };
            queues.unexpected.push(
                envelope.pattern(),
                Message { envelope, sender: me, ticket, body, is_taken: false, _charge: None },
            );
            drop(matching);
        }
        self.transports().wake_threads();
        send
    }

    /// Whether no receive has matched it, nor ever will.
    fn withdraw(&self, send: &Send) -> bool {
        has_word(send.ticket) && is_open(self.transports().control(), send.ticket, true)
    }

    pub fn cancel_send(&self, send: &Shared<Send>) {
        if send.to != self.transports().peers.me() {
            self.outbox.on_reply(send.to, |outbound| outbound.cancel(send, || self.withdraw(send)));
        } else if self.withdraw_message(send.to, &send.label, send.ticket) {
            send.finish_cancelled();
        }
    }

    /// Takes a message that its sender cancelled out of the unexpected ones, if it is still there.
    pub fn withdraw_message(&self, sender: Peer, label: &Label, ticket: Ticket) -> bool {
        let is_it = |message: &Message| message.sender == sender && message.ticket == ticket;
        self.contexts
            .with(label.context, |matching| {
                matching.lane(Lane::of(label)).unexpected.withdraw(Envelope::new(label, 0).pattern(), is_it)
            })
            .is_some()
    }

    /// Ends the sends and receives that a failure or a revocation has left without hope, and drops the messages that
    /// nobody can receive any more.
    #[cold]
    pub fn abort_doomed(&self) {
        let (peers, troubled) = (&self.transports().peers, self.contexts.troubled());
        let end = |completion: &Completion, error: Error| {
            completion.finish(error.into());
            self.transports().wake_threads();
        };
        for (context, health) in &troubled {
            let mut matching = context.matching.lock();
            for lane in [Lane::User, Lane::Internal] {
                let verdict = |tag, other| health.check(peers, Topic { context: context.id, lane, tag }, other).err();
                let (is_closed, queues) = (!matching.is_open() && !matching.is_lasting, matching.lane(lane));
                queues.posted.retain(|receive| {
                    let error = verdict(receive.pattern.tag(), receive.from);
                    error.map(|error| end(&receive.completion, error)).is_none()
                });
                queues.unexpected.retain(|message| match (&message.body, verdict(Some(message.envelope.tag), None)) {
                    (Body::Local(send), error) => error.map(|error| end(&send.completion, error)).is_none(),
                    // Its sender will cancel it.
                    _ if message.is_awaited() && peers.check(message.sender).is_ok() => true,
                    (_, error) => error.is_none() && !(is_closed && lane == Lane::User),
                });
            }
            drop(matching);
            self.contexts.retire_if_unused(context);
        }
        let healths: FxHashMap<_, _> = troubled.iter().map(|(context, health)| (context.id, health)).collect();
        let verdict = |send: &Send| healths.get(&send.label.context)?.check(peers, Topic::of(&send.label), None).err();
        for (peer, _) in self.outbox.outbound.iter().filter(|(_, outbound)| outbound.lock().sends().next().is_some()) {
            self.outbox.on_reply(peer, |outbound| {
                _ = outbound.abort(verdict, |send| self.withdraw(send)).then(|| self.trouble.renew())
            });
        }
    }
}
