//! The event loop that runs from the first rank's start to the last one's end.

mod agents;
mod calls;
mod ending;
mod reports;
mod starting;

use std::io;
use std::time::{Duration, Instant};

use ending::{Ending, Reason};
use tercet::platform::poll::Watch;
use tercet::platform::signals::{Signal, Signals};

use crate::node::Node;
use crate::options::Options;
use crate::other_mpi;
use crate::output::{self, Output};
use crate::remote::parcel::Parcel;
use crate::roster::Roster;
use crate::stalls::Stalls;
use crate::switchboard::{LineId, Switchboard};

const FATAL_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const FORWARDED_SIGNALS: [i32; 2] = [libc::SIGUSR1, libc::SIGUSR2];
/// How long to wait for output from processes that outlive their ranks, such as a `tee`.
const LINGER: Duration = Duration::from_secs(1);

enum Event {
    Output(output::Ready),
    Call(Option<LineId>),
    Decoy,
    Signal,
    Agent,
    Input,
}

pub struct Supervisor {
    options: Options,
    node: Node,
    remotes: Vec<agents::RemoteHost>,
    input: Option<agents::Input>,
    roster: Roster,
    stalls: Stalls,
    worlds: Vec<calls::World>,
    switchboard: Switchboard,
    output: Output,
    signals: Signals,
    began: Instant,

    saw_other_mpi: bool,
    ending: Option<Ending>,
}

impl Supervisor {
    pub fn new(options: Options) -> io::Result<Self> {
        let switchboard = Switchboard::new()?;
        Ok(Self {
            options,
            node: Node::new(&switchboard.name)?,
            remotes: Vec::new(),
            input: None,
            roster: Roster::default(),
            stalls: Stalls::default(),
            worlds: Vec::new(),

            switchboard,
            output: Output::new()?,
            signals: Signals::catch(&[&FATAL_SIGNALS[..], &FORWARDED_SIGNALS].concat())?,
            began: Instant::now(),
            saw_other_mpi: false,
            ending: None,
        })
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
            let patrol = self.node.next_patrol.filter(|_| is_running);
            self.serve([time_limit, step, patrol, linger_until].into_iter().flatten().min());
            let now = Instant::now();
            if self.roster.fault.is_some() {
                self.end(Reason::Fault);
            } else if time_limit.is_some_and(|limit| now >= limit) {
                self.reach_time_limit();
            }
            self.step_towards_end(now);
            if self.roster.living() > 0
                && let Some(warning) = self.node.patrol(|seat| self.roster.seats[seat].joins > 0)
            {
                self.saw_other_mpi = true;
                self.output.say(&warning);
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
        if let Some(decoy) = self.node.decoy().filter(|_| self.ending.is_none()) {
            watch.readable(decoy, Event::Decoy);
        }
        let deadline = [deadline, self.output.deadline(), self.watch_agents(&mut watch)].into_iter().flatten().min();
        for event in watch.wait(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))) {
            match event {
                Event::Output(ready) => self.output.serve(ready),
                Event::Call(None) => self.accept(),
                Event::Call(Some(line)) => self.listen(line),
                Event::Decoy => self.fail(other_mpi::called_for_hydra()),
                Event::Input => self.forward_input(),
                Event::Agent => {}
                Event::Signal => {
                    while let Some(signal) = self.signals.take() {
                        self.on_signal(signal);
                    }
                }
            }
        }
        self.hear_agents();
        self.output.advance();
        self.answer_agents();
    }

    fn on_signal(&mut self, signal: Signal) {
        if signal.number == libc::SIGCHLD {
            while let Some((seat, status)) = self.node.reap() {
                self.hear_last_words(seat);
                self.roster.child_ended(seat, status);
            }
        } else if FATAL_SIGNALS.contains(&signal.number) {
            self.end(Reason::Signal(signal));
        } else {
            self.node.signal_ranks(signal.number, |seat| self.roster.seats[seat].member);
            self.tell_agents(&Parcel::Signal { number: signal.number, ranks_only: true });
        }
    }
}
