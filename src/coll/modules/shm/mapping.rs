//! How the ranks of a team come by a segment. No step waits outside the progress engine, so a task can take them.

use std::sync::{Arc, OnceLock};

use super::plan::{Locality, MOST_RANKS};
use super::release_gather::ReleaseGather;
use super::segment::{Layout, Segment};
use crate::coll::agreement::combine;
use crate::coll::algorithms::Flat;
use crate::coll::prelude::*;
use crate::platform::cpus::{self, Level};
use crate::platform::file_server::{Client, FileServer};
use crate::platform::memory_file::MemoryFile;
use crate::platform::process;
use crate::sync::Shared;

/// Fewer than the connections that any kernel lets wait at a socket.
const CLIENTS_AT_ONCE: u32 = 64;

#[cfg(test)]
thread_local! {
    /// That of this simulated rank.
    pub static LOCALITY: std::cell::Cell<Option<Locality>> = Default::default();
}

fn locality() -> Locality {
    static OWN: OnceLock<Locality> = OnceLock::new();
    #[cfg(test)]
    if let Some(simulated) = LOCALITY.get() {
        return simulated;
    }
    *OWN.get_or_init(|| {
        let (allowed, levels) = (cpus::allowed(0), [Level::Socket, Level::Numa, Level::Cache(3)]);
        levels.map(|level| cpus::instance(&allowed, level).map_or(u16::MAX, |cpu| cpu as u16))
    })
}

/// Collective. `None` at all ranks unless every one of them can map the file that rank 0 makes.
pub async fn map(sched: &Schedule<'_>) -> Result<Option<Shared<ReleaseGather>>> {
    let is_fit = (2..=MOST_RANKS).contains(&sched.size) && !sched.is_inter() && sched.traits.forced == 0;
    if !is_fit || sched.traits.spans_nodes || !sched.is_within_job() {
        return Ok(None);
    }
    let (id, name) = (process::random(), |id| format!("tercet-team-{id:016x}"));
    let mut file = (sched.rank == 0).then(|| MemoryFile::create(c"tercet-collectives").ok().map(Arc::new)).flatten();
    let mut server = file.clone().and_then(|file| FileServer::bind(&name(id), file).ok());
    let [lacks_room, lacks_room_for_data] = Segment::allowance().map(|is_allowed| u64::from(!is_allowed));
    let votes = [if server.is_some() { id } else { 0 }, lacks_room, lacks_room_for_data];
    let [id, lacks_room, lacks_room_for_data] = combine(sched, Builtin::Bor, votes).await?;
    if id == 0 || lacks_room != 0 {
        return Ok(None);
    }
    for turn in 0..sched.size.div_ceil(CLIENTS_AT_ONCE) {
        let is_due = sched.rank > 0 && sched.rank / CLIENTS_AT_ONCE == turn;
        let client = is_due.then(|| Client::connect(&name(id)).ok()).flatten();
        Barrier.run(sched).await?;
        server.take_if(|server| server.serve_waiting().is_err());
        Barrier.run(sched).await?;
        file = file.or_else(|| client?.take_served().ok().map(Arc::new));
    }
    let layout = Layout::new(sched.size, sched.oversubscribed(), lacks_room_for_data == 0);
    let segment = file.and_then(|file| Segment::map(&file, layout).ok());
    // A few ranks do best to read each other, wherever they are.
    let mut localities = vec![Locality::default(); sched.size as usize];
    if sched.size > FEW_RANKS && !sched.oversubscribed() {
        localities[sched.rank as usize] = locality();
        // SAFETY: the vector outlasts the collective.
        let all = unsafe { Buffer::of_bytes(localities.as_mut_ptr().cast(), size_of_val(&localities[..])) };
        Allgather { send: None, receive: Blocks::Even { all, count: size_of::<Locality>() } }.run(sched).await?;
    }
    let mapped = segment.and_then(|segment| ReleaseGather::new(sched, segment, &localities)).map(Shared::new);
    let [all_can] = combine(sched, Builtin::Band, [mapped.is_some().into()]).await?;
    Ok(mapped.filter(|_| all_can == 1))
}
