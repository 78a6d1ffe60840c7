//! Short messages between the checkers, which neither side has to wait for.

use crate::datatype::Scratch;
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::{Channel, Transfer};
use crate::tool::codec::Codec;

/// Room for a path and a few names.
const CAPACITY: usize = 8192;
/// On the internal lane.
const TAG: i32 = 0xffff;

pub fn send(channel: &Channel, to: Rank, value: &impl Codec) -> Result<()> {
    let bytes = value.to_bytes();
    let copy = Scratch::of_bytes(bytes.len())?;
    // SAFETY: the transfer owns the copy.
    let data = unsafe { copy.buffer() };
    data.fill_from(&bytes);
    channel.send_internal(data, to, TAG).owning(copy);
    Ok(())
}

/// A posted receive, which must be done before it goes.
pub struct Awaited {
    pub transfer: Transfer,
    room: Scratch,
}

impl Awaited {
    pub fn post(channel: &Channel, from: Option<Rank>) -> Result<Self> {
        let room = Scratch::of_bytes(CAPACITY)?;
        // SAFETY: the memory stays with the receive.
        Ok(Self { transfer: channel.receive_internal(unsafe { room.buffer() }, from, TAG), room })
    }

    pub fn value<T: Codec>(&self) -> Option<T> {
        // SAFETY: only the bytes that have arrived are read.
        T::from_bytes(
            &unsafe { self.room.buffer() }.elements(0, self.transfer.outcome()?.status.bytes.min(CAPACITY)).to_vec(),
        )
    }
}
