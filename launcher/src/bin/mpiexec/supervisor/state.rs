//! What mpiexec knows while a job runs. The other files of this folder each act on it in one way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::time::{Duration, Instant};

use tercet::boot::Listing;
use tercet::boot::deaths::Death;
use tercet::platform::memory_file::MemoryFile;
use tercet::platform::signals::{Signal, Signals};

use crate::connections::{ConnectionId, Connections};
use crate::debugger::Mpir;
use crate::diagnoses::Diagnoses;
use crate::disputes::Disputes;
use crate::failure::Failure;
use crate::hosts::Host;
use crate::input::InputPipes;
use crate::node::Node;
use crate::options::Options;
use crate::output::{self, Output};
use crate::process_table::ProcessTable;
use crate::remote::link::Link;
use crate::remote::logins::Logins;
use crate::remote::tunnel::{TunnelId, Tunnels};
use crate::stalls::{Detector, Report, Stalls};

pub enum Event {
    Output(output::Ready),
    Call(Option<ConnectionId>),
    Decoy,
    Signal,
    Proxy(Option<usize>),
    Input,
    Tunnel(TunnelId),
}

pub struct Supervisor {
    pub options: Options,
    pub node: Node,
    pub remotes: Vec<RemoteHost>,
    pub logins: Logins,
    pub input: Option<Input>,
    pub input_pipes: InputPipes,
    pub tunnels: Tunnels,
    /// The hosts at the two ends of each; `None` is this one.
    pub tunnel_ends: BTreeMap<TunnelId, [Option<usize>; 2]>,
    /// Ports and service names, each with the rank that has advertised it, and its port.
    pub directory: BTreeMap<Listing, (usize, String)>,
    /// When the ranks here last got a signal that a proxy had reported.
    pub last_echo: Option<Instant>,
    pub table: ProcessTable,
    pub disputes: Disputes,
    pub deaths: Vec<Death>,
    /// How many of them the ranks have heard of.
    pub deaths_told: usize,
    /// Those that the user has yet to hear of, and until when their exit status is waited for.
    pub unexplained: VecDeque<(usize, Instant)>,
    /// Of the ranks on this host.
    pub stalls: Stalls,
    pub detector: Detector,
    pub survey: Option<Survey>,
    pub diagnoses: Diagnoses,
    pub mpir: Mpir,
    /// The ranks that wait in MPI_Init for a debugger.
    pub held: Vec<ConnectionId>,
    pub worlds: Vec<World>,
    pub connections: Connections,
    pub output: Output,
    pub signals: Signals,
    pub began: Instant,
    pub saw_other_mpi: bool,
    /// Of the first spawned job that failed by itself.
    pub isolated_status: Option<u8>,
    pub ending: Option<Ending>,
}

/// One MPI job. If a wrapper script runs several programs in a row, the n-th of each rank make the n-th.
pub struct Run {
    pub segment: MemoryFile,
    pub ranks_to_leave: usize,
    /// Each rank's network address; `None` if it has left without giving one.
    pub addresses: BTreeMap<u32, Option<Vec<u8>>>,
    /// For each rank, who waits for its address.
    pub seekers: BTreeMap<u32, Vec<ConnectionId>>,
}

#[derive(Default)]
pub struct World {
    /// That of its first run.
    pub id: u64,
    /// The ranks that have failed for good.
    pub dead: Vec<u32>,
    pub parent_port: Option<String>,
    pub universe_size: u32,
    pub runs: BTreeMap<usize, Run>,
    /// The rank that waits for it to start, and how many hosts have yet to confirm that.
    pub spawner: Option<ConnectionId>,
    pub unconfirmed: usize,
}

impl World {
    /// A run's id. Its nodes are named by the numbers that follow.
    pub fn job(&self, run: usize) -> u64 {
        self.id.wrapping_add((run as u64) << 32)
    }
}

pub struct RemoteHost {
    pub host: Host,
    /// Gone once the proxy is.
    pub link: Option<Link>,
    /// Where the proxy waits if it loses its parent.
    pub socket: Option<String>,
    pub procs: Vec<usize>,
    /// The worlds whose launches the proxy has yet to confirm.
    pub starting: VecDeque<usize>,
    pub unconfirmed_output: usize,
}

/// Standard input on its way to ranks that cannot simply inherit it.
pub struct Input {
    pub file: File,
    /// The hosts that read it, and whether each has taken the last piece. `None` is this one.
    pub readers: BTreeMap<Option<usize>, bool>,
}

/// Why the hosts are asked what their ranks are doing.
pub enum Purpose {
    Status(ConnectionId),
    TimeLimit(Duration),
    Deadlock,
}

pub struct Survey {
    pub purposes: Vec<Purpose>,
    pub awaited: BTreeSet<usize>,
    pub reports: Vec<Report>,
    pub deadline: Instant,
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
