//! Operations that go on while the program computes.

use std::sync::atomic::Ordering::Relaxed;

use super::endpoint::Endpoint;
use super::{Outcome, Task, Transfer};
use crate::progress::{Activity, Sequence, Turn};
use crate::transport::LARGEST_EAGER_CELL;

/// While it lasts, the program makes progress itself.
pub struct Presence<'a>(Option<&'a Endpoint>);

impl Drop for Presence<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(endpoint) = self.0 {
            endpoint.leave_unfinished();
        }
    }
}

/// The same for a call that starts operations, and leaves them only at its end. Until then locks stay cheap: a locked
/// instruction would wait for the lines that the operations have just written.
pub struct Starting<'a>(&'a Endpoint);

impl Drop for Starting<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_starting.store(false, Relaxed);
        self.0.leave_unfinished();
    }
}

struct ToEndpoint(*const Endpoint);

// SAFETY: an endpoint may be used from any thread.
unsafe impl Send for ToEndpoint {}

impl Endpoint {
    /// Starts `future`; what it cannot do at once goes on inside later MPI calls.
    pub fn spawn(&self, future: impl Future<Output: Into<Outcome>> + Send + 'static) -> Task {
        self.spawn_overlapping(false, future)
    }

    /// The same. If it `overlaps`, it also goes on in the progress thread, and must run none of the program's code.
    pub fn spawn_overlapping(
        &self, overlaps: bool, future: impl Future<Output: Into<Outcome>> + Send + 'static,
    ) -> Task {
        self.spawn_in(None, overlaps, future)
    }

    /// The same for one of a `sequence`, which may grow long without slowing a turn of progress.
    pub fn spawn_in(
        &self, sequence: Option<Sequence>, overlaps: bool, future: impl Future<Output: Into<Outcome>> + Send + 'static,
    ) -> Task {
        let _presence = self.presence();
        let task = self.tasks.spawn(overlaps, sequence, future);
        self.transports().wake_threads();
        if overlaps && !task.is_complete() {
            self.leave();
        }
        task
    }

    /// For a transfer of `bytes` that the program does not wait for now. A short one needs no more than its first packet.
    #[inline(always)]
    pub fn overlap(&self, transfer: Transfer, bytes: usize) -> Transfer {
        if bytes > LARGEST_EAGER_CELL || self.outbox().has_backlog() {
            self.leave_transfer(&transfer, bytes);
        }
        transfer
    }

    #[inline(never)]
    fn leave_transfer(&self, transfer: &Transfer, bytes: usize) {
        if transfer.is_complete() {
            return;
        }
        if bytes > LARGEST_EAGER_CELL && self.overlaps() {
            let mut left = self.left.lock();
            if left.len() == left.capacity() {
                left.retain(|transfer| !transfer.is_complete());
                let unfinished = left.len();
                left.reserve(unfinished);
            }
            left.push(transfer.0.clone());
        }
        self.leave();
    }

    #[inline(always)]
    pub fn presence(&self) -> Presence<'_> {
        Presence(self.progress_thread.enter().then_some(self))
    }

    #[inline(always)]
    pub fn starting(&self) -> Option<Starting<'_>> {
        crate::sync::is_serial().then(|| {
            self.progress_thread.enter();
            self.is_starting.store(true, Relaxed);
            Starting(self)
        })
    }

    fn has_unfinished(&self) -> bool {
        let mut left = self.left.lock();
        while left.pop_if(|transfer| transfer.is_complete()).is_some() {}
        !left.is_empty() || self.outbox().has_backlog() || self.tasks.has_overlapping()
    }

    #[inline(never)]
    fn leave_unfinished(&self) {
        if self.has_unfinished() {
            self.leave();
        }
    }

    fn leave(&self) {
        if self.overlaps() && !self.is_starting.load(Relaxed) {
            // SAFETY: the thread is dismissed before the endpoint goes.
            let turn = |endpoint: ToEndpoint| move || unsafe { &*{ &endpoint }.0 }.turn_in_absence();
            self.progress_thread.leave(|| turn(ToEndpoint(self)));
        }
    }

    fn turn_in_absence(&self) -> Turn {
        if !self.has_unfinished() {
            return Turn::Finished;
        }
        let network = self.transports().running_network().map(|network| self.inbox.poll_network(network));
        let activities = [self.inbox.poll_rings(false), self.outbox().flush_backlog(), self.tasks.poll_overlapping()];
        if !activities.into_iter().chain(network).any(|activity| activity == Activity::Moved) {
            return Turn::Waits;
        }
        self.transports().wake_threads();
        Turn::Moved
    }
}
