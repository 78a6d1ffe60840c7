//! The origin's side: requests to one window of one process.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::IntoBytes;

use super::dispatcher::{Counters, Runs};
use super::header::{Header, Request, Run};
use crate::coll::Team;
use crate::datatype::Buffer;
use crate::ensure;
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::progress::{Sequence, Status, until};
use crate::rma::action::{Deferred, Operation};
use crate::rma::backend::interface::{LocalCompletion, RmaBackend};
use crate::rma::control::{Control, Signal};
use crate::rma::pieces::Pieces;
use crate::rma::{Host, LockKind};
use crate::sync::Shared;
use crate::transport::{ConnectionId, LARGEST_ACTIVE_MESSAGE};

/// The most data that one request covers: a multiple of every plain element's size.
const REQUEST_BYTES: usize = 64 << 10;
const LARGEST_BODY: usize = LARGEST_ACTIVE_MESSAGE - Header::BYTES;
const _: () = assert!(LARGEST_BODY / size_of::<Run>() <= u16::MAX as usize);
/// How much may be unanswered before the origin waits.
const MOST_UNANSWERED: u64 = 2 << 20;
/// What a request weighs besides its data.
const REQUEST_WEIGHT: usize = 256;

#[derive(Clone)]
pub struct Origin {
    pub host: Shared<Host>,
    pub peer: Peer,
    pub window: u64,
    pub members: u32,
    pub counters: Arc<Counters>,
}

impl RmaBackend for Origin {
    fn base(&self) -> usize {
        0
    }

    unsafe fn execute(&self, operation: Operation, target: &Buffer, total: usize) -> Result<()> {
        if operation.atomic {
            self.wait_for_started();
        }
        // SAFETY: the caller's promise.
        self.host.endpoint().block_on(unsafe { self.perform(operation, target, total) })
    }

    unsafe fn start(&self, operation: Operation, target: &Buffer, total: usize) -> Result<()> {
        let (this, deferred) = (self.clone(), Deferred::new(operation, target));
        // SAFETY: the caller's promise.
        self.in_turn(async move { unsafe { this.perform(deferred.operation(), &deferred.target, total) }.await })
    }

    fn local_completion(&self) -> Option<LocalCompletion> {
        let (this, started) = (self.clone(), self.counters.started.load(Relaxed));
        Some(Box::pin(async move {
            let counters = &this.counters;
            until(|| (counters.sent.load(Acquire) >= started).then_some(())).await;
            let position = counters.last_fetch.load(Relaxed);
            until(|| this.reached(position)).await.and_then(|()| this.check_refusal())
        }))
    }

    fn is_settled(&self) -> bool {
        self.has_sent_started() && self.is_drained() && !self.counters.refused.load(Relaxed)
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        if signal.asks_for_lock() {
            // Nothing would end the wait for a lock that was refused.
            let mut has_lock = [1];
            return self.ask(Request::Signal(signal), &mut has_lock).map(|()| has_lock == [1]);
        }
        self.wait_for_space()?;
        // SAFETY: there is no destination.
        unsafe { self.send(Request::Signal(signal), Runs::new(), 0, |_| ()) }?;
        self.host.endpoint().transports().network()?.flush();
        Ok(false)
    }

    /// The thread that serves the target cannot notify anyone, so this one does.
    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()> {
        self.wait_for_started();
        let mut next = vec![0; self.members.div_ceil(8) as usize];
        self.ask(Request::Unlock(kind), &mut next)?;
        (0..self.members).filter(|rank| next[*rank as usize / 8] >> (rank % 8) & 1 == 1).for_each(notify);
        Ok(())
    }

    fn flush(&self, locally: bool) -> Result<()> {
        self.wait_for_started();
        let Counters { issued, last_fetch, .. } = &*self.counters;
        self.wait_for((if locally { last_fetch } else { issued }).load(Relaxed))?;
        self.check_refusal()
    }
}

impl Origin {
    fn check_refusal(&self) -> Result<()> {
        ensure!(!self.counters.take_refusal(), RmaRange, "an operation reached outside the target's memory");
        Ok(())
    }

    /// Leaves `work` to a task, which begins once the target is locked and those started before it are over.
    pub fn in_turn(&self, work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        self.connection()?;
        let (this, turn) = (self.clone(), self.counters.started.fetch_add(1, Relaxed));
        // Threads may spawn theirs in another order than that of their turns.
        let sequence = (!crate::sync::is_threaded()).then_some(Sequence(!self.window, self.peer.0.into()));
        self.host.endpoint().spawn_in(sequence, true, async move {
            until(|| (this.counters.sent.load(Acquire) == turn).then_some(())).await;
            let outcome = async {
                until(|| this.locked()).await?;
                work.await
            }
            .await;
            this.counters.refused.fetch_or(outcome.is_err(), Relaxed);
            this.counters.sent.fetch_add(1, Release);
            Status::EMPTY
        });
        self.host.endpoint().transports().network().map(|network| network.flush())
    }

    /// Has a task get the shared lock for this member of `team`, whose control block is `own`, unless that was done in this epoch.
    pub fn ask_for_shared_lock(&self, own: &Control, team: &Team) -> Result<()> {
        self.connection()?;
        self.counters.lock_failure.get().cloned().map_or(Ok(()), Err)?;
        if self.counters.has_asked_for_lock.load(Relaxed) || self.counters.has_asked_for_lock.swap(true, Relaxed) {
            return Ok(());
        }
        let (this, own, team, origin) = (self.clone(), own.clone(), team.clone(), team.rank());
        self.host.endpoint().spawn_overlapping(true, async move {
            let mut troubled_since = None;
            let (mut signal, Counters { lock_answer, has_lock, lock_failure, last_fetch, .. }) =
                (Signal::Lock(LockKind::Shared, origin), &*this.counters);
            loop {
                let seen = own.notifications();
                // Nothing would end the wait for a lock that was refused.
                lock_answer.store(1, Relaxed);
                // SAFETY: the counters stay until the answer has come.
                unsafe {
                    this.send(Request::Signal(signal), Runs::from_buf([[lock_answer.as_ptr() as usize, 1]]), 0, |_| ())
                }?;
                let position = last_fetch.load(Relaxed);
                until(|| this.reached(position)).await?;
                if lock_answer.load(Relaxed) == 1 {
                    has_lock.store(true, Release);
                    return Ok(Status::EMPTY);
                }
                let mut hopeless = || team.channel().check_patience(&mut troubled_since).err().map(Err);
                let news = until(|| this.unless_failed(own.notifications() != seen).or_else(&mut hopeless)).await;
                news.inspect_err(|error| _ = lock_failure.set(error.clone()))?;
                signal = Signal::Claim(origin);
            }
        });
        Ok(())
    }

    /// `None` while the lock that was asked for is still to come.
    pub fn locked(&self) -> Option<Result<()>> {
        self.unless_failed(!self.counters.has_asked_for_lock.load(Relaxed) || self.has_shared_lock())
            .or_else(|| self.counters.lock_failure.get().cloned().map(Err))
    }

    pub fn has_shared_lock(&self) -> bool {
        self.counters.has_lock.load(Acquire)
    }

    /// At the end of the epoch, once it is [`Origin::locked`]. Returns whether there is a lock to release.
    pub fn forget_shared_lock(&self) -> bool {
        self.counters.has_asked_for_lock.store(false, Relaxed);
        self.counters.has_lock.swap(false, Relaxed)
    }

    pub fn has_sent_started(&self) -> bool {
        self.counters.sent.load(Acquire) == self.counters.started.load(Relaxed)
    }

    pub fn wait_for_started(&self) {
        let started = self.counters.started.load(Relaxed);
        if self.counters.sent.load(Acquire) < started {
            self.host.endpoint().wait_until(|| (self.counters.sent.load(Acquire) >= started).then_some(()));
        }
    }

    /// Ends when the requests so far have been answered.
    pub async fn drain(&self) -> Result<()> {
        let position = self.counters.issued.load(Relaxed);
        until(|| self.reached(position)).await
    }

    pub fn is_drained(&self) -> bool {
        self.counters.answered.load(Acquire) == self.counters.issued.load(Relaxed)
    }

    fn connection(&self) -> Result<ConnectionId> {
        if let Some(&connection) = self.counters.connection.get() {
            return Ok(connection);
        }
        let connection = self.host.dispatcher().and(self.host.endpoint().transports().connection_to(self.peer))?;
        Ok(*self.counters.connection.get_or_init(|| connection))
    }

    /// The position up to which answers must have come before more is sent.
    fn space_left(&self) -> u64 {
        self.counters.issued.load(Relaxed).saturating_sub(MOST_UNANSWERED)
    }

    fn wait_for_space(&self) -> Result<()> {
        self.wait_for(self.space_left())
    }

    /// Sends the operation, as the target has space for it.
    ///
    /// # Safety
    /// As for `execute`.
    pub async unsafe fn perform(&self, operation: Operation<'_>, target: &Buffer, total: usize) -> Result<()> {
        let Operation { action, atomic, operand, result } = operation;
        let (mut targets, mut results, ratio) = (Pieces::of(target), result.map(Pieces::of), action.operand_ratio());
        let mut done = 0;
        while done < total {
            until(|| self.reached(self.space_left())).await?;
            let (runs, bytes) =
                take_runs(&mut targets, (total - done).min(REQUEST_BYTES).min(action.longest_piece()), ratio);
            let destination = results.as_mut().map_or_else(Runs::new, |results| all_runs(results, bytes));
            let request = Request::Operation { action, fetches: result.is_some(), atomic, runs: runs.len() as u16 };
            let runs = runs.as_bytes();
            // SAFETY: the space is as long as the runs and the operand; the rest is the caller's promise.
            unsafe {
                self.send(request, destination, runs.len() + bytes * ratio, |space| {
                    space[..runs.len()].write_copy_of_slice(runs);
                    if ratio > 0 {
                        operand.pack(done * ratio, space[runs.len()..].as_mut_ptr().cast(), bytes * ratio);
                    }
                })
            }?;
            done += bytes;
        }
        Ok(())
    }

    /// # Safety
    /// `destination` must stay writable until the answer has come.
    unsafe fn send(
        &self, request: Request, destination: Runs, body_bytes: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<()> {
        let (dispatcher, connection) = (self.host.dispatcher()?, self.connection()?);
        let weight = REQUEST_WEIGHT + body_bytes + destination.iter().map(|run| run[1]).sum::<usize>();
        self.host.endpoint().transports().network()?.post(|post| {
            // SAFETY: the caller's promise.
            let token = unsafe { dispatcher.expect(&self.counters, weight as u64, destination) };
            post.send_with(connection, Header::BYTES + body_bytes, |space| {
                space[..Header::BYTES].write_copy_of_slice(&Header { window: self.window, token, request }.encode());
                fill(&mut space[Header::BYTES..]);
            });
        });
        Ok(())
    }

    /// Waits for the answer, and so for all earlier ones.
    fn ask(&self, request: Request, answer: &mut [u8]) -> Result<()> {
        self.wait_for_space()?;
        // SAFETY: this returns only once the answer has come.
        unsafe { self.send(request, Runs::from_buf([[answer.as_mut_ptr() as usize, answer.len()]]), 0, |_| ()) }?;
        self.wait_for(self.counters.last_fetch.load(Relaxed))
    }

    /// No answer is read from a peer that has failed, so destinations may go after an error too.
    fn reached(&self, position: u64) -> Option<Result<()>> {
        self.unless_failed(self.counters.answered.load(Acquire) >= position)
    }

    fn unless_failed(&self, is_ready: bool) -> Option<Result<()>> {
        self.host.unless_failed(self.peer, is_ready)
    }

    fn wait_for(&self, position: u64) -> Result<()> {
        self.host.endpoint().wait_until(|| self.reached(position))
    }
}

/// Runs of at most `limit` bytes that fit one message together with their operand, and their total length.
fn take_runs(pieces: &mut Pieces, limit: usize, operand_ratio: usize) -> (Runs, usize) {
    /// A multiple of every plain element's size, so that a run is cut between elements.
    const GRAIN: usize = 32;
    let (mut runs, mut total) = (Runs::new(), 0);
    loop {
        let space = LARGEST_BODY.saturating_sub((runs.len() + 1) * size_of::<Run>() + total * operand_ratio);
        let fitting = (limit - total).min(match operand_ratio {
            0 if space > 0 => limit,
            _ => space / operand_ratio.max(1) / GRAIN * GRAIN,
        });
        if fitting == 0 {
            return (runs, total);
        }
        let (address, bytes) = pieces.take(fitting);
        runs.push([address, bytes]);
        total += bytes;
    }
}

fn all_runs(pieces: &mut Pieces, mut bytes: usize) -> Runs {
    let mut runs = Runs::new();
    while bytes > 0 {
        let run = pieces.take(bytes);
        runs.push(run.into());
        bytes -= run.1;
    }
    runs
}
