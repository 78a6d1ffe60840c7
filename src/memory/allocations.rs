//! Blocks that the program holds by their addresses.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::pool::Block;
use crate::error;
use crate::error::Result;
use crate::sync::Lock;

/// May outlive the heaps that the blocks came from.
#[derive(Default)]
pub struct Allocations(Lock<FxHashMap<usize, Block>>);

impl Allocations {
    pub const fn new() -> Self {
        Self(Lock::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub fn insert(&self, block: Block) -> usize {
        let address = block.address();
        self.0.lock().insert(address, block);
        address
    }

    pub fn free(&self, address: usize) -> Result<()> {
        let block = self.0.lock().remove(&address);
        block
            .map(drop)
            .ok_or_else(|| error!(Base, "base is {address:#x}, which is not from MPI_Alloc_mem or was freed"))
    }

    /// Leaves the program what it never gave back.
    pub fn abandon(&self) {
        let blocks = std::mem::take(&mut *self.0.lock());
        blocks.into_values().for_each(Block::abandon);
    }
}
