//! The thread that keeps the network going while the program computes or sleeps, and notices lost ranks.
//!
//! While the program makes calls, the progress thread only looks in now and then, so that messages do not wake it.
//! Otherwise it sleeps on the transport's descriptor, and rings the program's doorbell when there is news.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::worker::{self, Directory, Worker};
use crate::boot::Job;
use crate::config;
use crate::peers::Failure;
use crate::platform::poll::PollSet;
use crate::platform::thread::spawn_without_signals;
use crate::sync::AtomicLock;
use crate::transport::interface::Wait;

const TICK: Duration = Duration::from_millis(1);
/// It sleeps an eighth of the time for which it has had nothing to do, from one tick up to this.
const LONGEST_NAP: Duration = Duration::from_millis(32);
/// While a window is open to others and the program does not poll, a request may be waiting that long.
const LONGEST_NAP_WHILE_SERVING: Duration = Duration::from_millis(4);
/// A program that makes fewer calls than this in a tick may be computing.
const CALLS_WHILE_POLLING: u128 = 16;
const SECOND: Duration = Duration::from_secs(1);
/// The launcher knows better why a rank has gone, so it is given this long to say so.
const GRACE_SECONDS: u32 = 2;
/// A launcher that has ended neither side of a broken connection by then has not started the other job.
const ARBITRATION: Duration = Duration::from_secs(10);

pub struct ProgressThread {
    thread: JoinHandle<()>,
    summons: UnixStream,
    is_handed_over: Arc<AtomicBool>,
}

impl ProgressThread {
    pub fn start(worker: Arc<AtomicLock<Worker>>, directory: Arc<Mutex<Directory>>, job: Arc<Job>) -> io::Result<Self> {
        let (summons, heard) = UnixStream::pair()?;
        summons.set_nonblocking(true)?;
        let is_handed_over = Arc::new(AtomicBool::new(false));
        let mut rounds = Rounds {
            worker,
            directory,
            search: None,
            job,
            summons: heard,
            is_handed_over: is_handed_over.clone(),
            visits: 0,
            idle_since: Instant::now(),
            nap: TICK,
            second: Instant::now(),
            seconds_at_fault: 0,
            disputed: Vec::new(),
        };
        let thread = spawn_without_signals("tercet-network", move || while rounds.round() {})?;
        Ok(Self { thread, summons, is_handed_over })
    }

    /// Ends its sleep.
    pub fn summon(&self) {
        // A full socket wakes it just as well.
        _ = (&self.summons).write(&[0]);
    }

    /// The program is going to sleep.
    pub fn hand_over(&self) {
        self.is_handed_over.store(true, SeqCst);
        self.summon();
    }

    pub fn dismiss(self) {
        _ = self.summons.shutdown(std::net::Shutdown::Write);
        // A panic there has already been reported.
        _ = self.thread.join();
    }
}

struct Rounds {
    worker: Arc<AtomicLock<Worker>>,
    directory: Arc<Mutex<Directory>>,
    /// While addresses are sought: since when, and when to ask again.
    search: Option<(Instant, Instant)>,
    job: Arc<Job>,
    summons: UnixStream,
    is_handed_over: Arc<AtomicBool>,
    /// The worker's count when the progress thread last looked.
    visits: u64,
    idle_since: Instant,
    nap: Duration,
    second: Instant,
    seconds_at_fault: u32,
    /// Processes of other jobs that were reported to the launcher, and when.
    disputed: Vec<(Instant, Failure)>,
}

impl Rounds {
    /// Works, then sleeps. Returns false once dismissed.
    fn round(&mut self) -> bool {
        let mut watch = PollSet::default();
        watch.readable(&self.summons, true);
        self.look_up();
        let mut limit = self.work(&mut watch);
        if let Some((_, next)) = self.search {
            limit = limit.min(next.saturating_duration_since(Instant::now()));
        }
        let is_summoned = watch.wait(Some(limit)).any(|is_summons| is_summons);
        !is_summoned || !matches!((&self.summons).read(&mut [0; 64]), Ok(0))
    }

    /// The longer a rank stays between two sessions, the less often it asks.
    fn look_up(&mut self) {
        if let Some((began, next)) = self.search.as_mut().filter(|(_, next)| *next <= Instant::now()) {
            _ = self.directory.try_lock().map(|directory| worker::look_up_sought(&self.worker, &directory));
            *next = Instant::now() + (began.elapsed() / 4).clamp(TICK, SECOND);
        }
    }

    /// Returns how long to sleep.
    fn work(&mut self, watch: &mut PollSet<bool>) -> Duration {
        let is_handed_over = self.is_handed_over.swap(false, SeqCst);
        // However long the process was stopped, that counts as one second.
        let is_new_second = self.second.elapsed() >= SECOND;
        let mut worker = match self.worker.try_lock() {
            Some(worker) => worker,
            None if !is_handed_over && !is_new_second => return self.nap,
            None => self.worker.lock(),
        };
        if is_new_second {
            self.second = Instant::now();
            worker.connections.pass_second(config::LINK_TIMEOUT.get());
            if self.job.is_fault_tolerant() {
                for failure in std::mem::take(&mut worker.connections.failures) {
                    self.job.report_unreachable(failure.address.job, failure.address.rank, &failure.cause);
                    self.disputed.extend((failure.address.job != self.job.id()).then_some((self.second, failure)));
                }
                for (_, failure) in self.disputed.extract_if(.., |(since, _)| since.elapsed() > ARBITRATION) {
                    worker.connections.confirm(failure);
                }
            }
            // Otherwise the loss of a rank ends its job; other jobs go on.
            let own = worker.connections.failures.iter().find(|failure| failure.address.job == self.job.id());
            if let (Some(failure), Some(_)) = (own, worker.connections.node.first()) {
                self.seconds_at_fault += 1;
                if self.seconds_at_fault > GRACE_SECONDS {
                    self.job.abort(1, &failure.cause);
                }
            }
        }
        let calls = worker.visits - std::mem::replace(&mut self.visits, worker.visits);
        let (is_needed, moved) = (calls == 0 || is_handed_over, worker.turn());
        let is_polling = u128::from(calls) >= CALLS_WHILE_POLLING * self.nap.as_millis();
        // Packets that merely arrive are no work: the program reads them when it comes back.
        let has_work = std::mem::take(&mut worker.connections.has_served)
            || !worker.connections.get_targets.is_empty()
            || !worker.transport.is_idle();
        if std::mem::take(&mut worker.is_wanted) || (has_work && !is_polling) {
            self.idle_since = Instant::now();
        }
        let is_serving = worker.connections.handler.is_some() && !is_polling && !is_needed;
        self.nap = (self.idle_since.elapsed() / 8)
            .clamp(TICK, if is_serving { LONGEST_NAP_WHILE_SERVING } else { LONGEST_NAP });
        worker.is_dozing = self.nap > TICK;
        if let (true, Some(control)) = (worker.connections.is_stirred, worker.connections.node.first()) {
            control.wake();
        }
        let is_seeking = !worker.connections.sought.is_empty();
        self.search = is_seeking.then(|| self.search.unwrap_or_else(|| (Instant::now(), Instant::now())));
        worker.is_kept = false;
        if !is_needed {
            return self.nap;
        }
        let descriptor = match if moved { Wait::Busy } else { worker.transport.arm() } {
            Wait::Busy => return Duration::ZERO,
            Wait::Descriptor(descriptor) => descriptor.as_raw_fd(),
            Wait::Blind => {
                worker.is_kept = worker.is_dozing;
                return self.nap;
            }
        };
        // SAFETY: the transport keeps it open, and outlives the progress thread.
        watch.readable(unsafe { BorrowedFd::borrow_raw(descriptor) }, false);
        worker.is_kept = true;
        SECOND.saturating_sub(self.second.elapsed())
    }
}
