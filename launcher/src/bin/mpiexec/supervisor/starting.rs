//! Starting the job on the command line, and the jobs that ranks spawn.

use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Stdio;

use tercet::boot::control::Message;
use tercet::boot::{Nodes, Program};
use tercet::error::Error;

use super::state::{Supervisor, World};
use crate::connections::ConnectionId;
use crate::failure::Failure;
use crate::layout::Layout;
use crate::node::{Launch, Slot, Streams};
use crate::options::App;
use crate::output::Output;
use crate::process_table::Proc;
use crate::routes::Routes;

struct LocalStreams<'a> {
    output: &'a mut Output,
    routes: &'a Routes,
    procs: &'a [Proc],
}

impl Streams for LocalStreams<'_> {
    fn input(&mut self) -> Result<Stdio, Error> {
        Ok(Stdio::inherit())
    }

    fn output(&mut self, slot: Slot, stream: usize) -> Result<PipeWriter, Error> {
        self.output.open(slot.proc, self.routes.route(stream, &self.procs[slot.proc]))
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
            Launch { slots: slots.copied().collect(), ..Launch { slots: Vec::new(), ..whole.clone() } }
        };
        for (number, host) in layout.remote_hosts.iter().enumerate() {
            let directory = std::env::current_dir().map_err(|cause| format!("no working directory: {cause}"))?;
            let launch = Launch { directory: Some(directory.into()), ..part(Some(number)) };
            launch.slots.iter().for_each(|slot| self.table.procs[slot.proc].place_on(number, &host.name));
            self.start_proxy(host)?;
            self.start_remotely(number, launch, None)?;
        }
        self.start_locally(&part(None))
    }

    /// Takes the process at the other end of standard input as a job of one rank, which will spawn others.
    pub fn adopt_spawner(&mut self) -> io::Result<()> {
        let id = self.connections.add(io::stdin().as_fd().try_clone_to_owned()?.into())?;
        let connection = id.and_then(|id| self.connections.open.get_mut(&id)).ok_or(io::ErrorKind::PermissionDenied)?;
        connection.proc = Some(0);
        self.table.procs.push(Proc::default());
        self.table.worlds.push(0..1);
        self.table.joined(0, connection.pid);
        self.worlds.push(World::default());
        self.node.guests = 1;
        Ok(())
    }

    /// Starts the programs on the host of the rank that asks, unbound, and answers it.
    pub(super) fn spawn(
        &mut self, connection: ConnectionId, proc: usize, programs: Vec<Program>, port: String, directory: OsString,
    ) {
        let apps = programs.into_iter().map(|program| App { program, ..App::default() });
        let mut launch = self.add_world(apps.collect(), Some(port), Nodes::default());
        launch.directory = Some(directory);
        launch.placement.push(("--bind-to".into(), "none".into()));
        let failure = match self.table.procs[proc].host {
            None => self.start_locally(&launch).err(),
            Some(host) => {
                let name = self.table.procs[proc].host_name.clone();
                launch.slots.iter().for_each(|slot| self.table.procs[slot.proc].place_on(host, &name));
                let Err(error) = self.start_remotely(host, launch, Some(connection)) else { return };
                Some(error.into())
            }
        };
        self.confirm(Some(connection), failure);
    }

    /// A launch has started or failed to.
    pub(super) fn confirm(&mut self, spawner: Option<ConnectionId>, failure: Option<Failure>) {
        match spawner {
            None => failure.into_iter().for_each(|failure| self.fail(failure)),
            Some(connection) => {
                let answer = Message::Spawned { failure: failure.map(|failure| failure.message) };
                self.connections.open.get(&connection).inspect(|it| it.answer(answer, None));
            }
        }
    }

    /// Enters the ranks of a job in the table, and makes a launch of them all.
    fn add_world(&mut self, mut apps: Vec<App>, parent_port: Option<String>, nodes: Nodes) -> Launch {
        let (world, first, mut slots) = (self.worlds.len(), self.table.procs.len(), Vec::new());
        for (number, app) in apps.iter_mut().enumerate() {
            app.program.env = self.options.environment_of(app);
            let name = Path::new(&app.program.path).file_name().unwrap_or_default().to_string_lossy();
            for _ in 0..app.program.count {
                let slot = Slot { proc: self.table.procs.len(), rank: slots.len() as u32, app: number };
                self.table.procs.push(Proc::new(world, slot.rank, number as u32, name.clone().into_owned()));
                slots.push(slot);
            }
        }
        let size = slots.len() as u32;
        let universe_size =
            self.options.universe_size.unwrap_or_else(|| tercet::platform::cpus::allowed(0).len() as u32).max(size);
        self.table.worlds.push(first..self.table.procs.len());
        self.worlds.push(World { parent_port, nodes, universe_size, ..World::default() });
        let (placement, merge_output) = (self.options.placement.clone(), self.options.routes.merge);
        Launch { apps, slots, size, universe_size, placement, merge_output, ..Launch::default() }
    }

    fn start_locally(&mut self, launch: &Launch) -> Result<(), Failure> {
        if !launch.slots.is_empty() {
            let (output, routes, procs) = (&mut self.output, &self.options.routes, &self.table.procs);
            self.node.start(launch, &mut LocalStreams { output, routes, procs })?;
            self.node.children().for_each(|(pid, proc)| self.table.procs[proc].child = Some(pid));
        }
        Ok(())
    }
}
