//! The members of a window as an origin sees them. Each gets its back end, and is mapped, when it is first used.

use std::sync::OnceLock;

use super::backend::active_message::{self, Registration};
use super::backend::{Backend, Mapped, cma};
use super::control::{Control, Exposure, Extent};
use super::host::Host;
use crate::coll::Team;
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::memory::{ExposedView, Place, View};
use crate::sync::{Lock, Shared};

pub struct Target {
    pub extent: Extent,
    pub backend: Backend,
    pub is_on_device: bool,
    memory: Option<View>,
    exposed: OnceLock<ExposedView>,
}

impl Target {
    /// What the program can load from and store to.
    pub fn expose(&self) -> Extent {
        self.memory.as_ref().map(|view| self.exposed.get_or_init(|| view.expose(self.extent.bytes)));
        match &self.backend {
            Backend::Mapped(mapped) => Extent { base: mapped.base, ..self.extent },
            _ => Extent { base: 0, bytes: 0, ..self.extent },
        }
    }
}

/// What a window has if it spans nodes.
pub struct Remote {
    pub extents: Vec<Extent>,
    /// The members on other nodes that this process has used.
    pub contacted: Lock<Vec<Rank>>,
    pub _registration: Registration,
}

pub struct Targets {
    pub remote: Option<Box<Remote>>,
    pub batched: Shared<cma::Batched>,
    /// With where each member's control block is.
    pub members: Box<[(Place, OnceLock<Box<Target>>)]>,
    /// This process's own.
    pub control: Control,
    /// Whether all members' memory is one block.
    pub is_contiguous: bool,
    /// Whether the members with host memory run helper threads, because some member cannot attach.
    pub has_helpers: bool,
    pub team: Team,
    pub host: Shared<Host>,
}

impl Targets {
    pub fn group(&self) -> &Group {
        self.team.channel().addressed()
    }

    #[inline(always)]
    pub fn if_used(&self, rank: Rank) -> Option<&Target> {
        self.members.get(rank as usize)?.1.get().map(Box::as_ref)
    }

    #[inline(always)]
    pub fn get(&self, rank: Rank) -> Result<&Target> {
        self.if_used(rank).map_or_else(|| self.first_use(rank), Ok)
    }

    #[cold]
    fn first_use(&self, rank: Rank) -> Result<&Target> {
        let (host, peer, members) = (self.host.clone(), self.group().peer(rank), self.team.size());
        let (endpoint, (place, cell)) = (self.host.endpoint(), &self.members[rank as usize]);
        let target = |extent, backend, memory| {
            Box::new(Target { extent, backend, is_on_device: false, memory, exposed: OnceLock::new() })
        };
        if let Some(remote) = self.remote.as_ref().filter(|_| !endpoint.peers().is_local(peer)) {
            let window = self.team.channel().id().0;
            let origin = active_message::Origin { host, peer, window, members, counters: Default::default() };
            return Ok(cell.get_or_init(|| {
                remote.contacted.lock().push(rank);
                target(remote.extents[rank as usize], Backend::ActiveMessage(origin), None)
            }));
        }
        let control = match peer == endpoint.me() {
            true => self.control.clone(),
            // SAFETY: the member announced this place, and keeps the block until all have left the window.
            false => unsafe { Control::of_peer(endpoint.transports().view(peer, *place)?, members) },
        };
        let (Exposure { extent, kind, queue, .. }, own) = (*control.exposure(), self.control.exposure());
        let mapped = |base| Mapped { base, control, peer, host };
        let mut made = match (kind.place(), own.kind.place(), queue) {
            _ if peer == endpoint.me() => target(extent, Backend::Mapped(mapped(extent.base)), None),
            (Some(place), Some(own_place), _) if self.is_contiguous => {
                target(extent, Backend::Mapped(mapped(own.extent.base.wrapping_add(place.past(own_place)))), None)
            }
            (Some(place), ..) => {
                let view = endpoint.transports().view(peer, place)?;
                target(extent, Backend::Mapped(mapped(view.address())), Some(view))
            }
            (None, _, Some(queue)) => {
                let pid = (!self.has_helpers || endpoint.transports().single_copy_with(peer))
                    .then(|| endpoint.transports().pid_of(peer));
                // SAFETY: the member announced its queue there.
                let origin = unsafe {
                    cma::Origin::new(
                        mapped(0),
                        pid,
                        endpoint.transports().view(peer, queue)?,
                        self.batched.clone(),
                        rank,
                    )
                };
                target(extent, Backend::Cma(Box::new(origin)), None)
            }
            // It has no memory.
            (None, _, None) => target(extent, Backend::Mapped(mapped(0)), None),
        };
        made.is_on_device = kind.is_device();
        Ok(cell.get_or_init(|| made))
    }
}
