//! Partitioned sends and receives. The buffer travels as one message once all its partitions are ready.

use once_cell::sync::OnceCell;

use super::{Partitions, Request};
use crate::datatype::Buffer;
use crate::group::Rank;
use crate::p2p::{Channel, Mode, Number, Pairing, Pattern, Status, Transfer};
use crate::progress;
use crate::sync::{Counter, Shared};

/// Where a partitioned receive gets its messages.
struct Source {
    parent: Channel,
    from: Rank,
    tag: i32,
    number: Number,
    channel: OnceCell<Channel>,
    starts: Counter,
}

impl Source {
    fn try_start(&self, buffer: &Buffer) -> Option<Transfer> {
        let pattern = Pattern::exact(self.from, self.tag);
        let open = |number| self.parent.partitioned(false, self.from, self.tag, number);
        let resolve = || self.number.resolve(|number| open(number).peek(pattern).is_some()).map(open).ok_or(());
        Some(self.channel.get_or_try_init(resolve).ok()?.start_receive(buffer, pattern))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if self.starts.get() == 0 {
            self.parent.with_pairing(false, self.from, self.tag, |pairing| pairing.give_back(&self.number));
        }
    }
}

impl Request {
    /// `to` is `None` for MPI_PROC_NULL.
    pub fn partitioned_send(channel: &Channel, data: Buffer, count: usize, to: Option<Rank>, tag: i32) -> Self {
        let partitions = Shared::new(Partitions::new(count, true));
        let endpoint = channel.endpoint().clone();
        let route = to.and_then(|to| {
            let number = channel.with_pairing(true, to, tag, Pairing::take_number).resolve(|_| false)?;
            Some((channel.partitioned(true, to, tag, number), to))
        });
        let shared = Shared::new((route, data, partitions.clone()));
        let start = move || {
            shared.2.begin_round();
            let shared = shared.clone();
            Ok(Self::Task(endpoint.spawn(async move {
                let (route, data, partitions) = &*shared;
                progress::until(|| partitions.end_round()).await;
                route
                    .as_ref()
                    .map_or(Transfer::SENT, |(channel, to)| channel.start_send(data, *to, tag, Mode::Standard))
                    .await
            })))
        };
        Self::restartable(Box::new(start), Some(partitions))
    }

    pub fn partitioned_receive(channel: &Channel, buffer: Buffer, count: usize, from: Option<Rank>, tag: i32) -> Self {
        let partitions = Shared::new(Partitions::new(count, false));
        let source = from.map(|from| {
            let (parent, number) = (channel.reopen(), channel.with_pairing(false, from, tag, Pairing::take_number));
            Shared::new(Source { parent, from, tag, number, channel: OnceCell::new(), starts: Counter::default() })
        });
        let start = move || {
            let Some(source) = &source else { return Ok(Self::done(Status::FROM_NOBODY)) };
            source.starts.add(1);
            Ok(source.try_start(&buffer).map(Self::Transfer).unwrap_or_else(|| {
                let (later, buffer) = (source.clone(), buffer.clone());
                Self::Task(
                    source
                        .parent
                        .endpoint()
                        .spawn(async move { progress::until(|| later.try_start(&buffer)).await.await }),
                )
            }))
        };
        Self::restartable(Box::new(start), Some(partitions))
    }
}
