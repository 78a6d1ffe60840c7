//! Spawning is accepting, on a private port, a job that connects to it as soon as it starts MPI.

use std::ffi::OsString;

use super::port::{self, Port};
use crate::boot::{Job, Program, control};
use crate::comm::Communicator;
use crate::error::Result;
use crate::object::Info;
use crate::{ensure, error};

/// What to start, with the info keys in `docs/dynamic-processes.md`. That of `env` has a `NAME=value` on each line.
pub fn program(path: OsString, args: Vec<OsString>, count: i32, info: &Info) -> Result<Program> {
    let settings = info.get("env").unwrap_or_default().lines().filter_map(|line| line.split_once('='));
    let handler = control::initial_handler(info.get("mpi_initial_errhandler").unwrap_or("mpi_errors_are_fatal"));
    let handler = handler.map_err(|why| error!(InfoValue, "mpi_initial_errhandler: {why}"))?;
    Ok(Program {
        path,
        args,
        count: u32::try_from(count).map_err(|_| error!(Arg, "maxprocs is {count}, but must be at least 0"))?,
        wdir: info.get("wdir").map(Into::into),
        search_path: info.get("path").map(Into::into),
        hosts: info.get("host").or(info.get("add-host")).map(Into::into),
        host_file: info.get("hostfile").or(info.get("add-hostfile")).map(Into::into),
        env: settings.map(|(name, value)| (name.into(), value.into())).chain([handler]).collect(),
    })
}

impl Communicator {
    /// Only `root` asks for the programs.
    pub async fn spawn(&self, root: i32, job: &Job, programs: impl FnOnce() -> Result<Vec<Program>>) -> Result<Self> {
        self.join_by_socket(root, |ours| {
            let programs = programs()?;
            ensure!(programs.iter().any(|program| program.count > 0), Arg, "maxprocs asks for no process");
            let (port, patience) = (Port::open(self.endpoint())?, port::patience(&Info::new()));
            let (children, path) = (job.spawn(&programs, &port.name)?, programs[0].path.display());
            let check = || {
                let has_died = self.endpoint().transports().has_died_unmet(children, 0);
                ensure!(!has_died, ProcFailed, "rank 0 of {path} has failed before it could be met");
                self.channel().check_collective(None)
            };
            port.accept(self.endpoint(), patience, ours, check).map_err(|cause| match cause.is_fault() {
                true => cause,
                false => error!(Spawn, "{path} started, but did not call MPI_Init: {}", cause.message()),
            })
        })
        .await
    }

    /// The spawned side's half of [`Self::spawn`], on its MPI_COMM_WORLD.
    pub async fn connect_to_parent(&self, port: &str) -> Result<Self> {
        let parent = self.connect(0, || Ok((port.into(), Info::new()))).await?;
        parent.set_name("MPI_COMM_PARENT");
        Ok(parent)
    }
}
