//! A word of rank 0's shared memory, such as the shared file pointer. Changing it needs nothing of rank 0's program.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::together::agree;
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::heap::{Block, Place, View};
use crate::p2p::ContextId;
use crate::rma::{FarWord, Host, ServedWord};
use crate::sync::Shared;

pub(super) enum SharedWord {
    /// Other nodes are shut out before the block goes.
    Own {
        _served: Option<ServedWord>,
        block: Block,
    },
    Mapped(View),
    Remote(FarWord),
}

/// # Safety
/// `address` must be that of the word's block, which stays mapped while the result is used.
unsafe fn word_at<'a>(address: usize) -> &'a AtomicU64 {
    // SAFETY: the memory is aligned, and only ever used as this atomic.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

impl SharedWord {
    /// Collective. It starts at rank 0's `value`. `name` tells it from the team's other words.
    pub async fn new(team: &Team, host: &Shared<Host>, name: u64, value: usize) -> Result<Self> {
        let own = agree(team, (team.rank() == 0).then(|| Self::own(team, host, name, value)).transpose()).await?;
        let place = own.as_ref().map_or(Place::default(), |own| own.1);
        let place = plain::broadcast(team.begin(), place, 0).await?;
        let (endpoint, first) = (team.endpoint(), team.channel().addressed().peer(0));
        let word = match own {
            Some((own, _)) => Ok(own),
            None if endpoint.is_local(first) => endpoint.view(first, place).map(Self::Mapped),
            None => Ok(Self::Remote(FarWord::new(host, ContextId(name), first))),
        };
        agree(team, word).await
    }

    fn own(team: &Team, host: &Host, name: u64, value: usize) -> Result<(Self, Place)> {
        let block = host.heap().allocate(size_of::<u64>(), align_of::<u64>())?;
        // SAFETY: the block is the word's.
        let (word, place) = (unsafe { word_at(block.address()) }, block.place());
        word.store(value as u64, SeqCst);
        let spans_nodes = !team.endpoint().holds(team.channel().addressed());
        // SAFETY: the block is dropped after this.
        let _served = spans_nodes.then(|| unsafe { ServedWord::new(host, ContextId(name), word) }).transpose()?;
        Ok((Self::Own { _served, block }, place))
    }

    fn change(
        &self, here: impl FnOnce(&AtomicU64) -> u64, remote: impl FnOnce(&FarWord) -> Result<u64>,
    ) -> Result<usize> {
        let address = match self {
            Self::Own { block, .. } => block.address(),
            Self::Mapped(view) => view.address(),
            Self::Remote(word) => return remote(word).map(|before| before as usize),
        };
        // SAFETY: `self` keeps the block mapped.
        Ok(here(unsafe { word_at(address) }) as usize)
    }

    /// Returns the value from before.
    pub fn advance(&self, bytes: usize) -> Result<usize> {
        self.change(|word| word.fetch_add(bytes as u64, SeqCst), |word| word.fetch_add(bytes as u64))
    }

    pub fn get(&self) -> Result<usize> {
        self.advance(0)
    }

    pub fn swap(&self, value: usize) -> Result<usize> {
        self.change(|word| word.swap(value as u64, SeqCst), |word| word.swap(value as u64))
    }
}
