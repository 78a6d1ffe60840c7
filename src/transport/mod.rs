//! Moves packets between processes: through shared memory on a node, and by a [`Transport`] between nodes.
//! It matches nothing.

mod copy;
mod ends;
mod interface;
mod list;
pub mod network;
mod ofi;
mod packet;
mod payload;
mod shm;
#[cfg(test)]
pub mod sim;
mod transports;
mod ucx;

pub use copy::{copy_bytes, copy_short, pack, pack_over, unpack};
pub use ends::{PacketReceiver, PacketSender};
pub use interface::{Abilities, Access, Atomic, ConnectionId, Ticket, Transport};
pub use list::describe_networks;
pub use network::{
    ActiveMessages, Cork, Get, Handler, KeyState, LARGEST_ACTIVE_MESSAGE, Network, NetworkReceiver, NetworkSender,
    OpenMemory, RemoteKey, Traffic,
};
pub use packet::{INLINE_BYTES, Label, Packet};
pub use payload::Payload;
pub use shm::{ControlBlock, LARGEST_EAGER_CELL, RingReceiver, RingSender, SharedCopy, VERDICTS};
pub use transports::{Sender, Suspended, Transports};
