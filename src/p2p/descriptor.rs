//! What the queues know of a send or a receive that is under way.

use super::packet::Ticket;
use super::tickets::Lease;
use super::{Pattern, ReceiveReduce};
use crate::datatype::{Buffer, Scratch};
use crate::error::Error;
use crate::group::Peer;
use crate::progress::{Completion, Status};
use crate::sync::{Lock, Shared};
use crate::transport::Label;

#[repr(C)]
pub(super) struct Send {
    pub completion: Completion,
    pub data: Buffer,
    pub to: Peer,
    pub label: Label,
    /// Zero for an eager send, which is done once its bytes have left.
    pub ticket: Ticket,
    pub _lease: Option<Lease>,
    pub custody: Lock<Custody>,
}

impl Send {
    #[inline(always)]
    pub fn new(to: Peer, label: Label, data: &Buffer, (ticket, _lease): (Ticket, Option<Lease>)) -> Shared<Self> {
        Shared::new_with(
            #[inline(always)]
            move || Self {
                completion: Completion::default(),
                data: data.clone(),
                to,
                label,
                ticket,
                _lease,
                custody: Lock::default(),
            },
        )
    }

    pub fn finish_cancelled(&self) {
        self.completion.finish(self.custody.lock().abortion.clone().map_or(Status::CANCELLED.into(), Into::into));
    }
}

/// What a send needs when nobody is going to wait for it.
#[derive(Default)]
pub(super) struct Custody {
    /// The session whose end has to wait for it.
    pub scope: Option<u32>,
    /// The memory that `data` points into.
    pub copy: Option<Scratch>,
    /// Why it is being cancelled, if the program has not asked for that.
    pub abortion: Option<Error>,
}

#[repr(C)]
pub(super) struct Receive {
    pub completion: Completion,
    pub buffer: Buffer,
    pub from: Option<Peer>,
    /// Where it was posted, unless it matched at once.
    pub context: u64,
    pub pattern: Pattern,
    pub reduce: Option<Shared<ReceiveReduce>>,
}

/// Either. Two words, so that it travels in registers.
#[derive(Clone)]
pub(super) enum State {
    Sent,
    /// Over at once, or a task's.
    Complete(Shared<Completion>),
    Sending(Shared<Send>),
    Receiving(Shared<Receive>),
}

impl State {
    #[inline(always)]
    pub fn completion(&self) -> Option<&Completion> {
        match self {
            Self::Sent => None,
            Self::Complete(completion) => Some(completion),
            Self::Sending(send) => Some(&send.completion),
            Self::Receiving(receive) => Some(&receive.completion),
        }
    }

    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.completion().is_none_or(Completion::is_complete)
    }
}
