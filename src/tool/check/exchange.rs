//! Short messages between the checkers, which neither side has to wait for.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::datatype::Scratch;
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::{Channel, Transfer};
use crate::platform::sanitizer;

/// Room for a path and a few names.
const CAPACITY: usize = 8192;
/// On the internal lane.
const TAG: i32 = 0xffff;

pub fn send(channel: &Channel, to: Rank, value: &impl Serialize) -> Result<()> {
    send_bytes(channel, to, TAG, &postcard::to_allocvec(value).unwrap_or_default())
}

pub fn send_bytes(channel: &Channel, to: Rank, tag: i32, bytes: &[u8]) -> Result<()> {
    let copy = Scratch::of_bytes(bytes.len())?;
    // SAFETY: the transfer owns the copy.
    let data = unsafe { copy.buffer() };
    data.fill_from(bytes);
    channel.send_internal(data, to, tag).owning(copy);
    Ok(())
}

/// A posted receive, which must be done before it goes.
pub struct Awaited {
    pub transfer: Transfer,
    scratch: Scratch,
}

impl Awaited {
    pub fn post(channel: &Channel, from: Option<Rank>) -> Result<Self> {
        let scratch = Scratch::of_bytes(CAPACITY)?;
        // SAFETY: the memory stays with the receive.
        Ok(Self { transfer: channel.receive_internal(unsafe { scratch.buffer() }, from, TAG), scratch })
    }

    pub fn value<T: DeserializeOwned>(&self) -> Option<T> {
        let length = self.transfer.outcome()?.status.bytes.min(CAPACITY);
        sanitizer::mark_initialized(self.scratch.address().addr(), length);
        // SAFETY: only the bytes that have arrived are read.
        postcard::from_bytes(&unsafe { self.scratch.buffer() }.elements(0, length).to_vec()).ok()
    }
}
