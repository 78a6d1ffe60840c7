//! The connections and its transport, which the program's threads and the progress thread take turns at.

use super::connections::{Connections, Order};
use crate::transport::{ConnectionId, Transport};

/// With this many sends waiting in the transport, a connection's next frame goes on filling.
const UNSENT_LIMIT: usize = 4;

pub struct Worker {
    pub connections: Connections,
    pub transport: Box<dyn Transport>,
    /// Counts the program's calls, by which the progress thread sees whether it is needed.
    pub visits: u64,
    /// The progress thread sleeps on the transport's descriptor, and has to be told of the program's next call.
    pub is_kept: bool,
}

impl Worker {
    pub fn is_congested(&self, id: ConnectionId) -> bool {
        self.transport.unsent(id) >= UNSENT_LIMIT
    }

    /// Hands the connections's orders to the transport.
    pub fn dispatch(&mut self) {
        while let Some((id, order)) = self.connections.orders.pop_front() {
            match order {
                Order::Connect(address) => self.transport.connect(id, &address),
                Order::Send(frame) => {
                    if let Some(frame) = self.transport.send(id, frame) {
                        self.connections.keep_buffer(frame);
                    }
                }
                // SAFETY: the other side holds the key, and asks only for memory that it was offered.
                Order::SendInPlace { piece, from, bytes } => unsafe {
                    self.transport.send_in_place(id, piece, from as *const u8, bytes)
                },
                Order::Close { flush } => self.transport.close(id, flush),
            }
        }
    }

    /// Sends the frames that were begun.
    pub fn flush(&mut self) {
        let mut unsealed = std::mem::take(&mut self.connections.unsealed);
        unsealed.retain(|&id| {
            let has_to_wait = self.is_congested(id);
            if !has_to_wait {
                self.connections.seal(id);
            }
            has_to_wait
        });
        self.connections.unsealed = unsealed;
        self.dispatch();
    }

    /// Returns whether the transport did anything.
    pub fn turn(&mut self) -> bool {
        self.flush();
        let moved = self.transport.progress(&mut self.connections);
        if moved {
            self.flush();
        }
        moved
    }
}
