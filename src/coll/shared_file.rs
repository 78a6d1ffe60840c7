//! Giving all members of a team on one node the same memory file.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use super::team::Team;
use super::{Barrier, plain};
use crate::error::Result;
use crate::platform::file_server::{self, FileServer};
use crate::platform::memory_file::MemoryFile;
use crate::progress::poll_once;

/// Nothing wakes rank 0 when a member asks for the file.
const SERVING_PERIOD: Duration = Duration::from_micros(200);

/// Collective. Rank 0 makes the file; a member that could not get it has `None`.
pub(super) fn share(team: &Team, make: impl FnOnce() -> io::Result<MemoryFile>) -> Result<Option<Arc<MemoryFile>>> {
    let (endpoint, name) = (team.endpoint(), |id: u64| format!("tercet-team-{id:016x}"));
    let own = (team.rank() == 0).then(make).and_then(io::Result::ok).map(Arc::new);
    let id = crate::platform::process::random();
    let mut server = own.clone().and_then(|file| FileServer::bind(&name(id), file).ok());
    let id = endpoint.block_on(plain::broadcast(team.begin(), if server.is_some() { id } else { 0 }, 0))?;
    let file = own.or_else(|| (id != 0).then(|| file_server::fetch(&name(id)).ok().map(Arc::new))?);
    let round = team.begin();
    let mut all_have_asked = pin!(round.run(&Barrier));
    endpoint.wait_polling(SERVING_PERIOD, || {
        // Dropping a server that fails releases those who wait for it.
        server.take_if(|server| server.serve_waiting().is_err());
        poll_once(all_have_asked.as_mut())
    })?;
    Ok(file)
}
