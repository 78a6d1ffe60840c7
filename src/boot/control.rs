//! What a rank and mpiexec say to each other.
//!
//! mpiexec listens on an abstract Unix socket, and both ends check that the other is the same user.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::Nodes;
use super::deaths::Alarm;
use super::diagnosis::Diagnosis;
use super::stall::Stall;
use crate::error::{Error, Result};
use crate::platform::memory_file::MemoryFile;

/// The variable that names mpiexec's socket.
pub const SOCKET_VARIABLE: &str = "TERCET_JOB_SOCKET";
/// The variable that tells mpiexec which of the processes it started is calling.
pub const PROC_VARIABLE: &str = "TERCET_JOB_PROC";
/// The variable that names the error handler with which the predefined communicators start.
pub const HANDLER_VARIABLE: &str = "TERCET_JOB_ERRHANDLER";
/// Starts an mpiexec with no ranks, which spawns for the process at the other end of its standard input.
pub const SERVE_FLAG: &str = "--serve-spawns";
/// The name of a job's memory file.
pub const SEGMENT_NAME: &std::ffi::CStr = c"tercet-job";

/// Some copies of one program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub path: OsString,
    pub args: Vec<OsString>,
    pub count: u32,
    pub wdir: Option<OsString>,
    /// Folders, separated by colons, that are searched before PATH.
    pub search_path: Option<OsString>,
    /// For a spawn: where to run, as a list or a host file.
    pub hosts: Option<String>,
    pub host_file: Option<OsString>,
    pub env: Vec<(OsString, OsString)>,
}

/// A process's place in its job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub id: u64,
    pub rank: u32,
    pub size: u32,
    pub app_number: Option<u32>,
    pub universe_size: u32,
    /// On its node, rounded up; zero if unknown.
    pub ranks_per_core: u32,
    pub parent_port: Option<String>,
    pub nodes: Nodes,
    pub awaits_debugger: bool,
    pub is_fault_tolerant: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Listing {
    Port(String),
    Service(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Signal handlers rely on its being the first.
    Diagnosis(Diagnosis),
    /// Asks for the rank that has this index in the process table. The answer is `Welcome`, with the job's
    /// memory attached, or `Taken`, or `Dead`.
    Join {
        proc: u32,
        /// These two are for debuggers.
        pid: u32,
        executable: String,
    },
    Welcome(Place),
    /// Asks for the job's memory again. The answer is `Welcome`, with only the id filled in.
    Segment,
    /// A living process has the rank, so the caller is one of its children.
    Taken,
    /// The other ranks have been told that this one is dead.
    Dead,
    Active(bool),
    /// Whether the process shares no communicator, window or file with another job.
    Disconnected(bool),
    Abort {
        status: u8,
    },
    /// The answer is `Spawned`.
    Spawn {
        programs: Vec<Program>,
        parent_port: String,
        directory: OsString,
    },
    /// The new job's id, or why there is none.
    Spawned(std::result::Result<u64, String>),
    /// How the network reaches this rank.
    Publish(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The answer is `Address`, once that rank has published one; none if it has left.
    LookUp {
        rank: u32,
    },
    Address(#[serde(with = "serde_bytes")] Option<Vec<u8>>),
    /// Asks to be told of deaths. The answer is `Noted`, with the log attached.
    Watch {
        job: u64,
        alarm: Alarm,
    },
    Unreachable {
        job: u64,
        rank: u32,
        cause: String,
    },
    /// The answer is `Noted`.
    Stalled(Stall),
    Noted,
    /// Tells the job's other hosts of a port, or of a service name and its port; `None` takes it back.
    /// The answer is `Noted`.
    Advertise(Listing, Option<String>),
    /// The answer is `Found`. A port can then be connected to once, wherever it is.
    Find(Listing),
    Found(Option<String>),
    /// Any process of the user may ask. The answer is `Snapshot`.
    Status,
    Snapshot(String),
    /// The process is exiting, though children that it forked may keep the connection open.
    Leave,
}

/// The empty memory file that a job's ranks share.
pub fn new_segment() -> Result<MemoryFile> {
    MemoryFile::create(SEGMENT_NAME).map_err(|cause| Error::from_os("make shared memory", &cause))
}

/// The variable and its value for `mpi_initial_errhandler`.
pub fn initial_handler(name: &str) -> std::result::Result<(OsString, OsString), String> {
    const NAMES: [&str; 3] = ["mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"];
    let known = NAMES.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
    Ok((HANDLER_VARIABLE.into(), known.ok_or(format!("\"{name}\" is none of {}", NAMES.join(", ")))?.into()))
}
