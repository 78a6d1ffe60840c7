//! The origin's side: requests to one window of one process.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use zerocopy::IntoBytes;

use super::dispatcher::{Counters, Runs};
use super::header::{Header, Request, Run};
use crate::datatype::{Buffer, Predefined, Scratch};
use crate::ensure;
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::op::Reduction;
use crate::rma::action::{Action, Operation};
use crate::rma::backend::RmaBackend;
use crate::rma::control::Signal;
use crate::rma::host::Host;
use crate::rma::pieces::Pieces;
use crate::rma::ticket_lock::LockKind;
use crate::sync::Shared;
use crate::transport::LARGEST_POST;

/// The most data that one request covers: a multiple of every plain element's size.
const REQUEST_BYTES: usize = 64 << 10;
const BODY_ROOM: usize = LARGEST_POST - Header::BYTES;
const _: () = assert!(BODY_ROOM / size_of::<Run>() <= u16::MAX as usize);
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

    unsafe fn execute(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.issue(operation, target, 0..bytes) }
    }

    /// Reads some elements, combines them here, and writes them back unless they have changed meanwhile.
    unsafe fn accumulate_pairs(&self, op: &Reduction, operand: &Buffer, old: &Buffer, target: &Buffer) -> Result<()> {
        const ELEMENTS_AT_ONCE: usize = 256;
        let step = ELEMENTS_AT_ONCE * target.datatype().basic().map_or(1, Predefined::size);
        let (inputs, scratch) = (operand.to_vec(), Scratch::of_bytes(3 * step)?);
        // SAFETY: each part is filled before it is read, and every access to it is waited for.
        let space = unsafe { scratch.buffer() };
        for (start, input) in (0..).step_by(step).zip(inputs.chunks(step)) {
            let (bytes, seen) = (input.len(), old.elements(start, input.len()));
            let ([new, expected, own], both) =
                ([0, 1, 2].map(|at| space.elements(at * bytes, bytes)), space.elements(0, 2 * bytes));
            let swap = Operation { action: Action::ReplaceIfEqual, atomic: true, operand: &both, result: Some(&seen) };
            own.fill_from(input);
            // A wrong guess at the old contents only fetches the right ones.
            seen.fill_from(input);
            loop {
                new.copy_from(&seen);
                expected.copy_from(&seen);
                op.apply(&own, &new);
                // SAFETY: the parts are long enough, and the answer is waited for.
                unsafe { self.issue(swap, target, start..start + bytes) }?;
                self.wait_for(self.counters.last_fetch.load(Relaxed));
                // A refusal leaves the guess as it was, and the next flush reports it.
                if seen.to_vec() == expected.to_vec() {
                    break;
                }
            }
        }
        let rest = old.elements(inputs.len(), old.bytes() - inputs.len());
        let fetch = Operation { action: Action::Keep, atomic: true, operand, result: Some(&rest) };
        // SAFETY: as above.
        let issued = unsafe { self.issue(fetch, target, inputs.len()..old.bytes()) };
        self.wait_for(self.counters.last_fetch.load(Relaxed));
        issued
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        if signal.asks_for_lock() {
            // Nothing would end the wait for a lock that was refused.
            let mut has_lock = [1];
            return self.ask(Request::Signal(signal), &mut has_lock).map(|()| has_lock == [1]);
        }
        // SAFETY: there is no destination.
        unsafe { self.send(Request::Signal(signal), Runs::new(), 0, |_| ()) }?;
        self.host.endpoint().network()?.flush();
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
        let (dispatcher, line) = (self.host.dispatcher()?, self.host.endpoint().line_to(self.peer)?);
        let weight = REQUEST_WEIGHT + body_bytes + destination.iter().map(|run| run[1]).sum::<usize>();
        self.host.endpoint().network()?.post(|post| {
            // SAFETY: the caller's promise.
            let token = unsafe { dispatcher.expect(&self.counters, weight as u64, destination) };
            post.send_with(line, Header::BYTES + body_bytes, |room| {
                room[..Header::BYTES].write_copy_of_slice(&Header { window: self.window, token, request }.encode());
                fill(&mut room[Header::BYTES..]);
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

    /// For a range of the target's packed form, which starts both of the operation's buffers.
    ///
    /// # Safety
    /// As for [`RmaBackend::execute`].
    unsafe fn issue(&self, operation: Operation, target: &Buffer, range: Range<usize>) -> Result<()> {
        let Operation { action, atomic, operand, result } = operation;
        let (ratio, mut targets, mut results) = (action.operand_ratio(), Pieces::of(target), result.map(Pieces::of));
        targets.skip_to(range.start);
        let mut done = 0;
        while done < range.len() {
            let (runs, bytes) = take_runs(&mut targets, (range.len() - done).min(REQUEST_BYTES), ratio);
            ensure!(action != Action::ReplaceIfEqual || bytes == range.len(), Intern, "a comparison would be split");
            let destination = results.as_mut().map_or_else(Runs::new, |results| all_runs(results, bytes));
            let request = Request::Operation { action, fetches: result.is_some(), atomic, runs: runs.len() as u16 };
            let runs = runs.as_bytes();
            // SAFETY: the room is as long as the runs and the operand; the rest is the caller's promise.
            unsafe {
                self.send(request, destination, runs.len() + bytes * ratio, |room| {
                    room[..runs.len()].write_copy_of_slice(runs);
                    if ratio > 0 {
                        operand.pack(done * ratio, room[runs.len()..].as_mut_ptr().cast(), bytes * ratio);
                    }
                })?;
            }
            done += bytes;
        }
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
        let room = BODY_ROOM.saturating_sub((runs.len() + 1) * size_of::<Run>() + total * operand_ratio);
        let fitting = (limit - total).min(match operand_ratio {
            0 if room > 0 => limit,
            _ => room / operand_ratio.max(1) / GRAIN * GRAIN,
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
