//! The origin's side: requests to one window of one process.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use zerocopy::IntoBytes;

use super::dispatcher::{Counters, Runs};
use super::header::{Header, Request, Run};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::{Peer, Rank};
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
        let Operation { action, atomic, operand, result } = operation;
        let (ratio, mut targets, mut results) = (action.operand_ratio(), Pieces::of(target), result.map(Pieces::of));
        let mut done = 0;
        while done < total {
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
                })?;
            }
            done += bytes;
        }
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        if signal.asks_for_lock() {
            // Nothing would end the wait for a lock that was refused.
            let mut has_lock = [1];
            return self.ask(Request::Signal(signal), &mut has_lock).map(|()| has_lock == [1]);
        }
        // SAFETY: there is no destination.
        unsafe { self.send(Request::Signal(signal), Runs::new(), 0, |_| ()) }?;
        self.host.endpoint().transports().network()?.flush();
        Ok(false)
    }

    /// The thread that serves the target cannot notify anyone, so this one does.
    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()> {
        let mut next = vec![0; self.members.div_ceil(8) as usize];
        self.ask(Request::Unlock(kind), &mut next)?;
        (0..self.members).filter(|rank| next[*rank as usize / 8] >> (rank % 8) & 1 == 1).for_each(notify);
        Ok(())
    }

    fn flush(&self, locally: bool) -> bool {
        let Counters { issued, last_fetch, refused, .. } = &*self.counters;
        self.wait_for((if locally { last_fetch } else { issued }).load(Relaxed));
        !(refused.load(Relaxed) && refused.swap(false, Relaxed))
    }
}

impl Origin {
    /// # Safety
    /// `destination` must stay writable until the answer has come.
    unsafe fn send(
        &self, request: Request, destination: Runs, body_bytes: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<()> {
        self.wait_for(self.counters.issued.load(Relaxed).saturating_sub(MOST_UNANSWERED));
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
        // SAFETY: this returns only once the answer has come.
        unsafe { self.send(request, Runs::from_buf([[answer.as_mut_ptr() as usize, answer.len()]]), 0, |_| ()) }?;
        self.wait_for(self.counters.last_fetch.load(Relaxed));
        Ok(())
    }

    fn wait_for(&self, position: u64) {
        self.host.endpoint().wait_until(|| (self.counters.answered.load(Acquire) >= position).then_some(()));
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
