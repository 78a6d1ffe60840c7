//! The origin's side: cuts an operation into commands, and sees to it that somebody serves them.

use std::io;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::autotuner::{Autotuner, Path};
use super::batch::{Batch, Kind, Short};
use super::command::{Command, PAYLOAD_BYTES, Reference};
use super::queue::{CommandQueue, Producer};
use super::transfer::Transfer;
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::group::Rank;
use crate::memory::View;
use crate::platform::cpu_profile::LINE;
use crate::rma::action::Operation;
use crate::rma::backend::interface::LocalCompletion;
use crate::rma::backend::{Mapped, RmaBackend};
use crate::rma::control::Signal;
use crate::rma::pieces::Pieces;
use crate::rma::spin::Backoff;
use crate::rma::ticket_lock::LockKind;
use crate::rma::unflushed::Unflushed;
use crate::sync::{Lock, Shared};
use crate::transport::{Payload, copy_bytes, pack_over};

/// How long a target in MPI may need to notice a command. It outlasts a copy by the kernel: otherwise two origins that
/// once found each other away would keep each other so.
const PATIENCE: Duration = Duration::from_micros(6);
/// The kernel pins each run apart, so the origin waits as much longer as serving them would take it.
const PATIENCE_PER_RUN: Duration = Duration::from_nanos(200);
const POLLS_PER_CLOCK_READING: u32 = 16;
/// For how many operations a target that ignored a command is not waited for, which doubles each time in a row. One of
/// many runs counts as several.
const ABSENCE: RangeInclusive<u32> = 2..=128;
const RUNS_PER_OPERATION: u32 = 32;
/// The two sides' shares are multiples of this, and so of every element's size.
const PAGE: usize = 4096;

pub struct Origin {
    /// For the control block, and for what a dynamic window has attached from the shared heap.
    pub mapped: Mapped,
    queue: View,
    /// Set if cross-memory attach works; if not, the target has a helper thread.
    pid: Option<u32>,
    absent_for: AtomicU32,
    last_absence: AtomicU32,
    autotuners: Lock<[Autotuner; Transfer::CLASSES]>,
    /// Locked while it is sent, so that another thread's flush waits for that.
    batch: Lock<Batch>,
    /// Where the window looks for batches, and the target's rank there.
    unflushed: Shared<Unflushed>,
    rank: Rank,
    /// The first since the last flush. The target stays listed meanwhile.
    failure: Lock<Option<io::Error>>,
}

impl RmaBackend for Shared<Origin> {
    fn base(&self) -> usize {
        Origin::base(self)
    }

    unsafe fn execute(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(operation, target, bytes, false) }
    }

    unsafe fn post(&self, operation: Operation, target: &Buffer, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.submit(operation, target, bytes, true) }
    }

    /// The batch waits for the program's next turn of progress, so that further operations can join it.
    fn local_completion(&self) -> Option<LocalCompletion> {
        let this = (!self.batch.lock().is_empty()).then(|| self.clone())?;
        Some(Box::pin(async move { (futures_lite::future::yield_now().await, this.flush(true)).1 }))
    }

    fn signal(&self, signal: Signal) -> Result<bool> {
        if signal == Signal::Complete {
            self.send(&mut self.batch.lock());
        }
        self.mapped.signal(signal)
    }

    fn unlock(&self, kind: LockKind, notify: &mut dyn FnMut(Rank)) -> Result<()> {
        self.send(&mut self.batch.lock());
        self.mapped.unlock(kind, notify)
    }

    fn flush(&self, _: bool) -> Result<()> {
        self.send(&mut self.batch.lock());
        let Some(cause) = self.failure.lock().take() else { return Ok(()) };
        self.unflushed.remove(self.rank);
        Err(unreached(cause))
    }
}

impl Origin {
    /// # Safety
    /// `queue` must show the target's command queue.
    pub unsafe fn new(mapped: Mapped, pid: Option<u32>, queue: View, unflushed: Shared<Unflushed>, rank: Rank) -> Self {
        let (absent_for, last_absence, autotuners, batch, failure) = Default::default();
        Self { mapped, queue, pid, absent_for, last_absence, autotuners, batch, unflushed, rank, failure }
    }

    /// # Safety
    /// As for [`RmaBackend::execute`].
    unsafe fn submit(&self, operation: Operation, target: &Buffer, bytes: usize, posts: bool) -> Result<()> {
        if let Some(short) = Short::new(operation, target, bytes, posts) {
            // SAFETY: the caller's promise.
            unsafe { self.submit_short(short) };
            return Ok(());
        }
        self.send(&mut self.batch.lock());
        // The target may be an origin too, and be deciding whether this process is away.
        self.mapped.host.serve();
        let _alone = operation.atomic.then(|| self.mapped.exclude_others(target, self.base()));
        let (endpoint, submission) = (self.mapped.host.endpoint(), self.submission(posts));
        let attentive = submission.attentive;
        let is_spinning =
            || endpoint.transports().control_block_of(self.mapped.peer).is_some_and(|control| control.is_spinning());
        // SAFETY: the caller's promise.
        let outcome = unsafe {
            match self.pid.and_then(|pid| Transfer::new(pid, operation, target, endpoint.takes_help())) {
                _ if target.is_on_device() => Submission { pid: None, ..submission }.run(operation, target, bytes),
                Some(transfer)
                    if attentive && (transfer.suits_origin() || transfer.suits_target()) && is_spinning() =>
                {
                    self.tuned(transfer.class(), bytes, |path| match path {
                        // Only a finished operation tells what its path costs.
                        Path::Queue => Submission { posts: false, ..submission }.run(operation, target, bytes),
                        Path::Kernel if transfer.suits_target() => submission.run_by_reference(&transfer, bytes),
                        Path::Kernel => self.copy(&transfer, bytes),
                    })
                }
                Some(transfer)
                    if transfer.suits_origin()
                        || (transfer.is_copy() && !attentive && !(posts && bytes <= PAYLOAD_BYTES)) =>
                {
                    self.copy(&transfer, bytes)
                }
                _ => submission.run(operation, target, bytes),
            }
        };
        outcome.map_err(unreached)
    }

    /// A failure is left for the next flush to report.
    ///
    /// # Safety
    /// Its target lies in the window's host memory, and its result stays until a flush.
    #[inline(always)]
    pub unsafe fn submit_short(&self, short: Short) {
        let mut batch = self.batch.lock();
        if !batch.is_empty() && !batch.has_space_for(&short) {
            self.send(&mut batch);
        }
        if short.may_wait() && (!batch.is_empty() || batch.is_promising()) {
            if batch.is_empty() {
                self.unflushed.add(self.rank);
            }
            // SAFETY: the caller's promise, and a flush sends the batch.
            return unsafe { batch.add(short) };
        }
        let Short { kind: Kind { action, atomic, is_posted }, operand, result, target, bytes } = short;
        // SAFETY: the caller's promise, and a command has room for so few bytes.
        let outcome = self.exchange(
            atomic.then_some((target, target + bytes)),
            (is_posted, bytes),
            #[inline(always)]
            |_, command| unsafe {
                command.fill(action, result.is_some(), bytes, |_| (target, bytes));
                copy_bytes(operand, command.operand(), bytes * action.operand_ratio());
            },
            #[inline(always)]
            |_, command| unsafe {
                if let Some(result) = result {
                    Payload::new(command.reply(), bytes, bytes > LINE).spend_into(result.as_ptr(), bytes, bytes)
                }
            },
        );
        outcome.unwrap_or_else(|cause| self.keep_failure(cause));
    }

    #[cold]
    fn keep_failure(&self, cause: io::Error) {
        self.failure.lock().get_or_insert_with(|| (self.unflushed.add(self.rank), cause).1);
    }

    /// As [`Submission::pass`], with other atomic operations kept off the `span` of addresses.
    #[inline(always)]
    fn exchange(
        &self, span: Option<(usize, usize)>, (posts, bytes): (bool, usize), fill: impl FnMut(usize, &mut Command),
        read: impl FnMut(usize, &mut Command),
    ) -> io::Result<()> {
        // The target may be an origin too, and be deciding whether this process is away.
        let serve = || self.mapped.host.serve();
        serve();
        let _alone =
            span.map(|(start, end)| self.mapped.control.exclude_others(start - self.base()..end - self.base(), serve));
        self.submission(posts).pass(bytes, fill, read)
    }

    /// # Safety
    /// As for [`Transfer::copy`].
    unsafe fn copy(&self, transfer: &Transfer, bytes: usize) -> io::Result<()> {
        if !self.queue().is_drained() {
            serve_posted(&self.producer(), transfer.pid)?;
        }
        // SAFETY: the caller's promise.
        unsafe { transfer.copy(bytes) }
    }

    #[inline(always)]
    fn submission(&self, posts: bool) -> Submission<'_> {
        let absent_for = self.absent_for.load(Relaxed);
        self.absent_for.store(absent_for.saturating_sub(1), Relaxed);
        let attentive = absent_for == 0 && !self.mapped.host.endpoint().oversubscribed();
        Submission { origin: self, pid: self.pid, attentive, posts, runs: 0, outcome: Ok(()) }
    }

    #[inline]
    fn send(&self, batch: &mut Batch) {
        if batch.is_empty() {
            return;
        }
        let outcome =
            self.exchange(batch.atomic_span(), (batch.is_posted(), batch.bytes()), batch.filler(), batch.reader());
        batch.clear();
        outcome.unwrap_or_else(|cause| self.keep_failure(cause));
        self.unflushed.remove(self.rank);
    }

    fn base(&self) -> usize {
        self.mapped.control.exposure().extent.base
    }

    fn is_dead(&self) -> bool {
        self.mapped.host.endpoint().transports().is_dead(self.mapped.peer)
    }

    fn queue(&self) -> &CommandQueue {
        // SAFETY: the promise made to `new`.
        unsafe { &*(self.queue.address() as *const CommandQueue) }
    }

    #[inline(always)]
    fn producer(&self) -> Producer<'_> {
        self.queue().producer(|| self.mapped.host.serve())
    }

    fn tuned(&self, class: usize, bytes: usize, carry: impl FnOnce(Path) -> io::Result<()>) -> io::Result<()> {
        let (path, began) = (self.autotuners.lock()[class].choose(), Instant::now());
        let outcome = carry(path);
        self.autotuners.lock()[class].note(path, began.elapsed().as_secs_f32() / bytes as f32);
        outcome
    }
}

#[cold]
fn unreached(cause: io::Error) -> Error {
    Error::from_os("reach the target's memory", &cause)
}

/// What was posted in an earlier epoch comes before an access that bypasses the queue.
fn serve_posted(producer: &Producer, pid: u32) -> io::Result<()> {
    let mut outcome = Ok(());
    // SAFETY: a posted command holds its data, and its origin has checked its runs.
    producer.drain_posted(|command| unsafe { command.execute_in(pid) }.unwrap_or_else(|cause| outcome = Err(cause)));
    outcome
}

/// One operation on its way through the queue.
struct Submission<'a> {
    origin: &'a Origin,
    /// Set if this process can serve the commands itself.
    pid: Option<u32>,
    attentive: bool,
    /// Whether its commands are left to the target.
    posts: bool,
    /// Of the latest command.
    runs: u32,
    outcome: io::Result<()>,
}

impl Submission<'_> {
    unsafe fn run(self, operation: Operation, target: &Buffer, bytes: usize) -> io::Result<()> {
        let Operation { action, operand, result, .. } = operation;
        let (mut runs, ratio) = (Pieces::of(target), action.operand_ratio());
        let fill = |placed: usize, command: &mut Command| {
            let covered = command.fill(action, result.is_some(), bytes - placed, |limit| runs.take(limit));
            if ratio > 0 {
                // SAFETY: `fill` left room for the operand, which the caller says is long enough.
                unsafe { pack_over(operand, placed * ratio, command.operand(), covered * ratio) };
            }
        };
        self.pass(bytes, fill, |collected, command| {
            if let Some(result) = result {
                // SAFETY: the reply is that long, and the caller says so is the result.
                unsafe { result.unpack(collected, command.reply(), command.bytes()) };
                command.spend_reply();
            }
        })
    }

    /// Keeps the queue full until commands for so many `bytes` of the target are served or posted. Both functions are
    /// told how many the commands before theirs have covered.
    #[inline(always)]
    fn pass(
        mut self, bytes: usize, mut fill: impl FnMut(usize, &mut Command), mut read: impl FnMut(usize, &mut Command),
    ) -> io::Result<()> {
        let (mut placed, mut collected, mut producer) = (0, 0, self.origin.producer());
        while collected < bytes && (self.outcome.is_ok() || !self.origin.is_dead()) {
            if placed < bytes && (producer.has_room() || placed == collected && self.wait(|| producer.has_room())) {
                producer.place(|command| {
                    fill(placed, command);
                    (placed, self.runs) = (placed + command.bytes(), command.run_count());
                });
                if self.posts {
                    producer.post();
                    collected = placed;
                }
                continue;
            }
            self.collect(&mut producer, |command| {
                read(collected, command);
                collected += command.bytes();
            });
        }
        self.outcome
    }

    /// Has the target reach into this process, which meanwhile copies as much again if it can.
    unsafe fn run_by_reference(mut self, transfer: &Transfer, mut left: usize) -> io::Result<()> {
        let (mut locals, mut runs) = (Pieces::of(transfer.local), Pieces::of(transfer.target));
        let (shares, endpoint) = (if transfer.suits_origin() { 2 } else { 1 }, self.origin.mapped.host.endpoint());
        let (pid, mut producer) = (endpoint.transports().pid_of(endpoint.me()), self.origin.producer());
        serve_posted(&producer, transfer.pid)?;
        while left > 0 && self.outcome.is_ok() && self.wait(|| producer.has_room()) {
            let mut given = 0;
            producer.place(|command| {
                let data = Reference { pid, address: locals.take(0).0 };
                let limit = (left / shares).next_multiple_of(PAGE).min(left);
                given = command.fill_by_reference(transfer.action, data, limit, |limit| runs.take(limit));
            });
            locals.take(given);
            let own = ((shares - 1) * given).min(left - given);
            // SAFETY: the caller's promise.
            self.outcome = unsafe { transfer.copy_next(&mut locals, &mut runs, own) };
            left -= given + own;
            self.collect(&mut producer, |_| ());
        }
        self.outcome
    }

    #[inline]
    fn collect(&mut self, producer: &mut Producer, read: impl FnOnce(&mut Command)) {
        if self.wait(|| producer.has_reply()) && self.attentive {
            self.origin.last_absence.store(0, Relaxed);
        }
        producer.collect().map(read);
    }

    /// Has commands served until it `is_ready`. False if the target has died.
    #[inline]
    fn wait(&mut self, is_ready: impl Fn() -> bool) -> bool {
        let (mut polls, mut since, mut has_woken) = (0u32, None, false);
        // A helper thread may need this very core.
        let mut backoff = if self.attentive && self.pid.is_some() { Backoff::LONG } else { Backoff::SHORT };
        while !is_ready() {
            // The target may itself be waiting for this process.
            self.origin.mapped.host.serve();
            polls = polls.wrapping_add(1);
            let overdue = !self.attentive
                || (polls.is_multiple_of(POLLS_PER_CLOCK_READING)
                    && since.get_or_insert_with(Instant::now).elapsed() > PATIENCE + PATIENCE_PER_RUN * self.runs);
            let (origin, pid) = (self.origin, self.pid);
            match pid {
                Some(pid) if overdue && self.serve_for_target(pid) => continue,
                None if overdue && !std::mem::replace(&mut has_woken, true) => origin.queue().wake_helper(),
                _ => {}
            }
            backoff.pause();
            if backoff.is_overdue() && origin.is_dead() {
                self.outcome = Err(io::Error::from_raw_os_error(libc::ESRCH));
                return false;
            }
        }
        true
    }

    /// Returns whether a command was served.
    fn serve_for_target(&mut self, pid: u32) -> bool {
        let served = self.origin.queue().serve(1, |command| {
            // SAFETY: every pending command is this submission's, or posted.
            if let Err(cause) = unsafe { command.execute_in(pid) } {
                self.outcome = Err(cause);
            }
            true
        });
        if served && std::mem::take(&mut self.attentive) {
            let absence = (2 * self.origin.last_absence.load(Relaxed)).clamp(*ABSENCE.start(), *ABSENCE.end());
            [&self.origin.absent_for, &self.origin.last_absence].iter().for_each(|it| it.store(absence, Relaxed));
            // If it only fell asleep in a wait, it can serve the operations that follow.
            self.origin.mapped.host.endpoint().transports().wake(self.origin.mapped.peer);
        } else if served {
            let absent_for = &self.origin.absent_for;
            absent_for.store(absent_for.load(Relaxed).saturating_sub(self.runs / RUNS_PER_OPERATION), Relaxed);
        }
        served
    }
}
