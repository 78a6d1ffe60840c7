//! Point-to-point messages: matching, the protocols, flow control and waiting.

mod blend;
mod budget;
mod channel;
mod context;
mod credit;
mod endpoint;
mod flow;
mod inbound;
mod message;
mod offer;
mod operation;
mod outbound;
mod overtaking;
mod pairing;
mod peers;
mod pending;
mod queue;
mod remote;
mod restart;
mod send_buffer;
pub mod simulated;
mod spares;
#[cfg(test)]
mod tests;
mod throttle;
mod transfer;
mod waiting;
mod wire;

pub use blend::Blend;
pub use channel::{Channel, Mode};
pub use context::ContextId;
pub use endpoint::{Endpoint, Gauges};
pub use message::Message;
pub use operation::{Incoming, Outgoing};
pub use pairing::{Number, Pairing};
pub use pending::Pending;
pub use queue::Pattern;
pub use restart::Carried;
pub use send_buffer::{Attachment, SendBuffer};
pub use transfer::Transfer;

pub use crate::progress::{Outcome, Source, Status, Task};
