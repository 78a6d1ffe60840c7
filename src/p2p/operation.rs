//! The program's own sends and receives, whose other end may be MPI_PROC_NULL.

use super::{Channel, Mode, Outcome, Pattern, Status, Transfer};
use crate::datatype::{Buffer, Scratch};
use crate::error::Result;
use crate::group::Rank;

pub struct Outgoing {
    pub data: Buffer,
    pub to: Option<Rank>,
    pub tag: i32,
}

pub struct Incoming {
    pub buffer: Buffer,
    pub from: Option<Pattern>,
}

impl Outgoing {
    #[inline(always)]
    pub fn send(&self, channel: &Channel, mode: Mode) -> Result<()> {
        match self.to {
            Some(to) => channel.send(&self.data, to, self.tag, mode),
            None => channel.check_revocation(),
        }
    }

    #[inline(always)]
    pub fn start(&self, channel: &Channel, mode: Mode) -> Transfer {
        match self.to {
            Some(to) => channel.start_send(&self.data, to, self.tag, mode),
            None => channel.check_revocation().map_or_else(Transfer::failed, |()| Transfer::SENT),
        }
    }

    /// Leaves the buffer free at once, by sending a copy if need be.
    pub fn start_copy(&self, channel: &Channel) -> Result<Transfer> {
        let Some(to) = self.to.filter(|&to| !channel.try_inject(&self.data, to, self.tag)) else {
            return Ok(Transfer::SENT);
        };
        let copy = Scratch::copy_of(&self.data)?;
        // SAFETY: the transfer owns the copy.
        Ok(channel.start_send(unsafe { copy.buffer() }, to, self.tag, Mode::Standard).owning(copy))
    }
}

fn from_nobody(channel: &Channel) -> Outcome {
    channel.check_revocation().map(|()| Status::FROM_NOBODY).into()
}

impl Incoming {
    #[inline(always)]
    pub fn receive(&self, channel: &Channel) -> Outcome {
        match self.from {
            Some(pattern) => channel.receive(&self.buffer, pattern),
            None => from_nobody(channel),
        }
    }

    #[inline(always)]
    pub fn start(&self, channel: &Channel) -> Transfer {
        match self.from {
            Some(pattern) => channel.start_receive(&self.buffer, pattern),
            None => Transfer::completed(from_nobody(channel)),
        }
    }

    /// Receives, and waits for `send` too.
    #[inline]
    pub fn receive_beside(&self, channel: &Channel, send: Transfer) -> Outcome {
        let received = self.receive(channel);
        if send.is_sent() { received } else { received.or_failure_of(channel.endpoint().wait(&send)) }
    }

    /// The same, with the receive posted first. A message to this very process is then copied only once.
    pub fn receive_before(&self, channel: &Channel, outgoing: &Outgoing) -> Outcome {
        let (receive, send) = (self.start(channel), outgoing.start(channel, Mode::Standard));
        channel.endpoint().wait(&receive).or_failure_of(channel.endpoint().wait(&send))
    }
}
