//! Communicators on which each process has several streams, as in MPICH. A message is for one stream of its receiver.

use super::communicator::{Communicator, Streams};
use crate::coll::plain;
use crate::ensure;
use crate::error::Result;
use crate::group::Rank;

impl Communicator {
    /// A duplicate on which this process has the streams with these handles.
    pub async fn with_streams(&self, local: &[i32]) -> Result<Self> {
        self.require_intra()?;
        let counts = plain::allgather(self.team().begin(), local.len() as i32).await?;
        let later = (1..counts.iter().copied().max().unwrap_or(0)).map(|_| self.duplicate()).collect();
        let mut copy = self.duplicate();
        copy.streams = Some(Box::new(Streams { local: local.into(), counts, later }));
        Ok(copy)
    }

    pub fn streams(&self) -> &[i32] {
        self.streams.as_ref().map_or(&[], |streams| &streams.local)
    }

    /// The communicator for messages between two streams, each given as a rank, if that is known, and an index.
    pub fn between_streams(&self, source: (Option<Rank>, i32), dest: (Option<Rank>, i32)) -> Result<&Self> {
        let Some(streams) = &self.streams else { return Err(crate::error!(Comm, "{self} has no streams")) };
        for (argument, (rank, index)) in [("source_stream_index", source), ("dest_stream_index", dest)] {
            let Some(rank) = rank else { continue };
            let last = streams.counts[rank as usize] - 1;
            ensure!((0..=last).contains(&index), Arg, "{argument} is {index}, but rank {rank} has streams 0 to {last}");
        }
        Ok(streams.later.get(dest.1.wrapping_sub(1) as usize).unwrap_or(self))
    }
}
