//! Making a window. Members exchange only where their control blocks are; the rest is read from those when needed.

use super::control::{Control, Exposure, Extent};
use super::far::Far;
use super::hints::{self, Hints, NONCONTIGUOUS};
use super::target::Target;
use super::{Flavor, Host, Window};
use crate::coll::{Team, plain};
use crate::comm::Communicator;
use crate::ensure;
use crate::error::{Class, Error, Result};
use crate::group::Rank;
use crate::heap::{Block, ExposedView, Place};
use crate::object::Info;
use crate::sync::{Lock, Shared};

/// Large windows start on one, as large arrays do: copies between the two are then at their fastest.
const PAGE: usize = 4096;

/// What this process puts into a new window.
#[derive(Clone, Copy)]
pub struct Memory {
    pub flavor: Flavor,
    /// Used only by [`Flavor::Create`].
    pub base: usize,
    pub bytes: usize,
    pub disp_unit: usize,
}

/// What keeps the memory that a window allocated.
#[derive(Default)]
pub(super) struct Storage {
    _block: Option<Block>,
    _views: Option<[ExposedView; 2]>,
}

/// This process's part, made but not yet announced.
struct Part {
    control: Block,
    storage: Storage,
    extent: Extent,
    has_desk: bool,
}

/// Where this process's memory is.
#[derive(Default)]
struct Found {
    base: usize,
    place: Place,
    holder: Option<Rank>,
    storage: Storage,
}

impl Found {
    fn given(host: &Host, memory: Memory) -> Self {
        let place = host.heap().place_of(memory.base, memory.bytes).unwrap_or_default();
        Self { base: memory.base, place, ..Self::default() }
    }

    fn allocated(host: &Host, bytes: usize, info: &Info) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self::default());
        }
        let block =
            host.heap().allocate(bytes, hints::alignment(info)?.max(if bytes >= 4 * PAGE { PAGE } else { 1 }))?;
        let (base, place) = (block.address(), block.place());
        Ok(Self { base, place, holder: None, storage: Storage { _block: Some(block), _views: None } })
    }

    /// Unless all members allow gaps, the first allocates for all.
    fn shared(host: &Host, team: &Team, bytes: usize, info: &Info) -> Result<Self> {
        let (_, wishes) = agree(team, Ok(()), |()| (bytes, info.flag(NONCONTIGUOUS) == Some(true)))?;
        if wishes.clone().all(|(_, allows_gaps)| allows_gaps) {
            return Self::allocated(host, bytes, info);
        }
        let bytes_before =
            |rank: Rank| wishes.clone().take(rank as usize).fold(0, |sum, wish| wish.0.saturating_add(sum));
        if bytes_before(team.size()) == 0 {
            return Ok(Self::default());
        }
        let whole = match team.rank() {
            0 => Self::allocated(host, bytes_before(team.size()), info),
            _ => Ok(Self::default()),
        };
        let (mut found, mut places) = agree(team, whole, |whole| whole.place)?;
        let first = places.next().unwrap_or_default();
        found.place = first.advanced(bytes_before(team.rank()));
        found.holder = Some(0);
        let holder = team.channel().addressed().peer(0);
        let (base, view) = host.map(holder, found.place)?;
        found.base = base;
        // From any member's base, the program may reach all the others' memory.
        if let Some(view) = view {
            let mut own = view.expose(bytes);
            if bytes > 0 {
                // SAFETY: it is the holder's place.
                unsafe { own.copy_on_fork(host.endpoint().segment_of(holder)?, found.place) };
            }
            found.storage._views = Some([own, host.view(holder, first)?.expose(bytes_before(team.size()))]);
        }
        Ok(found)
    }
}

impl Part {
    fn new(host: &Host, members: u32, memory: Memory, found: Found) -> Result<Self> {
        let Memory { flavor, bytes, disp_unit, .. } = memory;
        let has_desk = members > 1 && (flavor == Flavor::Dynamic || (bytes > 0 && !found.place.is_somewhere()));
        let desk = if has_desk { host.office()?.place() } else { Place::default() };
        let extent = Extent { base: found.base, bytes, disp_unit };
        let exposure = Exposure { extent, memory: found.place, holder: found.holder, desk };
        Ok(Self {
            control: Control::allocate(host.heap(), members, exposure)?,
            storage: found.storage,
            extent,
            has_desk,
        })
    }
}

/// Tells all members the same about a failure, so that none is left waiting.
fn agree<T, U: Copy + Default + Send + 'static>(
    team: &Team, own: Result<T>, summary: impl FnOnce(&T) -> U,
) -> Result<(T, impl ExactSizeIterator<Item = U> + Clone)> {
    let word = own.as_ref().map_or_else(|error| (U::default(), Some(error.class())), |own| (summary(own), None));
    let words: Vec<(U, Option<Class>)> = team.endpoint().block_on(plain::allgather(team.begin(), word))?;
    let own = own?;
    if let Some((rank, class)) = words.iter().enumerate().find_map(|(rank, word)| Some((rank, word.1?))) {
        return Err(Error::new(class, format_args!("rank {rank} could not make its part of the window")));
    }
    Ok((own, words.into_iter().map(|word| word.0)))
}

impl Window {
    pub fn create(host: &Shared<Host>, comm: &Communicator, memory: Memory, info: &Info) -> Result<Self> {
        comm.require_intra()?;
        let (parent, team) = (comm.team(), comm.private_team());
        let (endpoint, on_one_node) = (host.endpoint(), host.endpoint().holds(comm.group()));
        ensure!(on_one_node || memory.flavor != Flavor::Shared, RmaShared, "{comm} spans several nodes");
        let is_neighbour = |peer| peer != endpoint.me() && endpoint.is_local(peer);
        let cannot_attach = || {
            matches!(memory.flavor, Flavor::Create | Flavor::Dynamic)
                && comm.group().iter().any(|peer| is_neighbour(peer) && !endpoint.single_copy_with(peer))
        };
        let found = match memory.flavor {
            Flavor::Create => Ok(Found::given(host, memory)),
            Flavor::Dynamic => Ok(Found::default()),
            Flavor::Allocate => Found::allocated(host, memory.bytes, info),
            Flavor::Shared => Found::shared(host, parent, memory.bytes, info),
        };
        let part = found.and_then(|found| Part::new(host, parent.size(), memory, found));
        let (part, members) = agree(parent, part, |part| (part.control.place(), cannot_attach()))?;
        // A process that had not started could not be probed, so a refusal is confirmed now that all are here.
        let has_helpers = members.clone().any(|(_, refused)| refused)
            && agree(parent, Ok(()), |()| cannot_attach())?.1.any(|refused| refused);
        if has_helpers {
            let hired = if part.has_desk { host.office().and_then(|office| office.hire_helper()) } else { Ok(()) };
            agree(parent, hired, |()| 0u8).map(drop)?;
        }
        let far = if on_one_node {
            None
        } else {
            // SAFETY: the window drops this before its control block and memory.
            let far = unsafe { Far::open(host, &team, part.control.address(), memory.flavor) };
            let (far, extents) = agree(parent, far, |_| part.extent)?;
            Some(Box::new(far.with_members(extents)))
        };
        let mut hints = Hints::default();
        hints.update(info);
        Ok(Self {
            far,
            everyone: Default::default(),
            has_written: Default::default(),
            polls: Default::default(),
            locks: Default::default(),
            targets: members.map(|(control, _)| Target::new(control)).collect(),
            started: Lock::new(None),
            posted: Lock::new(None),
            flavor: memory.flavor,
            has_helpers,
            // SAFETY: the window keeps the block.
            control: unsafe { Control::at(part.control.address(), parent.size(), None) },
            attachments: Default::default(),
            hints: Lock::new(hints),
            name: Default::default(),
            session: comm.session(),
            size: memory.bytes as isize,
            disp_unit: memory.disp_unit.try_into().unwrap_or(i32::MAX),
            attributes: Default::default(),
            error_handler: Default::default(),
            team,
            _control_block: part.control,
            _storage: part.storage,
            host: host.clone(),
        })
    }
}
