//! Buffered sends.
//!
//! The attached buffer sets how much may be in transit. The copies themselves live on the heap, where they
//! cannot fragment it, and only until their messages have left.

use super::{Channel, Endpoint, Outgoing, Transfer};
use crate::error::Result;
use crate::sync::Lock;
use crate::{ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Automatic,
    Memory { address: usize, bytes: usize },
}

#[derive(Default)]
pub struct SendBuffer(Lock<Option<Box<Attached>>>);

struct Attached {
    attachment: Attachment,
    in_transit: Vec<(Transfer, usize)>,
    used: usize,
}

impl Attached {
    /// Counts `bytes` as used, if they fit.
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        let capacity = if let Attachment::Memory { bytes, .. } = self.attachment { bytes } else { usize::MAX };
        if bytes > capacity - self.used || self.in_transit.len() == self.in_transit.capacity() {
            self.used -= self
                .in_transit
                .extract_if(.., |(transfer, _)| transfer.is_complete())
                .map(|(_, bytes)| bytes)
                .sum::<usize>();
            self.in_transit.shrink_to(4 * self.in_transit.len() + 4);
            self.in_transit.reserve(self.in_transit.len() + 1);
        }
        let free = capacity - self.used;
        ensure!(
            bytes <= free,
            Buffer,
            "the message has {bytes} bytes, but the attached buffer of {capacity} has {free} free"
        );
        self.used += bytes;
        Ok(())
    }
}

impl SendBuffer {
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        let mut attached = self.0.lock();
        ensure!(attached.is_none(), Buffer, "a buffer is already attached");
        *attached = Some(Box::new(Attached { attachment, in_transit: Vec::new(), used: 0 }));
        Ok(())
    }

    pub fn is_attached(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Waits for the messages in it first.
    pub fn detach(&self, endpoint: &Endpoint) -> Option<Attachment> {
        endpoint.block_on(self.flush());
        self.0.lock().take().map(|attached| attached.attachment)
    }

    /// Ends when the messages that are in it now have left.
    pub fn flush(&self) -> impl Future<Output = ()> + Send + use<> {
        let transfers: Vec<_> =
            self.0.lock().iter().flat_map(|attached| &attached.in_transit).map(|sent| sent.0.clone()).collect();
        async {
            for transfer in transfers {
                // A failure to start was reported by the send itself.
                let _ = transfer.await;
            }
        }
    }

    /// `scope` is the session that `channel` belongs to.
    pub fn send(&self, channel: &Channel, outgoing: &Outgoing, scope: Option<u32>) -> Result<()> {
        if outgoing.to.is_none() {
            return Ok(());
        }
        let bytes = outgoing.data.bytes();
        let reserve = || match &mut *self.0.lock() {
            Some(attached) => attached.reserve(bytes),
            None => Err(error!(Buffer, "no buffer is attached for a message of {bytes} bytes; see MPI_Buffer_attach")),
        };
        while let Err(full) = reserve() {
            if !channel.endpoint().progress() {
                return Err(full);
            }
        }
        let transfer = outgoing.start_copy(channel).unwrap_or_else(Transfer::completed);
        let transfer = channel.endpoint().overlap(transfer, bytes);
        transfer.entrust(scope);
        let failure = transfer.outcome().and_then(|outcome| outcome.error);
        if let Some(attached) = &mut *self.0.lock() {
            attached.in_transit.push((transfer, bytes));
        }
        failure.map_or(Ok(()), Err)
    }
}
