//! A message that has arrived, or been announced, and how it gets into a receive's buffer.

use smallvec::SmallVec;

use super::budget::Charge;
use super::offer::Offer;
use super::transfer::{Receive, Send, State};
use super::wire::{Kind, Ticket};
use super::{Endpoint, Outcome, Pattern, Source, Status, Transfer};
use crate::datatype::Buffer;
use crate::group::{Peer, Rank};
use crate::progress::Completion;
use crate::sync::{Lock, Shared};
use crate::transport::{INLINE_BYTES, Label, Payload};

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub source: Rank,
    pub tag: i32,
    pub bytes: usize,
}

impl Envelope {
    #[inline(always)]
    pub fn new(label: &Label, bytes: usize) -> Self {
        Self { source: label.source, tag: label.tag, bytes }
    }

    #[inline(always)]
    pub fn status(self) -> Status {
        Status { source: Source::Rank(self.source), tag: Some(self.tag), bytes: self.bytes, cancelled: false }
    }

    pub fn pattern(self) -> Pattern {
        Pattern::exact(self.source, self.tag)
    }

    /// How receiving it into `buffer` ends.
    #[inline(always)]
    pub fn outcome(self, buffer: &Buffer) -> Outcome {
        let room = buffer.bytes();
        let error = if self.bytes <= room { None } else { Some(truncation(self.source, self.bytes, room)) };
        Outcome { status: Status { bytes: self.bytes.min(room), ..self.status() }, error }
    }
}

#[cold]
fn truncation(source: Rank, bytes: usize, room: usize) -> crate::error::Error {
    crate::error!(Truncate, "the message from rank {source} has {bytes} bytes, but the buffer holds {room}")
}

/// Writes as much of a whole message as fits `buffer`.
#[inline(always)]
pub(super) fn store(buffer: &Buffer, message: Payload) {
    store_part(buffer, 0, message, 0);
}

/// The same for the part at `offset` of a message of `total` bytes.
#[inline(always)]
fn store_part(buffer: &Buffer, offset: usize, part: Payload, total: usize) {
    let fitting = part.length().min(buffer.bytes().saturating_sub(offset));
    // SAFETY: the range lies within both the buffer and `part`.
    unsafe {
        match buffer.contiguous() {
            Some(start) => part.spend_into(start.wrapping_add(offset), fitting, total),
            None if fitting > 0 => {
                buffer.unpack(offset, part.bytes().as_ptr(), fitting);
                part.spend();
            }
            None => {}
        }
    }
}

/// A message that no receive has taken yet.
pub struct Message {
    pub(super) envelope: Envelope,
    pub(super) sender: Peer,
    pub(super) ticket: Ticket,
    pub(super) body: Body,
    pub(super) _charge: Option<Charge>,
}

type Kept = SmallVec<[u8; INLINE_BYTES]>;

pub(super) enum Body {
    Packed(Kept),
    /// Its later packets are still to come.
    Arriving(Shared<Lock<Assembly>>),
    Offered(Offer),
    /// This process's own.
    Local(Shared<Send>),
}

pub(super) struct Assembly {
    pub packed: Vec<u8>,
    /// The receive that matched before the last packet.
    pub claimant: Option<Shared<Receive>>,
}

/// A receive that is being filled packet by packet.
pub(super) struct Filling {
    pub receive: Shared<Receive>,
    pub envelope: Envelope,
    pub offset: usize,
    pub end: usize,
}

impl Filling {
    /// Returns whether that was the last part.
    pub fn append(&mut self, part: Payload) -> bool {
        let end = self.offset + part.length();
        match &self.receive.blend {
            Some(blend) if blend.take(self.offset, part.bytes()) => part.spend(),
            _ => store_part(&self.receive.buffer, self.offset, part, self.end),
        }
        self.offset = end;
        if self.offset == self.end {
            self.receive.completion.finish(self.envelope.outcome(&self.receive.buffer));
        }
        self.offset == self.end
    }
}

impl Message {
    pub fn status(&self) -> Status {
        self.envelope.status()
    }

    /// Whether its sender waits for it to be matched.
    pub(super) fn is_awaited(&self) -> bool {
        self.ticket != 0
    }

    /// Receives a message that was taken out of its queue.
    #[inline]
    pub fn receive(self, endpoint: &Endpoint, buffer: &Buffer) -> Transfer {
        if !self.is_awaited()
            && let Body::Packed(packed) = self.body
        {
            endpoint.store_kept(buffer, packed);
            return Transfer::done(self.envelope.outcome(buffer));
        }
        let (completion, from) = (Completion::default(), Some(self.sender));
        let receive = Shared::new(Receive { completion, buffer: buffer.clone(), from, context: 0, blend: None });
        self.deliver(endpoint, receive.clone());
        Transfer(State::Receiving(receive))
    }

    /// Moves the data into the receive that matched, or arranges for that.
    pub(super) fn deliver(self, endpoint: &Endpoint, receive: Shared<Receive>) {
        let Self { envelope, sender, ticket, body, .. } = self;
        let buffer = &receive.buffer;
        match body {
            Body::Packed(packed) => endpoint.store_kept(buffer, packed),
            Body::Arriving(assembly) => {
                let mut assembly = assembly.lock();
                if assembly.packed.len() < envelope.bytes {
                    return assembly.claimant = Some(receive);
                }
                store(buffer, assembly.packed[..].into());
                endpoint.spares.give_back(std::mem::take(&mut assembly.packed));
            }
            Body::Local(send) => {
                buffer.copy_from(&send.data);
                send.completion.finish(Status::EMPTY.into());
                receive.completion.finish(envelope.outcome(buffer));
                return endpoint.wake_threads();
            }
            Body::Offered(offer) => {
                let end = envelope.bytes.min(buffer.bytes());
                if end > 0 && !endpoint.copy_across(sender, &offer, buffer, end) {
                    return endpoint.clear(
                        sender,
                        ticket,
                        offer.address,
                        Filling { receive, envelope, offset: 0, end },
                    );
                }
            }
        }
        let answered = if ticket == 0 { Ok(()) } else { endpoint.answer(sender, Kind::Done.label(), &[ticket]) };
        receive.completion.finish(answered.map_or_else(Outcome::from, |()| envelope.outcome(buffer)));
    }
}

impl Endpoint {
    #[inline(always)]
    fn store_kept(&self, buffer: &Buffer, message: Kept) {
        store(buffer, message[..].into());
        if message.spilled() {
            self.spares.give_back(message.into_vec());
        }
    }
}
