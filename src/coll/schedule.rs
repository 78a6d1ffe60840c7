//! The transfers of one running collective.
//!
//! A failure is noted and the algorithm goes on, so that no rank is left waiting and no buffer stays in use.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use once_cell::race::OnceBox;
use smallvec::SmallVec;

use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::group::{Peer, Rank};
use crate::p2p::{Channel, Outcome, ReceiveReduce, Source, Transfer};
use crate::sync::{Lock, Shared};
use crate::{ensure, error};

/// Marks the steps that an operation between two groups takes within one, apart from that group's own collectives.
pub const LOCAL_STEP: i32 = 1 << 30;

pub type Steps<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

/// What the members of a team have agreed on. An algorithm is chosen by nothing else that ranks could see differently.
#[derive(Clone, Copy, Default)]
#[repr(align(8))] // To be loaded and stored whole.
pub struct Traits {
    /// The rows of `select`'s table that a setting forces.
    pub forced: u32,
    /// Some member shares its cores with too many others.
    pub oversubscribed: bool,
    pub ucc: bool,
    /// No member calls MPI from two threads at once.
    pub is_serial: bool,
    /// Of the local group.
    pub spans_nodes: bool,
}

/// The first error of a collective, and who sent messages of a wrong length.
#[derive(Default)]
pub struct Failure(OnceBox<(Error, Lock<Vec<Peer>>)>);

impl Failure {
    #[inline(always)]
    pub fn into_result(self) -> Result<()> {
        #[cold]
        fn first(failure: Failure) -> Result<()> {
            failure.0.get().map_or(Ok(()), |failure| Err(failure.0.clone()))
        }
        if self.0.get().is_some() { first(self) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// The thread has nothing else to do, so it waits where it stands, and knows for whom.
    Blocks,
    Suspends,
}

/// What is known of the lengths that the other ranks give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lengths {
    /// Nothing, and no step depends on them. A block may be shorter than its receiver's buffer.
    Free,
    /// Nothing yet, so the steps are those of a short call and every message has to fit exactly.
    Unverified,
    /// They agree, so the steps may depend on them.
    Verified,
}

#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub(super) channel: &'a Channel,
    /// The local group's, if `channel` addresses a remote one.
    pub(super) local: Option<&'a Channel>,
    pub(super) rank: Rank,
    /// How many ranks it addresses.
    pub(super) size: u32,
    pub(super) tag: i32,
    pub(super) traits: Traits,
    /// The ranks are on several nodes, and some share one.
    pub(super) hierarchical: bool,
    pub(super) waiting: Waiting,
    pub(super) lengths: Lengths,
    failure: &'a Failure,
}

impl<'a> Schedule<'a> {
    #[inline]
    pub(super) fn new(
        channel: &'a Channel, local: Option<&'a Channel>, tag: i32, traits: Traits, waiting: Waiting,
        failure: &'a Failure,
    ) -> Self {
        let (rank, size) = (channel.rank(), channel.addressed().size());
        Self { channel, local, rank, size, tag, traits, hierarchical: false, waiting, lengths: Lengths::Free, failure }
    }

    /// The same collective on a part of the team.
    #[inline]
    pub(super) fn on(&self, part: &'a Channel, spans_nodes: bool) -> Self {
        let traits = Traits { spans_nodes, ..self.traits };
        Self { lengths: self.lengths, ..Self::new(part, None, self.tag, traits, self.waiting, self.failure) }
    }

    /// The same collective within the local group.
    #[inline]
    pub(super) fn local(&self) -> Self {
        self.local.map_or(*self, |local| Self { tag: self.tag | LOCAL_STEP, ..self.on(local, self.traits.spans_nodes) })
    }

    /// For steps that run side by side, of which none may hold the thread.
    pub(super) fn overlapping(mut self) -> Self {
        self.waiting = Waiting::Suspends;
        self
    }

    #[inline]
    pub(super) fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    #[inline]
    pub(super) fn is_verified(&self) -> bool {
        self.lengths == Lengths::Verified
    }

    /// Whether a chain of dependent steps costs more than any number of messages. Two ranks have no choice to make.
    #[inline]
    pub(super) fn oversubscribed(&self) -> bool {
        self.size > 2 && self.traits.oversubscribed && !self.traits.spans_nodes
    }

    /// Whether all ranks are of one job. Every one of them gets the same answer.
    pub(super) fn is_within_job(&self) -> bool {
        let job = self.channel.endpoint().world();
        self.channel.addressed().iter().all(|peer| job.rank_of(peer).is_some())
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

    /// After a failure it sends nothing in the data's place, so that the receiver fails too and takes nothing for good.
    #[inline(never)]
    pub(super) fn send(&self, data: &Buffer, to: Rank) -> Transfer {
        let nothing = self.has_failed().then(Buffer::empty);
        self.channel.send_internal(nothing.as_ref().unwrap_or(data), to, self.tag)
    }

    #[inline(never)]
    pub(super) fn receive(&self, into: &Buffer, from: Rank) -> Transfer {
        self.channel.receive_internal(into, Some(from), self.tag)
    }

    #[inline]
    pub(super) fn finish(&self, transfer: Transfer) -> impl Future<Output = ()> {
        poll_fn(move |_| if transfer.is_sent() { Poll::Ready(()) } else { self.settle(&transfer, 0, 0) })
    }

    /// Finishes a receive that has to bring exactly `bytes`.
    #[inline]
    pub(super) fn finish_whole(&self, receive: Transfer, bytes: usize) -> impl Future<Output = ()> {
        poll_fn(move |_| self.settle(&receive, bytes, bytes))
    }

    #[inline(always)]
    pub(super) fn receive_whole(&self, into: &Buffer, from: Rank) -> impl Future<Output = ()> {
        self.receive_at_least(into, from, into.bytes())
    }

    #[inline(always)]
    async fn receive_at_least(&self, into: &Buffer, from: Rank, least: usize) {
        match self.waiting {
            Waiting::Blocks => self.judge(self.channel.await_internal(into, from, self.tag), least, into.bytes()),
            Waiting::Suspends => {
                let (receive, expected) = (self.receive(into, from), into.bytes());
                poll_fn(move |_| self.settle(&receive, least, expected)).await
            }
        }
    }

    /// A block that goes straight to its receiver, as [`RequestSet::receive`] takes it.
    #[inline]
    pub(super) async fn receive_block(&self, into: &Buffer, from: Rank) {
        self.receive_at_least(into, from, self.least_of_block(into.bytes())).await
    }

    #[inline]
    pub(super) fn least_of_block(&self, expected: usize) -> usize {
        if self.lengths == Lengths::Unverified { expected } else { expected.min(1) }
    }

    #[inline(never)]
    fn settle(&self, transfer: &Transfer, least: usize, expected: usize) -> Poll<()> {
        let outcome = match self.waiting {
            Waiting::Blocks => Some(self.channel.endpoint().wait(transfer)),
            Waiting::Suspends => transfer.outcome(),
        };
        outcome.map_or(Poll::Pending, Poll::Ready).map(|outcome| self.judge(outcome, least, expected))
    }

    #[inline(always)]
    fn judge(&self, Outcome { status, error }: Outcome, least: usize, expected: usize) {
        if error.is_some() || status.bytes < least {
            self.note_transfer(error, status.source, status.bytes, expected);
        }
    }

    /// Sends `data` and fills `into`. The send goes first, since the other side is waiting for it.
    #[inline]
    pub(super) async fn exchange(&self, data: &Buffer, to: Rank, into: &Buffer, from: Rank) {
        let send = self.send(data, to);
        self.receive_whole(into, from).await;
        self.finish(send).await;
    }

    /// Moves `data` from one rank to another, which may be the same. Does nothing at other ranks.
    pub(super) async fn hand_over(&self, data: &Buffer, from: Rank, to: Rank) {
        if from != to && self.rank == from {
            self.finish(self.send(data, to)).await;
        } else if from != to && self.rank == to {
            self.receive_whole(data, from).await;
        }
    }

    /// Reduces the message from `partner` as it arrives.
    pub(super) async fn receive_reducing(&self, partner: Rank, landing: &Buffer, reduce: ReceiveReduce) {
        let reduce = Shared::new(reduce);
        let receive = self.channel.receive_reducing(landing, partner, self.tag, reduce.clone());
        self.finish_whole(receive, landing.bytes()).await;
        reduce.finish();
    }

    /// A rank's message to itself.
    #[inline]
    pub(super) fn copy(&self, data: &Buffer, into: &Buffer) {
        if let Err(error) = copy_to_self(data, into) {
            self.note(error);
        }
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.failure.0.get().is_some()
    }

    /// Those whose messages had the wrong length, and did not stand for a failure of their own.
    pub(super) fn take_dissenters(&self) -> Vec<Peer> {
        self.failure.0.get().map_or(Vec::new(), |failure| std::mem::take(&mut failure.1.lock()))
    }

    #[cold]
    fn note_transfer(&self, error: Option<Error>, source: Source, came: usize, expected: usize) {
        let dissents = error.is_some() || came > 0;
        let short =
            || error!(NotSame, "{came} bytes came in place of {expected}: the ranks' counts or datatypes differ");
        let dissenters = self.note(error.unwrap_or_else(short));
        if let (Source::Rank(rank), true) = (source, dissents) {
            dissenters.lock().push(self.channel.addressed().peer(rank));
        }
    }

    /// As for a message of the wrong length.
    #[cold]
    pub(super) fn note_length(&self, from: Rank, came: usize, expected: usize) {
        let long = || error!(Truncate, "{came} bytes came from rank {from}, but there is space for only {expected}");
        self.note_transfer((came > expected).then(long), Source::Rank(from), came, expected);
    }

    /// The same where the lengths are not known. Without a `dissenter`, another rank has found the error.
    #[cold]
    pub(super) fn note_disagreement(&self, dissenter: Option<Rank>) {
        let dissenters = self.note(error!(NotSame, "the ranks' counts or datatypes differ"));
        dissenters.lock().extend(dissenter.map(|rank| self.channel.addressed().peer(rank)));
    }

    #[cold]
    pub(super) fn note(&self, error: Error) -> &Lock<Vec<Peer>> {
        if error.is_fault() {
            self.channel.interrupt(&error);
        }
        &self.failure.0.get_or_init(|| Box::new((error, Lock::default()))).1
    }
}

#[inline(always)]
pub(super) fn copy_to_self(data: &Buffer, into: &Buffer) -> Result<()> {
    into.copy_from(data);
    let (sent, capacity) = (data.bytes(), into.bytes());
    ensure!(sent <= capacity, Truncate, "this rank sends itself {sent} bytes, but receives only {capacity}");
    Ok(())
}

/// Transfers that are under way together, each with the bytes that it is expected to bring.
#[derive(Default)]
pub(super) struct RequestSet(SmallVec<[(Transfer, usize); 8]>);

impl RequestSet {
    #[inline]
    pub fn add(&mut self, transfer: Transfer) {
        if !transfer.is_sent() {
            self.0.push((transfer, 0));
        }
    }

    #[inline]
    pub fn send(&mut self, sched: &Schedule, data: &Buffer, to: Rank) {
        self.add(sched.send(data, to));
    }

    #[inline]
    pub fn receive(&mut self, sched: &Schedule, into: &Buffer, from: Rank) {
        self.0.push((sched.receive(into, from), into.bytes()));
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The bytes of the longest receive.
    #[inline]
    pub fn longest(&self) -> usize {
        self.0.iter().map(|(_, expected)| *expected).max().unwrap_or(0)
    }

    pub async fn wait_all(&mut self, sched: &Schedule<'_>) {
        while let Some((transfer, expected)) = self.0.pop() {
            poll_fn(|_| sched.settle(&transfer, sched.least_of_block(expected), expected)).await;
        }
    }
}
