//! Starting under another MPI's launcher, or a resource manager's.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::parent_id;

use super::control::{Place, SEGMENT_NAME};
use super::{pmi::Pmi, pmix::Pmix};
use crate::error::{Error, Result};
use crate::os::memory_file::MemoryFile;
use crate::os::{cpus, local_socket, process};
use crate::{ensure, error};

/// What Tercet needs from a launcher.
pub trait Launcher: Send + Sync {
    /// The rank, size, application number and universe size (0 if unknown).
    fn place(&self) -> Result<Place>;
    fn put(&self, key: &str, value: &str) -> Result<()>;
    /// Waits for all ranks, and makes what they put visible.
    fn fence(&self) -> Result<()>;
    fn get(&self, rank: u32, key: &str) -> Result<String>;
    fn abort(&self, status: u8);
    fn finalize(&self);
    /// The launcher's process that all ranks of this node descend from.
    fn local_ancestor(&self) -> u32;
}

/// Variables by which launchers say how many processes they started.
const SIZE_VARIABLES: [&str; 5] =
    ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "MV2_COMM_WORLD_SIZE", "PALS_LOCAL_SIZE"];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn pmi_socket() -> Option<i32> {
    variable("PMI_FD")?.parse().ok().filter(|&fd| local_socket::is_stream(fd))
}

/// Tercet's mpiexec removes these offers from the environment, so one that is there comes from a nearer launcher.
pub fn is_offered() -> bool {
    pmi_socket().is_some() || variable("PMIX_NAMESPACE").is_some()
}

/// The launcher that started this process, if one did.
pub fn find() -> Result<Option<Box<dyn Launcher>>> {
    let mut marks = ["PMI_FD", "PMIX_NAMESPACE"].into_iter().chain(SIZE_VARIABLES);
    let Some(mark) = marks.find_map(|name| Some(format!("{name}={}", variable(name)?))) else { return Ok(None) };
    if descends_from_rank(&mark) {
        return Ok(None);
    }
    if let Some(fd) = pmi_socket() {
        return Ok(Some(Box::new(Pmi::connect(fd)?)));
    }
    if variable("PMIX_NAMESPACE").is_some() {
        return Ok(Some(Box::new(Pmix::connect()?)));
    }
    let sizes = SIZE_VARIABLES.into_iter().filter_map(|name| Some((name, variable(name)?.parse::<u32>().ok()?)));
    let evidence = sizes.filter(|&(_, size)| size > 1).map(|(name, size)| format!("{name} is {size}")).next();
    match evidence.or_else(|| variable("PMI_PORT").map(|_| "PMI_PORT is set".into())) {
        None => Ok(None),
        Some(evidence) => Err(error!(
            Other,
            "a launcher started this process ({evidence}), but offers neither an open PMI_FD nor PMIx, so every \
             process would be rank 0; use Tercet's mpiexec or srun --mpi=pmi2 or --mpi=pmix, and let wrappers pass \
             on the environment and descriptors; to run as a job of one rank, set TERCET_ALONE=on"
        )),
    }
}

/// Whether an ancestor that was started with the same `mark` is the rank that the launcher meant.
fn descends_from_rank(mark: &str) -> bool {
    std::iter::successors(Some(parent_id()), |&pid| Some(process::lineage(pid)?.parent))
        .take_while(|&pid| process::was_started_with(pid, mark))
        .any(|pid| process::holds_memory_file(pid, SEGMENT_NAME))
}

/// Names the processes whose ids and memory this one can see.
fn node() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let pids = fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
    format!("{}/{pids}/{}", boot.trim(), process::host_name().replace([' ', '='], "_"))
}

/// The job's id, rank 0's process and descriptor, and its node.
fn read_card(card: &str) -> Option<(u64, u32, i32, &str)> {
    let mut fields = card.splitn(4, ',');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?))
}

/// Agrees on the job's id and memory, which rank 0 makes and the others open through /proc.
pub fn meet(launcher: &dyn Launcher) -> Result<(Place, MemoryFile)> {
    const KEY: &str = "tercet-job";
    let mut place = launcher.place()?;
    let segment = if place.rank == 0 {
        let segment = super::new_segment()?;
        place.id = process::random();
        launcher.put(KEY, &format!("{},{},{},{}", place.id, std::process::id(), segment.as_raw_fd(), node()))?;
        launcher.fence()?;
        segment
    } else {
        launcher.fence()?;
        let card = launcher.get(0, KEY)?;
        let Some((id, pid, fd, first_node)) = read_card(&card) else {
            return Err(error!(Other, "rank 0 does not run on Tercet; give every rank the same LD_PRELOAD"));
        };
        ensure!(
            first_node == node(),
            Other,
            "this job spans nodes or containers (rank 0 is on {}, rank {} on {}), and Tercet runs on one; \
             place all ranks on one node, in one process namespace",
            first_node.rsplit('/').next().unwrap_or_default(),
            place.rank,
            process::host_name()
        );
        place.id = id;
        MemoryFile::open(pid, fd).map_err(|cause| Error::from_os("open rank 0's shared memory", &cause))?
    };
    // Rank 0 must not exit before all have opened its memory.
    launcher.fence()?;

    let ancestor = launcher.local_ancestor();
    process::admit_descendants_of(ancestor);
    // The launcher may have bound this rank, but is not bound itself.
    let usable = cpus::usable(cpus::allowed(ancestor).union(&cpus::allowed(0)).count()) as u32;
    place.crowded = place.size > usable;
    place.universe_size = place.size.max(if place.universe_size == 0 { usable } else { place.universe_size });
    place.segment_holder = Some((std::process::id(), segment.as_raw_fd()));
    Ok((place, segment))
}
