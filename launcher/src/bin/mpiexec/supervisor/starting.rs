//! Starting a job's ranks on their hosts: all of them, or none.

use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Stdio;

use tercet::boot::Nodes;
use tercet::boot::control::Message;
use tercet::error::Error;

use super::state::{Input, Supervisor, World};
use crate::failure::Failure;
use crate::hosts::Host;
use crate::input::InputPipes;
use crate::layout::Layout;
use crate::node::{Launch, Slot, Streams};
use crate::options::App;
use crate::output::Output;
use crate::process_table::Proc;
use crate::remote::frame::Frame;
use crate::routes::Routes;

struct LocalStreams<'a> {
    /// A job's only reader inherits the input, which may be a terminal.
    input: Option<&'a mut InputPipes>,
    output: &'a mut Output,
    routes: &'a Routes,
    procs: &'a [Proc],
}

impl Streams for LocalStreams<'_> {
    fn input(&mut self) -> Result<Stdio, Error> {
        self.input.as_mut().map_or_else(|| Ok(Stdio::inherit()), |pipes| pipes.open())
    }

    fn output(&mut self, proc: usize, stream: usize) -> Result<PipeWriter, Error> {
        self.output.open(proc, self.routes.route(stream, &self.procs[proc]))
    }

    fn note(&mut self, text: String) {
        self.output.say(&text);
    }
}

impl Supervisor {
    pub fn start_job(&mut self, layout: &Layout) {
        let apps = std::mem::take(&mut self.options.apps);
        let mut launch = self.add_world(apps, layout, World::default());
        launch.report_bindings = self.options.report_bindings;
        for slot in &mut launch.slots {
            slot.is_debugged = self.options.debugged == Some(slot.rank);
            slot.reads_input = self.options.readers.iter().any(|ranks| ranks.contains(&slot.rank));
        }
        self.start_world(launch, layout, None);
    }

    /// Enters the ranks of a job in the table, and makes a launch of them all.
    pub(super) fn add_world(&mut self, mut apps: Vec<App>, layout: &Layout, world: World) -> Launch {
        let (first, mut slots) = (self.table.procs.len(), Vec::new());
        for (number, app) in apps.iter_mut().enumerate() {
            app.program.env = self.options.environment_of(app);
            let name = Path::new(&app.program.path).file_name().unwrap_or_default().to_string_lossy();
            for _ in 0..app.program.count {
                let (rank, cores) = (slots.len() as u32, layout.cores_of_rank.get(slots.len()).cloned().flatten());
                slots.push(Slot { proc: self.table.procs.len(), rank, app: number, cores, ..Slot::default() });
                self.table.procs.push(Proc::new(self.worlds.len(), rank, number as u32, name.clone().into_owned()));
            }
        }
        let size = slots.len() as u32;
        let universe_size =
            self.options.universe_size.unwrap_or_else(|| tercet::platform::cpus::allowed(0).len() as u32).max(size);
        self.table.worlds.push(first..self.table.procs.len());
        let (nodes, unconfirmed) = (Nodes::new(&layout.host_of_rank), layout.hosts.len());
        self.worlds.push(World { id: tercet::platform::process::random(), universe_size, unconfirmed, ..world });
        let (placement, merge_output) = (self.options.placement.clone(), self.options.routes.merge);
        let interfaces = self.options.interfaces.clone();
        Launch { apps, slots, size, nodes, universe_size, placement, interfaces, merge_output, ..Launch::default() }
    }

    /// Starts the newest world, which the rank `parent` has spawned.
    pub(super) fn start_world(&mut self, mut whole: Launch, layout: &Layout, parent: Option<usize>) {
        let world = self.worlds.len() - 1;
        let is_input_shared = whole.slots.iter().filter(|slot| slot.reads_input).count() > 1;
        let mut parts: Vec<_> = layout.hosts.iter().map(|host| (host, Vec::new())).collect();
        whole.slots.drain(..).for_each(|slot| parts[layout.host_of_rank[slot.rank as usize]].1.push(slot));
        // Logins take longer than forks, so they begin first.
        parts.sort_by_key(|(host, _)| host.is_here);
        let start = |(host, slots)| self.start_part(host, Launch { slots, ..whole.clone() }, parent, is_input_shared);
        if let Err(failure) = parts.into_iter().try_for_each(start) {
            self.confirm(world, Some(failure));
        }
    }

    fn start_part(
        &mut self, host: &Host, mut launch: Launch, parent: Option<usize>, is_input_shared: bool,
    ) -> Result<(), Failure> {
        let (world, first) = (self.worlds.len() - 1, &launch.slots[0]);
        let known =
            self.remotes.iter().position(|it| it.link.is_some() && it.host.name.eq_ignore_ascii_case(&host.name));
        let number = (!host.is_here).then(|| known.map_or_else(|| self.start_proxy(host), Ok)).transpose()?;
        if let Some(number) = number {
            launch.slots.iter().for_each(|slot| self.table.procs[slot.proc].place_on(number, &host.name));
        }
        if let (0, Some(parent), Some(port)) = (first.rank, parent, self.worlds[world].parent_port.clone()) {
            self.open_tunnel(first.proc, parent, &port);
        }
        if launch.slots.iter().any(|slot| slot.reads_input) && (is_input_shared || number.is_some()) {
            let file =
                io::stdin().as_fd().try_clone_to_owned().map_err(|cause| Error::from_os("read input", &cause))?;
            self.input.get_or_insert(Input { file: file.into(), readers: [].into() }).readers.insert(number, true);
        }
        if let Some(number) = number {
            let here = || std::env::current_dir().map_err(|cause| format!("no working directory: {cause}"));
            launch.directory = Some(launch.directory.take().map_or_else(|| here().map(Into::into), Ok)?);
            return Ok(self.start_remotely(number, world, launch)?);
        }
        let (input, output) = (is_input_shared.then_some(&mut self.input_pipes), &mut self.output);
        let (routes, procs) = (&self.options.routes, &self.table.procs);
        self.node.start(&launch, &mut LocalStreams { input, output, routes, procs })?;
        self.node.children().for_each(|(pid, proc)| self.table.procs[proc].child = Some(pid));
        self.confirm(world, None);
        Ok(())
    }

    /// A host has started its part of a world, or failed to.
    pub(super) fn confirm(&mut self, world: usize, failure: Option<Failure>) {
        let procs = self.table.worlds[world].clone();
        if failure.is_some() && !self.table.procs[procs.start].is_cancelled {
            procs.clone().for_each(|proc| self.table.procs[proc].is_cancelled = true);
            self.node.cancel(|proc| procs.contains(&proc));
            self.tell_proxies(&Frame::Cancel(procs.clone()));
            self.write_off(procs);
        }
        let World { unconfirmed, spawner, parent_port, .. } = &mut self.worlds[world];
        *unconfirmed = unconfirmed.saturating_sub(1);
        if parent_port.is_none() {
            failure.into_iter().for_each(|failure| self.fail(failure));
        } else if let Some(spawner) = spawner.take_if(|_| *unconfirmed == 0 || failure.is_some()) {
            let job = failure.map_or(Ok(self.worlds[world].job(0)), |failure| Err(failure.message));
            self.connections.answer(spawner, Message::Spawned(job));
        }
    }
}
