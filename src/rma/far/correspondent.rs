//! The origin's side: requests to one site of one process.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::exchange::{Ledger, Runs};
use super::request::{Head, Request, Run};
use crate::datatype::Buffer;
use crate::ensure;
use crate::error::Result;
use crate::group::Peer;
use crate::rma::Host;
use crate::rma::action::Action;
use crate::rma::pieces::Pieces;
use crate::transport::LARGEST_POST;

/// The most data that one order covers: a multiple of every plain element's size.
const ORDER_BYTES: usize = 64 << 10;
const ORDER_ROOM: usize = LARGEST_POST - Head::BYTES;
/// How much may be unanswered before the origin waits.
const MOST_UNANSWERED: u64 = 2 << 20;
/// What a request weighs besides its data.
const REQUEST_WEIGHT: usize = 256;

/// What one operation does, and with which of the origin's buffers.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub action: Action,
    pub atomic: bool,
    pub operand: &'a Buffer,
    pub result: Option<&'a Buffer>,
}

pub struct Correspondent {
    peer: Peer,
    site: u64,
    ledger: Arc<Ledger>,
}

impl Correspondent {
    pub fn new(peer: Peer, site: u64) -> Self {
        Self { peer, site, ledger: Arc::default() }
    }

    /// # Safety
    /// `destination` must stay writable until the answer has come.
    unsafe fn send(
        &self, host: &Host, request: Request, destination: Runs, body_bytes: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> Result<()> {
        self.wait_for(host, self.ledger.issued.load(Relaxed).saturating_sub(MOST_UNANSWERED));
        let (exchange, line) = (host.exchange()?, host.endpoint().line_to(self.peer)?);
        let weight = REQUEST_WEIGHT + body_bytes + destination.iter().map(|run| run[1]).sum::<usize>();
        host.endpoint().network()?.post(|post| {
            // SAFETY: the caller's promise.
            let token = unsafe { exchange.expect(&self.ledger, weight as u64, destination) };
            post.send_with(line, Head::BYTES + body_bytes, |room| {
                room[..Head::BYTES].write_copy_of_slice(&Head { site: self.site, token, request }.encode());
                fill(&mut room[Head::BYTES..]);
            });
        });
        Ok(())
    }

    /// Sends a request at once, and does not wait for its answer.
    pub fn tell(&self, host: &Host, request: Request) -> Result<()> {
        // SAFETY: there is no destination.
        unsafe { self.send(host, request, Runs::new(), 0, |_| ()) }?;
        host.endpoint().network().map(|network| network.flush())
    }

    /// Waits for the answer, and so for all earlier ones. Returns whether none of them was a refusal.
    pub fn ask(&self, host: &Host, request: Request, answer: &mut [u8]) -> Result<bool> {
        // SAFETY: this returns only once the answer has come.
        unsafe { self.send(host, request, Runs::from_buf([[answer.as_mut_ptr() as usize, answer.len()]]), 0, |_| ()) }?;
        Ok(self.settle(host, true))
    }

    pub fn nudge(&self, host: &Host) -> Result<()> {
        let (network, line) = (host.endpoint().network()?, host.endpoint().line_to(self.peer)?);
        network.post(|post| post.send(line, &[&Head { site: self.site, token: 0, request: Request::Nudge }.encode()]));
        network.flush();
        Ok(())
    }

    /// Orders the job for a range of the target's packed form, which starts both of the job's buffers.
    ///
    /// # Safety
    /// The buffers must be long enough, and the result must stay writable until the target is settled.
    pub unsafe fn order(&self, host: &Host, job: Job, target: &Buffer, range: Range<usize>) -> Result<()> {
        let Job { action, atomic, operand, result } = job;
        let (ratio, mut targets, mut results) = (action.operand_ratio(), Pieces::of(target), result.map(Pieces::of));
        targets.skip_to(range.start);
        let mut done = 0;
        while done < range.len() {
            let (runs, bytes) = take_runs(&mut targets, (range.len() - done).min(ORDER_BYTES), ratio);
            ensure!(action != Action::ReplaceIfEqual || bytes == range.len(), Intern, "a comparison would be split");
            let destination = results.as_mut().map_or_else(Runs::new, |results| all_runs(results, bytes));
            let request = Request::Order { action, fetches: result.is_some(), atomic, runs: runs.len() };
            let runs_bytes = size_of_val(&*runs);
            // SAFETY: the room is as long as the runs and the operand; the rest is the caller's promise.
            unsafe {
                self.send(host, request, destination, runs_bytes + bytes * ratio, |room| {
                    let room = room.as_mut_ptr().cast::<u8>();
                    room.copy_from_nonoverlapping(runs.as_ptr().cast(), runs_bytes);
                    if ratio > 0 {
                        operand.pack(done * ratio, room.add(runs_bytes), bytes * ratio);
                    }
                })?;
            }
            done += bytes;
        }
        Ok(())
    }

    /// Waits until the results have come, and unless `locally` until all is done at the target. Returns whether
    /// nothing was refused since the last time.
    pub fn settle(&self, host: &Host, locally: bool) -> bool {
        self.wait_for(host, (if locally { &self.ledger.last_fetch } else { &self.ledger.issued }).load(Relaxed));
        !(self.ledger.refused.load(Relaxed) && self.ledger.refused.swap(false, Relaxed))
    }

    fn wait_for(&self, host: &Host, position: u64) {
        host.endpoint().wait_until(|| (self.ledger.answered.load(Acquire) >= position).then_some(()));
    }
}

/// Runs of at most `limit` bytes that fit one message together with their operand, and their total length.
fn take_runs(pieces: &mut Pieces, limit: usize, operand_ratio: usize) -> (Runs, usize) {
    /// A multiple of every plain element's size, so that a run is cut between elements.
    const GRAIN: usize = 32;
    let (mut runs, mut total) = (Runs::new(), 0);
    loop {
        let room = ORDER_ROOM.saturating_sub((runs.len() + 1) * size_of::<Run>() + total * operand_ratio);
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
