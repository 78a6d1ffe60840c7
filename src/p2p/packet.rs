//! The packets that endpoints exchange.
//!
//! A short message is one `Whole`. One up to the eager limit is a `Start` and then `More`s. A longer one is
//! a request to send, `Rts`: its receiver copies it across and says `Fin`, or says `Cts` and is sent `Data`.

use crate::transport::{Label, Packet};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    Whole,
    /// Words: the total length, and a ticket if the sender wants a `Fin`.
    Start,
    /// Words: the total length, a ticket, the data's address if it is contiguous, and whether the ring suits a pipeline.
    /// Payload: the data's `Place`, if it lies in the sender's heap.
    Rts,
    More,
    Data,
    /// Words: the ticket, and how many bytes to send.
    Cts,
    /// Words: a `SharedCopy`.
    Invite,
    /// Word: the ticket. The tag is [`CANCELLED`] if that is how the send has ended.
    Fin,
    /// Word: the ticket. The label is the message's.
    Cancel,
    /// Words: a piece of a notice about a team's recovery.
    Notice,
    /// Word: the cost of the message that used up the sender's credit.
    CreditRequest,
    /// Word: how much. It ends all wants.
    Credit,
    /// From a receiver that withholds credit: the label is a [`Topic`] that a receive or a probe looks for.
    Want,
    /// Word: the serial number of the next message, which overtakes held ones. That is never a `Whole`.
    Overtaking,
    /// The label is a [`Topic`] that is no longer wanted. Word: in its context, no message below this number is held.
    Served,
    /// The sender cannot go on without credit. Words: how many wants it has seen, and its `Idleness`.
    Blocked,
}

pub(super) const CANCELLED: i32 = 1;

/// Each context has two streams of messages that never match each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub(super) enum Lane {
    User,
    Internal,
}

impl Kind {
    #[inline(always)]
    pub fn of(label: &Label) -> Self {
        use Kind::*;
        #[rustfmt::skip]
        static ALL: [Kind; 16] = [
            Whole, Start, Rts, More, Data, Cts, Invite, Fin, Cancel, Notice,
            CreditRequest, Credit, Want, Overtaking, Served, Blocked,
        ];
        ALL[usize::from(label.kind >> 1 & 15)]
    }

    #[inline(always)]
    pub fn code(self, lane: Lane) -> u8 {
        (self as u8) << 1 | lane as u8
    }

    /// `label` as this kind of packet.
    #[inline(always)]
    pub fn with(self, label: Label) -> Label {
        Label { kind: self.code(Lane::of(&label)), ..label }
    }

    /// For packets that belong to no context.
    pub fn label(self) -> Label {
        self.with(Label::default())
    }
}

/// Whether it is all of a message whose sender waits for the match.
#[inline(always)]
pub(super) fn is_synchronous(packet: &Packet) -> bool {
    let [bytes, ticket] = packet.words();
    Kind::of(&packet.label) == Kind::Start && ticket != 0 && bytes == packet.length as u64
}

impl Lane {
    #[inline(always)]
    pub fn of(label: &Label) -> Self {
        if label.kind & 1 == 0 { Lane::User } else { Lane::Internal }
    }
}

/// The messages of one sender that a receive accepts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Topic {
    pub context: u64,
    pub lane: Lane,
    pub tag: Option<i32>,
}

impl Topic {
    pub fn of(label: &Label) -> Self {
        Self { context: label.context, lane: Lane::of(label), tag: (label.tag >= 0).then_some(label.tag) }
    }

    pub fn with_any_tag(self) -> Self {
        Self { tag: None, ..self }
    }

    pub fn label(self, kind: Kind, source: u32) -> Label {
        Label { kind: kind.code(self.lane), context: self.context, source, tag: self.tag.unwrap_or(-1) }
    }
}

/// Names a send to its receiver. Zero means that the sender wants no answer.
pub(super) type Ticket = u64;
