//! Making progress, and waiting for it.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::thread::gettid;

use super::Endpoint;
use super::reader::Reception;
use crate::group::Peer;
use crate::platform::{census, clock};
use crate::progress::{Activity, Idleness, Pace, pace, poll_once};

/// Nothing rings when a process of another job dies. A sleep this long is also reported as a stall.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);
/// Nothing rings when the last other rank falls asleep, which flow control wants to know.
const SLEEP_WHILE_THROTTLING: Duration = Duration::from_millis(5);
/// Longer than a sender's store takes to be seen, if it missed the doorbell being armed for want of a fence.
const FIRST_SLEEP: Duration = Duration::from_micros(500);
/// A program that polls in vain offers its core this often, and more often where ranks are oversubscribed.
const IDLE_POLLS_PER_YIELD: u32 = 1024;
const IDLE_POLLS_PER_OVERSUBSCRIBED_YIELD: u32 = 4;

impl Endpoint {
    #[inline(always)]
    pub(super) fn has_background_work(&self) -> bool {
        self.outbox().has_backlog() || !self.tasks.is_empty()
    }

    #[inline(always)]
    fn turn(&self) -> Activity {
        self.turn_of(false)
    }

    #[inline(never)]
    fn turn_of(&self, is_test: bool) -> Activity {
        self.end_turn(self.inbox.poll_rings(is_test))
    }

    /// All of a turn but the look at the rings, which has come to `activity`.
    #[inline(always)]
    fn end_turn(&self, mut activity: Activity) -> Activity {
        if self.has_background_work() || !self.services.is_empty() || self.transports().running_network().is_some() {
            activity = activity.max(self.background_turn());
        }
        if activity == Activity::Moved {
            self.transports().wake_threads();
        }
        activity
    }

    #[inline(never)]
    fn background_turn(&self) -> Activity {
        let mut activity = self.poll_network();
        if self.outbox().has_backlog() {
            activity = activity.max(self.outbox().flush_backlog());
        }
        if !self.tasks.is_empty() {
            activity = activity.max(self.tasks.poll());
        }
        if self.services.is_empty() { activity } else { activity.max(self.services.poll()) }
    }

    #[inline(always)]
    fn poll_network(&self) -> Activity {
        self.transports().running_network().map_or(Activity::Idle, |network| self.inbox.poll_network(network))
    }

    /// Acts on what has come, and runs no task.
    #[cold]
    pub(super) fn read_packets(&self) {
        if self.inbox.poll_rings(false).max(self.poll_network()) == Activity::Moved {
            self.transports().wake_threads();
        }
    }

    /// One turn, without waiting. Returns whether anything moved.
    #[inline]
    pub fn progress(&self) -> bool {
        self.turn() == Activity::Moved
    }

    /// For calls such as MPI_Test: tries `ready`, after a turn if need be.
    #[inline]
    pub fn poll<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        let _presence = self.presence();
        let found = ready().or_else(|| if self.progress() || crate::sync::concurrent() { ready() } else { None });
        if found.is_none() {
            self.note_idle_poll();
        }
        found
    }

    /// The same for a caller that is present and has just looked. True if it need not look again.
    #[inline]
    pub fn polls_in_vain(&self) -> bool {
        self.is_in_vain(self.turn_of(!crate::sync::is_threaded()))
    }

    /// The same for one that has also found the rings quiet.
    #[inline(always)]
    pub(super) fn polls_the_rest_in_vain(&self) -> bool {
        self.is_in_vain(self.end_turn(Activity::Idle))
    }

    #[inline(always)]
    fn is_in_vain(&self, activity: Activity) -> bool {
        let is_in_vain = activity != Activity::Moved && !self.peers().has_failures();
        if is_in_vain {
            self.note_idle_poll();
        }
        is_in_vain
    }

    #[inline(never)]
    fn note_idle_poll(&self) {
        self.transports().control().note_polling();
        let polls = self.waits.idle_polls.load(Relaxed).wrapping_add(1);
        self.waits.idle_polls.store(polls, Relaxed);
        let is_due = polls.is_multiple_of(if self.oversubscribed() {
            IDLE_POLLS_PER_OVERSUBSCRIBED_YIELD
        } else {
            IDLE_POLLS_PER_YIELD
        });
        if is_due {
            self.transports().events.add(1);
            pace::yield_now(self.transports().segment.cores());
        }
        let is_throttled = self.outbox().has_backlog() || self.matcher().is_throttling();
        if (is_throttled || (is_due && self.matcher().trouble.has_begun()))
            && let (now, Some(mut last)) = (clock::now(), self.waits.last_review.try_lock())
            && now >= *last + SLEEP_WHILE_THROTTLING
        {
            *last = now;
            self.review(if self.has_busy_thread() { Idleness::Busy } else { Idleness::Polling }, None);
        }
    }

    #[cold]
    fn note_awake(&self) {
        let own = gettid();
        self.waits.sleepers.lock().retain(|&id| id != own);
        self.transports().control().set_stuck(false);
    }

    fn has_busy_thread(&self) -> bool {
        let sleepers = || self.waits.sleepers.lock().clone();
        crate::sync::is_threaded() && census::has_busy_thread(&sleepers())
    }

    /// Looks whether a failure or flow control keeps a wait from ending. Returns how long to sleep before the next look.
    #[cold]
    fn review(&self, own: Idleness, awaited: Option<Peer>) -> Duration {
        let may_become_surer = self.outbox().report_blocked(awaited, own) && own == Idleness::Busy;
        let Reception { throttle, recovery, .. } = &mut self.inbox.readers.lock().reception;
        let is_troubled = self.matcher().trouble.has_begun() && recovery.review(self.matcher());
        let others = || self.transports().idleness_of_others();
        let now = clock::now();
        let own = if crate::sync::is_threaded() { throttle.flow.confirm_threads(now, own) } else { own };
        if throttle.flow.relent(now, own, awaited, others) {
            throttle.serve(self.matcher());
            self.transports().wake_threads();
            return Duration::ZERO;
        }
        if is_troubled || may_become_surer || throttle.flow.has_blocked_sender() {
            SLEEP_WHILE_THROTTLING
        } else {
            LONGEST_SLEEP
        }
    }

    /// Makes progress until `ready` gives a value. Whoever makes it so from outside must wake this process.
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
        let _presence = self.presence();
        let mut pace = Pace::new(self.oversubscribed());
        let mut armed = None;
        loop {
            if let Some(value) = ready() {
                self.transports().control().set_waiting(false);
                if pace.has_slept {
                    self.note_awake();
                }
                if armed.is_some() {
                    self.transports().control().disarm();
                }
                return value;
            }
            self.step(&mut pace, &mut armed, awaited, longest);
        }
    }

    /// Sleeps only if the doorbell was armed, and then a turn and the caller's look both found nothing.
    #[inline(never)]
    fn step(&self, pace: &mut Pace, armed: &mut Option<u32>, awaited: Option<Peer>, longest: Duration) {
        self.transports().control().set_waiting(true);
        if let Some(value) = armed.take() {
            if crate::sync::is_threaded() && !std::mem::replace(&mut pace.has_slept, true) {
                self.waits.sleepers.lock().push(gettid());
            }
            pace.has_slept_through = self.sleep(value, awaited, longest, pace.has_slept_through);
        } else {
            match self.turn() {
                Activity::Moved => return pace.restart(),
                _ if pace.idle(self.transports().segment.cores()) => return,
                _ => {}
            }
        }
        let value = self.transports().control().arm();
        match self.turn() {
            Activity::Idle => *armed = Some(value),
            Activity::Contended => std::thread::yield_now(),
            Activity::Moved => pace.restart(),
        }
    }

    /// Returns whether nothing woke it. Only after such a sleep is it worth looking at the other threads.
    #[cold]
    fn sleep(&self, armed: u32, awaited: Option<Peer>, longest: Duration, has_slept_through: bool) -> bool {
        let longest = if has_slept_through || self.oversubscribed() { longest } else { longest.min(FIRST_SLEEP) };
        let is_busy = if has_slept_through { self.has_busy_thread() } else { crate::sync::is_threaded() };
        self.transports().control().set_stuck(!is_busy);
        let limit = longest.min(self.review(if is_busy { Idleness::Busy } else { Idleness::Stuck }, awaited));
        self.transports().running_network().inspect(|network| network.hand_over());
        let timed_out = self.transports().control().sleep(armed, limit);
        self.transports().events.add(1);
        if !self.transports().control().is_asleep() {
            self.transports().control().set_stuck(false);
        } else if timed_out && limit == LONGEST_SLEEP {
            self.inbox.forget_exited();
            self.waits.stall_listener.get().inspect(|listener| listener(armed));
        }
        timed_out
    }

    #[inline]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.wait_until(|| poll_once(future.as_mut()))
    }
}
