//! mpiexec: starts a job's ranks and stays with them until the last has ended.

mod allocation;
mod connections;
mod debugger;
mod dependencies;
mod detect;
mod diagnoses;
mod disputes;
mod environment;
mod exec;
mod failure;
mod flags;
mod hosts;
mod input;
mod interfaces;
mod layout;
mod node;
mod options;
mod other_mpi;
mod out_of_memory;
mod output;
mod parameters;
mod placement;
mod process_table;
mod process_tree;
mod rank_file;
mod remote;
mod routes;
#[cfg(test)]
mod simulation;
mod stalls;
mod supervisor;
#[cfg(test)]
mod tests;
mod text_file;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use failure::{Failure, complain};
use layout::Layout;
use options::Options;
use remote::proxy::Proxy;
use remote::shell::PROXY_FLAG;
use supervisor::Supervisor;
use tercet::boot::control::SERVE_FLAG;
use tercet::error::Error;

fn cannot_set_up(cause: io::Error) -> Error {
    Error::from_os("set up the job", &cause)
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    if let Some(status) = remote::call_back::run(&arguments) {
        return Ok(status);
    }
    match &arguments[..] {
        [flag, socket_name] if flag == process_tree::WATCHDOG_FLAG => {
            process_tree::be_watchdog(&socket_name.to_string_lossy());
            Ok(0)
        }
        [flag, timeout] if flag == PROXY_FLAG => {
            tercet::config::NODE_TIMEOUT.set(timeout.to_string_lossy().parse().unwrap_or_default());
            Ok(Proxy::new().map_err(cannot_set_up)?.run())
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
