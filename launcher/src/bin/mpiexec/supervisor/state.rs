//! What mpiexec knows while a job runs. The other files of this folder each act on it in one way.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::time::Instant;

use tercet::boot::Nodes;
use tercet::platform::memory_file::MemoryFile;
use tercet::platform::signals::{Signal, Signals};

use crate::connections::{ConnectionId, Connections};
use crate::failure::Failure;
use crate::node::Node;
use crate::options::Options;
use crate::output::{self, Output};
use crate::process_table::ProcessTable;
use crate::remote::relay::Relay;
use crate::stalls::Stalls;

pub enum Event {
    Output(output::Ready),
    Call(Option<ConnectionId>),
    Decoy,
    Signal,
    Proxy,
    Input,
}

pub struct Supervisor {
    pub options: Options,
    pub node: Node,
    pub remotes: Vec<RemoteHost>,
    pub input: Option<Input>,
    pub table: ProcessTable,
    pub stalls: Stalls,
    pub worlds: Vec<World>,
    pub connections: Connections,
    pub output: Output,
    pub signals: Signals,
    pub began: Instant,
    pub saw_other_mpi: bool,
    pub ending: Option<Ending>,
}

/// One MPI job. If a wrapper script runs several programs in a row, the n-th of each rank make the n-th.
pub struct Run {
    pub id: u64,
    pub segment: MemoryFile,
    pub ranks_to_leave: usize,
    /// Each rank's network address; `None` if it has left without giving one.
    pub addresses: BTreeMap<u32, Option<Vec<u8>>>,
    /// Who waits for whose.
    pub seekers: Vec<(ConnectionId, u32)>,
}

#[derive(Default)]
pub struct World {
    pub parent_port: Option<String>,
    pub nodes: Nodes,
    pub universe_size: u32,
    pub runs: BTreeMap<usize, Run>,
}

/// A launch that a proxy has yet to confirm, and the rank that waits for it, if it was spawned.
pub struct Order {
    pub procs: Vec<usize>,
    pub spawner: Option<ConnectionId>,
}

pub struct RemoteHost {
    pub name: String,
    /// The ssh or srun.
    pub shell: u32,
    /// Gone once the proxy is.
    pub relay: Option<Relay>,
    pub orders: VecDeque<Order>,
    pub unconfirmed_output: usize,
}

/// Standard input on its way to a rank on another host.
pub struct Input {
    pub file: File,
    pub host: usize,
    pub is_awaited: bool,
}

pub enum Reason {
    /// The process table has it.
    Fault,
    Signal(Signal),
    Failure(Failure),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Terminate(Instant),
    Kill(Instant),
    Done,
}

pub struct Ending {
    pub reason: Reason,
    pub step: Step,
}
