//! The thread that takes over work which the program has started and then left alone.
//!
//! The program marks each of its absences with a plain store. The thread works only during one that has lasted, and
//! pays for both sides' ordering with `membarrier`, which interrupts no other process.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

use crate::platform::futex;
use crate::platform::thread::spawn_without_signals;
use crate::sync::{self, Lock};

/// Work is overdue after an absence this long.
const PATIENCE: Duration = Duration::from_micros(250);
/// Each look that finds nothing to do doubles the nap, so a program that waits promptly is seldom disturbed.
const SHORTEST_NAP: Duration = Duration::from_micros(100);
const LONGEST_NAP: Duration = Duration::from_millis(64);

/// The thread has not started, or sleeps until it is summoned.
const PARKED: u32 = 0;
const WATCHING: u32 = 1;
const DISMISSED: u32 = 2;

thread_local!(static IS_PROGRESS_THREAD: Cell<bool> = const { Cell::new(false) });

/// What came of a turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Moved,
    Waits,
    Finished,
}

#[derive(Default)]
struct Common {
    /// Counts up, and is odd while the program is away from unfinished work.
    absence: AtomicU32,
    is_working: AtomicBool,
    state: AtomicU32,
}

#[derive(Default)]
pub struct ProgressThread {
    common: Arc<Common>,
    thread: Lock<Option<JoinHandle<()>>>,
}

impl ProgressThread {
    /// The program leaves unfinished work. The first time, `turn` makes the function that the thread calls.
    #[inline]
    pub fn leave<F: FnMut() -> Turn + Send + 'static>(&self, turn: impl FnOnce() -> F) {
        let Common { absence, state, .. } = &*self.common;
        if self.is_caller() {
            return;
        }
        sync::admit_helper();
        absence.store(absence.load(Relaxed).wrapping_add(1) | 1, Release);
        compiler_fence(SeqCst);
        if state.load(Relaxed) == PARKED {
            self.summon(turn());
        }
    }

    /// The program makes progress itself. Returns whether it had left work.
    #[inline(always)]
    pub fn enter(&self) -> bool {
        sync::concurrent() && self.end_absence()
    }

    #[inline(never)]
    fn end_absence(&self) -> bool {
        if self.is_caller() {
            return false;
        }
        let absence = self.common.absence.load(Relaxed);
        if absence & 1 == 1 {
            self.common.absence.store(absence.wrapping_add(1), Relaxed);
        }
        compiler_fence(SeqCst);
        if !self.common.is_working.load(Acquire) {
            // SAFETY: the thread is in no turn, and begins none until the next absence.
            unsafe { sync::exclude_helper() };
        }
        absence & 1 == 1
    }

    /// A task that it polls may start another, and must not speak for the program.
    #[inline(always)]
    fn is_caller(&self) -> bool {
        // Inlined, the thread-local's address would be looked up in any case, which is a call.
        #[inline(never)]
        fn is_progress_thread() -> bool {
            IS_PROGRESS_THREAD.get()
        }
        self.common.is_working.load(Relaxed) && is_progress_thread()
    }

    #[cold]
    fn summon(&self, turn: impl FnMut() -> Turn + Send + 'static) {
        let (common, mut thread) = (self.common.clone(), self.thread.lock());
        if common.state.compare_exchange(PARKED, WATCHING, SeqCst, Relaxed).is_err() {
            return;
        }
        if thread.is_some() {
            return futex::wake_all(&common.state);
        }
        let watch = move || common.watch(turn).unwrap_or_else(|cause| log::info!("no progress thread: {cause}"));
        *thread = spawn_without_signals("tercet-progress", watch)
            .inspect_err(|cause| log::info!("no progress thread: {cause}"))
            .ok();
    }

    /// Ends the thread for good.
    pub fn dismiss(&self) {
        self.common.state.store(DISMISSED, SeqCst);
        let thread = self.thread.lock().take();
        if let Some(thread) = thread {
            futex::wake_all(&self.common.state);
            // A panic there has already been reported.
            _ = thread.join();
        }
        self.enter();
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.dismiss();
    }
}

impl Common {
    fn watch(&self, mut turn: impl FnMut() -> Turn) -> rustix::io::Result<()> {
        IS_PROGRESS_THREAD.set(true);
        membarrier(MembarrierCommand::RegisterPrivateExpedited)?;
        let (mut nap, mut seen) = (PATIENCE, 0);
        while self.nap(nap) {
            let absence = self.absence.load(Relaxed);
            let is_new = absence != std::mem::replace(&mut seen, absence);
            let turn = match absence & 1 {
                0 if !is_new => Turn::Finished,
                1 if !is_new || self.nap(PATIENCE) => self.work(absence, &mut turn)?,
                _ => Turn::Waits,
            };
            nap = if turn == Turn::Moved { SHORTEST_NAP } else { LONGEST_NAP.min(2 * nap) };
            if turn == Turn::Finished && nap == LONGEST_NAP {
                self.park(absence)?;
            }
        }
        Ok(())
    }

    /// Returns false once dismissed.
    fn nap(&self, length: Duration) -> bool {
        futex::wait(&self.state, WATCHING, Some(length));
        self.state.load(Acquire) != DISMISSED
    }

    /// Takes turns for as long as they move something and the absence lasts.
    fn work(&self, absence: u32, turn: &mut impl FnMut() -> Turn) -> rustix::io::Result<Turn> {
        let goes_on = || self.absence.load(Acquire) == absence && self.state.load(Relaxed) != DISMISSED;
        if !goes_on() {
            return Ok(Turn::Waits);
        }
        self.is_working.store(true, Relaxed);
        let first =
            membarrier(MembarrierCommand::PrivateExpedited).map(|()| if goes_on() { turn() } else { Turn::Waits });
        while first == Ok(Turn::Moved) && goes_on() && turn() == Turn::Moved {}
        self.is_working.store(false, Release);
        first
    }

    fn park(&self, absence: u32) -> rustix::io::Result<()> {
        if self.state.compare_exchange(WATCHING, PARKED, SeqCst, Relaxed).is_ok() {
            membarrier(MembarrierCommand::PrivateExpedited)?;
            if self.absence.load(Relaxed) == absence {
                futex::wait(&self.state, PARKED, None);
            }
            _ = self.state.compare_exchange(PARKED, WATCHING, SeqCst, Relaxed);
        }
        Ok(())
    }
}
