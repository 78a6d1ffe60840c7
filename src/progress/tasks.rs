//! Futures that run in the background: nonblocking collectives and their like.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::{Activity, Completion, Outcome};
use crate::sync::{Counter, Lock, Shared};

/// Futures need no wakers: every turn of progress polls them all.
#[inline(always)]
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Waits, within a future, until `ready` gives a value.
pub fn until<T>(mut ready: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    std::future::poll_fn(move |_| ready().map_or(Poll::Pending, Poll::Ready))
}

/// The end of a background future. Dropping it leaves the future running.
#[derive(Clone)]
pub struct Task(Shared<Completion>);

impl Task {
    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.0.outcome()
    }
}

type Running = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Default)]
pub struct Tasks {
    count: Counter,
    waiting: Lock<Vec<Running>>,
}

impl Tasks {
    /// Runs `future` as far as it goes at once, and leaves the rest to [`Tasks::poll`].
    pub fn spawn(&self, future: impl Future<Output: Into<Outcome>> + Send + 'static) -> Task {
        let task = Task(Shared::default());
        let completion = task.0.clone();
        self.adopt(Box::pin(async move { completion.finish(future.await.into()) }));
        task
    }

    fn adopt(&self, mut running: Running) {
        if poll_once(running.as_mut()).is_none() {
            self.count.add(1);
            self.waiting.lock().push(running);
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.count.get() as usize
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// No lock is held meanwhile: a task may run a user's function, and that may call MPI.
    pub fn poll(&self) -> Activity {
        let mut taken = std::mem::take(&mut *self.waiting.lock());
        let before = taken.len();
        let others_are_out = before < self.len();
        taken.retain_mut(|running| poll_once(running.as_mut()).is_none());
        let finished = before - taken.len();
        // Even an empty list goes back, which spares the next task an allocation.
        let mut waiting = self.waiting.lock();
        taken.append(&mut waiting);
        *waiting = taken;
        drop(waiting);
        if finished > 0 {
            self.count.subtract(finished as u64);
            return Activity::Moved;
        }
        if others_are_out { Activity::Contended } else { Activity::Idle }
    }

    /// Drops every unfinished future, and with them their references to the endpoint.
    pub fn abandon(&self) {
        let taken = std::mem::take(&mut *self.waiting.lock());
        self.count.subtract(taken.len() as u64);
    }
}
