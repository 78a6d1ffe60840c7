//! Making progress, and waiting for it.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::thread::gettid;

use super::{Endpoint, Outcome, Transfer};
use crate::group::Peer;
use crate::platform::clock;
use crate::progress::{Activity, Idleness, Pace, poll_once};

/// Nothing rings when a process of another job dies. A sleep this long is also reported as a stall.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// Nothing rings when the last other rank falls asleep, which flow control wants to know.
const SLEEP_WHILE_HOLDING: Duration = Duration::from_millis(5);
/// A program that polls in vain offers its core this often, or every time where ranks are oversubscribed.
const IDLE_POLLS_PER_YIELD: u32 = 1024;
const IDLE_POLLS_PER_OVERSUBSCRIBED_YIELD: u32 = 4;

impl Endpoint {
    #[inline(always)]
    pub(super) fn has_background_work(&self) -> bool {
        self.backlog_length.get() != 0 || !self.tasks.is_empty()
    }

    #[inline(always)]
    fn turn(&self) -> Activity {
        let mut activity = self.inbound.try_lock().map_or(Activity::Contended, |mut inbound| inbound.poll(self));
        if self.has_background_work() || self.service_count.get() != 0 {
            activity = activity.max(self.background_turn());
        }
        if activity == Activity::Moved {
            self.wake_threads();
        }
        activity
    }

    #[inline(never)]
    fn background_turn(&self) -> Activity {
        let mut activity = self.uplink.network.get().map_or(Activity::Idle, |network| self.poll_network(network));
        if self.backlog_length.get() != 0 {
            activity = activity.max(self.flush_backlog());
        }
        if !self.tasks.is_empty() {
            activity = activity.max(self.tasks.poll());
        }
        if self.service_count.get() != 0 {
            activity = activity.max(match self.services.try_lock() {
                None => Activity::Contended,
                Some(services) if services.iter().fold(false, |moved, service| moved | service.poll()) => {
                    Activity::Moved
                }
                Some(_) => Activity::Idle,
            });
        }
        activity
    }

    /// Acts on what has come, and runs no task.
    #[cold]
    pub(super) fn read_packets(&self) {
        let local = self.inbound.try_lock().map(|mut inbound| inbound.poll(self));
        if local.max(self.uplink.network.get().map(|network| self.poll_network(network))) == Some(Activity::Moved) {
            self.wake_threads();
        }
    }

    /// One turn, without waiting. Returns whether anything moved.
    #[inline(never)]
    pub fn progress(&self) -> bool {
        self.turn() == Activity::Moved
    }

    /// For calls such as MPI_Test: tries `ready`, after a turn if need be.
    #[inline]
    pub fn poll<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready().or_else(|| if self.progress() || crate::sync::concurrent() { ready() } else { None }).or_else(|| {
            self.mailbox.door.note_polling();
            if self.backlog_length.get() != 0 || self.wanted.is_throttling() {
                self.poll_throttled();
            }
            let polls = self.idle_polls.load(Relaxed).wrapping_add(1);
            self.idle_polls.store(polls, Relaxed);
            if polls.is_multiple_of(if self.oversubscribed {
                IDLE_POLLS_PER_OVERSUBSCRIBED_YIELD
            } else {
                IDLE_POLLS_PER_YIELD
            }) {
                std::thread::yield_now();
            }
            None
        })
    }

    #[cold]
    fn poll_throttled(&self) {
        let now = clock::now();
        let Some(mut last) = self.last_review.try_lock().filter(|last| now >= **last + SLEEP_WHILE_HOLDING) else {
            return;
        };
        *last = now;
        self.resolve_throttling(if self.has_busy_thread() { Idleness::Busy } else { Idleness::Polling }, None);
    }

    #[cold]
    fn note_awake(&self) {
        let own = gettid();
        self.sleepers.lock().retain(|&id| id != own);
        self.mailbox.door.set_busy(true);
    }

    fn has_busy_thread(&self) -> bool {
        crate::sync::concurrent() && crate::platform::parked::has_busy_thread(&{ self.sleepers.lock().clone() })
    }

    /// For a wait that nothing ends at the moment. Returns how long to sleep at most before the next call.
    fn resolve_throttling(&self, own: Idleness, awaited: Option<Peer>) -> Duration {
        let everyone = || {
            let others = self
                .world()
                .iter()
                .filter(|&peer| peer != self.me())
                .filter_map(|peer| self.door_of(peer))
                .collect::<Vec<_>>();
            let local = others.iter().map(|door| door.idleness()).min().unwrap_or(Idleness::Stuck);
            if local == Idleness::Busy { local } else { local.min(self.remote_idleness(awaited)) }
        };
        let may_become_surer = self.report_blocked(awaited, own) && own == Idleness::Busy;
        let matcher = &mut self.inbound.lock().matcher;
        if matcher.flow.relent(clock::now(), own, awaited, everyone) {
            matcher.serve_throttled(self);
            return Duration::ZERO;
        }
        if may_become_surer || matcher.flow.has_blocked_sender() { SLEEP_WHILE_HOLDING } else { LONGEST_SLEEP }
    }

    /// Makes progress until `ready` gives a value. Whoever makes it so from outside must [`Endpoint::wake`] this process.
    #[inline]
    pub fn wait_until<T>(&self, ready: impl FnMut() -> Option<T>) -> T {
        self.wait_for(None, ready)
    }

    /// The same, knowing that only `awaited` can end the wait.
    #[inline(always)]
    pub fn wait_for<T>(&self, awaited: Option<Peer>, ready: impl FnMut() -> Option<T>) -> T {
        self.wait_sleeping(awaited, LONGEST_SLEEP, ready)
    }

    /// The same, for a condition that wakes nobody: it is tried at least once every `period`.
    pub fn wait_polling<T>(&self, period: Duration, ready: impl FnMut() -> Option<T>) -> T {
        self.wait_sleeping(None, period, ready)
    }

    #[inline(always)]
    fn wait_sleeping<T>(&self, awaited: Option<Peer>, longest: Duration, mut ready: impl FnMut() -> Option<T>) -> T {
        let mut pace = Pace::new(self.oversubscribed);
        let mut armed = None;
        loop {
            if let Some(value) = ready() {
                self.mailbox.door.set_waiting(false);
                if pace.has_slept {
                    self.note_awake();
                }
                if armed.is_some() {
                    self.mailbox.door.disarm();
                }
                return value;
            }
            self.step(&mut pace, &mut armed, awaited, longest);
        }
    }

    /// Sleeps only if the bell was armed, and then a turn and the caller's look both found nothing.
    #[inline(never)]
    fn step(&self, pace: &mut Pace, armed: &mut Option<u32>, awaited: Option<Peer>, longest: Duration) {
        self.mailbox.door.set_waiting(true);
        if let Some(value) = armed.take() {
            if crate::sync::concurrent() && !std::mem::replace(&mut pace.has_slept, true) {
                self.sleepers.lock().push(gettid());
            }
            pace.has_slept_through = self.sleep(value, awaited, longest, pace.has_slept_through);
        } else {
            match self.turn() {
                Activity::Moved => return pace.restart(),
                _ if pace.idle() => return,
                _ => {}
            }
        }
        let value = self.mailbox.door.arm();
        match self.turn() {
            Activity::Idle => *armed = Some(value),
            Activity::Contended => std::thread::yield_now(),
            Activity::Moved => pace.restart(),
        }
    }

    /// Returns whether nothing woke it. Only after such a sleep is it worth looking at the other threads.
    #[cold]
    fn sleep(&self, armed: u32, awaited: Option<Peer>, longest: Duration, has_slept_through: bool) -> bool {
        let is_busy = if has_slept_through { self.has_busy_thread() } else { crate::sync::concurrent() };
        self.mailbox.door.set_busy(is_busy);
        let limit =
            longest.min(self.resolve_throttling(if is_busy { Idleness::Busy } else { Idleness::Stuck }, awaited));
        self.uplink.network.get().inspect(|network| network.hand_over());
        let timed_out = self.mailbox.door.sleep(armed, limit);
        if timed_out && limit == LONGEST_SLEEP {
            self.stalls.listener.get().inspect(|listener| listener(armed));
        }
        timed_out
    }

    #[inline]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.wait_until(|| poll_once(future.as_mut()))
    }

    #[inline(always)]
    pub fn wait(&self, transfer: &Transfer) -> Outcome {
        if !transfer.is_done() {
            self.wait_until_done(transfer);
        }
        transfer.result()
    }

    #[inline(never)]
    fn wait_until_done(&self, transfer: &Transfer) {
        self.wait_for(transfer.awaited(), || transfer.is_done().then_some(()));
    }
}
