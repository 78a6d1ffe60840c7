//! The origin's side: cuts an operation into orders, and sees to it that somebody serves them.

use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::desk::{Desk, TRAYS, Visit};
use super::order::{Order, Reference};
use super::passage::Passage;
use super::rivalry::{Rivalry, Way};
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::group::Peer;
use crate::heap::View;
use crate::rma::Host;
use crate::rma::action::Action;
use crate::rma::pieces::Pieces;
use crate::rma::spin::Backoff;
use crate::sync::Lock;
use crate::transport::Payload;

/// How long a target that is polling may need to notice an order: about two system calls.
const PATIENCE: Duration = Duration::from_micros(2);
const POLLS_PER_CLOCK_READING: u32 = 16;
/// For how many operations a target that ignored an order is not waited for.
const ABSENCE: u32 = 32;
/// The two sides' shares are multiples of this, and so of every element's size.
const PAGE: usize = 4096;

/// Carries this process's operations to one other process.
pub struct Courier {
    desk: View,
    peer: Peer,
    /// Set if cross-memory attach works; if not, the peer has a helper thread.
    pid: Option<u32>,
    absent_for: AtomicU32,
    rivalries: Lock<[Rivalry; Passage::CLASSES]>,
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
        let attentive = absent_for == 0 && !host.endpoint().oversubscribed();
        let errand = Errand { courier: self, host, attentive, outcome: Ok(()) };
        let is_open = host.endpoint().takes_help;
        let passage = self.pid.and_then(|pid| Passage::new(pid, action, (operand, result), target, is_open));
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            let through_desk = |errand: Errand| errand.run(action, operand, result, target, bytes);
            match passage {
                Some(passage)
                    if attentive && (passage.suits_origin() || passage.suits_target()) && self.is_spinning(host) =>
                {
                    self.race(passage.class(), bytes, |way| match way {
                        Way::Desk => through_desk(errand),
                        Way::Kernel if passage.suits_target() => errand.run_by_reference(&passage, bytes),
                        Way::Kernel => passage.copy(bytes),
                    })
                }
                Some(passage) if passage.suits_origin() || (passage.is_copy() && !attentive) => passage.copy(bytes),
                _ => through_desk(errand),
            }
        };
        outcome.map_err(|cause| Error::from_os("reach the target's memory", &cause))
    }

    fn is_spinning(&self, host: &Host) -> bool {
        host.endpoint().door_of(self.peer).is_some_and(|door| door.is_spinning())
    }

    fn race(&self, class: usize, bytes: usize, carry: impl FnOnce(Way) -> io::Result<()>) -> io::Result<()> {
        let (way, began) = (self.rivalries.lock()[class].choose(), Instant::now());
        let outcome = carry(way);
        self.rivalries.lock()[class].note(way, began.elapsed().as_secs_f32() / bytes as f32);
        outcome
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

    /// Has the target reach into this process, which meanwhile copies as much again if it can.
    unsafe fn run_by_reference(mut self, passage: &Passage, bytes: usize) -> io::Result<()> {
        let (mut locals, mut runs) = (Pieces::of(passage.local), Pieces::of(passage.target));
        let (shares, pid) =
            (if passage.suits_origin() { 2 } else { 1 }, self.host.endpoint().pid_of(self.host.endpoint().me()));
        let mut visit = self.courier.desk().visit(|| self.host.serve());
        let mut left = bytes;
        while left > 0 && self.outcome.is_ok() {
            let mut given = 0;
            visit.place(|order| {
                let data = Reference { pid, address: locals.take(0).0 };
                let limit = (left / shares).next_multiple_of(PAGE).min(left);
                given = order.aim_by_reference(passage.action, data, limit, |limit| runs.take(limit));
            });
            locals.take(given);
            let own = ((shares - 1) * given).min(left - given);
            // SAFETY: the caller's promise.
            self.outcome = unsafe { passage.copy_next(&mut locals, &mut runs, own) };
            left -= given + own;
            self.collect(&mut visit, |_| ());
        }
        self.outcome
    }

    #[inline]
    fn collect(&mut self, visit: &mut Visit, read: impl FnOnce(&mut Order)) {
        let (mut polls, mut since, mut has_rung) = (0u32, None, false);
        // A helper thread may need this very core.
        let mut backoff = if self.attentive && self.courier.pid.is_some() { Backoff::LONG } else { Backoff::SHORT };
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
            true
        });
        if served && std::mem::take(&mut self.attentive) {
            self.courier.absent_for.store(ABSENCE, Relaxed);
            // If it only fell asleep in a wait, it can serve the operations that follow.
            self.host.endpoint().wake(self.courier.peer);
        }
        served
    }
}
