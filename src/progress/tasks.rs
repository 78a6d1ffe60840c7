//! Futures that run in the background: nonblocking collectives and their like.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use rustc_hash::FxHashMap;

use super::{Activity, Completion, Outcome};
use crate::sync::{Counter, Lock, Shared};

/// With so many tasks, further ones are kept by their [`Sequence`], and a turn polls so many pending ones of each.
const WINDOW: usize = if cfg!(test) { 2 } else { 32 };

/// Names tasks of which none waits for one that was spawned later, here or in another process: a context, and a number
/// within it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sequence(pub u64, pub u64);

/// Futures need no wakers: every turn of progress polls them again.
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
    /// How many of them are in `sequences` instead.
    queued: Counter,
    sequences: Lock<FxHashMap<Sequence, VecDeque<Running>>>,
}

impl Tasks {
    /// Runs `future` as far as it goes at once, and leaves the rest to [`Tasks::poll`].
    #[inline(always)]
    pub fn spawn(
        &self, overlaps: bool, sequence: Option<Sequence>, future: impl Future<Output: Into<Outcome>> + Send + 'static,
    ) -> Task {
        self.adopt(overlaps, sequence, Box::pin(future))
    }

    fn adopt(&self, overlaps: bool, sequence: Option<Sequence>, mut work: Pin<Box<dyn Work>>) -> Task {
        let completion = Shared::new_with(Completion::default);
        if !work.as_mut().advance(&completion) {
            let (is_crowded, running) =
                (self.count.add(1) >= WINDOW as u64, Running { work, completion: completion.clone(), overlaps });
            self.overlapping.add(overlaps.into());
            match sequence.filter(|_| is_crowded) {
                Some(sequence) => self.enqueue(sequence, running),
                None => self.waiting.lock().push(running),
            }
        }
        Task(completion)
    }

    #[cold]
    fn enqueue(&self, sequence: Sequence, running: Running) {
        self.queued.add(1);
        self.sequences.lock().entry(sequence).or_default().push_back(running);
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
        let has_ended = |running: &mut Running| {
            let has_ended = is_meant(running) && running.work.as_mut().advance(&running.completion);
            if has_ended && running.overlaps {
                self.overlapping.subtract(1);
            }
            has_ended
        };
        let (mut taken, known) = (std::mem::take(&mut *self.waiting.lock()), self.len());
        let mut before = taken.len();
        taken.retain_mut(|running| !has_ended(running));
        let mut finished = before - taken.len();
        // Even an empty list goes back, which spares the next task an allocation.
        let mut waiting = self.waiting.lock();
        if !waiting.is_empty() {
            taken.append(&mut waiting);
        }
        *waiting = taken;
        drop(waiting);
        if self.queued.get() > 0 {
            let (queued, ended) = self.poll_sequences(&has_ended);
            (before, finished) = (before + queued, finished + ended);
        }
        if finished > 0 {
            self.count.subtract(finished as u64);
            return Activity::Moved;
        }
        if before < known { Activity::Contended } else { Activity::Idle }
    }

    /// Returns how many tasks it has had in hand, and how many of them have ended.
    #[inline(never)]
    fn poll_sequences(&self, has_ended: &dyn Fn(&mut Running) -> bool) -> (usize, usize) {
        let (mut taken, mut pending, mut ended) = (std::mem::take(&mut *self.sequences.lock()), 0, 0);
        taken.retain(|_, queue| {
            let mut place = 0;
            while place < WINDOW && place < queue.len() {
                match has_ended(&mut queue[place]) {
                    true => ended += usize::from(queue.remove(place).is_some()),
                    false => place += 1,
                }
            }
            pending += queue.len();
            !queue.is_empty()
        });
        self.queued.subtract(ended as u64);
        if pending > 0 {
            let mut sequences = self.sequences.lock();
            for (sequence, mut later) in std::mem::replace(&mut *sequences, taken) {
                sequences.entry(sequence).or_default().append(&mut later);
            }
        }
        (pending + ended, ended)
    }

    /// Drops every unfinished future, and with them their references to the endpoint.
    pub fn abandon(&self) {
        let (mut taken, sequences) =
            (std::mem::take(&mut *self.waiting.lock()), std::mem::take(&mut *self.sequences.lock()));
        self.queued.subtract(sequences.values().map(VecDeque::len).sum::<usize>() as u64);
        taken.extend(sequences.into_values().flatten());
        self.count.subtract(taken.len() as u64);
        self.overlapping.subtract(taken.iter().filter(|running| running.overlaps).count() as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::progress::Status;

    #[test]
    fn a_sequence_takes_polls_in_proportion_to_its_length() {
        const LENGTH: u64 = 1000;
        let (tasks, polls, allowed) = (Tasks::default(), Shared::new(Counter::new(0)), Shared::new(Counter::new(0)));
        let spawn = |number: u64| {
            let (polls, allowed) = (polls.clone(), allowed.clone());
            let wait = until(move || (polls.add(1), (number / 2 < allowed.get()).then_some(Status::EMPTY)).1);
            tasks.spawn(false, Some(Sequence(0, number % 2)), wait)
        };
        let all = Vec::from_iter((0..2 * LENGTH).map(spawn));
        assert_eq!(tasks.poll(), Activity::Idle);
        for pair in all.chunks(2) {
            assert!(!pair.iter().any(Task::is_complete));
            allowed.add(1);
            assert!(tasks.poll() == Activity::Moved && pair.iter().all(Task::is_complete));
        }
        assert!(tasks.is_empty() && polls.get() <= 2 * LENGTH * (WINDOW as u64 + 3), "{} polls", polls.get());
    }
}
