//! The event loop that runs from the first rank's start to the last one's end.

mod calls;
mod ending;
mod starting;

use std::io;
use std::process::Child;
use std::time::{Duration, Instant};

use ending::{Ending, Reason};
use once_cell::unsync::OnceCell;
use tercet::boot::install::Install;
use tercet::os::children::{self, FileLimit};
use tercet::os::cpus;
use tercet::os::poll::Watch;
use tercet::os::signals::{self, Signal, Signals};

use crate::Failure;
use crate::family::Family;
use crate::options::Options;
use crate::other_mpi::{self, Decoy};
use crate::output::{self, Output};
use crate::placement::Machine;
use crate::recipe::Preparer;
use crate::roster::Roster;
use crate::switchboard::{LineId, Switchboard};

const FATAL_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const FORWARDED_SIGNALS: [i32; 2] = [libc::SIGUSR1, libc::SIGUSR2];
/// A job that is over by now pays for neither the watchdog nor the search for another MPI.
const FIRST_PATROL: Duration = Duration::from_millis(20);
const LONGEST_PATROL_GAP: Duration = Duration::from_secs(10);
/// How long to wait for output from processes that outlive their ranks, such as a `tee`.
const LINGER: Duration = Duration::from_secs(1);

enum Event {
    Output(output::Ready),
    Call(Option<LineId>),
    Decoy,
    Signal,
}

pub struct Supervisor {
    options: Options,
    machine: Machine,
    preparer: Preparer,
    roster: Roster,
    worlds: Vec<calls::World>,
    switchboard: Switchboard,
    output: Output,
    signals: Signals,
    family: Family,
    file_limit: FileLimit,
    usable_cpus: OnceCell<u32>,
    decoy: Option<Decoy>,
    watchdog: Option<Child>,
    began: Instant,
    next_patrol: Option<Instant>,
    saw_other_mpi: bool,
    ending: Option<Ending>,
}

impl Supervisor {
    pub fn new(options: Options, machine: Machine) -> io::Result<Self> {
        let switchboard = Switchboard::new()?;
        let began = Instant::now();
        children::adopt_orphans();
        Ok(Self {
            options,
            machine,
            preparer: Preparer::new(Install::of_this_program()?),
            roster: Roster::default(),
            worlds: Vec::new(),
            family: Family::new(&switchboard.name),
            switchboard,
            output: Output::new()?,
            signals: Signals::catch(&[&FATAL_SIGNALS[..], &FORWARDED_SIGNALS].concat())?,
            file_limit: FileLimit::lift()?,
            usable_cpus: OnceCell::new(),
            decoy: Decoy::new().ok(),
            watchdog: None,
            began,
            next_patrol: Some(began + FIRST_PATROL),
            saw_other_mpi: false,
            ending: None,
        })
    }

    fn usable_cpus(&self) -> u32 {
        *self.usable_cpus.get_or_init(|| cpus::usable(self.machine.cpus.len()) as u32)
    }

    /// Returns mpiexec's exit status.
    pub fn run(mut self) -> u8 {
        let mut linger_until = None;
        loop {
            let is_running = self.roster.living() > 0;
            linger_until = (!is_running).then(|| linger_until.unwrap_or_else(|| Instant::now() + LINGER));
            if linger_until.is_some_and(|time| !self.output.has_writers() || Instant::now() >= time) {
                return self.finish();
            }
            let time_limit = self.options.timeout.filter(|_| is_running && self.ending.is_none());
            let time_limit = time_limit.map(|limit| self.began + limit);
            let step = self.ending.as_ref().and_then(Ending::next_step);
            let patrol = self.next_patrol.filter(|_| is_running);
            self.serve([time_limit, step, patrol, linger_until].into_iter().flatten().min());
            let now = Instant::now();
            if self.roster.fault.is_some() {
                self.end(Reason::Fault);
            } else if time_limit.is_some_and(|limit| now >= limit) {
                let seconds = self.options.timeout.unwrap_or_default().as_secs_f64();
                self.fail(Failure { status: 124, message: format!("the job reached its time limit of {seconds} s") });
            }
            self.step_towards_end(now);
            if self.next_patrol.is_some_and(|time| now >= time) && self.roster.living() > 0 {
                self.patrol(now);
            }
        }
    }

    /// Waits for events, at most until `deadline`, and handles them.
    fn serve(&mut self, deadline: Option<Instant>) {
        let mut watch = Watch::default();
        self.output.watch(&mut watch, Event::Output);
        // A Ctrl-C has to be seen before the hang-ups that it causes.
        watch.readable(&self.signals, Event::Signal);
        self.switchboard.watch(&mut watch, self.ending.as_ref().is_none_or(Ending::admits_ranks), Event::Call);
        if let Some(decoy) = self.decoy.as_ref().filter(|_| self.ending.is_none()) {
            watch.readable(&decoy.ours, Event::Decoy);
        }
        let deadline = deadline.into_iter().chain(self.output.deadline()).min();
        for event in watch.wait(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))) {
            match event {
                Event::Output(ready) => self.output.serve(ready),
                Event::Call(None) => self.accept(),
                Event::Call(Some(line)) => self.listen(line),
                Event::Decoy => self.fail(Failure { status: 1, message: other_mpi::CALLED_FOR_HYDRA.into() }),
                Event::Signal => {
                    while let Some(signal) = self.signals.take() {
                        self.on_signal(signal);
                    }
                }
            }
        }
        self.output.advance();
    }

    fn on_signal(&mut self, signal: Signal) {
        if signal.number == libc::SIGCHLD {
            while let Some((pid, status)) = children::reap() {
                self.watchdog.take_if(|watchdog| watchdog.id() == pid);
                if let Some(seat) = self.roster.seats.iter().position(|seat| seat.child == Some(pid)) {
                    self.hear_last_words(seat);
                    self.roster.child_ended(seat, status);
                }
            }
        } else if FATAL_SIGNALS.contains(&signal.number) {
            self.end(Reason::Signal(signal));
        } else {
            let ranks =
                self.roster.seats.iter().filter_map(|seat| seat.child.map(|child| seat.member.unwrap_or(child)));
            ranks.for_each(|pid| signals::send(pid, signal.number));
        }
    }

    fn ensure_watchdog(&mut self) {
        if self.watchdog.is_none() {
            self.watchdog = self.family.start_watchdog().ok();
        }
    }

    /// Looks for another MPI, ever more rarely, for as long as some rank has not joined.
    fn patrol(&mut self, now: Instant) {
        self.ensure_watchdog();
        self.next_patrol = None;
        if self.ending.is_none() && !self.saw_other_mpi && self.roster.seats.iter().any(|seat| seat.joins == 0) {
            match self.family.members().into_iter().find_map(other_mpi::inspect) {
                Some(warning) => {
                    self.saw_other_mpi = true;
                    self.output.say(&warning);
                }
                None => {
                    self.next_patrol =
                        Some(Instant::now() + ((now - self.began) / 2).clamp(FIRST_PATROL, LONGEST_PATROL_GAP))
                }
            }
        }
    }
}
