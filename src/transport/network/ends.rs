//! The two ends of a connection for packets.

use std::sync::Arc;
use std::time::Duration;

use super::Network;
use super::frame::{self, Record, Sort};
use crate::config;
use crate::platform::clock;
use crate::transport::packet::Footprint;
use crate::transport::{ConnectionId, INLINE_BYTES, Label, Packet, PacketReceiver, PacketSender};

/// A system call costs far more than a small packet. So once this many have followed each other with less than
/// the gap between them, the rest share frames, which leave when they are this full or at the next turn.
const BURST: u32 = 3;
const BURST_GAP: Duration = Duration::from_micros(2);
const BATCH_BYTES: usize = 8 << 10;

pub struct NetworkSender {
    pub network: Arc<Network>,
    pub id: ConnectionId,
}

impl PacketSender for NetworkSender {
    const IS_COSTLY: bool = true;

    fn largest_payload(&self) -> usize {
        self.network.abilities.largest_payload
    }

    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let mut head = smallvec::SmallVec::<[u64; 8]>::from_slice(&frame::label_words(label, words.len()));
        head.extend_from_slice(words);
        let bytes = frame::record_bytes(8 * head.len() + length);
        let (mut worker, id, mut now) = (self.network.visit(), self.id, clock::now());
        let state = worker.connections.at(id);
        if !state.has_ended() && !state.has_credit_for(bytes) {
            return false;
        }
        if !state.has_ended() {
            state.bytes_sent = state.bytes_sent.wrapping_add(bytes as u32);
        }
        let is_close = state.last_packet.is_some_and(|last| now - last < BURST_GAP);
        state.burst = if is_close { state.burst.saturating_add(1) } else { 0 };
        let is_in_burst = state.burst >= BURST && config::BATCHING.is_on();
        worker.connections.append(id, Sort::Packet, &head, length, |payload| fill(payload.as_mut_ptr().cast()));
        if worker.connections.at(id).frame.len() >= BATCH_BYTES || !(is_in_burst || worker.is_congested(id)) {
            worker.connections.seal(id);
            worker.connections.unsealed.pop_if(|last| *last == id);
        }
        if !worker.connections.orders.is_empty() {
            worker.dispatch();
            now = clock::now();
        }
        worker.connections.at(id).last_packet = Some(now);
        true
    }
}

pub struct NetworkReceiver {
    id: ConnectionId,
    /// Records up to `end`, and then slack, since a packet's words may be read past their number.
    packets: Vec<u8>,
    next: usize,
    end: usize,
}

impl NetworkReceiver {
    pub fn new(id: ConnectionId) -> Self {
        Self { id, packets: Vec::new(), next: 0, end: 0 }
    }

    /// Once its packets are used up, credits them and takes those that have come since. Returns whether it has any.
    pub fn refill(&mut self, network: &Network) -> bool {
        if self.next < self.end {
            return true;
        }
        let mut worker = network.visit();
        let state = worker.connections.at(self.id);
        state.bytes_used = state.bytes_used.wrapping_add(self.end as u32);
        let owes_credit = state.owes_credit() && !state.has_ended();
        let used = std::mem::replace(&mut self.packets, std::mem::take(&mut state.inbox));
        worker.connections.keep_buffer(used);
        if owes_credit {
            worker.connections.reserve(self.id, 0);
            worker.flush();
        }
        (self.next, self.end) = (0, self.packets.len());
        if self.end > 0 {
            self.packets.extend_from_slice(&[0; INLINE_BYTES]);
        }
        self.end > 0
    }
}

impl PacketReceiver for NetworkReceiver {
    fn peek(&self) -> Option<Packet> {
        let record = Record::first(&self.packets[self.next..self.end])?;
        let (label, words, payload) = frame::split_packet(record.body)?;
        let words = self.packets.as_ptr().with_addr(words.as_ptr().addr()).cast();
        let end = (self.next + record.whole.len()) as u32;
        Some(Packet {
            label,
            length: payload.len(),
            payload: payload.as_ptr(),
            is_in_ring: false,
            words,
            footprint: Footprint::until(end),
        })
    }

    fn consume(&mut self, packet: Packet) -> bool {
        self.next = packet.footprint.end as usize;
        false
    }
}
