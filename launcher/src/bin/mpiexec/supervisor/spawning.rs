//! The jobs that ranks spawn.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use tercet::boot::control::Message;
use tercet::boot::{MOST_RANKS, Program};

use super::state::{Supervisor, World};
use crate::connections::ConnectionId;
use crate::flags::Key;
use crate::hosts::{self, Host};
use crate::layout::{Layout, deal};
use crate::options::App;
use crate::process_table::Proc;

impl Supervisor {
    /// Takes the process at the other end of standard input as a job of one rank, which will spawn others.
    pub fn adopt_spawner(&mut self) -> io::Result<()> {
        let id = self.connections.add(io::stdin().as_fd().try_clone_to_owned()?.into())?;
        let id = id.ok_or(io::ErrorKind::PermissionDenied)?;
        self.connections.assign(id, 0);
        self.table.procs.push(Proc::default());
        self.table.worlds.push(0..1);
        self.table.joined(0, self.connections.open[&id].pid);
        self.worlds.push(World::default());
        self.node.guests = 1;
        Ok(())
    }

    /// The job's hosts but for those that it has lost, or else this one.
    fn remaining_hosts(&self) -> Vec<Host> {
        let last_logins: HashMap<_, _> = self.remotes.iter().map(|it| (it.host.identity(), it)).collect();
        let remains = |host: &&Host| last_logins.get(&host.identity()).is_none_or(|it| it.link.is_some());
        let hosts: Vec<_> = self.options.default_hosts.iter().flatten().filter(remains).cloned().collect();
        if hosts.is_empty() { vec![Host::this()] } else { hosts }
    }

    /// Free slots are filled first. Past them, the hosts take their slots again in turn.
    fn lay_out(&self, programs: &[Program], directory: &Path) -> Result<Layout, String> {
        if programs.iter().map(|program| u64::from(program.count)).sum::<u64>() > MOST_RANKS.into() {
            return Err(format!("a job can have at most {MOST_RANKS} ranks"));
        }
        let (mut layout, mut busy) = (Layout::default(), HashMap::<String, u32>::new());
        for proc in self.table.procs.iter().filter(|proc| proc.is_living()) {
            *busy.entry(proc.host_name.to_ascii_lowercase()).or_default() += 1;
        }
        for program in programs {
            let hosts = match (&program.hosts, &program.host_file) {
                (Some(list), _) => hosts::parse_list(list).map_err(|why| format!("the info key host: {why}"))?,
                (_, Some(file)) => hosts::read_file(&directory.join(file))?,
                _ => self.remaining_hosts(),
            };
            let all = hosts::merged(&hosts);
            let free = |&(host, slots): &(_, u32)| {
                (host, slots.saturating_sub(*busy.get(&Host::identity(host)).unwrap_or(&0)))
            };
            let free: Vec<_> = all.iter().map(free).collect();
            let free = free.iter().flat_map(|&(host, count)| std::iter::repeat_n(host, count as usize));
            for host in free.chain(deal(&all, false)).take(program.count as usize) {
                layout.add_rank(host);
                *busy.entry(host.identity()).or_default() += 1;
            }
        }
        Ok(layout)
    }

    /// Starts the programs, unbound. The rank that asks is answered once every host has confirmed.
    pub(super) fn spawn(
        &mut self, connection: ConnectionId, proc: usize, programs: Vec<Program>, port: String, directory: OsString,
    ) {
        let layout = match self.lay_out(&programs, directory.as_ref()) {
            Ok(layout) => layout,
            Err(why) => return self.connections.answer(connection, Message::Spawned(Err(why))),
        };
        let app = |mut program: Program| {
            program.env.splice(..0, self.options.exported.clone());
            App { program, ..App::default() }
        };
        let world = World { parent_port: Some(port), spawner: Some(connection), ..World::default() };
        let mut launch = self.add_world(programs.into_iter().map(app).collect(), &layout, world);
        launch.directory = Some(directory);
        launch.placement.push((Key::BindTo, "none".into()));
        self.start_world(launch, &layout, Some(proc));
    }
}
