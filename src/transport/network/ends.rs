//! The two ends of a connection for packets.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use super::Network;
use super::connection::{Connection, Phase};
use super::frame::{self, Header, Record, Sort};
use super::worker::Worker;
use crate::config;
use crate::platform::clock;
use crate::transport::packet::Footprint;
use crate::transport::{ConnectionId, INLINE_BYTES, Label, Packet, PacketReceiver, PacketSender};

/// A system call costs far more than a small packet. So once this many have gone to one process without a poll, those
/// that follow within the gap share frames, which leave when they are this full or at the next turn.
const BURST: u32 = 3;
const BURST_GAP: Duration = Duration::from_micros(2);
const BATCH_BYTES: usize = 8 << 10;

/// While it lasts, small packets for one process share frames. They leave when it is dropped.
pub struct Cork(Arc<Network>);

impl Network {
    pub fn cork(self: &Arc<Self>) -> Cork {
        self.lock().corks += 1;
        Cork(self.clone())
    }
}

impl Drop for Cork {
    fn drop(&mut self) {
        let mut worker = self.0.visit();
        worker.corks -= 1;
        worker.flush();
        self.0.dispatch(&mut worker);
    }
}

/// A frame of one small packet, made on the stack.
#[repr(C)]
struct ShortFrame {
    header: Header,
    record: u64,
    label: [u64; 3],
    /// The words and the payload.
    rest: [MaybeUninit<u64>; 32],
}

const SHORT_HEAD: usize = std::mem::offset_of!(ShortFrame, rest);

pub struct NetworkSender {
    pub network: Arc<Network>,
    pub id: ConnectionId,
}

impl ShortFrame {
    /// Makes the connection's next frame in `space`.
    #[inline(always)]
    fn next<'a>(
        space: &'a mut MaybeUninit<Self>, state: &mut Connection, label: Label, words: &[u64], length: usize,
        fill: impl FnOnce(*mut u8),
    ) -> &'a [u8] {
        let body = 8 * words.len() + length;
        let short = space.write(Self {
            header: state.header(),
            record: frame::record_head(Sort::Packet, size_of::<[u64; 3]>() + body),
            label: frame::label_words(label, words.len()),
            rest: [const { MaybeUninit::uninit() }; _],
        });
        state.count_frame();
        state.count_content(length);
        // The padding.
        short.rest[body / 8].write(0);
        short.rest[..words.len()].write_copy_of_slice(words);
        fill(short.rest[words.len()..].as_mut_ptr().cast());
        // SAFETY: the struct has no gaps, and is written that far.
        unsafe { std::slice::from_raw_parts(space.as_ptr().cast(), frame::HEADER_BYTES + packet_bytes(body)) }
    }
}

/// What a packet takes of a frame, and of the credit.
#[inline(always)]
fn packet_bytes(body: usize) -> usize {
    frame::record_bytes(size_of::<[u64; 3]>() + body)
}

impl NetworkSender {
    pub fn new(network: Arc<Network>, id: ConnectionId) -> Self {
        Self { network, id }
    }

    /// The path of most messages, for up to [`INLINE_BYTES`]: one call of the transport, or else nothing is done.
    #[inline(always)]
    pub fn try_inject(&mut self, label: Label, length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let Some(mut guard) = self.network.worker.try_lock() else { return false };
        let Worker { connections, transport, visits, polls, is_kept, .. } = &mut *guard;
        let state = connections.at(self.id);
        let is_burst = state.poll == *polls && self.network.abilities.uses_kernel;
        if *is_kept || is_burst || !state.has_credit_for(packet_bytes(INLINE_BYTES)) {
            std::hint::cold_path();
            return false;
        }
        let Some(route) = state.route else { return false };
        (state.poll, state.burst, *visits) = (*polls, 1, *visits + 1);
        state.bytes_sent = state.bytes_sent.wrapping_add(packet_bytes(length) as u32);
        let mut short = MaybeUninit::uninit();
        let frame = ShortFrame::next(&mut short, state, label, &[], length, fill);
        // SAFETY: a connection loses its route before it is closed.
        if !unsafe { transport.inject(route, frame) } {
            guard.send_copy(self.id, frame);
        }
        true
    }

    #[inline(never)]
    fn append(
        &self, worker: &mut Worker, may_wait: bool, label: Label, words: &[u64], length: usize,
        fill: impl FnOnce(*mut u8),
    ) {
        let mut head = smallvec::SmallVec::<[u64; 8]>::from_slice(&frame::label_words(label, words.len()));
        head.extend_from_slice(words);
        worker.connections.append(self.id, Sort::Packet, &head, length, |payload| fill(payload.as_mut_ptr().cast()));
        if worker.connections.at(self.id).frame.len() >= BATCH_BYTES || !(may_wait || worker.is_congested(self.id)) {
            worker.connections.seal(self.id);
            worker.connections.unsealed.pop_if(|last| *last == self.id);
        }
        if worker.corks > 0 { worker.dispatch() } else { self.network.dispatch(worker) }
    }
}

impl PacketSender for NetworkSender {
    const IS_COSTLY: bool = true;

    fn largest_payload(&self) -> usize {
        self.network.abilities.largest_payload
    }

    #[inline(always)]
    fn try_send(&mut self, label: Label, words: &[u64], length: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let (abilities, body) = (&self.network.abilities, 8 * words.len() + length);
        let bytes = packet_bytes(body);
        let worker = &mut *self.network.visit();
        let state = worker.connections.at(self.id);
        if !state.has_ended() {
            if !state.has_credit_for(bytes) {
                return false;
            }
            state.bytes_sent = state.bytes_sent.wrapping_add(bytes as u32);
        }
        let is_unpolled = std::mem::replace(&mut state.poll, worker.polls) == worker.polls;
        state.burst = if is_unpolled { state.burst.saturating_add(1) } else { 1 };
        let is_timed = state.burst >= BURST && abilities.uses_kernel && config::BATCHING.is_on();
        let began = is_timed.then(clock::now);
        let may_wait =
            worker.corks > 0 || began.is_some_and(|now| state.last_packet.is_some_and(|last| now - last < BURST_GAP));
        let is_clear =
            state.phase == Phase::Open && !state.is_leaving && state.frame.is_empty() && state.held.is_empty();
        let is_short =
            SHORT_HEAD + body < size_of::<ShortFrame>() && frame::HEADER_BYTES + bytes <= abilities.inject_bytes;
        if is_clear
            && is_short
            && !may_wait
            && let Some(route) = state.route.or_else(|| worker.transport.route(self.id))
        {
            state.route = (SHORT_HEAD + INLINE_BYTES <= abilities.inject_bytes).then_some(route);
            let mut short = MaybeUninit::uninit();
            let frame = ShortFrame::next(&mut short, state, label, words, length, fill);
            // SAFETY: as in `try_inject`.
            if !unsafe { worker.transport.inject(route, frame) } {
                worker.send_copy(self.id, frame);
            }
        } else {
            self.append(worker, may_wait, label, words, length, fill);
        }
        if is_timed {
            let state = worker.connections.at(self.id);
            state.last_packet = if state.frame.is_empty() { Some(clock::now()) } else { began };
        }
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
        let used = std::mem::replace(&mut self.packets, std::mem::take(&mut state.inbox));
        state.is_being_read = !self.packets.is_empty();
        state.review();
        worker.connections.keep_buffer(used);
        worker.connections.credit(self.id, self.end);
        worker.flush();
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
