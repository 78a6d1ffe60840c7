//! Making a window. Members exchange only where their control blocks are; the rest is read from those when needed.

use super::control::{Control, Exposure, Extent};
use super::epoch::Epochs;
use super::hints::{Hints, SINGLE_ELEMENTS};
use super::storage::{Flavor, Memory, Storage, agree};
use super::targets::{Remote, Targets};
use super::{Host, Window};
use crate::coll::Team;
use crate::comm::Communicator;
use crate::ensure;
use crate::error::Result;
use crate::memory::device::{self, Export};
use crate::object::Info;
use crate::sync::{Lock, Shared};
use crate::transport::OpenMemory;

/// A window with no more than this at any member is taken to hold counters and locks.
const COUNTERS_BYTES: usize = 64;

/// What the members of a window that spans nodes tell each other.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
struct Announcement {
    extent: Extent,
    is_open_to_rdma: bool,
    wants_network_atomics: bool,
}

impl Window {
    /// # Safety
    /// The memory that [`Flavor::Create`] is given must stay readable and writable for as long as the window lives.
    pub unsafe fn create(host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info) -> Result<Self> {
        comm.require_intra()?;
        // SAFETY: the caller's promise.
        comm.make_together(|team| unsafe { Self::create_on(team, host, comm, memory, info) })
    }

    unsafe fn create_on(
        team: Team, host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info,
    ) -> Result<Self> {
        let (parent, Memory { flavor, bytes, disp_unit, .. }) = (comm.team(), memory);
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
        let (mut remote, mut has_network_atomics) = (None, false);
        let (((control, _), storage, service), members): (_, Vec<_>) = if on_one_node {
            agree(parent, own, |((_, place), ..)| (*place, cannot_attach())).map(|(own, all)| (own, all.collect()))?
        } else {
            // SAFETY: the window drops this before its memory, as does the pair.
            let opened = own.and_then(|own| Ok((unsafe { open(host, team.channel().id().0, &own.0.0, info) }?, own)));
            let (((mut opened, _), own), all) =
                agree(parent, opened, |((_, announced), ((_, place), ..))| ((*place, cannot_attach()), *announced))?;
            opened.extents = all.clone().map(|(_, it)| (it.extent, it.is_open_to_rdma)).collect();
            (remote, has_network_atomics) = (
                Some(Box::new(opened)),
                flavor != Flavor::Dynamic && all.clone().all(|(_, it)| it.wants_network_atomics),
            );
            (own, all.map(|(member, _)| member).collect())
        };
        team.inherit(parent);
        // A process that had not started could not be probed, so a refusal is confirmed now that all are here.
        let has_helpers = members.iter().any(|&(_, refused)| refused)
            && agree(parent, Ok(()), |()| cannot_attach())?.1.any(|refused| refused);
        if has_helpers {
            agree(parent, service.map_or(Ok(()), |service| service.start_helper()), |()| 0u8).map(drop)?;
        }
        let (members, is_contiguous) =
            (members.into_iter().map(|(place, _)| (place, Default::default())).collect(), storage.is_contiguous);
        let mut hints = Hints::default();
        hints.update(info);
        Ok(Self {
            epochs: Epochs { each: (0..parent.size()).map(|_| Default::default()).collect(), ..Epochs::default() },
            targets: Targets {
                remote,
                has_network_atomics,
                unflushed: Shared::default(),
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

/// Opens this process's part of a window to other nodes.
///
/// # Safety
/// The memory that `control` describes must outlive the result.
unsafe fn open(host: &Host, window: u64, control: &Control, info: &Info) -> Result<(Remote, Announcement)> {
    let (network, Exposure { extent, kind, .. }) = (host.endpoint().transports().network()?, *control.exposure());
    let is_open_to_rdma = network.abilities.has_rdma && extent.bytes > 0 && !kind.is_device();
    let suits_atomics = extent.bytes <= COUNTERS_BYTES || info.flag(SINGLE_ELEMENTS) == Some(true);
    let wants_network_atomics =
        network.abilities.has_atomics && suits_atomics && (is_open_to_rdma || extent.bytes == 0);
    // SAFETY: the caller's promise.
    let (_registration, _open) = unsafe {
        let open = is_open_to_rdma.then(|| OpenMemory::new(network, window, extent.base, extent.bytes));
        (host.dispatcher()?.register(window, control.clone()), open)
    };
    Ok((
        Remote { extents: Vec::new(), _registration, _open },
        Announcement { extent, is_open_to_rdma, wants_network_atomics },
    ))
}
