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
    #[inline(always)]
    pub fn completion(&self) -> &Shared<Completion> {
        &self.0
    }

    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.0.outcome()
    }
}

/// A future with any result. An `async` block around one would keep two copies of it.
trait Work: Send {
    /// Returns whether it has ended.
    fn advance(self: Pin<&mut Self>, completion: &Completion) -> bool;
}

impl<F: Future<Output: Into<Outcome>> + Send> Work for F {
    fn advance(self: Pin<&mut Self>, completion: &Completion) -> bool {
        poll_once(self).map(|result| completion.finish(result.into())).is_some()
    }
}

struct Running {
    work: Pin<Box<dyn Work>>,
    completion: Shared<Completion>,
    /// It runs none of the program's code, so the progress thread may poll it.
    overlaps: bool,
}

#[derive(Default)]
pub struct Tasks {
    count: Counter,
    overlapping: Counter,
    waiting: Lock<Vec<Running>>,
}

impl Tasks {
    /// Runs `future` as far as it goes at once, and leaves the rest to [`Tasks::poll`].
    #[inline(always)]
    pub fn spawn(&self, overlaps: bool, future: impl Future<Output: Into<Outcome>> + Send + 'static) -> Task {
        self.adopt(overlaps, Box::pin(future))
    }

    fn adopt(&self, overlaps: bool, mut work: Pin<Box<dyn Work>>) -> Task {
        let completion = Shared::new_with(Completion::default);
        if !work.as_mut().advance(&completion) {
            self.count.add(1);
            self.overlapping.add(overlaps.into());
            self.waiting.lock().push(Running { work, completion: completion.clone(), overlaps });
        }
        Task(completion)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.count.get() as usize
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn has_overlapping(&self) -> bool {
        self.overlapping.get() != 0
    }

    pub fn poll(&self) -> Activity {
        self.poll_if(|_| true)
    }

    pub fn poll_overlapping(&self) -> Activity {
        self.poll_if(|running| running.overlaps)
    }

    /// No lock is held meanwhile: a task may run a user's function, and that may call MPI.
    #[inline(always)]
    fn poll_if(&self, is_meant: impl Fn(&Running) -> bool) -> Activity {
        let mut taken = std::mem::take(&mut *self.waiting.lock());
        let before = taken.len();
        let others_are_out = before < self.len();
        taken.retain_mut(|running| {
            let has_ended = is_meant(running) && running.work.as_mut().advance(&running.completion);
            if has_ended && running.overlaps {
                self.overlapping.subtract(1);
            }
            !has_ended
        });
        let finished = before - taken.len();
        // Even an empty list goes back, which spares the next task an allocation.
        let mut waiting = self.waiting.lock();
        if !waiting.is_empty() {
            taken.append(&mut waiting);
        }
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
        self.overlapping.subtract(taken.iter().filter(|running| running.overlaps).count() as u64);
    }
}
