//! The origin's side: cuts an operation into orders, and sees to it that somebody serves them.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::desk::{Desk, TRAYS, Visit};
use super::order::Order;
use super::rivalry::{Rivalry, Way};
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::group::Peer;
use crate::heap::View;
use crate::link::Payload;
use crate::os::cross_memory::{self, MAX_RANGES, range};
use crate::rma::Host;
use crate::rma::action::Action;
use crate::rma::pieces::Pieces;
use crate::rma::spin::Backoff;
use crate::sync::Lock;

/// How long a target that is polling may need to notice an order: about two system calls.
const PATIENCE: Duration = Duration::from_micros(2);
const POLLS_PER_CLOCK_READING: u32 = 16;
/// For how many operations a target that ignored an order is not waited for.
const ABSENCE: u32 = 32;
/// From these lengths on, the kernel may copy sooner than two processes pass the data along.
const LONG_RUN: usize = 2 << 10;
const LONG_COPY: usize = 16 << 10;

/// Carries this process's operations to one other process.
pub struct Courier {
    desk: View,
    peer: Peer,
    /// Set if cross-memory attach works; if not, the peer has a helper thread.
    pid: Option<u32>,
    absent_for: AtomicU32,
    /// For gets and for puts.
    rivalries: Lock<[Rivalry; 2]>,
}

impl Courier {
    /// # Safety
    /// `desk` must show the desk of `peer`.
    pub unsafe fn new(peer: Peer, pid: Option<u32>, desk: View) -> Self {
        Self { desk, peer, pid, absent_for: AtomicU32::new(0), rivalries: Lock::default() }
    }

    fn desk(&self) -> &Desk {
        // SAFETY: the promise made to `new`.
        unsafe { &*(self.desk.address() as *const Desk) }
    }

    /// Copies the first `bytes` of `target` to `result`, if given, and applies `action` to them.
    ///
    /// # Safety
    /// `target` must lie in the peer's window memory, and all buffers must be long enough.
    pub unsafe fn deliver(
        &self, host: &Host, action: Action, (operand, result): (&Buffer, Option<&Buffer>), target: &Buffer,
        bytes: usize,
    ) -> Result<()> {
        let absent_for = self.absent_for.load(Relaxed);
        self.absent_for.store(absent_for.saturating_sub(1), Relaxed);
        let attentive = absent_for == 0 && !host.endpoint().crowded();
        let plain_copy = match (self.pid, action, result) {
            (Some(pid), Action::Replace, None) => Some((cross_memory::write as CrossCopy, pid, operand)),
            (Some(pid), Action::Keep, Some(result)) => Some((cross_memory::read as CrossCopy, pid, result)),
            _ => None,
        };
        // SAFETY: the caller's promise.
        let carry = |way| unsafe {
            match plain_copy {
                Some((copy, pid, local)) if way == Way::Kernel => copy_across(copy, pid, local, target, bytes),
                _ => Errand { courier: self, host, attentive, outcome: Ok(()) }
                    .run(action, operand, result, target, bytes),
            }
        };
        let outcome = match plain_copy {
            Some((.., local)) if attentive && has_long_runs(target) && has_long_runs(local) => {
                if !host.endpoint().door_of(self.peer).is_some_and(|door| door.is_spinning()) {
                    carry(Way::Kernel)
                } else {
                    let direction = usize::from(result.is_none());
                    let (way, began) = (self.rivalries.lock()[direction].choose(), Instant::now());
                    let outcome = carry(way);
                    self.rivalries.lock()[direction].note(way, began.elapsed().as_secs_f32() / bytes as f32);
                    outcome
                }
            }
            _ => carry(if attentive { Way::Desk } else { Way::Kernel }),
        };
        outcome.map_err(|cause| Error::from_os("reach the target's memory", &cause))
    }
}

fn has_long_runs(buffer: &Buffer) -> bool {
    buffer.bytes() >= LONG_COPY && buffer.bytes() / LONG_RUN >= buffer.layout().run_count()
}

type CrossCopy = unsafe fn(u32, &mut [libc::iovec], &mut [libc::iovec]) -> io::Result<()>;

unsafe fn copy_across(copy: CrossCopy, pid: u32, local: &Buffer, remote: &Buffer, mut bytes: usize) -> io::Result<()> {
    let (mut locals, mut remotes) = (Pieces::of(local), Pieces::of(remote));
    while bytes > 0 {
        let (mut here, mut there) = (Ranges::new(), Ranges::new());
        while bytes > 0 && here.len().max(there.len()) < MAX_RANGES {
            let piece = remotes.take(locals.available().min(bytes));
            extend(&mut here, locals.take(piece.1));
            extend(&mut there, piece);
            bytes -= piece.1;
        }
        // SAFETY: the ranges lie in the buffers, for which the caller vouches.
        unsafe { copy(pid, &mut here, &mut there) }?;
    }
    Ok(())
}

type Ranges = SmallVec<[libc::iovec; 16]>;

/// The kernel pins pages range by range, so ranges that touch are joined.
fn extend(ranges: &mut Ranges, (address, bytes): (usize, usize)) {
    match ranges.last_mut() {
        Some(last) if last.iov_base as usize + last.iov_len == address => last.iov_len += bytes,
        _ => ranges.push(range(address, bytes)),
    }
}

/// One operation on its way through a desk.
struct Errand<'a> {
    courier: &'a Courier,
    host: &'a Host,
    attentive: bool,
    outcome: io::Result<()>,
}

impl Errand<'_> {
    unsafe fn run(
        mut self, action: Action, operand: &Buffer, result: Option<&Buffer>, target: &Buffer, bytes: usize,
    ) -> io::Result<()> {
        let (mut runs, ratio) = (Pieces::of(target), action.operand_ratio());
        let (mut placed, mut collected) = (0, 0);
        let mut visit = self.courier.desk().visit(|| self.host.serve());
        while collected < bytes {
            if placed < bytes && visit.out() < TRAYS {
                visit.place(|order| {
                    let covered = order.aim(action, result.is_some(), bytes - placed, |limit| runs.take(limit));
                    if ratio > 0 {
                        // SAFETY: `aim` left room for the operand, which the caller says is long enough.
                        unsafe { operand.pack(placed * ratio, order.operand(), covered * ratio) };
                    }
                    placed += covered;
                });
                continue;
            }
            self.collect(&mut visit, |order| {
                if let Some(result) = result {
                    // SAFETY: the reply is that long, and the caller says so is the result.
                    unsafe {
                        result.unpack(collected, order.reply(), order.bytes());
                        Payload::new(order.reply(), order.bytes(), true).spend();
                    }
                }
                collected += order.bytes();
            });
        }
        self.outcome
    }

    #[inline]
    fn collect(&mut self, visit: &mut Visit, read: impl FnOnce(&mut Order)) {
        let (mut polls, mut since, mut backoff, mut has_rung) = (0u32, None, Backoff::default(), false);
        loop {
            if let Some(order) = visit.collect() {
                return read(order);
            }
            // The target may itself be waiting for this process.
            self.host.serve();
            polls = polls.wrapping_add(1);
            let overdue = !self.attentive
                || (polls.is_multiple_of(POLLS_PER_CLOCK_READING)
                    && since.get_or_insert_with(Instant::now).elapsed() > PATIENCE);
            if !(overdue && self.press(&mut has_rung)) {
                backoff.pause();
            }
        }
    }

    /// Serves an order in the target's stead, or calls its helper. Returns whether an order was served.
    fn press(&mut self, has_rung: &mut bool) -> bool {
        let desk = self.courier.desk();
        let Some(pid) = self.courier.pid else {
            if !std::mem::replace(has_rung, true) {
                desk.ring();
            }
            return false;
        };
        let served = desk.serve(1, |order| {
            // SAFETY: every pending order is this errand's.
            if let Err(cause) = unsafe { order.carry_out_in(pid) } {
                self.outcome = Err(cause);
            }
        });
        if served && std::mem::take(&mut self.attentive) {
            self.courier.absent_for.store(ABSENCE, Relaxed);
            // If it only fell asleep in a wait, it can serve the operations that follow.
            self.host.endpoint().wake(self.courier.peer);
        }
        served
    }
}
