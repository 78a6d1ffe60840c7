//! The other hosts of a job, each behind its agent.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::time::Instant;

use tercet::error::Error;
use tercet::platform::poll::Watch;
use tercet::platform::{children, process, signals};

use super::{Event, Supervisor};
use crate::Failure;
use crate::hosts::Host;
use crate::node::Batch;
use crate::output::helper_seat;
use crate::remote::parcel::Parcel;
use crate::remote::relay::{Loss, Relay};
use crate::routes::{Route, Target};
use crate::switchboard::LineId;

/// A batch that an agent has yet to confirm, and the rank that waits for it, if it was spawned.
struct Order {
    seats: Vec<usize>,
    spawner: Option<LineId>,
}

pub struct RemoteHost {
    name: String,
    /// The ssh or srun.
    shell: u32,
    /// Gone once the agent is.
    relay: Option<Relay>,
    orders: VecDeque<Order>,
    unconfirmed_output: usize,
}

/// Standard input on its way to a rank on another host.
pub struct Input {
    file: File,
    host: usize,
    is_awaited: bool,
}

impl Supervisor {
    /// Returns the host's number.
    pub(super) fn start_agent(&mut self, host: &Host) -> Result<usize, Error> {
        let failed = |cause| Error::from_os(format_args!("start a remote shell for {}", host.name), &cause);
        let mut command = self.options.remote_shell.command(host).map_err(failed)?;
        let ((their_input, output), (input, their_output)) = (io::pipe().map_err(failed)?, io::pipe().map_err(failed)?);
        let complaints = Route { label: format!("{}: ", host.name), targets: vec![Target::Own(1)] };
        // In a group of its own, it outlasts a Ctrl-C and can pass it on.
        command.stdin(their_input).stdout(their_output).process_group(0);
        command.stderr(self.output.open(helper_seat(self.remotes.len()), complaints)?);
        let program = command.get_program().to_owned();
        let shell = children::start(command, None, self.node.file_limit()).map_err(|cause| {
            Error::from_os(format_args!("run {} to reach {}", program.display(), host.name), &cause)
        })?;
        let relay = Some(Relay::new(OwnedFd::from(input).into(), OwnedFd::from(output).into()));
        let name = host.name.clone();
        self.remotes.push(RemoteHost { name, shell, relay, orders: VecDeque::new(), unconfirmed_output: 0 });
        Ok(self.remotes.len() - 1)
    }

    pub(super) fn start_remotely(&mut self, host: usize, batch: Batch, spawner: Option<LineId>) -> Result<(), Error> {
        for slot in &batch.slots {
            let seat = &mut self.roster.seats[slot.seat];
            for stream in 0..if batch.merge_output { 1 } else { 2 } {
                self.output.open_fed(slot.seat, stream, self.options.routes.route(stream, seat))?;
            }
            if batch.input_rank == Some(slot.rank) {
                let file =
                    io::stdin().as_fd().try_clone_to_owned().map_err(|cause| Error::from_os("read input", &cause))?;
                self.input = Some(Input { file: file.into(), host, is_awaited: true });
            }
        }
        let seats: Vec<usize> = batch.slots.iter().map(|slot| slot.seat).collect();
        seats.iter().for_each(|&seat| self.roster.seats[seat].child = Some(crate::roster::REMOTE));
        self.remotes[host].orders.push_back(Order { seats, spawner });
        self.tell_agent(host, &Parcel::Start(batch));
        Ok(())
    }

    fn tell_agent(&self, host: usize, parcel: &Parcel) {
        self.remotes[host].relay.as_ref().inspect(|relay| relay.outbox.send(parcel));
    }

    pub(super) fn tell_agents(&self, parcel: &Parcel) {
        (0..self.remotes.len()).for_each(|host| self.tell_agent(host, parcel));
    }

    pub(super) fn has_agents(&self) -> bool {
        self.remotes.iter().any(|remote| remote.relay.is_some())
    }

    /// Returns the agents' next deadline.
    pub(super) fn watch_agents(&self, watch: &mut Watch<Event>) -> Option<Instant> {
        // Reading a terminal from the background would stop mpiexec.
        if let Some(input) =
            self.input.as_ref().filter(|input| input.is_awaited && !process::is_in_background(&input.file))
        {
            watch.readable(&input.file, Event::Input);
        }
        let relays = self.remotes.iter().filter_map(|remote| remote.relay.as_ref());
        relays.inspect(|relay| relay.watch(watch, || Event::Agent)).map(Relay::deadline).min()
    }

    pub(super) fn forward_input(&mut self) {
        let Some(mut input) = self.input.take() else { return };
        let mut piece = [0; 64 << 10];
        let length = input.file.read(&mut piece).unwrap_or(0);
        self.tell_agent(input.host, &Parcel::Input(piece[..length].into()));
        self.input = (length > 0).then_some(Input { is_awaited: false, ..input });
    }

    pub(super) fn hear_agents(&mut self) {
        for host in 0..self.remotes.len() {
            match self.remotes[host].relay.as_mut().map(Relay::receive) {
                None => {}
                Some(Ok(parcels)) => parcels.into_iter().for_each(|parcel| self.on_parcel(host, parcel)),
                Some(Err(loss)) => self.lose(host, loss),
            }
        }
    }

    pub(super) fn answer_agents(&mut self) {
        for remote in &mut self.remotes {
            let Some(relay) = &mut remote.relay else { continue };
            if remote.unconfirmed_output > 0 && !self.output.is_backed_up() {
                relay.outbox.send(&Parcel::OutputTaken { bytes: std::mem::take(&mut remote.unconfirmed_output) });
            }
            relay.flush();
        }
    }

    fn on_parcel(&mut self, host: usize, parcel: Parcel) {
        let name = &self.remotes[host].name;
        let there = |failure: Failure| Failure { message: format!("on {name}: {}", failure.message), ..failure };
        match parcel {
            Parcel::Line { line, message } => {
                let Some(relay) = &self.remotes[host].relay else { return };
                let id = self.switchboard.deliver(host, line, &relay.outbox, message);
                self.listen(id);
            }
            Parcel::HungUp { line } => self.hang_up(crate::switchboard::relayed_id(host, line)),
            Parcel::Ended { seat, raw_status } => self.roster.child_ended(seat, ExitStatus::from_raw(raw_status)),
            Parcel::Output { seat, stream, bytes } => {
                self.remotes[host].unconfirmed_output += bytes.len();
                if !self.output.feed(seat, stream, Some(&bytes)) {
                    self.tell_agent(host, &Parcel::StreamClosed { seat, stream });
                }
            }
            Parcel::StreamClosed { seat, stream } => _ = self.output.feed(seat, stream, None),
            Parcel::InputTaken => self.input.iter_mut().for_each(|input| input.is_awaited = true),
            Parcel::Note { text, of_other_mpi } => {
                self.saw_other_mpi |= of_other_mpi;
                self.output.say(&format!("on {name}: {text}"));
            }
            Parcel::Failed(failure) => self.fail(there(failure)),
            Parcel::Started(failure) => {
                let failure = failure.map(there);
                let Some(order) = self.remotes[host].orders.pop_front() else { return };
                if failure.is_some() {
                    self.write_off(&order.seats);
                }
                self.confirm(order.spawner, failure);
            }
            _ => {}
        }
    }

    /// Nothing more will be heard of these seats.
    fn write_off(&mut self, seats: &[usize]) {
        for &seat in seats {
            self.roster.seats[seat].child = None;
            self.switchboard.line_of(seat).into_iter().for_each(|line| self.hang_up(line));
            (0..2).for_each(|stream| _ = self.output.feed(seat, stream, None));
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
        if self.roster.seats.iter().any(|seat| seat.host == Some(host) && seat.is_living()) {
            self.fail(Failure { status: 1, message });
        }
        self.abandon(host);
    }

    /// The agent kills its ranks when it notices.
    fn abandon(&mut self, host: usize) {
        self.remotes[host].relay = None;
        let seats = (0..self.roster.seats.len()).filter(|&seat| self.roster.seats[seat].host == Some(host));
        self.write_off(&seats.collect::<Vec<_>>());
    }

    /// Gives up the hosts that have never answered, or all.
    pub(super) fn abandon_agents(&mut self, all: bool) {
        for host in 0..self.remotes.len() {
            let remote = &self.remotes[host];
            if remote.relay.as_ref().is_some_and(|relay| all || !relay.was_greeted) {
                if process::lineage(remote.shell).is_some_and(|facts| facts.parent == std::process::id()) {
                    signals::send(remote.shell, libc::SIGTERM);
                }
                self.abandon(host);
            }
        }
    }
}
