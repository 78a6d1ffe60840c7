//! A message that has arrived, or been announced, and how it gets into a receive's buffer.

use smallvec::SmallVec;

use super::flow::Charge;
use super::transfer::{Receive, Send, State};
use super::wire::{Kind, Ticket};
use super::{Endpoint, Outcome, Source, Status, Transfer};
use crate::datatype::Buffer;
use crate::group::{Peer, Rank};
use crate::link::{INLINE_BYTES, Label, SharedCopy};
use crate::progress::Completion;
use crate::sync::{Lock, Shared};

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

    /// How receiving it into `buffer` ends.
    #[inline(always)]
    pub fn outcome(self, buffer: &Buffer) -> Outcome {
        if self.bytes <= buffer.bytes() { self.status().into() } else { self.truncated(buffer.bytes()) }
    }

    #[cold]
    fn truncated(self, room: usize) -> Outcome {
        let Self { source, bytes, .. } = self;
        let error =
            crate::error!(Truncate, "the message from rank {source} has {bytes} bytes, but the buffer holds {room}");
        Outcome { status: Status { bytes: room, ..self.status() }, error: Some(error) }
    }
}

/// Writes the part of a message at `offset` that fits `buffer`.
#[inline(always)]
pub(super) fn store(buffer: &Buffer, offset: usize, part: &[u8]) {
    let fitting = part.len().min(buffer.bytes().saturating_sub(offset));
    // SAFETY: the range lies within both the buffer and `part`.
    unsafe {
        match buffer.contiguous() {
            Some(start) => copy_bytes(part.as_ptr(), start.wrapping_add(offset), fitting),
            None if fitting > 0 => buffer.unpack(offset, part.as_ptr(), fitting),
            None => {}
        }
    }
}

/// `memcpy`, without the call for the commonest small sizes.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, except that anything goes for no bytes.
#[inline(always)]
pub(super) unsafe fn copy_bytes(from: *const u8, to: *mut u8, bytes: usize) {
    #[inline(always)]
    unsafe fn both_ends<T>(from: *const u8, to: *mut u8, bytes: usize) {
        for offset in [0, bytes - size_of::<T>()] {
            // SAFETY: the caller has at least one `T` of bytes.
            unsafe { to.add(offset).cast::<T>().write_unaligned(from.add(offset).cast::<T>().read_unaligned()) };
        }
    }
    // SAFETY: the caller's promise; padding may be copied, hence `MaybeUninit`.
    unsafe {
        match bytes {
            8..=16 => both_ends::<std::mem::MaybeUninit<u64>>(from, to, bytes),
            4..8 => both_ends::<std::mem::MaybeUninit<u32>>(from, to, bytes),
            0 => {}
            _ => to.copy_from_nonoverlapping(from, bytes),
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

pub(super) enum Body {
    Packed(SmallVec<[u8; INLINE_BYTES]>),
    /// Its later packets are still to come.
    Arriving(Shared<Lock<Assembly>>),
    /// Still with the sender, at this address if it is not zero.
    Offered(usize),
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
    pub fn append(&mut self, part: &[u8]) -> bool {
        store(&self.receive.buffer, self.offset, part);
        self.offset += part.len();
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
        if let (Body::Packed(packed), false) = (&self.body, self.is_awaited()) {
            store(buffer, 0, packed);
            return Transfer::done(self.envelope.outcome(buffer));
        }
        let (completion, from) = (Completion::default(), Some(self.sender));
        let receive = Shared::new(Receive { completion, buffer: buffer.clone(), from, posted: None });
        self.deliver(endpoint, receive.clone());
        Transfer(State::Receiving(receive))
    }

    /// Moves the data into the receive that matched, or arranges for that.
    pub(super) fn deliver(self, endpoint: &Endpoint, receive: Shared<Receive>) {
        let Self { envelope, sender, ticket, body, .. } = self;
        let buffer = &receive.buffer;
        match body {
            Body::Packed(packed) => store(buffer, 0, &packed),
            Body::Arriving(assembly) => {
                let mut assembly = assembly.lock();
                if assembly.packed.len() < envelope.bytes {
                    return assembly.claimant = Some(receive);
                }
                store(buffer, 0, &assembly.packed);
            }
            Body::Local(send) => {
                buffer.copy_from(&send.data);
                send.completion.finish(Status::EMPTY.into());
                receive.completion.finish(envelope.outcome(buffer));
                return endpoint.wake_threads();
            }
            Body::Offered(address) => {
                let end = envelope.bytes.min(buffer.bytes());
                if end > 0 && !endpoint.copy_across(sender, address, buffer, end) {
                    return endpoint.clear(sender, ticket, Filling { receive, envelope, offset: 0, end });
                }
            }
        }
        let answered = if ticket == 0 { Ok(()) } else { endpoint.answer(sender, Kind::Done.label(), &[ticket]) };
        receive.completion.finish(answered.map_or_else(Outcome::from, |()| envelope.outcome(buffer)));
    }
}

impl Endpoint {
    /// Tries the single copy, which needs both sides contiguous.
    fn copy_across(&self, sender: Peer, from: usize, buffer: &Buffer, bytes: usize) -> bool {
        let Some(to) = buffer.contiguous().filter(|_| from != 0 && self.single_copy_with(sender)) else { return false };
        let invite = |SharedCopy { serial, from, to, bytes }| {
            // Without the invitation the receiver merely copies everything itself.
            let _ = self.answer(sender, Kind::Invite.label(), &[serial, from as u64, to as u64, bytes as u64]);
        };
        // SAFETY: the receive's buffer holds `bytes`.
        let pulled = unsafe {
            self.mailbox.door.pull(self.pid_of(sender), from, to as usize, bytes, self.takes_help.then_some(invite))
        };
        if let Err(cause) = &pulled {
            log::info!("single copy from process {} failed ({cause}); using the ring", self.pid_of(sender));
            if cause.raw_os_error() != Some(libc::EFAULT) {
                self.peers.get(sender).forbid_single_copy();
            }
        }
        pulled.is_ok()
    }
}
