//! The exchange and its carrier, which the program's threads and the keeper take turns at.

use super::carrier::Carrier;
use super::exchange::{Exchange, Order};
use super::line::Line;

/// With this many sends waiting in the carrier, a line's next frame goes on filling.
const UNSENT_LIMIT: usize = 4;

pub struct Station {
    pub exchange: Exchange,
    pub carrier: Box<dyn Carrier>,
    /// Counts the program's calls, by which the keeper sees whether it is needed.
    pub visits: u64,
    /// The keeper sleeps on the carrier's descriptor, and has to be told of the program's next call.
    pub is_kept: bool,
}

impl Station {
    pub fn is_congested(&self, line: Line) -> bool {
        self.carrier.unsent(line) >= UNSENT_LIMIT
    }

    /// Hands the exchange's orders to the carrier.
    pub fn dispatch(&mut self) {
        while let Some((line, order)) = self.exchange.orders.pop_front() {
            match order {
                Order::Connect(address) => self.carrier.connect(line, &address),
                Order::Send(frame) => {
                    if let Some(frame) = self.carrier.send(line, frame) {
                        self.exchange.keep_buffer(frame);
                    }
                }
                // SAFETY: the other side holds the key, and asks only for memory that it was offered.
                Order::SendInPlace { waybill, from, bytes } => unsafe {
                    self.carrier.send_in_place(line, waybill, from as *const u8, bytes)
                },
                Order::Close { flush } => self.carrier.close(line, flush),
            }
        }
    }

    /// Sends the frames that were begun.
    pub fn flush(&mut self) {
        let mut unsealed = std::mem::take(&mut self.exchange.unsealed);
        unsealed.retain(|&line| {
            let has_to_wait = self.is_congested(line);
            if !has_to_wait {
                self.exchange.seal(line);
            }
            has_to_wait
        });
        self.exchange.unsealed = unsealed;
        self.dispatch();
    }

    /// Returns whether the carrier did anything.
    pub fn turn(&mut self) -> bool {
        self.flush();
        let moved = self.carrier.progress(&mut self.exchange);
        if moved {
            self.flush();
        }
        moved
    }
}
