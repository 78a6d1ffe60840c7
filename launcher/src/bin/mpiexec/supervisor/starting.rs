//! Starting the job on the command line, and the jobs that ranks spawn.

use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tercet::boot::control::Message;
use tercet::boot::{Nodes, Program};
use tercet::error::Error;

use super::Supervisor;
use super::calls::World;
use crate::Failure;
use crate::layout::Layout;
use crate::node::{Batch, Plumbing, Slot};
use crate::options::App;
use crate::output::Output;
use crate::roster::Seat;
use crate::routes::Routes;
use crate::switchboard::LineId;

struct LocalPlumbing<'a> {
    output: &'a mut Output,
    routes: &'a Routes,
    seats: &'a [Seat],
}

impl Plumbing for LocalPlumbing<'_> {
    fn input(&mut self) -> Result<Stdio, Error> {
        Ok(Stdio::inherit())
    }

    fn output(&mut self, slot: Slot, stream: usize) -> Result<PipeWriter, Error> {
        self.output.open(slot.seat, self.routes.route(stream, &self.seats[slot.seat]))
    }

    fn note(&mut self, text: String) {
        self.output.say(&text);
    }
}

impl Supervisor {
    pub fn start_job(&mut self, layout: &Layout) {
        if let Err(failure) = self.try_start_job(layout) {
            self.fail(failure);
        }
    }

    fn try_start_job(&mut self, layout: &Layout) -> Result<(), Failure> {
        let apps = std::mem::take(&mut self.options.apps);
        let mut whole = self.add_world(apps, None, Nodes::new(&layout.host_of_rank));
        (whole.input_rank, whole.report_bindings) = (self.options.stdin_rank, self.options.report_bindings);
        let part = |host: Option<usize>| {
            let slots = whole.slots.iter().filter(|slot| layout.host_of_rank[slot.rank as usize] == host);
            Batch { slots: slots.copied().collect(), ..Batch { slots: Vec::new(), ..whole.clone() } }
        };
        for (number, host) in layout.remote_hosts.iter().enumerate() {
            let directory = std::env::current_dir().map_err(|cause| format!("no working directory: {cause}"))?;
            let batch = Batch { directory: Some(directory), ..part(Some(number)) };
            batch.slots.iter().for_each(|slot| self.roster.seats[slot.seat].place_on(number, &host.name));
            self.start_agent(host)?;
            self.start_remotely(number, batch, None)?;
        }
        self.start_locally(&part(None))
    }

    /// Takes the process at the other end of standard input as a job of one rank, which will spawn others.
    pub fn adopt_spawner(&mut self) -> io::Result<()> {
        let id = self.switchboard.add(io::stdin().as_fd().try_clone_to_owned()?.into())?;
        let line = id.and_then(|id| self.switchboard.lines.get_mut(&id)).ok_or(io::ErrorKind::PermissionDenied)?;
        line.seat = Some(0);
        self.roster.seats.push(Seat::default());
        self.roster.worlds.push(0..1);
        self.roster.joined(0, line.pid);
        self.worlds.push(World::default());
        self.node.guests = 1;
        Ok(())
    }

    /// Starts the programs on the host of the rank that asks, unbound, and answers it.
    pub(super) fn spawn(
        &mut self, line: LineId, seat: usize, programs: Vec<Program>, port: String, directory: PathBuf,
    ) {
        let apps = programs.into_iter().map(|program| App { program, ..App::default() });
        let mut batch = self.add_world(apps.collect(), Some(port), Nodes::default());
        batch.directory = Some(directory);
        batch.placement.push(("--bind-to".into(), "none".into()));
        let failure = match self.roster.seats[seat].host {
            None => self.start_locally(&batch).err(),
            Some(host) => {
                let name = self.roster.seats[seat].host_name.clone();
                batch.slots.iter().for_each(|slot| self.roster.seats[slot.seat].place_on(host, &name));
                let Err(error) = self.start_remotely(host, batch, Some(line)) else { return };
                Some(error.into())
            }
        };
        self.confirm(Some(line), failure);
    }

    /// A batch has started or failed to.
    pub(super) fn confirm(&mut self, spawner: Option<LineId>, failure: Option<Failure>) {
        match spawner {
            None => failure.into_iter().for_each(|failure| self.fail(failure)),
            Some(line) => {
                let answer = Message::Spawned { failure: failure.map(|failure| failure.message) };
                self.switchboard
                    .lines
                    .get(&line)
                    .into_iter()
                    .zip([answer])
                    .for_each(|(line, answer)| line.answer(answer, None));
            }
        }
    }

    /// Makes the seats of a job, and a batch of all its ranks.
    fn add_world(&mut self, mut apps: Vec<App>, parent_port: Option<String>, nodes: Nodes) -> Batch {
        let (world, first, mut slots) = (self.worlds.len(), self.roster.seats.len(), Vec::new());
        for (number, app) in apps.iter_mut().enumerate() {
            app.program.env = self.options.environment_of(app);
            let name = Path::new(&app.program.path).file_name().unwrap_or_default().to_string_lossy();
            for _ in 0..app.program.count {
                let slot = Slot { seat: self.roster.seats.len(), rank: slots.len() as u32, app: number };
                self.roster.seats.push(Seat::new(world, slot.rank, number as u32, name.clone().into_owned()));
                slots.push(slot);
            }
        }
        let size = slots.len() as u32;
        let universe_size =
            self.options.universe_size.unwrap_or_else(|| tercet::platform::cpus::allowed(0).len() as u32).max(size);
        self.roster.worlds.push(first..self.roster.seats.len());
        self.worlds.push(World::new(parent_port, nodes, universe_size));
        let (placement, merge_output) = (self.options.placement.clone(), self.options.routes.merge);
        Batch { apps, slots, size, universe_size, placement, merge_output, ..Batch::default() }
    }

    fn start_locally(&mut self, batch: &Batch) -> Result<(), Failure> {
        if !batch.slots.is_empty() {
            let (output, routes, seats) = (&mut self.output, &self.options.routes, &self.roster.seats);
            self.node.start(batch, &mut LocalPlumbing { output, routes, seats })?;
            self.node.children().for_each(|(pid, seat)| self.roster.seats[seat].child = Some(pid));
        }
        Ok(())
    }
}
