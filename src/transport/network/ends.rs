//! The two ends of a line for packets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::frame::{self, LARGEST_PAYLOAD, Record, Sort};
use super::{Line, Network};
use crate::config;
use crate::transport::ring::Seat;
use crate::transport::{INLINE_BYTES, Label, Packet, Sends, Yields};

/// A system call costs far more than a small packet. So once this many have followed each other with less than
/// the gap between them, the rest share frames, which leave when they are this full or at the next turn.
const BURST: u32 = 3;
const BURST_GAP: Duration = Duration::from_micros(2);
const BATCH_BYTES: usize = 8 << 10;

pub struct Outlet {
    pub network: Arc<Network>,
    pub line: Line,
}

impl Sends for Outlet {
    const IS_DEAR: bool = true;

    fn largest_payload(&self) -> usize {
        LARGEST_PAYLOAD
    }

    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let mut head = smallvec::SmallVec::<[u64; 8]>::from_slice(&frame::label_words(label, words.len()));
        head.extend_from_slice(words);
        let bytes = frame::record_bytes(8 * head.len() + length);
        let (mut station, line, mut now) = (self.network.visit(), self.line, Instant::now());
        let state = station.exchange.at(line);
        if !state.has_ended() && !state.has_credit_for(bytes) {
            return false;
        }
        state.bytes_sent = state.bytes_sent.wrapping_add(bytes as u32);
        let is_close = state.last_packet.is_some_and(|last| now - last < BURST_GAP);
        state.burst = if is_close { state.burst.saturating_add(1) } else { 0 };
        let is_in_burst = state.burst >= BURST && config::BATCHING.is_on();
        station.exchange.append(line, Sort::Packet, &head, length, |payload| fill(payload.as_mut_ptr().cast()));
        if station.exchange.at(line).frame.len() >= BATCH_BYTES || !(is_in_burst || station.is_congested(line)) {
            station.exchange.seal(line);
            station.exchange.unsealed.pop_if(|last| *last == line);
        }
        if !station.exchange.orders.is_empty() {
            station.dispatch();
            now = Instant::now();
        }
        station.exchange.at(line).last_packet = Some(now);
        true
    }
}

pub struct Inlet {
    line: Line,
    /// Records up to `end`, and then slack, since a packet's words may be read past their number.
    packets: Vec<u8>,
    next: usize,
    end: usize,
}

impl Inlet {
    pub fn new(line: Line) -> Self {
        Self { line, packets: Vec::new(), next: 0, end: 0 }
    }

    /// Once its packets are used up, credits them and takes those that have come since. Returns whether it has any.
    pub fn refill(&mut self, network: &Network) -> bool {
        if self.next < self.end {
            return true;
        }
        let mut station = network.visit();
        let state = station.exchange.at(self.line);
        state.bytes_used = state.bytes_used.wrapping_add(self.end as u32);
        let owes_credit = state.owes_credit() && !state.has_ended();
        let used = std::mem::replace(&mut self.packets, std::mem::take(&mut state.inbox));
        station.exchange.keep_buffer(used);
        if owes_credit {
            station.exchange.make_room(self.line, 0);
            station.flush();
        }
        (self.next, self.end) = (0, self.packets.len());
        if self.end > 0 {
            self.packets.extend_from_slice(&[0; INLINE_BYTES]);
        }
        self.end > 0
    }
}

impl Yields for Inlet {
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
            seat: Seat::until(end),
        })
    }

    fn consume(&mut self, packet: Packet) -> bool {
        self.next = packet.seat.end as usize;
        false
    }
}
