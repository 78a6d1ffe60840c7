//! The event loop that runs from the first rank's start to the last one's end.

mod deaths;
mod diagnosing;
mod ending;
mod ports;
mod proxies;
mod reports;
mod requests;
mod spawning;
mod starting;
mod state;
mod tree;

use std::io;
use std::time::{Duration, Instant};

use ending::LINGER;
pub use state::Supervisor;
use state::{Ending, Event, Purpose, Reason};
use tercet::platform::poll::PollSet;
use tercet::platform::signals::{self, Signal, Signals};

use crate::connections::Connections;
use crate::node::Node;
use crate::options::Options;
use crate::other_mpi;
use crate::output::Output;
use crate::process_table::ProcessTable;
use crate::remote::frame::Frame;
use crate::remote::logins::Logins;
use crate::remote::shell::Kind;
use crate::stalls::Stalls;

const FATAL_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const FORWARDED_SIGNALS: [i32; 2] = [libc::SIGUSR1, libc::SIGUSR2];
impl Supervisor {
    pub fn new(options: Options) -> io::Result<Self> {
        let connections = Connections::new()?;
        let mut table = ProcessTable::default();
        table.is_fault_tolerant = options.is_fault_tolerant;
        let mut logins = Logins::default();
        (logins.fanout, logins.are_sruns) = (options.remote_shell.fanout(), options.remote_shell.kind() == Kind::Slurm);
        Ok(Self {
            logins,
            options,
            node: Node::new(&connections.name)?,
            remotes: Vec::new(),
            input: None,
            input_pipes: Default::default(),
            tunnels: Default::default(),
            tunnel_ends: Default::default(),
            directory: Default::default(),
            last_echo: None,
            isolated_status: None,
            table,
            disputes: Default::default(),
            deaths: Vec::new(),
            deaths_told: 0,
            unexplained: Default::default(),
            stalls: Stalls::default(),
            detector: Default::default(),
            survey: None,
            diagnoses: Default::default(),
            mpir: Default::default(),
            held: Vec::new(),
            worlds: Vec::new(),
            connections,
            output: Output::new()?,
            signals: Signals::catch(&[&FATAL_SIGNALS[..], &FORWARDED_SIGNALS, &[libc::SIGTSTP]].concat())?,
            began: Instant::now(),
            saw_other_mpi: false,
            ending: None,
        })
    }

    /// Returns mpiexec's exit status.
    pub fn run(mut self) -> u8 {
        let mut linger_until = None;
        loop {
            let is_running = self.table.has_living();
            linger_until = (!is_running).then(|| linger_until.unwrap_or_else(|| Instant::now() + LINGER));
            if linger_until.is_some_and(|time| !self.output.has_writers() || Instant::now() >= time) {
                return self.finish();
            }
            let time_limit = self.options.timeout.filter(|_| is_running && self.ending.is_none());
            let time_limit = time_limit.map(|limit| self.began + limit);
            let survey = self.survey.as_ref().map(|survey| survey.deadline);
            let step = self.ending.as_ref().and_then(Ending::next_step);
            let scan = self.node.next_scan.filter(|_| is_running);
            self.serve(
                [time_limit, survey, step, scan, linger_until, self.next_death_notice()].into_iter().flatten().min(),
            );
            let now = Instant::now();
            if self.table.fault.is_some() {
                self.end(Reason::Fault);
            } else if time_limit.is_some_and(|limit| now >= limit) {
                self.options.timeout.take().into_iter().for_each(|limit| self.survey(Purpose::TimeLimit(limit)));
            }
            self.look_for_deadlock();
            self.conclude_survey(now);
            self.step_towards_end(now);
            if self.table.has_living()
                && let Some(warning) = self.node.scan(|proc| self.table.procs[proc].joins > 0)
            {
                self.saw_other_mpi = true;
                self.output.say(&warning);
            }
        }
    }

    /// Waits for events, at most until `deadline`, and handles them.
    fn serve(&mut self, deadline: Option<Instant>) {
        self.flush_to_proxies();
        let mut poll_set = PollSet::default();
        self.output.register(&mut poll_set, Event::Output);
        // A Ctrl-C has to be seen before the hang-ups that it causes.
        poll_set.readable(&self.signals, Event::Signal);
        self.connections.register(&mut poll_set, self.ending.as_ref().is_none_or(Ending::admits_ranks), Event::Call);
        self.input_pipes.register(&mut poll_set, || Event::Proxy(None));
        self.tunnels.register(&mut poll_set, Event::Tunnel);
        if let Some(decoy) = self.node.decoy().filter(|_| self.ending.is_none()) {
            poll_set.readable(decoy, Event::Decoy);
        }
        let deadline =
            [deadline, self.output.deadline(), self.register_proxies(&mut poll_set)].into_iter().flatten().min();
        for event in poll_set.wait(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))) {
            match event {
                Event::Output(ready) => self.output.serve(ready),
                Event::Call(None) => self.accept(),
                Event::Call(Some(connection)) => self.listen(connection),
                Event::Decoy => self.fail(other_mpi::called_for_hydra()),
                Event::Input => self.forward_input(),
                Event::Tunnel(id) => {
                    self.tunnels.serve(id).into_iter().for_each(|traffic| self.route(id, None, traffic))
                }
                Event::Proxy(host) => host.into_iter().for_each(|host| self.logins.mark_readable(host)),
                Event::Signal => {
                    while let Some(signal) = self.signals.take() {
                        self.on_signal(signal);
                    }
                }
            }
        }
        self.hear_proxies();
        self.end_isolated_worlds();
        self.tell_of_deaths();
        self.input_pipes.advance().inspect(|&is_wanted| self.input_taken(None, is_wanted));
        self.output.advance();
    }

    /// Stops every host, and returns once this process has been continued. Under sshd, ranks would ignore SIGTSTP.
    fn suspend(&mut self, signal: Signal) {
        let tell_all = |this: &mut Self, number| {
            this.tell_proxies(&Frame::Signal { number, ranks_only: false });
            this.flush_to_proxies();
            if !signal.from_keyboard || number == libc::SIGCONT {
                this.node.signal_all(number);
            }
        };
        tell_all(self, libc::SIGSTOP);
        signals::send(std::process::id(), libc::SIGSTOP);
        tell_all(self, libc::SIGCONT);
    }

    /// A scheduler that signals a job's steps reaches the proxies and their ranks, but not the ranks here.
    fn on_proxys_signal(&mut self, host: usize, number: i32) {
        const SAME_SIGNAL: Duration = Duration::from_secs(1);
        if FATAL_SIGNALS.contains(&number) && self.options.is_fault_tolerant && !self.logins.are_sruns {
            // The host is being shut down.
            self.tell_proxy(host, &Frame::Signal { number, ranks_only: false });
        } else if FATAL_SIGNALS.contains(&number) {
            self.end(Reason::Signal(Signal { number, from_keyboard: false }));
        } else if self.last_echo.is_none_or(|time| time.elapsed() > SAME_SIGNAL) {
            self.last_echo = Some(Instant::now());
            self.node.signal_ranks(number, |proc| self.table.procs[proc].member);
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        if signal.number == libc::SIGCHLD {
            while let Some((proc, status)) = self.node.reap() {
                self.hear_last_words(proc);
                let ran_out_of_memory = self.node.memory_kills.explain(status);
                self.child_ended(proc, status, ran_out_of_memory);
            }
        } else if FATAL_SIGNALS.contains(&signal.number) {
            self.end(Reason::Signal(signal));
        } else if signal.number == libc::SIGTSTP {
            self.suspend(signal);
        } else {
            self.last_echo = Some(Instant::now());
            self.node.signal_ranks(signal.number, |proc| self.table.procs[proc].member);
            self.tell_proxies(&Frame::Signal { number: signal.number, ranks_only: true });
        }
    }
}
