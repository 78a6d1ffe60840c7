//! Finding the other ranks: alone, under Tercet's mpiexec, by PMI-1 or by PMIx.

pub mod abi;
pub mod codec;
pub mod control;
pub mod deaths;
pub mod diagnosis;
mod foreign;
mod launcher;
mod mpiexec;
mod nodes;
mod pmi;
mod pmix;
pub mod stall;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

pub use control::{Listing, Program, new_segment};
use control::{Message, Place};
use mpiexec::Mpiexec;
pub use mpiexec::{running_jobs, status_of};
pub use nodes::{MOST_RANKS, Nodes};
use once_cell::sync::OnceCell;
pub use pmix::is_available as has_pmix;

use crate::config;
use crate::error::{Error, Result};
use crate::platform::memory_file::MemoryFile;
use crate::platform::{cpus, exit, loader, process, standard_streams};

/// This process's membership of a job. There is one per process, and it outlives every engine.
pub struct Job {
    place: Place,
    /// Under mpiexec, which holds it too, the first engine takes it away: no descriptor of it outlasts MPI.
    segment: Option<Mutex<Option<MemoryFile>>>,
    /// The mpiexec that started this process, or the one that it started at its first spawn.
    mpiexec: OnceCell<Mpiexec>,
    foreign: Option<Arc<dyn launcher::Launcher>>,
    has_published: AtomicBool,
    active: AtomicBool,
    /// A forked child has a copy of this value, but is no rank.
    pid: u32,
}

impl Job {
    /// Under Tercet's mpiexec this waits for no other rank; under other launchers it waits for all, and so a
    /// failure ends the job.
    pub fn connect() -> Result<Job> {
        standard_streams::avoiding(Self::find)
    }

    fn find() -> Result<Job> {
        let one_abi = abi::require_one(&loader::loaded_libraries());
        let socket = std::env::var(control::SOCKET_VARIABLE).ok().filter(|_| !foreign::is_nearer());
        let job = if config::ALONE.is_on() {
            return one_abi.map(|()| Self::alone());
        } else if let Some(socket) = socket {
            one_abi?;
            let Some((mpiexec, place, segment)) = Mpiexec::join(&socket)? else { return Ok(Self::alone()) };
            let mut job = Self::new(place, Some(segment));
            job.mpiexec = mpiexec.into();
            job
        } else {
            let Some(launcher) = foreign::find()? else { return one_abi.map(|()| Self::alone()) };
            let (place, segment) = one_abi.and_then(|()| foreign::meet(&*launcher)).unwrap_or_else(|error| {
                let mut job = Self::new(launcher.place().unwrap_or_default(), None);
                job.foreign = Some(launcher.clone());
                job.abort(1, &format!("MPI cannot start: {error}"))
            });
            let mut job = Self::new(place, Some(segment));
            job.foreign = Some(launcher);
            job
        };
        process::flush_piped_output_by_line();
        Ok(job)
    }

    /// For an engine that has failed to start. Ends the job if the other ranks would wait in [`Job::publish`].
    pub fn give_up(&self, error: &Error) {
        if self.foreign.is_some() && self.nodes().are_several() && !self.has_published.load(Relaxed) {
            self.abort(1, &format!("MPI cannot start: {error}"));
        }
    }

    /// A job of one rank, whatever started the process.
    pub fn alone() -> Job {
        let universe_size = cpus::usable(cpus::allowed(0).len()) as u32;
        Self::new(Place { id: process::random(), size: 1, universe_size, ..Place::default() }, None)
    }

    #[cfg(test)]
    pub fn simulated(place: Place, segment: &MemoryFile) -> Job {
        Self::new(place, Some(MemoryFile::duplicate(segment.as_fd()).expect("a descriptor for each rank")))
    }

    fn new(place: Place, segment: Option<MemoryFile>) -> Job {
        Job {
            place,
            segment: segment.map(|segment| Some(segment).into()),
            mpiexec: OnceCell::new(),
            foreign: None,
            has_published: false.into(),
            active: false.into(),
            pid: std::process::id(),
        }
    }

    /// Random, and the same on all ranks.
    pub fn id(&self) -> u64 {
        self.place.id
    }

    pub fn rank(&self) -> u32 {
        self.place.rank
    }

    pub fn size(&self) -> u32 {
        self.place.size
    }

    pub fn app_number(&self) -> Option<u32> {
        self.place.app_number
    }

    /// `None` if the job fills the known places: programs take that to forbid spawning, which would still work.
    pub fn universe_size(&self) -> Option<u32> {
        Some(self.place.universe_size).filter(|&places| places > self.size())
    }

    /// The node's ranks for each of its usable cores, rounded up.
    pub fn ranks_per_core(&self) -> u32 {
        self.place.ranks_per_core.max(1)
    }

    pub fn nodes(&self) -> &Nodes {
        &self.place.nodes
    }

    /// Tells the job how the network reaches this rank. Every rank of a job that spans nodes calls it at its first start.
    pub fn publish(&self, address: &[u8]) -> Result<()> {
        self.has_published.store(true, Relaxed);
        match &self.foreign {
            // PMI shows values only after a fence, so this waits for all ranks.
            Some(launcher) => launcher.put_value(self.rank(), "address", &address).and_then(|()| launcher.fence()),
            None => self.own_mpiexec().map(|mpiexec| mpiexec.tell(&Message::Publish(address.into()))),
        }
    }

    /// PMI and PMIx show a value only after a fence of all ranks, which a rank's later sessions cannot count on.
    pub fn can_publish_again(&self) -> bool {
        self.foreign.is_none()
    }

    /// What another rank has published; waits until it has. Any thread may call it, but only one at a time.
    pub fn look_up(&self, rank: u32) -> Result<Vec<u8>> {
        match &self.foreign {
            Some(launcher) => launcher.get_value(rank, "address"),
            None => self.own_mpiexec()?.look_up(rank),
        }
    }

    fn own_mpiexec(&self) -> Result<&Mpiexec> {
        self.mpiexec.get().ok_or_else(|| crate::error!(Other, "no launcher keeps this process's network address"))
    }

    /// The memory file that the node's ranks share, empty at first. A singleton gets a new one each time.
    pub fn open_segment(&self) -> Result<MemoryFile> {
        let Some(kept) = &self.segment else { return new_segment() };
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        match &*kept {
            Some(segment) if self.foreign.is_some() => MemoryFile::duplicate(segment.as_fd())
                .map_err(|cause| Error::from_os("open the job's shared memory", &cause)),
            _ => kept.take().map_or_else(|| self.own_mpiexec()?.segment(), Ok),
        }
    }

    /// Whether no launcher started this process.
    pub fn is_singleton(&self) -> bool {
        self.segment.is_none()
    }

    /// Under Tercet's mpiexec, lets the ranks on other hosts find a port or a service name; `None` takes it back.
    pub fn advertise(&self, listing: Listing, port: Option<&str>) {
        self.mpiexec.get().inspect(|mpiexec| mpiexec.advertise(listing, port.map(Into::into)));
    }

    /// The port that a rank has advertised. Asking for a port also lets this host connect to it.
    pub fn find_port(&self, listing: Listing) -> Option<String> {
        self.mpiexec.get()?.find(listing)
    }

    /// The failure of a spawned job whose ranks are all disconnected from other jobs ends no other.
    pub fn mark_disconnected(&self, is_disconnected: bool) {
        self.mpiexec.get().inspect(|mpiexec| mpiexec.tell(&Message::Disconnected(is_disconnected)));
    }

    /// Whether the job goes on when ranks die: `mpiexec --with-ft ulfm`. The same in all jobs of one mpiexec.
    pub fn is_fault_tolerant(&self) -> bool {
        self.place.is_fault_tolerant
    }

    /// In a fault-tolerant job: all deaths so far and to come. mpiexec raises the alarm after each new one.
    pub fn watch_deaths(&self, alarm: deaths::Alarm) -> Result<Option<deaths::DeathLog>> {
        let mpiexec = self.mpiexec.get().filter(|_| self.is_fault_tolerant());
        mpiexec.map(|mpiexec| mpiexec.watch(self.id(), alarm)).transpose()
    }

    /// In a fault-tolerant job: this rank cannot reach another. mpiexec ends one of the two, whichever seems cut off,
    /// and its death is told like any other. Until then the caller goes on waiting. Any thread may call it.
    pub fn report_unreachable(&self, job: u64, rank: u32, cause: &str) {
        self.mpiexec.get().inspect(|mpiexec| mpiexec.tell(&Message::Unreachable { job, rank, cause: cause.into() }));
    }

    /// The port of the job that spawned this one.
    pub fn parent_port(&self) -> Option<&str> {
        self.place.parent_port.as_deref()
    }

    /// False in a child that the rank forked.
    pub fn is_this_process(&self) -> bool {
        self.pid == std::process::id()
    }

    /// Says that an engine has started or stopped. To exit in between is a fault, which ends the job.
    pub fn mark_active(&self, active: bool) {
        self.active.store(active, Relaxed);
        if let Some(mpiexec) = self.mpiexec.get().filter(|_| self.is_this_process()) {
            mpiexec.tell(&Message::Active(active));
        }
    }

    fn complain(&self, text: &str) {
        _ = std::io::stderr().write_all(format!("tercet: rank {}: {text}\n", self.rank()).as_bytes());
    }

    /// For a process that is exiting. Hydra would end the job of an active one without a word.
    pub fn report_if_active(&self) {
        if self.foreign.is_some() && self.is_this_process() && self.active.load(Relaxed) {
            self.complain("exited without calling MPI_Finalize");
        }
    }

    /// From now on a crash is reported with its stack. Call [`diagnosis::stop`] before the job is dropped.
    pub fn report_crashes(&self) {
        diagnosis::start(self.rank(), self.mpiexec.get().and_then(Mpiexec::launchers_socket));
    }

    /// Only Tercet's own mpiexec looks for deadlocks.
    pub fn hears_of_stalls(&self) -> bool {
        self.mpiexec.get().is_some() && self.is_this_process()
    }

    /// Returns once mpiexec has the report.
    pub fn report_stall(&self, stall: stall::Stall) {
        self.mpiexec.get().inspect(|mpiexec| mpiexec.report_stall(stall));
    }

    /// Ends every rank. Unless `why` is empty, prints it as `tercet: rank N: why`.
    pub fn abort(&self, status: i32, why: &str) -> ! {
        self.end(status, why, true)
    }

    /// The same, but in a fault-tolerant job only this rank ends, which the others see as a death.
    pub fn abort_alone(&self, status: i32, why: &str) -> ! {
        self.end(status, why, !self.is_fault_tolerant())
    }

    fn end(&self, status: i32, why: &str, ends_all: bool) -> ! {
        // A failure must not look like success because only eight bits are kept.
        let status = if status != 0 && status as u8 == 0 { 1 } else { status as u8 };
        exit::flush_files();
        if !why.is_empty() {
            self.complain(why);
        }
        if self.is_this_process() && ends_all {
            diagnosis::report_abort();
            self.mpiexec.get().inspect(|mpiexec| mpiexec.tell(&Message::Abort { status }));
            self.foreign.as_ref().inspect(|launcher| launcher.abort(status));
        }
        exit::at_once(status)
    }

    /// Starts the programs as one new job, whose ranks find `parent_port` in [`Job::parent_port`].
    /// Returns its id once all are running; on an error none is.
    pub fn spawn(&self, programs: &[Program], parent_port: &str) -> Result<u64> {
        let mpiexec = self.mpiexec.get_or_try_init(|| {
            if self.foreign.is_none() {
                process::admit_descendants_of(self.pid);
            }
            let mpiexec = standard_streams::avoiding(Mpiexec::start_for_spawns)?;
            mpiexec.tell(&Message::Active(self.active.load(Relaxed)));
            Ok::<_, Error>(mpiexec)
        })?;
        mpiexec.spawn(programs, parent_port)
    }
}

impl Drop for Job {
    /// An active rank leaves without a goodbye, which every launcher takes as a fault.
    fn drop(&mut self) {
        if self.is_this_process() && !self.active.load(Relaxed) {
            if let Some(mpiexec) = self.mpiexec.get_mut() {
                mpiexec.leave();
            }
            self.foreign.as_ref().inspect(|launcher| launcher.finalize());
        }
    }
}
