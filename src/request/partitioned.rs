//! Partitioned sends and receives.
//!
//! If all partitions are ready by the next turn of progress, the buffer travels as one message. Otherwise an empty one
//! with another tag announces pieces, each of which is a header and its data on the internal lane.

use once_cell::sync::OnceCell;
use zerocopy::{FromBytes, IntoBytes};

use super::{Partitions, Request};
use crate::datatype::{Buffer, Scratch};
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::{Channel, Mode, Number, Outcome, PAIRWISE_TAG, Pairing, Pattern, Status};
use crate::sync::{Counter, Shared};
use crate::{ensure, progress};

/// A piece's offset and length, and the length of the whole.
type Header = [usize; 3];

async fn send(route: Option<&(Channel, Rank)>, tag: i32, data: &Buffer, partitions: &Partitions) -> Result<Status> {
    let (mut left, mut transfers, each) = (partitions.count, Vec::new(), data.count() / partitions.count.max(1));
    while left > 0 {
        for run in progress::until(|| partitions.take_ready()).await {
            left -= run.len();
            let is_partial = run.len() < partitions.count && data.bytes() > 0;
            let Some((channel, to)) = route.filter(|_| is_partial) else { continue };
            if transfers.is_empty() {
                transfers.push(channel.start_send(&Buffer::empty(), *to, tag ^ 1, Mode::Standard));
            }
            let piece = data.elements(run.start * each, run.len() * each);
            let header: Header = [run.start * each * data.datatype().size(), piece.bytes(), data.bytes()];
            channel.send_bytes(header.as_bytes(), *to, PAIRWISE_TAG).await?;
            transfers.push(channel.send_internal(&piece, *to, PAIRWISE_TAG));
        }
    }
    if let Some((channel, to)) = route.filter(|_| transfers.is_empty()) {
        return channel.start_send(data, *to, tag, Mode::Standard).await;
    }
    let mut result = Ok(Status::EMPTY);
    for transfer in transfers {
        result = result.and(transfer.await);
    }
    result
}

/// Returns the length of the whole.
async fn receive_pieces(channel: &Channel, from: Rank, buffer: &Buffer, partitions: &Partitions) -> Result<usize> {
    let (size, mut received) = (buffer.datatype().size().max(1), 0);
    loop {
        let header = channel.receive_bytes(Some(from), PAIRWISE_TAG).await?.0;
        let [offset, bytes, total] = Header::read_from_bytes(&header).unwrap_or_default();
        let kept = offset.min(buffer.bytes())..(offset + bytes).min(buffer.bytes());
        if kept.len() == bytes && offset % size == 0 && bytes % size == 0 {
            channel.receive_internal(&buffer.elements(offset / size, bytes / size), Some(from), PAIRWISE_TAG).await?;
        } else {
            let packed = Scratch::of_bytes(bytes)?;
            // SAFETY: the scratch space outlives the receive, which fills it. A task is dropped only after the last turn.
            unsafe {
                channel.receive_internal(packed.buffer(), Some(from), PAIRWISE_TAG).await?;
                buffer.unpack(kept.start, packed.address(), kept.len());
            }
        }
        partitions.note_arrival(kept);
        received += bytes;
        if received >= total {
            let capacity = buffer.bytes();
            ensure!(
                total <= capacity,
                Truncate,
                "the message from rank {from} has {total} bytes, but the buffer holds {capacity}"
            );
            return Ok(total);
        }
    }
}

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
    async fn receive(&self, buffer: &Buffer, partitions: &Partitions) -> Outcome {
        let pattern = Pattern::new(Some(self.from), None);
        let open = |number| self.parent.partitioned(false, self.from, self.tag, number);
        let resolve = || self.number.resolve(|number| open(number).peek(pattern).is_some()).map(open).ok_or(());
        let hopeless = || self.parent.check_sender(self.from).err().map(Err);
        let channel =
            match progress::until(|| self.channel.get_or_try_init(resolve).ok().map(Ok).or_else(hopeless)).await {
                Ok(channel) => channel,
                Err(error) => return error.into(),
            };
        let first = channel.start_receive(buffer, pattern);
        let Outcome { status, error } = progress::until(|| first.outcome()).await;
        if error.is_some() || status.tag == Some(self.tag) {
            return Outcome { status, error };
        }
        let total = receive_pieces(channel, self.from, buffer, partitions).await;
        let bytes = *total.as_ref().unwrap_or(&buffer.bytes());
        Outcome { status: Status { tag: Some(self.tag), bytes, ..status }, error: total.err() }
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
        let partitions = Shared::new(Partitions::new(count, data.bytes(), true));
        let endpoint = channel.endpoint().clone();
        let route = to.and_then(|to| {
            let number = channel.with_pairing(true, to, tag, Pairing::take_number).resolve(|_| false)?;
            Some((channel.partitioned(true, to, tag, number), to))
        });
        let shared = Shared::new((route, data, partitions.clone()));
        let start = move || {
            shared.2.begin_round();
            let shared = shared.clone();
            Ok(Self::Task(
                endpoint
                    .spawn_overlapping(true, async move { send(shared.0.as_ref(), tag, &shared.1, &shared.2).await }),
            ))
        };
        Self::restartable(Box::new(start), Some(partitions))
    }

    pub fn partitioned_receive(channel: &Channel, buffer: Buffer, count: usize, from: Option<Rank>, tag: i32) -> Self {
        let partitions = Shared::new(Partitions::new(count, buffer.bytes(), false));
        let source = from.map(|from| {
            let (parent, number) = (channel.reopen(), channel.with_pairing(false, from, tag, Pairing::take_number));
            let source = Source { parent, from, tag, number, channel: OnceCell::new(), starts: Counter::default() };
            Shared::new((source, buffer, partitions.clone()))
        });
        let start = move || {
            let Some(shared) = &source else { return Ok(Self::completed(Status::FROM_NOBODY)) };
            shared.0.starts.add(1);
            shared.2.begin_round();
            let kept = shared.clone();
            Ok(Self::Task(
                shared
                    .0
                    .parent
                    .endpoint()
                    .spawn_overlapping(true, async move { kept.0.receive(&kept.1, &kept.2).await }),
            ))
        };
        Self::restartable(Box::new(start), Some(partitions))
    }
}
