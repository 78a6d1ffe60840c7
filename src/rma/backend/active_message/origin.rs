//! The origin's side: requests to one window of one process.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::IntoBytes;

use super::dispatcher::{Counters, Runs};
use super::header::{Header, Request, Run};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::progress::{Status, until};
use crate::rma::action::Operation;
use crate::rma::backend::RmaBackend;
use crate::rma::control::Signal;
use crate::rma::pieces::Pieces;
use crate::rma::{Host, LockKind};
use crate::sync::Shared;
use crate::transport::LARGEST_ACTIVE_MESSAGE;

/// The most data that one request covers: a multiple of every plain element's size.
const REQUEST_BYTES: usize = 64 << 10;
const LARGEST_BODY: usize = LARGEST_ACTIVE_MESSAGE - Header::BYTES;
const _: () = assert!(LARGEST_BODY / size_of::<Run>() <= u16::MAX as usize);
/// How much may be unanswered before the origin waits.
const MOST_UNANSWERED: u64 = 2 << 20;
/// What a request weighs besides its data.
const REQUEST_WEIGHT: usize = 256;

/// What is still to be sent of an operation.
struct Rest {
    targets: Pieces,
    results: Option<Pieces>,
    done: usize,
    total: usize,
}

impl Rest {
    fn new(operation: Operation, target: &Buffer, total: usize) -> Self {
        Self { targets: Pieces::of(target), results: operation.result.map(Pieces::of), done: 0, total }
    }
}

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
        let mut rest = Rest::new(operation, target, total);
        while rest.done < total {
            self.wait_for_space()?;
            // SAFETY: the caller's promise.
            unsafe { self.send_part(operation, &mut rest) }?;
        }
        Ok(())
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

    fn flush(&self, locally: bool) -> bool {
        self.wait_for_started();
        let Counters { issued, last_fetch, .. } = &*self.counters;
        self.wait_for((if locally { last_fetch } else { issued }).load(Relaxed)).is_ok()
            && !self.counters.take_refusal()
    }
}

impl Origin {
    /// Like `execute`, but never waits: a task sends what the target has no space_left for yet.
    ///
    /// # Safety
    /// As for `execute`, and the operand too stays until a flush or [`Origin::local_completion`].
    pub unsafe fn start(&self, operation: Operation, target: &Buffer, total: usize) -> Result<()> {
        self.host.dispatcher().and(self.host.endpoint().transports().connection_to(self.peer))?;
        let (Operation { action, atomic, .. }, mut rest) = (operation, Rest::new(operation, target, total));
        let (this, operand, result) = (self.clone(), operation.operand.clone(), operation.result.cloned());
        let turn = self.counters.started.fetch_add(1, Relaxed);
        self.host.endpoint().spawn_overlapping(true, async move {
            until(|| (this.counters.sent.load(Acquire) == turn).then_some(())).await;
            let (operation, mut outcome) =
                (Operation { action, atomic, operand: &operand, result: result.as_ref() }, Ok(()));
            while rest.done < total && outcome.is_ok() {
                let space_left = until(|| this.reached(this.space_left())).await;
                // SAFETY: the caller's promise.
                outcome = space_left.and_then(|()| unsafe { this.send_part(operation, &mut rest) });
            }
            this.counters.refused.fetch_or(outcome.is_err(), Relaxed);
            this.counters.sent.fetch_add(1, Release);
            Status::EMPTY
        });
        self.host.endpoint().transports().network().map(|network| network.flush())
    }

    /// Ends as a local flush at this moment would, and with the same result.
    pub fn local_completion(&self) -> impl Future<Output = bool> + Send + use<> {
        let (this, started) = (self.clone(), self.counters.started.load(Relaxed));
        async move {
            let counters = &this.counters;
            until(|| (counters.sent.load(Acquire) >= started).then_some(())).await;
            let position = counters.last_fetch.load(Relaxed);
            until(|| this.reached(position)).await.is_ok() && !counters.take_refusal()
        }
    }

    fn wait_for_started(&self) {
        let started = self.counters.started.load(Relaxed);
        self.host.endpoint().wait_until(|| (self.counters.sent.load(Acquire) >= started).then_some(()));
    }

    /// The position up to which answers must have come before more is sent.
    fn space_left(&self) -> u64 {
        self.counters.issued.load(Relaxed).saturating_sub(MOST_UNANSWERED)
    }

    fn wait_for_space(&self) -> Result<()> {
        self.wait_for(self.space_left())
    }

    /// # Safety
    /// As for `execute`.
    unsafe fn send_part(&self, operation: Operation, rest: &mut Rest) -> Result<()> {
        let (Operation { action, atomic, operand, result }, done) = (operation, rest.done);
        let (ratio, limit) =
            (action.operand_ratio(), (rest.total - done).min(REQUEST_BYTES).min(action.longest_piece()));
        let (runs, bytes) = take_runs(&mut rest.targets, limit, ratio);
        let destination = rest.results.as_mut().map_or_else(Runs::new, |results| all_runs(results, bytes));
        let request = Request::Operation { action, fetches: result.is_some(), atomic, runs: runs.len() as u16 };
        let runs = runs.as_bytes();
        rest.done += bytes;
        // SAFETY: the space is as long as the runs and the operand; the rest is the caller's promise.
        unsafe {
            self.send(request, destination, runs.len() + bytes * ratio, |space| {
                space[..runs.len()].write_copy_of_slice(runs);
                if ratio > 0 {
                    operand.pack(done * ratio, space[runs.len()..].as_mut_ptr().cast(), bytes * ratio);
                }
            })
        }
    }

    /// # Safety
    /// `destination` must stay writable until the answer has come.
    unsafe fn send(
        &self, request: Request, destination: Runs, body_bytes: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<()> {
        let (dispatcher, connection) =
            (self.host.dispatcher()?, self.host.endpoint().transports().connection_to(self.peer)?);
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
        match self.counters.answered.load(Acquire) >= position {
            true => Some(Ok(())),
            false => self.host.endpoint().peers().check(self.peer).err().map(Err),
        }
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
