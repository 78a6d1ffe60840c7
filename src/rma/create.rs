//! Making a window. Members exchange only where their control blocks are; the rest is read from those when needed.

use zerocopy::{FromBytes, IntoBytes};

use super::control::{Control, Exposure, Extent};
use super::epoch::Epochs;
use super::hints::SINGLE_ELEMENTS;
use super::storage::{Flavor, Memory, Storage, agree};
use super::targets::{Remote, Targets};
use super::{Host, Window};
use crate::coll::Team;
use crate::comm::Communicator;
use crate::error::Result;
use crate::memory::device::{self, Export};
use crate::memory::{Place, SlotPlace};
use crate::object::Info;
use crate::sync::Shared;
use crate::transport::OpenMemory;
use crate::{ensure, error};

/// A window with no more than this at any member is taken to hold counters and locks.
const COUNTERS_BYTES: usize = 64;

/// What the members of a window on one node tell each other.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C, packed)]
struct Member {
    control: SlotPlace,
    cannot_attach: u8,
}

/// The same in a window that spans nodes.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C, packed)]
struct Announcement {
    control: Place,
    cannot_attach: u8,
    extent: Extent,
    is_open_to_rdma: u8,
    wants_network_atomics: u8,
}

impl Window {
    /// # Safety
    /// The memory that [`Flavor::Create`] is given must stay readable and writable for as long as the window lives.
    pub unsafe fn create(
        host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info,
    ) -> Result<Shared<Self>> {
        comm.require_intra()?;
        // SAFETY: the caller's promise.
        comm.make_together(|team| unsafe { Self::create_on(team, host, comm, memory, info) })
    }

    #[inline(always)]
    unsafe fn create_on(
        team: Team, host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info,
    ) -> Result<Shared<Self>> {
        let (parent, flavor) = (comm.team(), memory.flavor);
        let (endpoint, on_one_node) = (host.endpoint(), host.endpoint().peers().holds(comm.group()));
        ensure!(on_one_node || flavor != Flavor::Shared, RmaShared, "{comm} spans several nodes");
        let is_neighbour = |peer| peer != endpoint.me() && endpoint.peers().is_local(peer);
        let cannot_attach = || {
            let is_closed = |peer| is_neighbour(peer) && !endpoint.transports().single_copy_with(peer);
            u8::from(matches!(flavor, Flavor::Create | Flavor::Dynamic) && comm.group().iter().any(is_closed))
        };
        let (mut window, place) = Self::own_part(team, host, comm, memory, info).inspect_err(|error| {
            _ = match on_one_node {
                true => agree::<Member>(parent, Err(error.clone())).map(drop),
                false => agree::<Announcement>(parent, Err(error.clone())).map(drop),
            }
        })?;
        let (targets, mut is_refused) = (&mut Shared::get_mut(&mut window).expect("it is new").targets, false);
        let mut enrol = |targets: &mut Targets, rank: usize, control: Place, cannot_attach: u8| {
            targets.members[rank].0 = control;
            is_refused |= cannot_attach != 0;
        };
        if on_one_node {
            let slot =
                place.of_slot().ok_or_else(|| error!(NoMem, "{comm} has too many ranks on one node for a window"));
            let all = agree(parent, slot.map(|control| Member { control, cannot_attach: cannot_attach() }))?;
            all.enumerate().for_each(|(rank, it)| enrol(targets, rank, it.control.into(), it.cannot_attach));
        } else {
            // SAFETY: the window drops what this opens before its memory.
            let all = agree(parent, unsafe { open(targets, place, cannot_attach(), info) })?;
            all.clone().enumerate().for_each(|(rank, it)| enrol(targets, rank, it.control, it.cannot_attach));
            targets.has_network_atomics =
                flavor != Flavor::Dynamic && all.clone().all(|it| it.wants_network_atomics != 0);
            let extents = all.map(|it| (it.extent, it.is_open_to_rdma != 0)).collect();
            targets.remote.as_mut().expect("it was opened").extents = extents;
        }
        targets.team.inherit(parent);
        // A process that had not started could not be probed, so a refusal is confirmed now that all are here.
        targets.has_helpers = is_refused && agree(parent, Ok(cannot_attach()))?.any(|refused| refused != 0);
        if targets.has_helpers {
            let start = |_| host.target_service()?.start_helper();
            agree(parent, targets.control.exposure().queue.map_or(Ok(()), start).map(|()| 0u8)).map(drop)?;
        }
        Ok(window)
    }

    /// A window that knows nothing of the other members yet, and the place of its control block.
    #[inline(always)]
    fn own_part(
        team: Team, host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info,
    ) -> Result<(Shared<Self>, Place)> {
        let (Memory { flavor, bytes, disp_unit, .. }, members) = (memory, team.size());
        let storage = Storage::new(comm.team(), memory, info)?;
        let has_host_memory = flavor == Flavor::Dynamic || (bytes > 0 && storage.kind.place().is_none());
        let service = (has_host_memory && members > 1).then(|| host.target_service()).transpose()?;
        service.filter(|_| storage.kind.is_device()).map(|service| service.start_helper()).transpose()?;
        let (extent, queue) = (Extent { base: storage.base, bytes, disp_unit }, service.map(|service| service.place()));
        let allocation = storage.kind.is_device().then(|| device::find(storage.base)).flatten();
        let export = allocation.and_then(|allocation| Export::new(&allocation, storage.base, bytes));
        let exposure = Exposure { extent, kind: storage.kind, queue, export };
        let (control, place) = Control::allocate(&host.endpoint().transports().heap, members, exposure)?;
        let (members, unflushed) = ((0..members).map(|_| Default::default()).collect(), Shared::default());
        let window = Shared::new_with(
            #[inline(always)]
            || Self {
                epochs: Epochs::default(),
                targets: Targets {
                    remote: None,
                    has_network_atomics: false,
                    unflushed,
                    members,
                    control,
                    is_contiguous: storage.is_contiguous,
                    has_helpers: false,
                    team,
                    host: host.clone(),
                },
                has_written: Default::default(),
                polls: Default::default(),
                attachments: Default::default(),
                hints: Default::default(),
                name: Default::default(),
                flavor,
                session: comm.session(),
                size: bytes as isize,
                disp_unit: disp_unit.try_into().unwrap_or(i32::MAX),
                attributes: Default::default(),
                error_handler: Default::default(),
                storage,
            },
        );
        if !info.is_empty() {
            window.set_info(info);
        }
        Ok((window, place))
    }
}

/// Opens this process's part of a window to other nodes.
///
/// # Safety
/// The window's memory must outlive its `targets`.
unsafe fn open(targets: &mut Targets, control: Place, cannot_attach: u8, info: &Info) -> Result<Announcement> {
    let (host, window) = (&targets.host, targets.team.channel().id().0);
    let (network, Exposure { extent, kind, .. }) =
        (host.endpoint().transports().network()?, *targets.control.exposure());
    let is_open_to_rdma = network.abilities.has_rdma && extent.bytes > 0 && !kind.is_device();
    let suits_atomics = extent.bytes <= COUNTERS_BYTES || info.flag(SINGLE_ELEMENTS) == Some(true);
    let wants_network_atomics =
        network.abilities.has_atomics && suits_atomics && (is_open_to_rdma || extent.bytes == 0);
    // SAFETY: the caller's promise.
    let (_registration, _open) = unsafe {
        let open = is_open_to_rdma.then(|| OpenMemory::new(network, window, extent.base, extent.bytes));
        (host.dispatcher()?.register(window, targets.control.clone()), open)
    };
    targets.remote = Some(Box::new(Remote { extents: Vec::new(), _registration, _open }));
    Ok(Announcement {
        control,
        cannot_attach,
        extent,
        is_open_to_rdma: is_open_to_rdma.into(),
        wants_network_atomics: wants_network_atomics.into(),
    })
}
