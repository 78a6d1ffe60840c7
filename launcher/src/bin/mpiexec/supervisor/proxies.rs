//! The other hosts of a job, each behind its proxy.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::time::Instant;

use tercet::error::Error;
use tercet::platform::poll::PollSet;
use tercet::platform::{children, process, signals};

use super::state::{Event, RemoteHost, Supervisor};
use crate::diagnoses;
use crate::failure::Failure;
use crate::hosts::Host;
use crate::node::Launch;
use crate::output::helper_proc;
use crate::process_table::{Cause, Proc};
use crate::remote::frame::Frame;
use crate::remote::relay::{Loss, Relay};
use crate::remote::shell::Kind;
use crate::remote::tunnel::Traffic;
use crate::routes::{Route, Target};

impl Supervisor {
    /// Returns the host's number.
    pub(super) fn start_proxy(&mut self, host: &Host) -> Result<usize, Error> {
        let failed = |cause| Error::from_os(format_args!("start a remote shell for {}", host.name), &cause);
        let mut command = self.options.remote_shell.command(host).map_err(failed)?;
        let ((their_input, output), (input, their_output)) = (io::pipe().map_err(failed)?, io::pipe().map_err(failed)?);
        let complaints = Route { label: format!("{}: ", host.name), targets: vec![Target::Own(1)] };
        // In a group of its own, it outlasts a Ctrl-C and can pass it on.
        command.stdin(their_input).stdout(their_output).process_group(0);
        command.stderr(self.output.open(helper_proc(self.remotes.len()), complaints)?);
        let program = command.get_program().to_owned();
        // A scheduler's warning goes to every process of the job, and would kill ssh. srun copes by itself.
        let is_srun = self.options.remote_shell.kind() == Kind::Slurm;
        let blocked = if is_srun { &[][..] } else { &[libc::SIGUSR1, libc::SIGUSR2, libc::SIGTERM] };
        let shell = children::start(command, None, self.node.file_limit(), blocked).map_err(|cause| {
            Error::from_os(format_args!("run {} to reach {}", program.display(), host.name), &cause)
        })?;
        let relay = Some(Relay::new(OwnedFd::from(input).into(), OwnedFd::from(output).into()));
        let name = host.name.clone();
        self.remotes.push(RemoteHost { name, shell, relay, starting: VecDeque::new(), unconfirmed_output: 0 });
        Ok(self.remotes.len() - 1)
    }

    pub(super) fn start_remotely(&mut self, host: usize, world: usize, launch: Launch) -> Result<(), Error> {
        if self.remotes[host].relay.is_none() {
            return Err(tercet::error!(Other, "lost the connection to {}", self.remotes[host].name));
        }
        for slot in &launch.slots {
            let proc = &mut self.table.procs[slot.proc];
            proc.child = Some(crate::process_table::REMOTE);
            for stream in 0..if launch.merge_output { 1 } else { 2 } {
                self.output.open_fed(slot.proc, stream, self.options.routes.route(stream, proc))?;
            }
        }
        self.remotes[host].starting.push_back(world);
        self.tell_proxy(host, &Frame::Start(launch));
        Ok(())
    }

    pub(super) fn tell_proxy(&self, host: usize, frame: &Frame) {
        self.remotes[host].relay.as_ref().inspect(|relay| relay.outbox.send(frame));
    }

    pub(super) fn tell_proxies(&self, frame: &Frame) {
        (0..self.remotes.len()).for_each(|host| self.tell_proxy(host, frame));
    }

    pub(super) fn has_proxies(&self) -> bool {
        self.remotes.iter().any(|remote| remote.relay.is_some())
    }

    /// Returns the proxies' next deadline.
    pub(super) fn register_proxies(&self, poll_set: &mut PollSet<Event>) -> Option<Instant> {
        // Reading a terminal from the background would stop mpiexec.
        if let Some(input) = self.input.as_ref().filter(|input| {
            input.readers.values().all(|&has_taken| has_taken) && !process::is_in_background(&input.file)
        }) {
            poll_set.readable(&input.file, Event::Input);
        }
        let relays = self.remotes.iter().filter_map(|remote| remote.relay.as_ref());
        relays.inspect(|relay| relay.register(poll_set, || Event::Proxy)).map(Relay::deadline).min()
    }

    pub(super) fn forward_input(&mut self) {
        let Some(mut input) = self.input.take() else { return };
        let mut piece = [0; 64 << 10];
        let length = input.file.read(&mut piece).unwrap_or(0);
        for (host, has_taken) in &mut input.readers {
            *has_taken = false;
            match *host {
                Some(host) => self.tell_proxy(host, &Frame::Input(piece[..length].into())),
                None => self.input_pipes.feed(piece[..length].into()),
            }
        }
        self.input = (length > 0).then_some(input);
    }

    pub(super) fn input_taken(&mut self, host: Option<usize>, is_wanted: bool) {
        self.input.take_if(|input| {
            _ = if is_wanted { input.readers.insert(host, true) } else { input.readers.remove(&host) };
            input.readers.is_empty()
        });
    }

    pub(super) fn hear_proxies(&mut self) {
        for host in 0..self.remotes.len() {
            match self.remotes[host].relay.as_mut().map(Relay::receive) {
                None => {}
                Some(Ok(frames)) => frames.into_iter().for_each(|frame| self.on_frame(host, frame)),
                Some(Err(loss)) => self.lose(host, loss),
            }
        }
    }

    pub(super) fn answer_proxies(&mut self) {
        for remote in &mut self.remotes {
            let Some(relay) = &mut remote.relay else { continue };
            if remote.unconfirmed_output > 0 && !self.output.is_backed_up() {
                relay.outbox.send(&Frame::OutputTaken { bytes: std::mem::take(&mut remote.unconfirmed_output) });
            }
            relay.flush();
        }
    }

    fn on_frame(&mut self, host: usize, frame: Frame) {
        let name = &self.remotes[host].name;
        let there = |failure: Failure| Failure { message: format!("on {name}: {}", failure.message), ..failure };
        match frame {
            Frame::Control { connection, message } => {
                let Some(relay) = &self.remotes[host].relay else { return };
                let id = self.connections.deliver(host, connection, &relay.outbox, message);
                self.listen(id);
            }
            Frame::HungUp { connection } => self.hang_up(crate::connections::relayed_id(host, connection)),
            Frame::Ended { proc, raw_status, ran_out_of_memory } => {
                self.table.procs[proc].ran_out_of_memory = ran_out_of_memory;
                self.table.child_ended(proc, ExitStatus::from_raw(raw_status));
            }
            Frame::Output { proc, stream, bytes } => {
                self.remotes[host].unconfirmed_output += bytes.len();
                if !self.output.feed(proc, stream, Some(&bytes)) {
                    self.tell_proxy(host, &Frame::StreamClosed { proc, stream });
                }
            }
            Frame::StreamClosed { proc, stream } => _ = self.output.feed(proc, stream, None),
            Frame::InputTaken { is_wanted } => self.input_taken(Some(host), is_wanted),
            Frame::Tunnel(id, traffic) => self.route(id, Some(host), traffic),
            Frame::Signal { number, .. } => self.on_proxys_signal(host, number),
            Frame::Note { text, of_other_mpi } => {
                self.saw_other_mpi |= of_other_mpi;
                self.output.say(&format!("on {name}: {text}"));
            }
            Frame::Failed(failure) => self.fail(there(failure)),
            Frame::Started(failure) => {
                let failure = failure.map(there);
                self.remotes[host].starting.pop_front().inspect(|&world| self.confirm(world, failure));
            }
            _ => {}
        }
    }

    /// Nothing more will be heard of these ranks.
    pub(super) fn write_off(&mut self, procs: &[usize]) {
        for &proc in procs {
            self.table.procs[proc].child = None;
            self.connections.of_proc(proc).into_iter().for_each(|connection| self.hang_up(connection));
            (0..2).for_each(|stream| _ = self.output.feed(proc, stream, None));
        }
    }

    fn lose(&mut self, host: usize, loss: Loss) {
        let RemoteHost { name, relay, .. } = &self.remotes[host];
        let message = match (loss, relay.as_ref().is_some_and(|relay| relay.was_greeted)) {
            (Loss::OtherVersion(version), _) => format!("{name} has another version of Tercet ({version})"),
            (Loss::Closed, true) => format!("lost the connection to {name}"),
            (Loss::Closed, false) => {
                format!(
                    "cannot start on {name}; it must admit you without a password, and have Tercet at the same path"
                )
            }
            (Loss::Silent(time), _) => {
                format!("{name} has not answered for {} s (TERCET_NODE_TIMEOUT)", time.as_secs())
            }
        };
        for world in std::mem::take(&mut self.remotes[host].starting) {
            self.confirm(world, Some(Failure { status: 1, message: message.clone() }));
        }
        let is_lost = |proc: &Proc| proc.host == Some(host) && proc.is_living() && proc.death.is_none();
        let lost: Vec<_> = (0..self.table.procs.len()).filter(|&proc| is_lost(&self.table.procs[proc])).collect();
        if !lost.is_empty() && self.options.is_fault_tolerant && self.ending.is_none() {
            lost.iter().for_each(|&proc| self.table.blame(proc, Cause::Lost));
            self.output.say(&format!("{message}; the others go on without {}", diagnoses::name(&self.table, lost)));
        } else if !lost.is_empty() {
            self.fail(Failure { status: 1, message });
        }
        self.abandon(host);
    }

    /// The proxy kills its ranks when it notices.
    fn abandon(&mut self, host: usize) {
        self.remotes[host].relay = None;
        self.input_taken(Some(host), false);
        let tunnels = self.tunnel_ends.iter().filter(|(_, ends)| ends.contains(&Some(host))).map(|(&id, _)| id);
        tunnels.collect::<Vec<_>>().into_iter().for_each(|id| self.route(id, Some(host), Traffic::Close));
        let procs = (0..self.table.procs.len()).filter(|&proc| self.table.procs[proc].host == Some(host));
        self.write_off(&procs.collect::<Vec<_>>());
    }

    /// Gives up the hosts that have never answered, or all.
    pub(super) fn abandon_proxies(&mut self, all: bool) {
        for host in 0..self.remotes.len() {
            let remote = &self.remotes[host];
            if remote.relay.as_ref().is_some_and(|relay| all || !relay.was_greeted) {
                if process::lineage(remote.shell).is_some_and(|facts| facts.parent == std::process::id()) {
                    let is_srun = self.options.remote_shell.kind() == Kind::Slurm;
                    signals::send(remote.shell, if is_srun { libc::SIGTERM } else { libc::SIGKILL });
                }
                self.abandon(host);
            }
        }
    }
}
