//! The processes of a job that are on this node. mpiexec has one of these, and so has each of its agents.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use once_cell::unsync::OnceCell;
use tercet::boot::control::{SEAT_VARIABLE, SOCKET_VARIABLE};
use tercet::error::Error;
use tercet::platform::children::{self, FileLimit};
use tercet::platform::cpus::{self, CpuSet, Mask};
use tercet::platform::signals;
use tercet_launcher::install::Install;

use crate::Failure;
use crate::environment::rank_variables;
use crate::family::Family;
use crate::options::App;
use crate::other_mpi::{self, Decoy};
use crate::placement::{self, Machine, Policy};
use crate::recipe::Preparer;

/// Two pipes and a control connection.
const FILES_PER_RANK: u64 = 3;
const FILES_OF_OUR_OWN: u64 = 24;
/// A job that is over by now pays for neither the watchdog nor the search for another MPI.
const FIRST_PATROL: Duration = Duration::from_millis(20);
const LONGEST_PATROL_GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub seat: usize,
    pub rank: u32,
    pub app: usize,
}

/// One node's ranks of one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    /// Each with its whole environment.
    pub apps: Vec<App>,
    pub slots: Vec<Slot>,
    pub size: u32,
    pub universe_size: u32,
    /// Where the job was asked for, unless that is this process's working directory.
    pub directory: Option<PathBuf>,
    /// Flags and their values.
    pub placement: Vec<(String, String)>,
    pub report_bindings: bool,
    pub input_rank: Option<u32>,
    pub merge_output: bool,
}

/// Where a batch's standard streams lead.
pub trait Plumbing {
    fn input(&mut self) -> Result<Stdio, Error>;
    /// `stream` is 0 for standard output and 1 for standard error.
    fn output(&mut self, slot: Slot, stream: usize) -> Result<PipeWriter, Error>;
    fn note(&mut self, text: String);
}

pub struct Node {
    pub family: Family,
    /// Processes that use CPUs here, though they were not started here.
    pub guests: usize,
    socket_name: String,
    preparer: Preparer,
    file_limit: FileLimit,
    decoy: Option<Decoy>,
    watchdog: Option<Child>,
    seat_of_child: BTreeMap<u32, usize>,
    /// For each seat, how many ranks were here once it had started, and how many CPUs they had.
    loads: BTreeMap<usize, (usize, usize)>,
    quota: OnceCell<usize>,
    began: Instant,
    pub next_patrol: Option<Instant>,
}

impl Node {
    pub fn new(socket_name: &str) -> io::Result<Self> {
        let began = Instant::now();
        children::adopt_orphans();
        Ok(Self {
            family: Family::new(socket_name),
            guests: 0,
            socket_name: socket_name.into(),
            preparer: Preparer::new(Install::of_this_program()?),
            file_limit: FileLimit::lift()?,
            decoy: Decoy::new().ok(),
            watchdog: None,
            seat_of_child: BTreeMap::new(),
            loads: BTreeMap::new(),
            quota: OnceCell::new(),
            began,
            next_patrol: Some(began + FIRST_PATROL),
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

    /// Process ids and their seats.
    pub fn children(&self) -> impl Iterator<Item = (u32, usize)> {
        self.seat_of_child.iter().map(|(&pid, &seat)| (pid, seat))
    }

    /// Starts all of the batch, or none of it.
    pub fn start(&mut self, batch: &Batch, plumbing: &mut dyn Plumbing) -> Result<(), Failure> {
        self.try_start(batch, plumbing).inspect_err(|_| {
            let is_of_batch = |_: &u32, seat: &mut usize| batch.slots.iter().any(|slot| slot.seat == *seat);
            self.seat_of_child.extract_if(.., is_of_batch).for_each(|(pid, _)| signals::send(pid, libc::SIGKILL));
        })
    }

    fn try_start(&mut self, batch: &Batch, plumbing: &mut dyn Plumbing) -> Result<(), Failure> {
        let ranks = self.seat_of_child.len() + batch.slots.len();
        let (needed, limit) = (FILES_PER_RANK * ranks as u64 + FILES_OF_OUR_OWN, self.file_limit.hard());
        if needed > limit {
            Err(format!("{ranks} ranks need {needed} open files, but the hard limit is {limit} (ulimit -Hn)"))?;
        }
        let apps: BTreeSet<usize> = batch.slots.iter().map(|slot| slot.app).collect();
        let prepare = |app: usize| Ok((app, self.preparer.prepare(&batch.apps[app], batch.directory.as_deref())?));
        let recipes = apps.into_iter().map(prepare).collect::<Result<BTreeMap<_, _>, Failure>>()?;
        let policy = Policy::from_flags(&batch.placement)?;
        let machine = Machine::this(&policy)?;
        let shares = policy.place(batch.slots.len(), &machine)?;
        let load = (ranks + self.guests, shares.iter().flatten().copied().collect::<CpuSet>().len());

        for ((&slot, cpus), local_rank) in batch.slots.iter().zip(&shares).zip(0..) {
            let mut command = recipes[&slot.app].command();
            let variables = rank_variables((slot.rank, batch.size), (local_rank, shares.len() as u32));
            command.envs(variables.map(|(name, number)| (name, number.to_string())));
            command.env("OMPI_UNIVERSE_SIZE", batch.universe_size.to_string());
            command.env(SOCKET_VARIABLE, &self.socket_name).env(SEAT_VARIABLE, slot.seat.to_string());
            command.envs(self.decoy.as_ref().map(|decoy| ("PMI_FD", decoy.theirs.as_raw_fd().to_string())));
            command.stdin(if batch.input_rank == Some(slot.rank) { plumbing.input()? } else { Stdio::null() });
            let stdout = plumbing.output(slot, 0)?;
            command.stderr(match batch.merge_output {
                true => stdout.try_clone().map_err(|cause| Error::from_os("copy a pipe", &cause))?,
                false => plumbing.output(slot, 1)?,
            });
            command.stdout(stdout);
            if batch.report_bindings {
                plumbing.note(format!("rank {} may run on CPUs {}", slot.rank, placement::describe(cpus)));
            }
            let mask = (*cpus != machine.cpus || policy.is_restricted()).then(|| Mask::of(cpus));
            let pid = children::start(command, mask, self.file_limit).map_err(|cause| {
                let error = Error::from_os(format_args!("run {}", batch.apps[slot.app].program.path.display()), &cause);
                let is_missing = cause.kind() == io::ErrorKind::NotFound;
                let hint = if is_missing { "; its interpreter or loader is missing" } else { "" };
                Failure { status: 126, message: format!("{}{hint}", error.message()) }
            })?;
            self.seat_of_child.insert(pid, slot.seat);
            self.loads.insert(slot.seat, load);
        }
        Ok(())
    }

    /// The same for all seats of a batch.
    pub fn ranks_per_core(&self, seat: usize) -> u32 {
        let quota = *self.quota.get_or_init(|| cpus::usable(usize::MAX));
        self.loads.get(&seat).map_or(1, |&(ranks, cpus)| ranks.div_ceil(cpus.clamp(1, quota)) as u32)
    }

    /// The next seat whose child has ended.
    pub fn reap(&mut self) -> Option<(usize, ExitStatus)> {
        loop {
            let (pid, status) = children::reap()?;
            self.watchdog.take_if(|watchdog| watchdog.id() == pid);
            if let Some(seat) = self.seat_of_child.remove(&pid) {
                return Some((seat, status));
            }
        }
    }

    /// Signals every process of the job here.
    pub fn signal_all(&self, number: i32) {
        // Wrappers come first, or one might exit with its program before its own handler has run.
        let rest = self.family.members().into_iter().filter(|pid| !self.seat_of_child.contains_key(pid));
        self.seat_of_child.keys().copied().chain(rest).for_each(|pid| signals::send(pid, number));
    }

    /// Signals each rank once: the process that `member` names, if a wrapper has started one.
    pub fn signal_ranks(&self, number: i32, member: impl Fn(usize) -> Option<u32>) {
        self.children().for_each(|(child, seat)| signals::send(member(seat).unwrap_or(child), number));
    }

    pub fn ensure_watchdog(&mut self) {
        if self.watchdog.is_none() {
            self.watchdog = self.family.start_watchdog().ok();
        }
    }

    /// When it is time, looks for another MPI: ever more rarely, and only while some rank has not joined.
    pub fn patrol(&mut self, has_joined: impl Fn(usize) -> bool) -> Option<String> {
        self.next_patrol.take_if(|time| Instant::now() >= *time)?;
        self.ensure_watchdog();
        self.seat_of_child.values().find(|&&seat| !has_joined(seat))?;
        let warning = self.family.members().into_iter().find_map(other_mpi::inspect);
        let gap = (self.began.elapsed() / 2).clamp(FIRST_PATROL, LONGEST_PATROL_GAP);
        self.next_patrol = warning.is_none().then(|| Instant::now() + gap);
        warning
    }

    /// After a job that went well, what its ranks left running in the background may stay.
    pub fn close(&mut self, went_well: bool) {
        if !went_well {
            self.family.kill();
            while self.reap().is_some() {}
        }
        if let Some(mut watchdog) = self.watchdog.take() {
            _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
        self.drop_decoy();
        self.next_patrol = None;
    }
}
