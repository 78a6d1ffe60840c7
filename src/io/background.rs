//! The thread that carries out a file's nonblocking accesses while the program computes.
//!
//! It may not count references with `sync`, so whatever has them goes back to a thread of the program to be dropped.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;

use super::driver::Storage;
use super::independent;
use super::options::Direction;
use super::view::Region;
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use crate::platform::thread::spawn_without_signals;
use crate::transport::ControlBlock;

struct Job {
    direction: Direction,
    region: Region,
    data: Buffer,
    outcome: OnceLock<Result<usize>>,
}

#[derive(Default)]
struct Jobs {
    /// A job stays here until it is done.
    queue: VecDeque<Arc<Job>>,
    is_closing: bool,
}

struct Common {
    jobs: Mutex<Jobs>,
    changed: Condvar,
    storage: Arc<Storage>,
    /// This process's own, to wake a thread that waits for a job.
    control: ControlBlock,
}

impl Common {
    fn when(&self, ready: impl Fn(&Jobs) -> bool) -> MutexGuard<'_, Jobs> {
        let jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        self.changed.wait_while(jobs, |jobs| !ready(jobs)).unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Jobs)) {
        change(&mut self.when(|_| true));
        self.changed.notify_all();
    }

    fn work(&self) {
        let next = || self.when(|jobs| jobs.is_closing || !jobs.queue.is_empty()).queue.front().cloned();
        while let Some(job) = next() {
            let outcome = independent::transfer(&self.storage, job.direction, &job.region, &job.data, false);
            // Both references go under the lock, which a `Pending` takes before it drops its own.
            self.change(move |jobs| {
                _ = job.outcome.set(outcome);
                drop((job, jobs.queue.pop_front()));
            });
            self.control.wake();
        }
    }
}

pub(super) struct Background {
    common: Arc<Common>,
    thread: Option<JoinHandle<()>>,
}

/// An access that was handed to the thread. Dropping it waits for the end, since the thread uses the buffer.
pub(super) struct Pending(Arc<Job>, Arc<Common>);

impl Background {
    pub fn start(storage: Arc<Storage>, control: ControlBlock) -> Result<Self> {
        let common = Arc::new(Common { jobs: Mutex::default(), changed: Condvar::new(), storage, control });
        let its = common.clone();
        let thread = spawn_without_signals("tercet-file", move || its.work());
        let thread = thread.map_err(|cause| Error::from_os("start the thread for a file", &cause))?;
        Ok(Self { common, thread: Some(thread) })
    }

    pub fn submit(&self, direction: Direction, region: Region, data: Buffer) -> Pending {
        let job = Arc::new(Job { direction, region, data, outcome: OnceLock::new() });
        self.common.change(|jobs| jobs.queue.push_back(job.clone()));
        Pending(job, self.common.clone())
    }

    pub fn wait_until_idle(&self) {
        drop(self.common.when(|jobs| jobs.queue.is_empty()));
    }
}

/// The thread first finishes what it was given.
impl Drop for Background {
    fn drop(&mut self) {
        self.common.change(|jobs| jobs.is_closing = true);
        // A panic there has already been reported.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Pending {
    /// How many bytes came before the end of the file, once it is done.
    pub fn outcome(&self) -> Option<Result<usize>> {
        self.0.outcome.get().cloned()
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        drop(self.1.when(|_| self.0.outcome.get().is_some()));
    }
}
