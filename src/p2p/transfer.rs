//! Sends and receives that are under way.

use std::pin::Pin;
use std::task::{Context as TaskContext, Poll};

use super::descriptor::{Receive, State};
use super::matcher::Matcher;
use super::message::Body;
use super::packet::Lane;
use super::{Endpoint, Message, Outcome, Status, Task};
use crate::datatype::{Buffer, Scratch};
use crate::error::{Class, Error, Result};
use crate::group::Peer;
use crate::progress::Completion;
use crate::sync::Shared;

/// A send or receive that has begun. Its buffer must stay until it is done, even if this is dropped.
#[derive(Clone)]
pub struct Transfer(pub(super) State);

impl Transfer {
    pub const SENT: Self = Self(State::Sent);

    #[inline(always)]
    pub fn completed(outcome: impl Into<Outcome>) -> Self {
        let completion = Shared::new_with(Completion::default);
        completion.finish(outcome.into());
        Self(State::Complete(completion))
    }

    #[cold]
    pub fn failed(error: Error) -> Self {
        Self::completed(error)
    }

    /// Whether it is a send that was over as soon as it began.
    #[inline(always)]
    pub fn is_sent(&self) -> bool {
        matches!(self.0, State::Sent)
    }

    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    /// `None` for a send that was over as soon as it began.
    #[inline(always)]
    pub fn completion(&self) -> Option<&Completion> {
        self.0.completion()
    }

    /// Of a transfer that is done.
    #[inline(always)]
    pub fn result(&self) -> Outcome {
        match self.0.completion() {
            Some(completion) => completion.result(),
            None => Status::EMPTY.into(),
        }
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        if self.is_complete() { Some(self.result()) } else { None }
    }

    /// As dropping it, but without a call for a receive.
    #[inline(always)]
    pub fn discard(self) {
        if let State::Receiving(receive) = self.0
            && let Some(Receive { completion, buffer, reduce, .. }) = Shared::into_inner(receive)
        {
            drop(completion);
            drop(buffer);
            drop(reduce);
        }
    }

    /// The one process that can end it, if that is known.
    #[inline]
    pub fn awaited(&self) -> Option<Peer> {
        match &self.0 {
            State::Sent | State::Complete(_) => None,
            State::Sending(send) => Some(send.to),
            State::Receiving(receive) => receive.from,
        }
    }

    /// Leaves a send to be delivered before session `scope` ends.
    pub fn entrust(&self, scope: Option<u32>) {
        if let State::Sending(send) = &self.0 {
            send.custody.lock().scope = scope;
        }
    }

    /// Keeps the memory that a send reads for as long as the send needs it.
    pub fn owning(self, copy: Scratch) -> Self {
        if let State::Sending(send) = &self.0 {
            send.custody.lock().copy = Some(copy);
        }
        self
    }

    /// Ends it as cancelled, unless it has matched or its bytes have left.
    pub fn cancel(&self, endpoint: &Endpoint) {
        self.withdraw(endpoint, Status::CANCELLED.into());
    }

    /// The same, and a receive then ends with `outcome`.
    fn withdraw(&self, endpoint: &Endpoint, outcome: Outcome) {
        match &self.0 {
            State::Sent | State::Complete(_) => {}
            State::Sending(send) => endpoint.matcher().cancel_send(send),
            State::Receiving(receive) => {
                let is_it = |other: &_| Shared::same(other, receive);
                if endpoint
                    .matcher()
                    .contexts
                    .with(receive.context, |it| it.lane(Lane::User).posted.withdraw(receive.pattern, is_it))
                    .is_some()
                {
                    receive.completion.finish(outcome);
                }
            }
        }
        endpoint.transports().wake_threads();
    }
}

impl From<&Task> for Transfer {
    #[inline(always)]
    fn from(task: &Task) -> Self {
        Self(State::Complete(task.completion().clone()))
    }
}

impl Message {
    /// Whether all of it is here, and its sender wants no answer.
    #[inline(always)]
    pub(super) fn is_whole(&self) -> bool {
        !self.is_awaited() && matches!(self.body, Body::Packed(_))
    }

    #[inline(always)]
    pub(super) fn store_whole(self, matcher: &Matcher, buffer: &Buffer) -> Outcome {
        let Body::Packed(packed) = self.body else { unreachable!("the message is not whole") };
        matcher.store_kept(buffer, packed);
        self.envelope.outcome(buffer)
    }

    /// Receives a message that was taken out of its queue.
    #[inline]
    pub fn receive(self, endpoint: &Endpoint, buffer: &Buffer) -> Transfer {
        if matches!(self.body, Body::Packed(_)) {
            if self.is_awaited() {
                endpoint.matcher().answer_match(self.sender, self.ticket);
            }
            return Transfer::completed(self.store_whole(endpoint.matcher(), buffer));
        }
        let (completion, from) = (Completion::default(), Some(self.sender));
        let receive = Shared::new(Receive {
            completion,
            buffer: buffer.clone(),
            from,
            context: 0,
            pattern: self.envelope.pattern(),
            reduce: None,
        });
        endpoint.matcher().deliver(self, receive.clone());
        Transfer(State::Receiving(receive))
    }
}

impl Endpoint {
    #[inline(always)]
    pub fn wait(&self, transfer: &Transfer) -> Outcome {
        if !transfer.is_complete() {
            self.wait_until_complete(transfer);
        }
        transfer.result()
    }

    #[inline(never)]
    fn wait_until_complete(&self, transfer: &Transfer) {
        let awaited = transfer.awaited();
        self.wait_for(awaited, || {
            if awaited.is_none() && self.peers().has_failures() {
                self.end_if_interrupted(transfer);
            }
            transfer.is_complete().then_some(())
        });
    }

    /// Why a receive from any source should not be waited for: a possible sender has failed, and the program has not
    /// acknowledged that. The receive stays posted.
    pub fn interruption(&self, transfer: &Transfer) -> Option<Error> {
        let State::Receiving(receive) = &transfer.0 else { return None };
        let look = || {
            self.matcher().contexts.with(receive.context, |matching| {
                let error = matching.health.as_ref()?.check_senders(self.peers()).err()?;
                let mut posted = matching.lane(Lane::User).posted.iter();
                posted.any(|(_, other)| Shared::same(other, receive)).then_some(error)
            })
        };
        (receive.from.is_none() && !transfer.is_complete()).then(look)??;
        self.read_packets();
        look().map(|error| Error::new(Class::ProcFailedPending, error.message()))
    }

    /// For a call that has no request to keep such a receive in.
    #[cold]
    fn end_if_interrupted(&self, transfer: &Transfer) {
        if let Some(error) = self.interruption(transfer) {
            transfer.withdraw(self, Error::new(Class::ProcFailed, error.message()).into());
        }
    }
}

impl Future for Transfer {
    type Output = Result<Status>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, _: &mut TaskContext<'_>) -> Poll<Self::Output> {
        self.outcome().map_or(Poll::Pending, |outcome| Poll::Ready(outcome.into_result()))
    }
}
