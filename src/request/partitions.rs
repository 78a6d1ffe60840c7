//! Which partitions of a send are ready, and which of a receive have arrived.

use std::ops::Range;

use crate::error::Result;
use crate::p2p::Endpoint;
use crate::sync::Lock;
use crate::{ensure, error};

/// A partition of this size is worth a message of its own, and leaves as soon as it is ready.
const LONG_PARTITION: usize = 256 << 10;

pub struct Partitions {
    pub(super) count: usize,
    bytes_each: usize,
    is_send: bool,
    round: Lock<Round>,
}

#[derive(Default)]
struct Round {
    /// For each partition, the bytes that have not arrived, or 1 while it is not ready.
    missing: Vec<usize>,
    /// Those that are ready and not yet taken.
    ready: Vec<Range<usize>>,
    unready: usize,
}

impl Partitions {
    pub(super) fn new(count: usize, bytes: usize, is_send: bool) -> Self {
        Self { count, bytes_each: bytes / count.max(1), is_send, round: Lock::default() }
    }

    pub(super) fn begin_round(&self) {
        let Round { missing, unready, .. } = &mut *self.round.lock();
        missing.clear();
        if self.is_send {
            missing.resize(self.count, 1);
            *unready = self.count;
        }
    }

    /// The runs of partitions that have become ready, if any have.
    pub(super) fn take_ready(&self) -> Option<Vec<Range<usize>>> {
        let mut runs = std::mem::take(&mut self.round.lock().ready);
        if runs.len() > 1 && runs.iter().map(Range::len).sum::<usize>() == self.count {
            runs.truncate(1);
            runs[0] = 0..self.count;
        }
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, run| (run.end == next.start).then(|| run.end = next.end).is_some());
        (!runs.is_empty()).then_some(runs)
    }

    pub(super) fn note_arrival(&self, bytes: Range<usize>) {
        let (missing, each) = (&mut self.round.lock().missing, self.bytes_each.max(1));
        missing.resize(self.count, each);
        for (index, missing) in missing.iter_mut().enumerate().take(bytes.end.div_ceil(each)).skip(bytes.start / each) {
            *missing -= bytes.end.min((index + 1) * each) - bytes.start.max(index * each);
        }
    }

    /// Whether a partition has come ahead of the whole.
    pub fn has_arrived(&self, index: usize) -> bool {
        self.round.lock().missing.get(index) == Some(&0)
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
        let (index, mut round) = (self.index(partition)?, self.round.lock());
        ensure!(round.unready > 0, Request, "the request is not a partitioned send that waits for partitions");
        ensure!(std::mem::take(&mut round.missing[index]) == 1, Arg, "partition {partition} is already marked ready");
        round.unready -= 1;
        match round.ready.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => round.ready.push(index..index + 1),
        }
        let is_due = round.unready == 0 || self.bytes_each >= LONG_PARTITION;
        drop(round);
        endpoint.transports().wake_threads();
        if is_due {
            endpoint.progress();
        }
        Ok(())
    }
}
