//! Ending a job: a moment for last words, then a signal that can be handled, then SIGKILL.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use tercet::config;
use tercet::platform::signals::{self, Signal};

use super::state::{Ending, Reason, Step, Supervisor};
use crate::failure::Failure;
use crate::remote::frame::Frame;

/// How long to wait for output from processes that outlive their ranks, such as a `tee`.
pub const LINGER: Duration = Duration::from_secs(1);
/// Ranks often fail together, and the one that explains why may not be the first.
pub const LAST_WORDS: Duration = Duration::from_millis(100);

impl Ending {
    pub fn next_step(&self) -> Option<Instant> {
        match self.step {
            Step::Terminate(time) | Step::Kill(time) => Some(time),
            Step::Done => None,
        }
    }

    fn signal(&self) -> Option<i32> {
        if let Reason::Signal(signal) = &self.reason { Some(signal.number) } else { None }
    }

    pub fn admits_ranks(&self) -> bool {
        matches!(self.reason, Reason::Fault)
    }
}

impl Supervisor {
    pub(super) fn fail(&mut self, failure: Failure) {
        self.end(Reason::Failure(failure));
    }

    pub(super) fn end(&mut self, reason: Reason) {
        let now = Instant::now();
        match (&mut self.ending, reason) {
            (None, reason) => {
                let delay = if matches!(reason, Reason::Fault) { LAST_WORDS } else { Duration::ZERO };
                self.ending = Some(Ending { reason, step: Step::Terminate(now + delay) });
            }
            (Some(Ending { step: step @ Step::Kill(_), .. }), Reason::Signal(signal)) if signal.from_keyboard => {
                *step = Step::Kill(now);
            }
            _ => {}
        }
    }

    pub(super) fn end_isolated_worlds(&mut self) {
        for (procs, (status, message)) in std::mem::take(&mut self.table.isolated) {
            self.output.say(&format!("{message}; that job had disconnected, so the others go on"));
            self.isolated_status.get_or_insert(status);
            self.kill(procs);
        }
    }

    pub(super) fn kill(&self, procs: Range<usize>) {
        self.node.kill(procs.clone(), |proc| self.table.procs[proc].member);
        let hosts: BTreeSet<usize> = procs.clone().filter_map(|proc| self.table.procs[proc].host).collect();
        hosts.into_iter().for_each(|host| self.tell_proxy(host, &Frame::Kill(procs.clone())));
    }

    /// The exit status and what to say.
    fn verdict(&self) -> Option<(u8, String)> {
        match self.ending.as_ref().map(|ending| &ending.reason) {
            None | Some(Reason::Fault) => self.table.verdict(),
            Some(Reason::Failure(failure)) => Some((failure.status, failure.message.clone())),
            Some(Reason::Signal(signal)) => {
                Some((128 + signal.number as u8, format!("the job was ended by {}", signals::describe(signal.number))))
            }
        }
    }

    /// Every process of the job. One that spawned it is left alone once it is done with MPI.
    fn signal_all(&self, signal: &Signal) {
        self.tell_proxies(&Frame::Signal { number: signal.number, ranks_only: false });
        if !signal.from_keyboard {
            self.node.signal_all(signal.number);
            let spawner = self.table.procs.first().filter(|proc| self.node.guests > 0 && proc.active);
            spawner.and_then(|proc| proc.member).inspect(|&pid| signals::send(pid, signal.number));
        }
    }

    pub(super) fn step_towards_end(&mut self, now: Instant) {
        let is_due = |ending: &&Ending| ending.next_step().is_some_and(|time| now >= time);
        let Some(Ending { reason, step }) = self.ending.as_ref().filter(is_due) else { return };
        let (signal, step) = match (step, reason) {
            (Step::Kill(_), _) => (Signal { number: libc::SIGKILL, from_keyboard: false }, Step::Done),
            (_, reason) => {
                let signal = match reason {
                    Reason::Signal(signal) => *signal,
                    _ => Signal { number: libc::SIGTERM, from_keyboard: false },
                };
                (signal, Step::Kill(now + Duration::from_secs(config::KILL_SECONDS.get().min(1 << 30))))
            }
        };
        // The verdict is fixed before these signals give the culprit's wrapper a status of their own.
        if step != Step::Done && matches!(reason, Reason::Fault) {
            let (status, message) = self.verdict().unwrap_or_default();
            self.ending = Some(Ending { reason: Reason::Failure(Failure { status, message }), step });
        }
        self.ending.iter_mut().for_each(|ending| ending.step = step);
        self.signal_all(&signal);
        self.abandon_proxies(false);
        if step == Step::Done {
            // Nothing survives SIGKILL, so neither forked children nor a silent host are waited for.
            self.connections.open.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.hang_up(id));
            self.table.procs.iter_mut().filter(|proc| proc.host.is_some()).for_each(|proc| proc.child = None);
        }
    }

    /// Proxies send the last of their ranks' output and exit.
    fn dismiss_proxies(&mut self) {
        self.tell_proxies(&Frame::Finish { went_well: self.ending.is_none() });
        let mut give_up = None;
        while !self.logins.is_empty() && give_up.is_none_or(|time| Instant::now() < time) {
            give_up = self.ending.as_ref().map(|_| give_up.unwrap_or_else(|| Instant::now() + 2 * LINGER));
            self.serve(give_up);
        }
        self.abandon_proxies(true);
    }

    /// After the last rank: clears up, says what went wrong, and returns the exit status.
    pub(super) fn finish(mut self) -> u8 {
        self.node.close(self.ending.is_none());
        self.dismiss_proxies();
        self.output.close();
        let verdict = self.verdict();
        verdict.iter().for_each(|(_, message)| self.output.say(message));
        self.diagnoses.last_words(&self.table).iter().for_each(|line| self.output.say(line));

        // A stalled reader is waited for, but not once somebody wants mpiexec to end.
        let mut give_up = None;

        let interruption = self.ending.take().and_then(|ending| ending.signal());
        while !self.output.is_written() && give_up.is_none_or(|time| Instant::now() < time) {
            if interruption.is_some() || self.ending.as_ref().and_then(Ending::signal).is_some() {
                give_up.get_or_insert(Instant::now() + LINGER);
            }
            self.serve(give_up);
        }
        if let Some(cause) = self.output.failure() {
            crate::failure::complain(&format!("some output was lost: {cause}"));
        }
        // A shell stops its loop only if its child died of the Ctrl-C.
        if interruption == Some(libc::SIGINT) {
            signals::block_only(&[]);
            signals::send(std::process::id(), libc::SIGINT);
        }
        let ran_elsewhere = self.saw_other_mpi && self.table.procs.iter().any(|proc| proc.joins == 0);
        let is_incomplete = self.output.failure().is_some() || !self.output.is_written();
        verdict.map_or(self.isolated_status.unwrap_or((ran_elsewhere || is_incomplete).into()), |(status, _)| status)
    }
}
