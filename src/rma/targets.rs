//! The members of a window as an origin sees them. Each gets its back end, and is mapped, when it is first used.

use std::sync::{Arc, OnceLock};

use super::backend::active_message::{self, Registration};
use super::backend::{Backend, Mapped, cma, rdma};
use super::control::{Control, Exposure, Extent};
use super::host::Host;
use super::unflushed::Unflushed;
use crate::coll::Team;
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::memory::{ExposedView, Place, View};
use crate::sync::{Lock, Shared};
use crate::transport::OpenMemory;

pub struct Target {
    pub extent: Extent,
    pub backend: Backend,
    pub is_on_device: bool,
    /// For a member on this node, if the window uses the network's atomics.
    pub loopback: Option<Box<rdma::Region>>,
    /// Whether a member on another node is among the unflushed.
    is_listed: Lock<bool>,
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
    /// With whether each is open to RDMA.
    pub extents: Vec<(Extent, bool)>,
    pub _registration: Registration,
    pub _open: Option<OpenMemory>,
}

pub struct Targets {
    pub remote: Option<Box<Remote>>,
    pub has_network_atomics: bool,
    pub unflushed: Shared<Unflushed>,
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

    /// Keeps a member on another node among the unflushed for as long as it is not settled.
    pub fn relist(&self, rank: Rank, target: &Target) {
        if target.backend.messages().is_some() {
            let (mut is_listed, is_due) = (target.is_listed.lock(), !target.backend.is_settled());
            match (std::mem::replace(&mut *is_listed, is_due), is_due) {
                (false, true) => self.unflushed.add(rank),
                (true, false) => self.unflushed.remove(rank),
                _ => {}
            }
        }
    }

    #[cold]
    fn first_use(&self, rank: Rank) -> Result<&Target> {
        let (host, peer, members) = (self.host.clone(), self.group().peer(rank), self.team.size());
        let (endpoint, (place, cell)) = (self.host.endpoint(), &self.members[rank as usize]);
        let target = |extent, backend, memory| {
            let (is_on_device, loopback, is_listed, exposed) = Default::default();
            Box::new(Target { extent, backend, is_on_device, loopback, is_listed, memory, exposed })
        };
        let (window, has_atomics) = (self.team.channel().id().0, self.has_network_atomics);
        let region = |extent: Extent| rdma::Region::new(self.host.clone(), peer, window, extent.base);
        if let Some(remote) = self.remote.as_ref().filter(|_| !endpoint.peers().is_local(peer)) {
            let messages = active_message::Origin { host, peer, window, members, counters: Default::default() };
            let (extent, is_open) = remote.extents[rank as usize];
            let backend = match is_open && endpoint.transports().network()?.abilities.has_rdma {
                true => Backend::Rdma(rdma::Origin { messages, region: Arc::new(region(extent)), has_atomics }),
                false => Backend::ActiveMessage(messages),
            };
            return Ok(cell.get_or_init(|| target(extent, backend, None)));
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
                        self.unflushed.clone(),
                        rank,
                    )
                };
                target(extent, Backend::Cma(Shared::new(origin)), None)
            }
            // It has no memory.
            (None, _, None) => target(extent, Backend::Mapped(mapped(0)), None),
        };
        (made.is_on_device, made.loopback) = (kind.is_device(), has_atomics.then(|| region(extent).into()));
        Ok(cell.get_or_init(|| made))
    }
}
