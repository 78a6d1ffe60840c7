//! The transfers of one running collective.
//!
//! A failure is noted and the algorithm goes on, so that no rank is left waiting and no buffer stays in use.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::Poll;

use smallvec::SmallVec;

use super::team::{Tags, Team};
use crate::datatype::Buffer;
use crate::error;
use crate::error::{Error, Result};
use crate::group::Rank;
use crate::p2p::{Blend, Outcome, Transfer};
use crate::sync::Shared;

/// The first error of a collective.
#[derive(Default)]
pub struct Failure(OnceLock<Error>);

impl Failure {
    #[inline]
    pub fn into_result(self) -> Result<()> {
        self.0.into_inner().map_or(Ok(()), Err)
    }
}

pub struct Wire<'a> {
    pub(super) team: &'a Team,
    pub(super) rank: Rank,
    /// How many ranks it addresses.
    pub(super) size: u32,
    tags: Tags,
    waiting: Waiting,
    failure: &'a Failure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiting {
    /// The thread has nothing else to do, so it waits where it stands, and knows for whom.
    Blocks,
    Suspends,
}

impl<'a> Wire<'a> {
    #[inline]
    pub(super) fn new(team: &'a Team, tags: Tags, waiting: Waiting, failure: &'a Failure) -> Self {
        Self { team, rank: team.rank(), size: team.addressed_size(), tags, waiting, failure }
    }

    /// The same collective within the local group.
    pub(super) fn local(&self) -> Self {
        Self::new(self.team.local(), Tags { own: self.tags.local, ..self.tags }, self.waiting, self.failure)
    }

    /// The same collective on a part of the team.
    pub(super) fn on<'b>(&self, part: &'b Team) -> Wire<'b>
    where
        'a: 'b,
    {
        Wire::new(part, self.tags, self.waiting, self.failure)
    }

    /// For steps that run side by side, of which none may hold the thread.
    pub(super) fn overlapping(&self) -> Self {
        Self::new(self.team, self.tags, Waiting::Suspends, self.failure)
    }

    /// Whether a chain of dependent steps costs more than any number of messages. Two ranks have no choice to make.
    #[inline]
    pub(super) fn oversubscribed(&self) -> bool {
        self.size > 2 && self.team.oversubscribed()
    }

    /// The rank `distance` places further round the ring; `distance` is at most the size.
    #[inline]
    pub(super) fn ahead(&self, distance: u32) -> Rank {
        let rank = self.rank + distance;
        if rank < self.size { rank } else { rank - self.size }
    }

    #[inline]
    pub(super) fn behind(&self, distance: u32) -> Rank {
        self.ahead(self.size - distance)
    }

    #[inline(never)]
    pub(super) fn send(&self, data: &Buffer, to: Rank) -> Transfer {
        self.team.channel().send_internal(data, to, self.tags.own)
    }

    /// Sends data that rests on earlier transfers. After a failure it sends nothing in its place, so that the
    /// receiver fails too and does not take the data for good.
    #[inline]
    pub(super) fn forward(&self, data: &Buffer, to: Rank) -> Transfer {
        if self.failure.0.get().is_some() { self.send(&Buffer::empty(), to) } else { self.send(data, to) }
    }

    #[inline(never)]
    pub(super) fn receive(&self, into: &Buffer, from: Rank) -> Transfer {
        self.team.channel().receive_internal(into, Some(from), self.tags.own)
    }

    #[inline]
    pub(super) fn finish(&self, transfer: Transfer) -> impl Future<Output = ()> {
        poll_fn(move |_| if transfer.is_sent() { Poll::Ready(()) } else { self.settle(&transfer, None) })
    }

    /// Finishes a receive that has to bring exactly `bytes`.
    #[inline]
    pub(super) fn finish_whole(&self, receive: Transfer, bytes: usize) -> impl Future<Output = ()> {
        poll_fn(move |_| self.settle(&receive, Some(bytes)))
    }

    #[inline(always)]
    pub(super) async fn receive_whole(&self, into: &Buffer, from: Rank) {
        match self.waiting {
            Waiting::Blocks => {
                self.judge(self.team.channel().await_internal(into, from, self.tags.own), Some(into.bytes()))
            }
            Waiting::Suspends => self.finish_whole(self.receive(into, from), into.bytes()).await,
        }
    }

    #[inline(never)]
    fn settle(&self, transfer: &Transfer, expected: Option<usize>) -> Poll<()> {
        let outcome = match self.waiting {
            Waiting::Blocks => Some(self.team.endpoint().wait(transfer)),
            Waiting::Suspends => transfer.outcome(),
        };
        outcome.map_or(Poll::Pending, Poll::Ready).map(|outcome| self.judge(outcome, expected))
    }

    #[inline(always)]
    fn judge(&self, outcome: Outcome, expected: Option<usize>) {
        match (outcome.into_result(), expected) {
            (Ok(status), Some(bytes)) if status.bytes != bytes => self.note_short(status.bytes, bytes),
            (Ok(_), _) => {}
            (Err(error), _) => self.note(error),
        }
    }

    /// Forwards `data` and fills `into`. The send goes first, since the other side is waiting for it.
    #[inline]
    pub(super) async fn exchange(&self, data: &Buffer, to: Rank, into: &Buffer, from: Rank) {
        let send = self.forward(data, to);
        self.receive_whole(into, from).await;
        self.finish(send).await;
    }

    /// Forwards `data` to `partner`, and blends the partner's into `result`.
    pub(super) async fn exchange_blending(&self, data: &Buffer, partner: Rank, result: &Buffer, blend: Blend) {
        let (send, blend) = (self.forward(data, partner), Shared::new(blend));
        let receive = self.team.channel().receive_blending(result, partner, self.tags.own, blend.clone());
        self.finish_whole(receive, result.bytes()).await;
        blend.finish();
        self.finish(send).await;
    }

    /// A rank's message to itself.
    #[inline]
    pub(super) fn copy(&self, data: &Buffer, into: &Buffer) {
        into.copy_from(data);
        let (sent, room) = (data.bytes(), into.bytes());
        if sent > room {
            self.note(error!(Truncate, "this rank sends itself {sent} bytes, but receives only {room}"));
        }
    }

    #[cold]
    fn note_short(&self, came: usize, expected: usize) {
        self.note(error!(NotSame, "{came} bytes came in place of {expected}: the ranks' counts or datatypes differ"));
    }

    #[cold]
    fn note(&self, error: Error) {
        self.failure.0.get_or_init(|| error);
    }
}

/// Transfers that are under way together.
#[derive(Default)]
pub(super) struct Flight(SmallVec<[Transfer; 8]>);

impl Flight {
    #[inline]
    pub fn add(&mut self, transfer: Transfer) {
        self.0.push(transfer);
    }

    #[inline]
    pub fn send_unless_empty(&mut self, wire: &Wire, data: &Buffer, to: Rank) {
        if data.bytes() > 0 {
            self.add(wire.send(data, to));
        }
    }

    #[inline]
    pub fn receive_unless_empty(&mut self, wire: &Wire, into: &Buffer, from: Rank) {
        if into.bytes() > 0 {
            self.add(wire.receive(into, from));
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn reverse(&mut self) {
        self.0.reverse();
    }

    #[inline]
    pub fn take_last(&mut self) -> Option<Transfer> {
        self.0.pop()
    }

    pub async fn land(&mut self, wire: &Wire<'_>) {
        while let Some(transfer) = self.0.pop() {
            wire.finish(transfer).await;
        }
    }
}
