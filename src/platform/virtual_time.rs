//! The simulator's clock. Its threads run one at a time, in the order of virtual time, which passes only in sleeps.
//! On those threads the clock, futexes and yields lead here.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// With nothing but time limits running out for this long, the threads are deadlocked.
const PATIENCE: Duration = Duration::from_secs(200);
/// A poll or a wake-up takes up to this.
const STEP_NANOSECONDS: u64 = 200;

/// Unwinds a thread that is killed, or whose simulation has failed.
struct Ended;

#[derive(Default)]
struct Sleeper {
    /// Its place in the agenda.
    due: Option<Duration>,
    /// The address of the futex that it last slept on, and the value that keeps it asleep.
    futex: (usize, Option<u32>),
    alarms: BTreeSet<Duration>,
    dies_at: Option<Duration>,
    /// The deaths that it has yet to hear of, each with the time at which it may.
    deaths: Vec<(Duration, usize)>,
}

struct State {
    now: Duration,
    last_event: Duration,
    running: Option<usize>,
    has_failed: bool,
    threads: Vec<Sleeper>,
    agenda: BTreeSet<(Duration, usize)>,
    dice: fastrand::Rng,
}

impl State {
    /// Brings a sleeping thread's turn forward.
    fn advance(&mut self, thread: usize, time: Duration) {
        if let Some(due) = self.threads[thread].due.filter(|&due| time < due) {
            self.agenda.remove(&(due, thread));
            self.schedule(thread, time);
        }
    }

    fn schedule(&mut self, thread: usize, time: Duration) {
        self.threads[thread].due = Some(time);
        self.agenda.insert((time, thread));
    }

    fn step(&mut self) -> Duration {
        Duration::from_nanos(self.dice.u64(1..=STEP_NANOSECONDS))
    }
}

pub struct Clock {
    state: Mutex<State>,
    turns: Vec<Condvar>,
}

#[derive(Clone)]
pub struct Thread(Arc<Clock>, usize);

thread_local!(static CURRENT: RefCell<Option<Thread>> = const { RefCell::new(None) });

pub fn current() -> Option<Thread> {
    CURRENT.with_borrow(Clone::clone)
}

impl Clock {
    pub fn new(threads: usize, seed: u64) -> Arc<Self> {
        let (now, last_event, running, has_failed, agenda) = Default::default();
        let (sleepers, dice) = ((0..threads).map(|_| Sleeper::default()).collect(), fastrand::Rng::with_seed(seed));
        let mut state = State { now, last_event, running, has_failed, threads: sleepers, agenda, dice };
        for thread in 0..threads {
            let start = state.step();
            state.schedule(thread, start);
        }
        Arc::new(Self { state: state.into(), turns: (0..threads).map(|_| Condvar::new()).collect() })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Duration {
        self.lock().now
    }

    /// Ends the sleep that the thread is in at that time.
    pub fn set_alarm(&self, thread: usize, time: Duration) {
        let mut state = self.lock();
        state.threads[thread].alarms.insert(time);
        state.advance(thread, time);
    }

    /// Each of the others can hear of it from a few microseconds to a millisecond later.
    pub fn kill(&self, thread: usize, time: Duration) {
        self.lock().threads[thread].dies_at = Some(time);
        self.set_alarm(thread, time);
        for other in (0..self.turns.len()).filter(|&other| other != thread) {
            let mut state = self.lock();
            let heard = time + state.step() * (5000 >> state.dice.u32(..8)) + Duration::from_micros(2);
            state.threads[other].deaths.push((heard, thread));
            drop(state);
            self.set_alarm(other, heard);
        }
    }

    /// Runs `work` on each thread. Those that were killed give nothing.
    ///
    /// # Panics
    /// If one of them does, or they deadlock.
    pub fn run<T: Send>(self: &Arc<Self>, work: impl Fn(usize) -> T + Sync) -> Vec<Option<T>> {
        let live = |number| {
            CURRENT.set(Some(Thread(self.clone(), number)));
            let result =
                catch_unwind(AssertUnwindSafe(|| (drop(self.await_turn(self.lock(), number)), work(number)).1));
            let mut state = self.lock();
            state.has_failed |= result.as_ref().is_err_and(|panic| !panic.is::<Ended>());
            self.pass_on(&mut state);
            result
        };
        let results: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.turns.len()).map(|number| scope.spawn(move || live(number))).collect();
            self.pass_on(&mut self.lock());
            threads.into_iter().map(|thread| thread.join().and_then(|result| result)).collect()
        });
        let unless_ended =
            |panic: Box<dyn std::any::Any + Send>| if panic.is::<Ended>() { None } else { resume_unwind(panic) };
        results.into_iter().map(|result| result.map_or_else(unless_ended, Some)).collect()
    }

    fn pass_on(&self, state: &mut State) {
        let Some((time, next)) = state.agenda.pop_first() else { return };
        (state.now, state.running, state.threads[next].due) = (state.now.max(time), Some(next), None);
        self.turns[next].notify_one();
    }

    fn await_turn<'a>(&self, state: MutexGuard<'a, State>, own: usize) -> MutexGuard<'a, State> {
        let state = self.turns[own].wait_while(state, |state| state.running != Some(own));
        let state = state.unwrap_or_else(PoisonError::into_inner);
        if !std::thread::panicking()
            && (state.has_failed || state.threads[own].dies_at.is_some_and(|end| end <= state.now))
        {
            drop(state);
            resume_unwind(Box::new(Ended));
        }
        state
    }
}

impl Thread {
    pub fn now(&self) -> Duration {
        self.0.now()
    }

    pub fn die_in(&self, time: Duration) {
        self.0.kill(self.1, self.now() + time);
    }

    /// The threads of whose death this one hears now.
    pub fn take_deaths(&self) -> Vec<usize> {
        let mut state = self.0.lock();
        let now = state.now;
        state.threads[self.1].deaths.extract_if(.., |(heard, _)| *heard <= now).map(|(_, thread)| thread).collect()
    }

    pub fn pause(&self) {
        let step = self.0.lock().step();
        self.sleep(None, 100 * step);
    }

    /// While a futex holds its value, and until an alarm. Returns whether all of `limit` went by.
    pub fn sleep(&self, futex: Option<(&AtomicU32, u32)>, limit: Duration) -> bool {
        let (Self(clock, own), mut state) = (self, self.0.lock());
        if let Some((word, expected)) = futex {
            if word.load(Relaxed) != expected {
                return false;
            }
            state.threads[*own].futex = (std::ptr::from_ref(word).expose_provenance(), Some(expected));
        }
        let end = state.now + limit;
        let due = state.threads[*own].alarms.first().map_or(end, |&alarm| alarm.min(end));
        state.schedule(*own, due);
        clock.pass_on(&mut state);
        let mut state = clock.await_turn(state, *own);
        let now = state.now;
        let sleeper = &mut state.threads[*own];
        (sleeper.futex.1, sleeper.alarms) = (None, sleeper.alarms.split_off(&(now + Duration::from_nanos(1))));
        if now < end {
            state.last_event = now;
        }
        let is_deadlocked = now - state.last_event > PATIENCE;
        drop(state);
        assert!(!is_deadlocked || std::thread::panicking(), "the simulated job is deadlocked");
        now >= end
    }

    /// Each rank maps a futex at an address of its own, so this looks at what all sleepers wait for.
    pub fn wake_all(&self, word: &AtomicU32) {
        let mut state = self.0.lock();
        if state.threads[self.1].futex.0 == std::ptr::from_ref(word).addr() {
            return;
        }
        for thread in 0..state.threads.len() {
            let (address, Some(expected)) = state.threads[thread].futex else { continue };
            if state.threads[thread].due.is_some()
            // SAFETY: the sleeper borrows the word for as long as it is due.
                && unsafe { &*std::ptr::with_exposed_provenance::<AtomicU32>(address) }.load(Relaxed) != expected
            {
                let time = state.now + state.step();
                state.advance(thread, time);
            }
        }
    }
}
