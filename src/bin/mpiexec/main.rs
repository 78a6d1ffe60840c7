//! mpiexec: starts a job's ranks on this node and stays with them until the last has ended.

mod dependencies;
mod detect;
mod environment;
mod family;
mod flags;
mod hosts;
mod options;
mod other_mpi;
mod output;
mod placement;
mod recipe;
mod roster;
mod routes;
mod supervisor;
mod switchboard;
mod text_file;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use options::Options;
use placement::Machine;
use supervisor::Supervisor;
use tercet::boot::control::SERVE_FLAG;
use tercet::error::Error;

/// One line for the user, and mpiexec's exit status.
pub struct Failure {
    status: u8,
    message: String,
}

impl From<String> for Failure {
    /// Something was asked for that cannot be done.
    fn from(message: String) -> Self {
        Self { status: 2, message }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: 1, message: error.message().into() }
    }
}

fn complain(message: &str) {
    _ = io::stderr().write_all(format!("mpiexec: {message}\n").as_bytes());
}

fn supervisor(options: Options, machine: Machine) -> Result<Supervisor, Error> {
    Supervisor::new(options, machine).map_err(|cause| Error::from_os("set up the job", &cause))
}

fn warn_of_unused_nodes() {
    let nodes = std::env::var("SLURM_JOB_NUM_NODES").ok().and_then(|nodes| nodes.parse::<u32>().ok());
    if let Some(nodes @ 2..) = nodes {
        complain(&format!("Slurm granted {nodes} nodes, but Tercet runs all ranks on this one"));
    }
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    match &arguments[..] {
        [flag, socket_name] if flag == family::WATCHDOG_FLAG => {
            family::be_watchdog(&socket_name.to_string_lossy());
            Ok(0)
        }
        [flag] if flag == SERVE_FLAG => {
            let mut supervisor = supervisor(Options::default(), Machine::this(None)?)?;
            supervisor.adopt_spawner().map_err(|cause| Error::from_os("talk to the spawning process", &cause))?;
            Ok(supervisor.run())
        }
        _ => {
            let mut options = Options::parse(arguments)?;
            if let Some(answer) = &options.answer {
                _ = writeln!(io::stdout(), "{answer}");
                return Ok(0);
            }
            warn_of_unused_nodes();
            let machine = Machine::this(options.placement.only.as_ref())?;
            let size = options.settle_counts(&machine)?;
            let mut supervisor = supervisor(options, machine)?;
            supervisor.start_job(size);
            Ok(supervisor.run())
        }
    }
}

fn main() -> ExitCode {
    ExitCode::from(run(std::env::args_os().skip(1).collect()).unwrap_or_else(|failure| {
        complain(&failure.message);
        failure.status
    }))
}
