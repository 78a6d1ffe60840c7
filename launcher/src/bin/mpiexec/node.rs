//! The processes of a job that are on this node. mpiexec has one of these, and so has each of its proxies.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use once_cell::unsync::OnceCell;
use serde::{Deserialize, Serialize};
use tercet::boot::Nodes;
use tercet::boot::control::{PROC_VARIABLE, Place, SOCKET_VARIABLE};
use tercet::error::Error;
use tercet::platform::children::{self, FileLimit};
use tercet::platform::cpus::{self, CpuSet, Mask};
use tercet::platform::signals;
use tercet_launcher::install::Install;

use crate::environment::rank_variables;
use crate::exec::Preparer;
use crate::failure::Failure;
use crate::flags::Key;
use crate::interfaces::Interfaces;
use crate::options::App;
use crate::other_mpi::{self, Decoy};
use crate::out_of_memory::Kills;
use crate::placement::{self, Cores, Machine, Policy};
use crate::process_tree::ProcessTree;

/// Two pipes and a control connection.
const FILES_PER_RANK: u64 = 3;
const FILES_OF_OUR_OWN: u64 = 24;
/// A job that is over by now pays for neither the watchdog nor the search for another MPI.
const FIRST_SCAN: Duration = Duration::from_millis(20);
const LONGEST_SCAN_GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub proc: usize,
    pub rank: u32,
    pub app: usize,
    pub cores: Option<Cores>,
    pub reads_input: bool,
    pub is_debugged: bool,
}

/// One node's ranks of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Each with its whole environment.
    pub apps: Vec<App>,
    pub slots: Vec<Slot>,
    pub size: u32,
    pub nodes: Nodes,
    pub universe_size: u32,
    /// Where the job was asked for, unless that is this process's working directory.
    pub directory: Option<OsString>,
    /// Flags and their values.
    pub placement: Vec<(Key, String)>,
    pub report_bindings: bool,
    pub interfaces: Option<Interfaces>,
    pub merge_output: bool,
}

/// Where a launch's standard streams lead.
pub trait Streams {
    fn input(&mut self) -> Result<Stdio, Error>;
    /// `stream` is 0 for standard output and 1 for standard error.
    fn output(&mut self, proc: usize, stream: usize) -> Result<PipeWriter, Error>;
    fn note(&mut self, text: String);
}

pub struct Node {
    pub tree: ProcessTree,
    /// Processes that use CPUs here, though they were not started here.
    pub guests: usize,
    socket_name: String,
    preparer: Preparer,
    file_limit: FileLimit,
    decoy: Option<Decoy>,
    watchdog: Option<Child>,
    proc_of_child: BTreeMap<u32, usize>,
    /// For each rank, how many ranks were here once it had started, how many CPUs they had, and where its job is.
    loads: BTreeMap<usize, (usize, usize, Rc<Nodes>)>,
    quota: OnceCell<usize>,
    began: Instant,
    pub next_scan: Option<Instant>,
    pub memory_kills: Kills,
}

impl Node {
    pub fn new(socket_name: &str) -> io::Result<Self> {
        let began = Instant::now();
        children::adopt_orphans();
        Ok(Self {
            tree: ProcessTree::new(socket_name),
            guests: 0,
            socket_name: socket_name.into(),
            preparer: Preparer::new(Install::of_this_program()?),
            file_limit: FileLimit::lift(),
            decoy: Decoy::new().ok(),
            watchdog: None,
            proc_of_child: BTreeMap::new(),
            loads: BTreeMap::new(),
            quota: OnceCell::new(),
            began,
            next_scan: Some(began + FIRST_SCAN),
            memory_kills: Kills::default(),
        })
    }

    pub fn file_limit(&self) -> FileLimit {
        self.file_limit
    }

    /// Readable once a rank has started MPICH.
    pub fn decoy(&self) -> Option<&UnixDatagram> {
        self.decoy.as_ref().map(|decoy| &decoy.ours)
    }

    pub fn drop_decoy(&mut self) {
        self.decoy = None;
    }

    /// Process ids and their ranks.
    pub fn children(&self) -> impl Iterator<Item = (u32, usize)> {
        self.proc_of_child.iter().map(|(&pid, &proc)| (pid, proc))
    }

    /// Starts all of the launch, or none of it.
    pub fn start(&mut self, launch: &Launch, streams: &mut dyn Streams) -> Result<(), Failure> {
        self.try_start(launch, streams)
            .inspect_err(|_| self.cancel(|proc| launch.slots.iter().any(|it| it.proc == proc)))
    }

    /// Kills these ranks, and will not report their end.
    pub fn cancel(&mut self, is_cancelled: impl Fn(usize) -> bool) {
        let cancelled = self.proc_of_child.extract_if(.., |_, proc| is_cancelled(*proc));
        cancelled.for_each(|(pid, _)| signals::send(pid, libc::SIGKILL));
    }

    fn try_start(&mut self, launch: &Launch, streams: &mut dyn Streams) -> Result<(), Failure> {
        let ranks = self.proc_of_child.len() + launch.slots.len();
        let (needed, limit) = (FILES_PER_RANK * ranks as u64 + FILES_OF_OUR_OWN, self.file_limit.hard());
        if needed > limit {
            Err(format!("{ranks} ranks need {needed} open files, but the hard limit is {limit} (ulimit -Hn)"))?;
        }
        let apps: BTreeSet<usize> = launch.slots.iter().map(|slot| slot.app).collect();
        let prepare =
            |app: usize| Ok((app, self.preparer.prepare(&launch.apps[app], launch.directory.as_ref().map(Path::new))?));
        let execs = apps.into_iter().map(prepare).collect::<Result<BTreeMap<_, _>, Failure>>()?;
        let mut policy = Policy::from_flags(&launch.placement)?;
        let counts =
            launch.apps.iter().flat_map(|app| app.program.env.iter().rfind(|(name, _)| name == "OMP_NUM_THREADS"));
        let count = |(_, list): &(_, OsString)| list.to_str()?.split(',').next()?.trim().parse().ok();
        policy.threads_per_rank = counts.filter_map(count).max().unwrap_or(0);
        let machine = Machine::this(&policy)?;
        let mut shares = policy.place(launch.slots.len(), &machine)?;
        for (share, cores) in
            shares.iter_mut().zip(&launch.slots).filter_map(|(share, slot)| Some((share, slot.cores.as_ref()?)))
        {
            *share = policy.pin(cores, &machine)?;
        }
        let devices = launch.interfaces.as_ref().map(Interfaces::devices);
        let load = (
            ranks + self.guests,
            shares.iter().flatten().copied().collect::<CpuSet>().len(),
            Rc::new(launch.nodes.clone()),
        );

        for ((slot, cpus), local_rank) in launch.slots.iter().zip(&shares).zip(0..) {
            let mut command = execs[&slot.app].command();
            let variables = rank_variables((slot.rank, launch.size), (local_rank, shares.len() as u32));
            command.envs(variables.map(|(name, number)| (name, number.to_string())));
            command.env("OMPI_UNIVERSE_SIZE", launch.universe_size.to_string());
            command.env(SOCKET_VARIABLE, &self.socket_name).env(PROC_VARIABLE, slot.proc.to_string());
            command.envs(self.decoy.as_ref().map(|decoy| ("PMI_FD", decoy.theirs.as_raw_fd().to_string())));
            // libfabric takes one interface.
            let networks = devices
                .iter()
                .flat_map(|all| [("UCX_NET_DEVICES", &**all), ("FI_TCP_IFACE", all.split(',').next().unwrap_or(all))]);
            command.envs(
                networks.filter(|(name, _)| launch.apps[slot.app].program.env.iter().all(|(set, _)| set != name)),
            );
            if slot.is_debugged {
                command = crate::debugger::under_gdb(&command);
            }
            command.stdin(if slot.reads_input { streams.input()? } else { Stdio::null() });
            let stdout = streams.output(slot.proc, 0)?;
            command.stderr(match launch.merge_output {
                true => stdout.try_clone().map_err(|cause| Error::from_os("copy a pipe", &cause))?,
                false => streams.output(slot.proc, 1)?,
            });
            command.stdout(stdout);
            if launch.report_bindings {
                streams.note(format!("rank {} may run on CPUs {}", slot.rank, placement::describe(cpus)));
            }
            let mask = (*cpus != machine.cpus || policy.is_restricted()).then(|| Mask::of(cpus));
            let pid = children::start(command, mask, self.file_limit, &[]).map_err(|cause| {
                let program = if slot.is_debugged { "gdb".as_ref() } else { &*launch.apps[slot.app].program.path };
                let error = Error::from_os(format_args!("run {}", program.display()), &cause);
                let is_missing = cause.kind() == io::ErrorKind::NotFound && !slot.is_debugged;
                let hint = if is_missing { "; its interpreter or loader is missing" } else { "" };
                Failure { status: 126, message: format!("{}{hint}", error.message()) }
            })?;
            self.proc_of_child.insert(pid, slot.proc);
            self.loads.insert(slot.proc, load.clone());
        }
        Ok(())
    }

    /// Adds what is the same for all ranks of a launch, and so does not travel with each one's welcome.
    pub fn complete(&self, place: &mut Place, proc: usize) {
        let Some((ranks, cpus, nodes)) = self.loads.get(&proc) else { return };
        let quota = *self.quota.get_or_init(|| cpus::usable(usize::MAX));
        (place.ranks_per_core, place.nodes) = (ranks.div_ceil(quota.min(*cpus).max(1)) as u32, Nodes::clone(nodes));
    }

    /// The next rank whose child has ended.
    pub fn reap(&mut self) -> Option<(usize, ExitStatus)> {
        loop {
            let (pid, status) = children::reap()?;
            self.watchdog.take_if(|watchdog| watchdog.id() == pid);
            if let Some(proc) = self.proc_of_child.remove(&pid) {
                return Some((proc, status));
            }
        }
    }

    /// Signals every process of the job here.
    pub fn signal_all(&self, number: i32) {
        // Wrappers come first, or one might exit with its program before its own handler has run.
        let rest = self.tree.members().into_iter().filter(|pid| !self.proc_of_child.contains_key(pid));
        self.proc_of_child.keys().copied().chain(rest).for_each(|pid| signals::send(pid, number));
    }

    /// Signals each rank once: the process that `member` names, if a wrapper has started one.
    pub fn signal_ranks(&self, number: i32, member: impl Fn(usize) -> Option<u32>) {
        self.children().for_each(|(child, proc)| signals::send(member(proc).unwrap_or(child), number));
    }

    /// Kills these ranks: the processes that `member` names, and their wrappers.
    pub fn kill(&self, procs: std::ops::Range<usize>, member: impl Fn(usize) -> Option<u32>) {
        let wrappers = self.children().filter(|(_, proc)| procs.contains(proc)).map(|(child, _)| child);
        let members = self.loads.range(procs.clone()).filter_map(|(&proc, _)| member(proc));
        members.chain(wrappers).for_each(|pid| signals::send(pid, libc::SIGKILL));
    }

    pub fn ensure_watchdog(&mut self) {
        if self.watchdog.is_none() {
            self.watchdog = self.tree.start_watchdog().ok();
        }
    }

    /// When it is time, looks for another MPI: ever more rarely, and only while some rank has not joined.
    pub fn scan(&mut self, has_joined: impl Fn(usize) -> bool) -> Option<String> {
        self.next_scan.take_if(|time| Instant::now() >= *time)?;
        self.ensure_watchdog();
        self.memory_kills.start();
        self.proc_of_child.values().find(|&&proc| !has_joined(proc))?;
        let warning = self.tree.members().into_iter().find_map(other_mpi::inspect);
        let gap = (self.began.elapsed() / 2).clamp(FIRST_SCAN, LONGEST_SCAN_GAP);
        self.next_scan = warning.is_none().then(|| Instant::now() + gap);
        warning
    }

    /// After a job that went well, what its ranks left running in the background may stay.
    pub fn close(&mut self, went_well: bool) {
        if !went_well {
            self.tree.kill();
            while self.reap().is_some() {}
        }
        if let Some(mut watchdog) = self.watchdog.take() {
            _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
        self.drop_decoy();
        self.next_scan = None;
    }
}
