//! Point-to-point messages: matching, the protocols, flow control and waiting.
//!
//! An [`Endpoint`] owns an inbox, which reads packets; that a matcher, which pairs messages with receives; that an
//! outbox, which queues packets; and that the transports.

mod budget;
mod channel;
mod consensus;
mod context;
mod credit;
mod descriptor;
mod direct;
mod ending;
mod endpoint;
mod flow;
mod health;
mod inbox;
mod matcher;
mod message;
mod operation;
mod outbound;
mod outbox;
mod overlap;
mod overtaking;
mod packet;
mod pairing;
mod pending;
mod queue;
mod reader;
mod receive_reduce;
mod recovery;
mod remote_readers;
mod resilience;
mod select;
mod send_buffer;
mod send_queue;
mod spares;
mod stall;
#[cfg(test)]
mod tests;
mod throttle;
mod tickets;
mod transfer;
mod waiting;

pub use channel::Channel;
pub use context::ContextId;
pub use endpoint::{Carried, Endpoint, Gauges};
pub use health::PAIRWISE_TAG;
pub use message::Message;
pub use operation::{Incoming, Outgoing};
pub use pairing::{Number, Pairing};
pub use pending::Pending;
pub use queue::Pattern;
pub use receive_reduce::ReceiveReduce;
pub use resilience::Agreed;
pub use select::{Mode, describe};
pub use send_buffer::{Attachment, SendBuffer};
pub use transfer::Transfer;

pub use crate::progress::{Outcome, Source, Status, Task};
