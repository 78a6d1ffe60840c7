//! The shared file pointer: a word of rank 0's shared memory, so that moving it needs nothing of rank 0's program.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::together::agree;
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::heap::{Block, Place, View};
use crate::rma::{FarWord, Host, ServedWord};
use crate::sync::Shared;

pub(super) enum SharedPointer {
    /// Other nodes are shut out before the block goes.
    Own {
        _served: Option<ServedWord>,
        block: Block,
    },
    Mapped(View),
    Far(FarWord),
}

/// # Safety
/// `address` must be that of the pointer's block, which stays mapped while the result is used.
unsafe fn word_at<'a>(address: usize) -> &'a AtomicU64 {
    // SAFETY: the memory is aligned, and only ever used as this atomic.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

impl SharedPointer {
    /// Collective. It starts at rank 0's `position`.
    pub async fn new(team: &Team, host: &Shared<Host>, position: usize) -> Result<Self> {
        let own = agree(team, (team.rank() == 0).then(|| Self::own(team, host, position)).transpose()).await?;
        let place = own.as_ref().map_or(Place::default(), |own| own.1);
        let place = plain::broadcast(team.begin(), place, 0).await?;
        let (endpoint, first) = (team.endpoint(), team.channel().addressed().peer(0));
        let pointer = match own {
            Some((own, _)) => Ok(own),
            None if endpoint.is_local(first) => endpoint.view(first, place).map(Self::Mapped),
            None => Ok(Self::Far(FarWord::new(host, team.channel().id(), first))),
        };
        agree(team, pointer).await
    }

    fn own(team: &Team, host: &Host, position: usize) -> Result<(Self, Place)> {
        let block = host.heap().allocate(size_of::<u64>(), align_of::<u64>())?;
        // SAFETY: the block is the pointer's.
        let (word, place) = (unsafe { word_at(block.address()) }, block.place());
        word.store(position as u64, SeqCst);
        let spans_nodes = !team.endpoint().holds(team.channel().addressed());
        // SAFETY: the block is dropped after this.
        let _served = spans_nodes.then(|| unsafe { ServedWord::new(host, team.channel().id(), word) }).transpose()?;
        Ok((Self::Own { _served, block }, place))
    }

    fn change(&self, here: impl FnOnce(&AtomicU64) -> u64, far: impl FnOnce(&FarWord) -> Result<u64>) -> Result<usize> {
        let address = match self {
            Self::Own { block, .. } => block.address(),
            Self::Mapped(view) => view.address(),
            Self::Far(word) => return far(word).map(|before| before as usize),
        };
        // SAFETY: `self` keeps the block mapped.
        Ok(here(unsafe { word_at(address) }) as usize)
    }

    /// Returns the position from before.
    pub fn advance(&self, bytes: usize) -> Result<usize> {
        self.change(|word| word.fetch_add(bytes as u64, SeqCst), |word| word.fetch_add(bytes as u64))
    }

    pub fn get(&self) -> Result<usize> {
        self.advance(0)
    }

    pub fn set(&self, position: usize) -> Result<()> {
        self.change(|word| word.swap(position as u64, SeqCst), |word| word.swap(position as u64)).map(drop)
    }
}
