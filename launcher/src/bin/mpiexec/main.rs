//! mpiexec: starts a job's ranks and stays with them until the last has ended.

mod dependencies;
mod detect;
mod environment;
mod family;
mod flags;
mod hosts;
mod layout;
mod node;
mod options;
mod other_mpi;
mod output;
mod placement;
mod recipe;
mod remote;
mod roster;
mod routes;
mod stalls;
mod supervisor;
mod switchboard;
mod text_file;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use layout::Layout;
use options::Options;
use remote::agent::{AGENT_FLAG, Agent};
use supervisor::Supervisor;
use tercet::boot::control::SERVE_FLAG;
use tercet::error::Error;

/// One line for the user, and mpiexec's exit status.
#[derive(Debug, PartialEq)]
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

fn cannot_set_up(cause: io::Error) -> Error {
    Error::from_os("set up the job", &cause)
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    match &arguments[..] {
        [flag, socket_name] if flag == family::WATCHDOG_FLAG => {
            family::be_watchdog(&socket_name.to_string_lossy());
            Ok(0)
        }
        [flag, timeout] if flag == AGENT_FLAG => {
            tercet::config::NODE_TIMEOUT.set(timeout.to_string_lossy().parse().unwrap_or_default());
            Ok(Agent::new().map_err(cannot_set_up)?.run())
        }
        [flag] if flag == SERVE_FLAG => {
            let mut supervisor = Supervisor::new(Options::default()).map_err(cannot_set_up)?;
            supervisor.adopt_spawner().map_err(|cause| Error::from_os("talk to the spawning process", &cause))?;
            Ok(supervisor.run())
        }
        _ => {
            let mut options = Options::parse(arguments)?;
            if let Some(answer) = &options.answer {
                _ = writeln!(io::stdout(), "{answer}");
                return Ok(0);
            }
            let layout = Layout::settle(&mut options)?;
            let mut supervisor = Supervisor::new(options).map_err(cannot_set_up)?;
            supervisor.start_job(&layout);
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
