//! Making a window. Members exchange only where their control blocks are; the rest is read from those when needed.

use super::backend::cma::Batched;
use super::control::{Control, Exposure, Extent};
use super::epoch::Epochs;
use super::hints::Hints;
use super::storage::{Flavor, Memory, Storage, agree};
use super::targets::{Remote, Targets};
use super::{Host, Window};
use crate::comm::Communicator;
use crate::ensure;
use crate::error::Result;
use crate::memory::device::{self, Export};
use crate::object::Info;
use crate::sync::{Lock, Shared};

impl Window {
    /// # Safety
    /// The memory that [`Flavor::Create`] is given must stay readable and writable for as long as the window lives.
    pub unsafe fn create(host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info) -> Result<Self> {
        comm.require_intra()?;
        let (parent, team, Memory { flavor, bytes, disp_unit, .. }) = (comm.team(), comm.private_team(), memory);
        let (endpoint, on_one_node) = (host.endpoint(), host.endpoint().peers().holds(comm.group()));
        ensure!(on_one_node || flavor != Flavor::Shared, RmaShared, "{comm} spans several nodes");
        let is_neighbour = |peer| peer != endpoint.me() && endpoint.peers().is_local(peer);
        let cannot_attach = || {
            matches!(flavor, Flavor::Create | Flavor::Dynamic)
                && comm.group().iter().any(|peer| is_neighbour(peer) && !endpoint.transports().single_copy_with(peer))
        };
        let own = Storage::new(parent, memory, info).and_then(|storage| {
            let has_host_memory = flavor == Flavor::Dynamic || (bytes > 0 && storage.kind.place().is_none());
            let service = (has_host_memory && parent.size() > 1).then(|| host.target_service()).transpose()?;
            service.filter(|_| storage.kind.is_device()).map(|service| service.start_helper()).transpose()?;
            let (extent, queue) =
                (Extent { base: storage.base, bytes, disp_unit }, service.map(|service| service.place()));
            let allocation = storage.kind.is_device().then(|| device::find(storage.base)).flatten();
            let export = allocation.and_then(|allocation| Export::new(&allocation, storage.base, bytes));
            let exposure = Exposure { extent, kind: storage.kind, queue, export };
            Ok((Control::allocate(&endpoint.transports().heap, parent.size(), exposure)?, storage, service))
        });
        let (((control, _), storage, service), members) =
            agree(parent, own, |((_, place), ..)| (*place, cannot_attach()))?;
        team.inherit(parent);
        // A process that had not started could not be probed, so a refusal is confirmed now that all are here.
        let has_helpers = members.clone().any(|(_, refused)| refused)
            && agree(parent, Ok(()), |()| cannot_attach())?.1.any(|refused| refused);
        if has_helpers {
            agree(parent, service.map_or(Ok(()), |service| service.start_helper()), |()| 0u8).map(drop)?;
        }
        let mut remote = None;
        if !on_one_node {
            // SAFETY: the window drops this before its memory.
            let registration =
                host.dispatcher().map(|all| unsafe { all.register(team.channel().id().0, control.clone()) });
            let (_registration, extents) = agree(parent, registration, |_| control.exposure().extent)?;
            remote = Some(Box::new(Remote { extents: extents.collect(), contacted: Lock::default(), _registration }));
        }
        let (members, is_contiguous) =
            (members.map(|(place, _)| (place, Default::default())).collect(), storage.is_contiguous);
        let mut hints = Hints::default();
        hints.update(info);
        Ok(Self {
            epochs: Epochs { each: (0..parent.size()).map(|_| Default::default()).collect(), ..Epochs::default() },
            targets: Targets {
                remote,
                batched: Shared::new(Batched::new(!on_one_node)),
                members,
                control,
                is_contiguous,
                has_helpers,
                team,
                host: host.clone(),
            },
            has_written: Default::default(),
            polls: Default::default(),
            attachments: Default::default(),
            hints: Lock::new(hints),
            name: Default::default(),
            flavor,
            session: comm.session(),
            size: bytes as isize,
            disp_unit: disp_unit.try_into().unwrap_or(i32::MAX),
            attributes: Default::default(),
            error_handler: Default::default(),
            storage,
        })
    }
}
