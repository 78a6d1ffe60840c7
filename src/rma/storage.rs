//! This process's memory in a window.

use super::hints::{self, NONCONTIGUOUS};
use super::on_device::exposed_kind;
use crate::coll::{Team, plain};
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
    _views: Option<[ExposedView; 2]>,
}

impl Storage {
    /// Collective for a shared window.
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
        let (_, wishes) = agree(team, Ok(()), |()| (bytes, info.flag(NONCONTIGUOUS) == Some(true)))?;
        let bytes_before =
            |rank: Rank| wishes.clone().take(rank as usize).fold(0, |sum, wish| wish.0.saturating_add(sum));
        let (offset, total) = (bytes_before(team.rank()), bytes_before(team.size()));
        if total == 0 || wishes.clone().all(|(_, allows_gaps)| allows_gaps) {
            return Self::allocated(team, bytes, info);
        }
        let whole = Self::allocated(team, if team.rank() == 0 { total } else { 0 }, info);
        let (whole, mut places) = agree(team, whole, |whole| whole.kind.place().unwrap_or_default())?;
        if team.rank() == 0 {
            return Ok(Self { is_contiguous: true, ..whole });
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
        Ok(Self { base: view.address(), kind, is_contiguous: true, _block: None, _views: Some([own, all]) })
    }
}

/// Tells all members the same about a failure, so that none is left waiting.
pub fn agree<T, U: Copy + Default + serde::Serialize + serde::de::DeserializeOwned>(
    team: &Team, own: Result<T>, summary: impl FnOnce(&T) -> U,
) -> Result<(T, impl ExactSizeIterator<Item = U> + Clone)> {
    let word = own.as_ref().map_or_else(|error| (U::default(), Some(error.class())), |own| (summary(own), None));
    let words: Vec<(U, Option<Class>)> = team.endpoint().block_on(plain::allgather_encoded(team.begin(), word))?;
    let own = own?;
    if let Some((rank, class)) = words.iter().enumerate().find_map(|(rank, word)| Some((rank, word.1?))) {
        return Err(Error::new(class, format_args!("rank {rank} could not make its part of the window")));
    }
    Ok((own, words.into_iter().map(|word| word.0)))
}
