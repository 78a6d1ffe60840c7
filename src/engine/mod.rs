//! One life of MPI in a process: from its first user, the world model or a session, to its last.

mod objects;

use std::os::fd::AsRawFd;
use std::sync::Arc;

pub use objects::{Objects, Origin, Swept, TrackedMessage, TrackedRequest};

use crate::boot::Job;
use crate::error::{Error, Result};
use crate::link::Address;
use crate::object::Handle;
use crate::os::memory_file::MemoryFile;
pub use crate::p2p::Carried;
use crate::p2p::{Endpoint, SendBuffer};
use crate::sync::Shared;

/// Fields drop in order, so whatever uses the endpoint comes before it.
pub struct Engine {
    pub objects: Objects,
    /// MPI_Buffer_attach's.
    pub send_buffer: SendBuffer,
    pub endpoint: Shared<Endpoint>,
    pub job: Arc<Job>,
}

impl Engine {
    /// Waits for no other rank. `carried` is what [`Engine::stop`] last returned, if it has run.
    pub fn start(job: Arc<Job>, carried: Carried) -> Result<Self> {
        let file = job.segment().map_or_else(|| MemoryFile::create(c"tercet"), MemoryFile::duplicate);
        let file = file.map_err(|cause| Error::from_os("open the job's shared memory", &cause))?;
        let (holder, descriptor) = job.segment_holder().unwrap_or((std::process::id(), file.as_raw_fd()));
        let address = Address { job: job.id(), rank: job.rank(), job_size: job.size(), holder, descriptor };
        let carried = if job.segment().is_some() { carried } else { Carried::default() };
        let endpoint = Endpoint::start(address, file, job.crowded(), carried)?;
        job.mark_active(true);
        Ok(Self { objects: Objects::default(), send_buffer: SendBuffer::default(), endpoint, job })
    }

    /// Ends a session, or with `None` the world model: delivers what it still owes and releases its objects.
    pub fn end_scope(&self, scope: Option<Handle>) -> Result<()> {
        self.endpoint.finish_sends(scope.map(|session| session.0));
        self.objects.release(scope);
        Ok(())
    }

    /// Releases everything that is left.
    pub fn stop(self) -> Carried {
        self.objects.release_all();
        let carried = self.endpoint.stop();
        self.job.mark_active(false);
        carried
    }
}
