//! Starting under another MPI's launcher, or a resource manager's.

use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::sync::Arc;

use super::control::{Place, SEGMENT_NAME, new_segment};
use super::launcher::Launcher;
use super::{Nodes, pmi::Pmi, pmix::Pmix};
use crate::error;
use crate::error::{Error, Result};
use crate::platform::file_server::{self, FileServer};
use crate::platform::memory_file::MemoryFile;
use crate::platform::{cpus, local_socket, process};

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
pub fn is_nearer() -> bool {
    pmi_socket().is_some() || variable("PMIX_NAMESPACE").is_some()
}

/// The launcher that started this process, if one did.
pub fn find() -> Result<Option<Arc<dyn Launcher>>> {
    let mut marks = ["PMI_FD", "PMIX_NAMESPACE"].into_iter().chain(SIZE_VARIABLES);
    let Some(mark) = marks.find_map(|name| Some(format!("{name}={}", variable(name)?))) else { return Ok(None) };
    if descends_from_rank(&mark) {
        return Ok(None);
    }
    if let Some(fd) = pmi_socket() {
        return Ok(Some(Arc::new(Pmi::connect(fd)?)));
    }
    if variable("PMIX_NAMESPACE").is_some() {
        return Ok(Some(Arc::new(Pmix::connect()?)));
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

/// Rank 0 alone asks where everyone is, and tells the others that and the job's id.
fn agree_on_job(launcher: &dyn Launcher, place: &Place) -> Result<(u64, Nodes)> {
    launcher.put_value(place.rank, "machine", &process::machine())?;
    launcher.fence()?;
    if place.rank != 0 {
        return launcher.fence().and_then(|()| launcher.get_value(0, "job"));
    }
    let machines: Result<Vec<u64>> = (0..place.size).map(|rank| launcher.get_value(rank, "machine")).collect();
    let job = (process::random(), Nodes::new(machines?));
    launcher.put_value(0, "job", &job)?;
    launcher.fence().map(|()| job)
}

fn share_segment(launcher: &dyn Launcher, place: &Place, neighbours: &[u32]) -> Result<MemoryFile> {
    let name = format!("tercet-node-{:016x}-{}", place.id, neighbours[0]);
    let failed = |cause| Error::from_os("share the node's memory", &cause);
    if neighbours[0] != place.rank {
        launcher.fence()?;
        return file_server::fetch(&name).map_err(failed);
    }
    let segment = new_segment()?;
    let server = MemoryFile::duplicate(segment.as_fd()).and_then(|copy| FileServer::bind(&name, copy.into()));
    let server = server.map_err(failed)?;
    launcher.fence()?;
    server.serve(neighbours.len() - 1).map(|()| segment).map_err(failed)
}

/// Agrees on the job's id and placement, and on each node's memory: its first rank's, passed over a socket.
pub fn meet(launcher: &dyn Launcher) -> Result<(Place, MemoryFile)> {
    let mut place = launcher.place()?;
    (place.id, place.nodes) = agree_on_job(launcher, &place)?;
    let neighbours: Vec<u32> = place.nodes.neighbours(place.rank, place.size).collect();
    let segment = share_segment(launcher, &place, &neighbours)?;

    let ancestor = launcher.local_ancestor();
    process::admit_descendants_of(ancestor);
    // The launcher may have bound this rank, but is not bound itself.
    let usable = cpus::usable(cpus::allowed(ancestor).union(&cpus::allowed(0)).count()) as u32;
    place.ranks_per_core = (neighbours.len() as u32).div_ceil(usable);
    place.universe_size = place.size.max(if place.universe_size == 0 { usable } else { place.universe_size });
    Ok((place, segment))
}
