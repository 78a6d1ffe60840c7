//! Partitioned sends and receives. The buffer travels as one message once all its partitions are ready.

use super::Request;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::{Channel, Endpoint, Mode, Pattern, Status, Transfer};
use crate::progress;
use crate::sync::{Lock, Shared};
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
            endpoint.wake_threads();
            endpoint.progress();
        }
        Ok(())
    }
}

impl Request {
    /// `to` is `None` for MPI_PROC_NULL.
    pub fn partitioned_send(channel: &Channel, data: Buffer, count: usize, to: Option<Rank>, tag: i32) -> Self {
        let partitions = Shared::new(Partitions { count, unready: Lock::default(), is_send: true });
        let endpoint = channel.endpoint().clone();
        let shared = Shared::new((to.map(|to| (channel.partitioned(true, to, tag), to)), data, partitions.clone()));
        let start = move || {
            *shared.2.unready.lock() = Some(Unready { flags: vec![true; count], left: count });
            let shared = shared.clone();
            Ok(Self::Task(endpoint.spawn(async move {
                let (route, data, partitions) = &*shared;
                progress::until(|| partitions.unready.lock().take_if(|round| round.left == 0)).await;
                route
                    .as_ref()
                    .map_or(Transfer::SENT, |(channel, to)| channel.start_send(data, *to, tag, Mode::Standard))
                    .await
            })))
        };
        Self::restartable(Box::new(start), Some(partitions))
    }

    pub fn partitioned_receive(channel: &Channel, buffer: Buffer, count: usize, from: Option<Rank>, tag: i32) -> Self {
        let partitions = Shared::new(Partitions { count, unready: Lock::default(), is_send: false });
        let route = from.map(|from| (channel.partitioned(false, from, tag), Pattern::exact(from, tag)));
        let start = move || match &route {
            Some((channel, pattern)) => Ok(Self::Transfer(channel.start_receive(&buffer, *pattern))),
            None => Ok(Self::done(Status::FROM_NOBODY)),
        };
        Self::restartable(Box::new(start), Some(partitions))
    }
}
