//! Work that goes on inside any MPI call, and how a wait paces itself.

mod completion;
mod pace;
mod tasks;

use std::task::{Context, Poll, Waker};

pub use completion::{Completion, Outcome, Source, Status};
pub use pace::Pace;
pub use tasks::{Task, Tasks};

/// What one turn of progress found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    /// Another thread had the work in hand, so it is not safe to sleep.
    Contended,
    Moved,
}

/// How sure it is that a process will do nothing until another acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Idleness {
    /// It computes, or one of its threads does.
    Busy,
    /// It tests in vain, and may or may not give up.
    Polling,
    /// It sleeps in a wait.
    Stuck,
}

impl From<u64> for Idleness {
    fn from(word: u64) -> Self {
        [Self::Busy, Self::Polling, Self::Stuck][word.min(2) as usize]
    }
}

/// Something that other processes hand work to while this one is inside MPI.
pub trait Service: std::any::Any + Send + Sync {
    /// Called on every turn of progress; returns whether it did anything.
    fn poll(&self) -> bool;
}

/// Futures need no wakers: every turn of progress polls them all.
#[inline(always)]
pub fn poll_once<F: Future + ?Sized>(future: std::pin::Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Waits, within a future, until `ready` gives a value.
pub fn until<T>(mut ready: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    std::future::poll_fn(move |_| ready().map_or(Poll::Pending, Poll::Ready))
}
