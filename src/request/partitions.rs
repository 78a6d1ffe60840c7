//! Which partitions of a send are ready.

use crate::error::Result;
use crate::p2p::Endpoint;
use crate::sync::Lock;
use crate::{ensure, error};

pub struct Partitions {
    count: usize,
    /// `None` for a receive, and between a send's rounds.
    unready: Lock<Option<Unready>>,
    is_send: bool,
}

struct Unready {
    flags: Vec<bool>,
    left: usize,
}

impl Partitions {
    pub(super) fn new(count: usize, is_send: bool) -> Self {
        Self { count, unready: Lock::default(), is_send }
    }

    pub(super) fn begin_round(&self) {
        *self.unready.lock() = Some(Unready { flags: vec![true; self.count], left: self.count });
    }

    /// Unless some are not ready.
    pub(super) fn end_round(&self) -> Option<()> {
        self.unready.lock().take_if(|round| round.left == 0).map(drop)
    }

    /// The index that `partition` stands for.
    pub fn index(&self, partition: i32) -> Result<usize> {
        let index = usize::try_from(partition).ok().filter(|&index| index < self.count);
        index.ok_or_else(|| error!(Arg, "partition is {partition}, but the request has {} partitions", self.count))
    }

    pub fn is_send(&self) -> bool {
        self.is_send
    }

    pub fn mark_ready(&self, endpoint: &Endpoint, partition: i32) -> Result<()> {
        let index = self.index(partition)?;
        let mut unready = self.unready.lock();
        let round = unready
            .as_mut()
            .ok_or_else(|| error!(Request, "the request is not a partitioned send that waits for partitions"))?;
        ensure!(std::mem::take(&mut round.flags[index]), Arg, "partition {partition} is already marked ready");
        round.left -= 1;
        if round.left == 0 {
            drop(unready);
            endpoint.transports().wake_threads();
            endpoint.progress();
        }
        Ok(())
    }
}
