//! Starting under another MPI's launcher, or a resource manager's.

use std::os::fd::AsFd;
use std::os::unix::process::parent_id;
use std::sync::Arc;

use super::control::{Place, SEGMENT_NAME};
use super::{Nodes, pmi::Pmi, pmix::Pmix};
use crate::error;
use crate::error::{Error, Result};
use crate::platform::file_server::{self, FileServer};
use crate::platform::memory_file::MemoryFile;
use crate::platform::{cpus, local_socket, process};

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

/// Launchers limit a value's length, so a long text goes in pieces, of which all but the last end in `+`.
fn put_long(launcher: &dyn Launcher, key: &str, text: &str) -> Result<()> {
    const PIECE: usize = 900;
    (0..=text.len() / PIECE).try_for_each(|number| {
        let rest = &text[number * PIECE..];
        let piece = rest.get(..PIECE).map_or_else(|| format!("{rest}."), |piece| format!("{piece}+"));
        launcher.put(&format!("{key}-{number}"), &piece)
    })
}

fn get_long(launcher: &dyn Launcher, rank: u32, key: &str) -> Result<String> {
    let mut text = String::new();
    for number in 0.. {
        text += &launcher.get(rank, &format!("{key}-{number}"))?;
        if text.pop() != Some('+') {
            break;
        }
    }
    Ok(text)
}

fn not_on_tercet(rank: u32) -> Error {
    error!(Other, "rank {rank} does not run on Tercet; give every rank the same LD_PRELOAD")
}

/// PMI shows values only after a fence, so this waits for all ranks.
pub fn publish(launcher: &dyn Launcher, rank: u32, card: &[u8]) -> Result<()> {
    let text: String = card.iter().map(|byte| format!("{byte:02x}")).collect();
    put_long(launcher, &format!("tercet-card-{rank}"), &text)?;
    launcher.fence()
}

pub fn look_up(launcher: &dyn Launcher, rank: u32) -> Result<Vec<u8>> {
    let text = get_long(launcher, rank, &format!("tercet-card-{rank}"))?;
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect::<Option<_>>().ok_or_else(|| not_on_tercet(rank))
}

fn machine_of(launcher: &dyn Launcher, rank: u32) -> Result<u64> {
    launcher.get(rank, &format!("tercet-machine-{rank}"))?.parse().map_err(|_| not_on_tercet(rank))
}

/// Rank 0 alone asks where everyone is, and tells the others that and the job's id.
fn agree_on_job(launcher: &dyn Launcher, place: &mut Place) -> Result<()> {
    const KEY: &str = "tercet-job";
    if place.rank == 0 {
        let machines: Result<Vec<_>> = (0..place.size).map(|rank| machine_of(launcher, rank)).collect();
        (place.id, place.nodes) = (process::random(), Nodes::new(machines?));
        put_long(launcher, KEY, &format!("{}/{}", place.id, place.nodes))?;
        return launcher.fence();
    }
    launcher.fence()?;
    let text = get_long(launcher, 0, KEY)?;
    let fields = text.split_once('/').and_then(|(id, nodes)| Some((id.parse().ok()?, nodes.parse().ok()?)));
    (place.id, place.nodes) = fields.ok_or_else(|| not_on_tercet(0))?;
    Ok(())
}

fn share_segment(launcher: &dyn Launcher, place: &Place, neighbours: &[u32]) -> Result<MemoryFile> {
    let name = format!("tercet-node-{:016x}-{}", place.id, neighbours[0]);
    let failed = |cause| Error::from_os("share the node's memory", &cause);
    if neighbours[0] != place.rank {
        launcher.fence()?;
        return file_server::fetch(&name).map_err(failed);
    }
    let segment = super::new_segment()?;
    let server = MemoryFile::duplicate(segment.as_fd()).and_then(|copy| FileServer::bind(&name, copy.into()));
    let server = server.map_err(failed)?;
    launcher.fence()?;
    server.serve(neighbours.len() - 1).map(|()| segment).map_err(failed)
}

/// Agrees on the job's id and placement, and on each node's memory: its first rank's, passed over a socket.
pub fn meet(launcher: &dyn Launcher) -> Result<(Place, MemoryFile)> {
    let mut place = launcher.place()?;
    launcher.put(&format!("tercet-machine-{}", place.rank), &process::machine().to_string())?;
    launcher.fence()?;
    agree_on_job(launcher, &mut place)?;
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
