//! This process's memory in a window.

use smallvec::SmallVec;
use zerocopy::{FromBytes, IntoBytes};

use super::hints::{self, NONCONTIGUOUS};
use super::on_device::exposed_kind;
use crate::coll::Team;
use crate::coll::plain::{self, Plain};
use crate::error::{Class, Error, Result};
use crate::group::Rank;
use crate::memory::{Block, ExposedView, MemoryKind};
use crate::object::Info;

/// Large windows start on one, as large arrays do: copies between the two are then at their fastest.
const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

/// What this process puts into a new window.
#[derive(Clone, Copy)]
pub struct Memory {
    pub flavor: Flavor,
    /// Used only by [`Flavor::Create`].
    pub base: usize,
    pub bytes: usize,
    pub disp_unit: usize,
}

/// Where the memory is, and what keeps it if the window allocated it.
#[derive(Default)]
pub struct Storage {
    pub base: usize,
    pub kind: MemoryKind,
    pub is_contiguous: bool,
    _block: Option<Block>,
    _views: Option<Box<[ExposedView; 2]>>,
}

impl Storage {
    /// Collective for a shared window.
    #[inline(always)]
    pub fn new(team: &Team, Memory { flavor, base, bytes, .. }: Memory, info: &Info) -> Result<Self> {
        match flavor {
            Flavor::Create => Ok(Self {
                base,
                kind: exposed_kind(&team.endpoint().transports().heap, base, bytes),
                ..Self::default()
            }),
            Flavor::Dynamic => Ok(Self::default()),
            Flavor::Allocate => Self::allocated(team, bytes, info),
            Flavor::Shared => Self::shared(team, bytes, info),
        }
    }

    #[inline]
    fn allocated(team: &Team, bytes: usize, info: &Info) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self::default());
        }
        let alignment = hints::alignment(info)?.max(if bytes >= 4 * PAGE { PAGE } else { 1 });
        let block = team.endpoint().transports().heap.allocate(bytes, alignment)?;
        let (base, kind) = (block.address(), MemoryKind::SharedHeap(block.place()));
        Ok(Self { base, kind, _block: Some(block), ..Self::default() })
    }

    /// Unless all members allow gaps, the first allocates for all.
    fn shared(team: &Team, bytes: usize, info: &Info) -> Result<Self> {
        let wishes = agree(team, Ok([bytes, (info.flag(NONCONTIGUOUS) == Some(true)).into()]))?;
        let bytes_before =
            |rank: Rank| wishes.clone().take(rank as usize).fold(0, |sum, [bytes, _]| bytes.saturating_add(sum));
        let (offset, total) = (bytes_before(team.rank()), bytes_before(team.size()));
        if total == 0 || wishes.clone().all(|[_, allows_gaps]| allows_gaps != 0) {
            return Self::allocated(team, bytes, info);
        }
        let whole = Self::allocated(team, if team.rank() == 0 { total } else { 0 }, info);
        let place = whole.as_ref().map(|whole| whole.kind.place().unwrap_or_default());
        let mut places = agree(team, place.map_err(Error::clone))?;
        if team.rank() == 0 {
            return Ok(Self { is_contiguous: true, ..whole? });
        }
        let (endpoint, holder, first) =
            (team.endpoint(), team.channel().addressed().peer(0), places.next().unwrap_or_default());
        // From its own base, the program may reach all the others' memory.
        let (all, view) = (
            endpoint.transports().view(holder, first)?.expose(total),
            endpoint.transports().view(holder, first.advanced(offset))?,
        );
        let mut own = view.expose(bytes);
        // SAFETY: the view shows that place of the holder's.
        unsafe { own.copy_on_fork(endpoint.transports().segment_of(holder)?, first.advanced(offset)) };
        let kind = MemoryKind::SharedHeap(first.advanced(offset));
        Ok(Self { base: view.address(), kind, is_contiguous: true, _block: None, _views: Some(Box::new([own, all])) })
    }
}

/// What a member tells the others.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C, packed)]
struct Report<U> {
    summary: U,
    /// The number of its error's class from 1, or 0.
    failure: u8,
}

/// Tells all members the same about a failure, so that none is left waiting.
#[inline(always)]
pub fn agree<U: Plain>(team: &Team, own: Result<U>) -> Result<impl ExactSizeIterator<Item = U> + Clone + use<U>> {
    let report = match &own {
        &Ok(summary) => Report { summary, failure: 0 },
        Err(error) => Report { summary: U::new_zeroed(), failure: error.class() as u8 + 1 },
    };
    let mut all = SmallVec::<[_; 8]>::from_elem(report, team.size() as usize);
    plain::allgather_now(team, &mut all)?;
    own?;
    if let Some(rank) = all.iter().position(|report| report.failure != 0) {
        let class = Class::ALL[usize::from(all[rank].failure) - 1];
        return Err(Error::new(class, format_args!("rank {rank} could not make its part of the window")));
    }
    Ok((0..all.len()).map(move |rank| all[rank].summary))
}
