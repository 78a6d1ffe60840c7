//! One life of MPI in a process: from its first user, the world model or a session, to its last.

mod objects;
mod stall;
mod teardown;

use std::sync::Arc;

pub use objects::{Objects, Origin, Scoped, TrackedMessage, TrackedRequest};

use crate::boot::Job;
use crate::coll::Team;
use crate::comm::Communicator;
use crate::comm::dynamic::{Names, Ports};
use crate::datatype::RecentTypes;
use crate::error::Result;
use crate::io::Representations;
use crate::object::{Handle, PredefinedTypes};
pub use crate::p2p::Carried;
use crate::p2p::{ContextId, Endpoint, Outgoing, SendBuffer};
use crate::request::IdleRequests;
use crate::rma;
use crate::sync::{Lock, Shared};

/// Fields drop in order, so whatever uses the endpoint comes before it.
pub struct Engine {
    pub objects: Objects,
    pub world: Shared<Communicator>,
    pub own: Shared<Communicator>,
    pub one_sided: Shared<rma::Host>,
    pub ports: Ports,
    pub names: Names,
    pub predefined_types: PredefinedTypes,
    pub recent_types: RecentTypes,
    pub representations: Representations,
    /// With its context, since the handle may be freed and, much later, given out again.
    parent: Lock<Option<(Handle, ContextId)>>,
    /// MPI_Buffer_attach's.
    pub send_buffer: SendBuffer,
    pub idle_requests: IdleRequests,
    pub endpoint: Shared<Endpoint>,
    pub job: Arc<Job>,
}

impl Engine {
    /// Waits for no other rank. `carried` is what [`Engine::stop`] last returned, if it has run; a failure
    /// leaves it for the next try.
    pub fn start(job: Arc<Job>, carried: &mut Carried) -> Result<Self> {
        if job.is_singleton() {
            *carried = Carried::default();
        }
        let endpoint = Endpoint::start(&job, carried)?;
        job.mark_active(true);
        let world = Shared::new(Communicator::world(&endpoint));
        // If this engine serves only sessions, messages for the world wait for a later one.
        world.channel().set_lasting(true);
        Ok(Self {
            objects: Objects::default(),
            world,
            own: Shared::new(Communicator::own(&endpoint)),
            one_sided: rma::Host::new(&endpoint),
            ports: Ports::default(),
            names: Names::default(),
            predefined_types: PredefinedTypes::default(),
            recent_types: RecentTypes::default(),
            representations: Representations::default(),
            parent: Lock::default(),
            send_buffer: SendBuffer::default(),
            idle_requests: IdleRequests::default(),
            endpoint,
            job,
        })
    }

    /// Connects a spawned job's world to the processes that spawned it. Collective over the world.
    pub fn meet_parent(&self) -> Result<()> {
        if let Some(port) = self.job.parent_port() {
            let parent = self.endpoint.block_on(self.world.connect_to_parent(port)).inspect_err(|error| {
                // The spawners get an error of their own, and can try again.
                if self.job.is_fault_tolerant() {
                    self.job.abort_alone(1, &format!("cannot reach the processes that spawned this one: {error}"));
                }
            })?;
            let context = parent.channel().id();
            *self.parent.lock() = Some((self.objects.communicators.insert(Shared::new(parent))?, context));
        }
        Ok(())
    }

    /// Tells the launcher whether any object still reaches another job.
    pub fn note_disconnection(&self) {
        let (objects, world) = (&self.objects, self.world.group());
        let is_within_job = |team: &Team| {
            [team, team.local()]
                .iter()
                .all(|team| team.channel().addressed().iter().all(|peer| world.rank_of(peer).is_some()))
        };
        self.job.mark_disconnected(
            objects.communicators.values().iter().all(|comm| is_within_job(comm.team()))
                && objects.windows.values().iter().all(|window| is_within_job(window.team()))
                && objects.files.values().iter().all(|file| is_within_job(file.team())),
        );
    }

    /// The communicator that [`Engine::meet_parent`] made, until it is freed.
    pub fn parent(&self) -> Option<Handle> {
        let (handle, context) = (*self.parent.lock())?;
        (self.objects.communicators.get(handle)?.channel().id() == context).then_some(handle)
    }

    /// Uses the communicator's buffer if it has one, else its session's, else the process's.
    pub fn send_buffered(&self, comm: &Communicator, outgoing: &Outgoing) -> Result<()> {
        let session = comm.session().and_then(|session| self.objects.sessions.get(session));
        let nearer = [Some(&comm.send_buffer), session.as_ref().map(|session| &session.send_buffer)];
        let buffer = nearer.into_iter().flatten().find(|buffer| buffer.is_attached()).unwrap_or(&self.send_buffer);
        buffer.send(comm.channel(), outgoing, comm.session().map(|session| session.0))
    }
}
