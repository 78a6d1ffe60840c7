//! Starting the job on the command line, and the jobs that ranks spawn.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::Stdio;

use tercet::boot::Program;
use tercet::boot::control::{SEAT_VARIABLE, SOCKET_VARIABLE};
use tercet::error::Error;
use tercet::os::cpus::{CpuSet, Mask};
use tercet::os::{children, signals};

use super::Supervisor;
use super::calls::World;
use crate::environment::rank_variables;
use crate::options::App;
use crate::recipe::Recipe;
use crate::roster::Seat;
use crate::{Failure, placement};

/// Two pipes and a control connection.
const FILES_PER_RANK: u64 = 3;
const FILES_OF_OUR_OWN: u64 = 24;

impl Supervisor {
    pub fn start_job(&mut self, size: u32) {
        if let Err(failure) = self.try_start_job(size) {
            self.fail(failure);
        }
    }

    fn try_start_job(&mut self, size: u32) -> Result<(), Failure> {
        self.require_files(size)?;
        let recipes = self.options.apps.iter().map(|app| self.preparer.prepare(app, &self.options, None));
        let recipes = recipes.collect::<Result<Vec<_>, _>>()?;
        let cpus = self.options.placement.place(size as usize, &self.machine)?;
        if self.options.report_bindings {
            for (rank, cpus) in cpus.iter().enumerate() {
                self.output.say(&format!("rank {rank} may run on CPUs {}", placement::describe(cpus)));
            }
        }
        self.start_world(&recipes, &cpus, None)
    }

    /// Takes the process at the other end of standard input as a job of one rank, which will spawn others.
    pub fn adopt_spawner(&mut self) -> io::Result<()> {
        let id = self.switchboard.add(io::stdin().as_fd().try_clone_to_owned()?.into())?;
        let line = id.and_then(|id| self.switchboard.lines.get_mut(&id)).ok_or(io::ErrorKind::PermissionDenied)?;
        line.seat = Some(0);
        self.roster.seats.push(Seat::default());
        self.roster.worlds.push(0..1);
        self.roster.joined(0, line.pid);
        self.worlds.push(World::new(None, 1));
        Ok(())
    }

    pub(super) fn spawn(&mut self, programs: Vec<Program>, port: String, directory: &Path) -> Result<(), Failure> {
        let size = programs.iter().map(|program| program.count).fold(0, u32::saturating_add);
        self.require_files(size)?;
        let apps = programs.into_iter().map(|program| App { program, ..App::default() });
        let recipes = apps.map(|app| self.preparer.prepare(&app, &self.options, Some(directory)));
        let recipes = recipes.collect::<Result<Vec<_>, _>>()?;
        let first = self.roster.seats.len();
        self.start_world(&recipes, &vec![self.machine.cpus.clone(); size as usize], Some(port)).inspect_err(|_| {
            // Forgotten first, so that their deaths are no fault.
            let started = self.roster.seats[first..].iter_mut().filter_map(|seat| seat.child.take());
            started.for_each(|pid| signals::send(pid, libc::SIGKILL));
        })
    }

    fn require_files(&self, more_ranks: u32) -> Result<(), String> {
        let ranks = self.roster.living() as u64 + u64::from(more_ranks);
        let (needed, limit) = (FILES_PER_RANK * ranks + FILES_OF_OUR_OWN, self.file_limit.hard());
        if needed > limit {
            return Err(format!("{ranks} ranks need {needed} open files, but the hard limit is {limit} (ulimit -Hn)"));
        }
        Ok(())
    }

    fn start_world(&mut self, recipes: &[Recipe], cpus: &[CpuSet], port: Option<String>) -> Result<(), Failure> {
        let (world, first) = (self.worlds.len(), self.roster.seats.len());
        let apps = recipes.iter().zip(0..).flat_map(|app| std::iter::repeat_n(app, app.0.program.count as usize));
        self.roster.seats.extend(apps.zip(0..).map(|((recipe, app_number), rank)| {
            let name = Path::new(&recipe.program.path).file_name().unwrap_or_default();
            Seat::new(world, rank, app_number, name.to_string_lossy().into_owned())
        }));
        self.roster.worlds.push(first..self.roster.seats.len());
        self.worlds.push(World::new(port, cpus.iter().flatten().collect::<std::collections::BTreeSet<_>>().len()));
        cpus.iter().zip(first..).try_for_each(|(cpus, seat)| {
            self.start_rank(seat, &recipes[self.roster.seats[seat].app_number as usize], cpus)
        })
    }

    fn start_rank(&mut self, seat: usize, recipe: &Recipe, cpus: &CpuSet) -> Result<(), Failure> {
        let Seat { world, rank, .. } = self.roster.seats[seat];
        let size = self.roster.worlds[world].len() as u32;
        let mut command = recipe.command();
        command.envs(rank_variables(rank, size).map(|(name, number)| (name, number.to_string())));
        command.env("OMPI_UNIVERSE_SIZE", self.universe_size(size).to_string());
        command.env(SOCKET_VARIABLE, &self.switchboard.name).env(SEAT_VARIABLE, seat.to_string());
        command.envs(self.decoy.as_ref().map(|decoy| ("PMI_FD", decoy.theirs.as_raw_fd().to_string())));

        if world > 0 || self.options.stdin_rank != Some(rank) {
            command.stdin(Stdio::null());
        }
        let stdout = self.output.open(seat, self.options.routes.route(0, world, rank))?;
        command.stderr(match self.options.routes.merge {
            true => stdout.try_clone().map_err(|cause| Error::from_os("copy a pipe", &cause))?,
            false => self.output.open(seat, self.options.routes.route(1, world, rank))?,
        });
        command.stdout(stdout);

        let is_narrowed = *cpus != self.machine.cpus || self.options.placement.only.is_some();
        let pid = children::start(command, is_narrowed.then(|| Mask::of(cpus)), self.file_limit).map_err(|cause| {
            let error = Error::from_os(format_args!("run {}", recipe.program.path.display()), &cause);
            let hint =
                if cause.kind() == io::ErrorKind::NotFound { "; its interpreter or loader is missing" } else { "" };
            Failure { status: 126, message: format!("{}{hint}", error.message()) }
        })?;
        self.roster.seats[seat].child = Some(pid);
        Ok(())
    }

    pub(super) fn universe_size(&self, world_size: u32) -> u32 {
        self.options.universe_size.unwrap_or(self.machine.cpus.len() as u32).max(world_size)
    }
}
