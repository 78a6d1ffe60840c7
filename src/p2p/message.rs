//! A message that has arrived, or been announced, and how it gets into a receive's buffer.

use smallvec::SmallVec;

use super::Pattern;
use super::budget::Charge;
use super::descriptor::{Receive, Send};
use super::packet::Ticket;
use crate::datatype::{Buffer, Staging};
use crate::group::{Peer, Rank};
use crate::memory::Place;
use crate::memory::device::Export;
use crate::progress::{Outcome, Source, Status};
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
        let capacity = buffer.bytes();
        let error = if self.bytes <= capacity { None } else { Some(truncation(self.source, self.bytes, capacity)) };
        Outcome { status: Status { bytes: self.bytes.min(capacity), ..self.status() }, error }
    }
}

#[cold]
fn truncation(source: Rank, bytes: usize, capacity: usize) -> crate::error::Error {
    crate::error!(Truncate, "the message from rank {source} has {bytes} bytes, but the buffer holds {capacity}")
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
    /// Its sender can no longer cancel it without asking.
    pub(super) is_taken: bool,
    pub(super) _charge: Option<Charge>,
}

pub(super) type Kept = SmallVec<[u8; INLINE_BYTES]>;

pub(super) enum Body {
    Packed(Kept),
    /// Its later packets are still to come.
    Arriving(Shared<Lock<Assembly>>),
    Rts(Rts),
    /// This process's own.
    Local(Shared<Send>),
}

/// A request to send: the data is still with its sender.
pub(super) struct Rts {
    /// Zero unless it is contiguous.
    pub address: usize,
    /// Nowhere unless it is in the sender's heap.
    pub place: Place,
    pub suits_pipeline: bool,
    /// How to map it, if it is on a device.
    pub export: Option<Box<Export>>,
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
    staging: Staging,
}

impl Filling {
    #[inline(always)]
    pub fn new(receive: Shared<Receive>, envelope: Envelope, end: usize) -> Self {
        Self { receive, envelope, offset: 0, end, staging: Staging::default() }
    }

    /// Returns whether that was the last part.
    pub fn append(&mut self, part: Payload) -> bool {
        let end = self.offset + part.length();
        match &self.receive.reduce {
            Some(reduce) if reduce.take(self.offset, part.bytes()) => part.spend(),
            _ if self.receive.buffer.is_on_device() => {
                self.staging.write(&self.receive.buffer, self.offset, part.bytes(), self.end);
                part.spend();
            }
            _ => store_part(&self.receive.buffer, self.offset, part, self.end),
        }
        self.offset = end;
        if self.offset == self.end {
            self.finish();
        }
        self.offset == self.end
    }

    pub fn finish(&self) {
        self.receive.completion.finish(self.envelope.outcome(&self.receive.buffer));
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
}
