//! What is known about the connection with one other process.

use std::collections::BTreeMap;
use std::time::Duration;

use super::frame::{Header, NetworkAddress};
use crate::peers::Address;
use crate::progress::Idleness;
use crate::transport::interface::Route;

/// How many bytes of packets may be on their way to a process, or waiting there to be read.
pub const WINDOW: u32 = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// Nothing has been sent since both sides last had a new transport.
    #[default]
    Unopened,
    Open,
    /// The other side has exited, or has left and cannot be looked up.
    Closed,
    Broken,
}

/// What a process has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
    pub connections: u64,
    /// The part of each that went to other nodes.
    pub remote_packets: u64,
    pub remote_bytes: u64,
    pub remote_connections: u64,
}

/// The counts of frames and bytes wrap around.
#[derive(Default)]
pub struct Connection {
    /// Missing only while frames that overtook the first wait for it.
    pub other: Option<(Address, NetworkAddress)>,
    pub phase: Phase,
    /// The other side's engine has stopped, so its exit is no fault.
    pub is_resting: bool,
    pub is_leaving: bool,
    pub silent_seconds: u64,
    /// Frames that wait for the other side's next address, or were sent to one that it may just have given up.
    pub held: Vec<Vec<u8>>,
    /// Why the first attempt to connect failed, while the launcher may yet tell of a newer address.
    pub refusal: Option<String>,

    /// The other side's key and this one's.
    pub keys: [u64; 2],
    /// While it is open and nothing waits for it, so that a short packet can leave as it is.
    pub route: Option<Route>,
    /// The frame being filled.
    pub frame: Vec<u8>,
    pub frames_sent: u32,
    pub bytes_sent: u32,
    pub bytes_credited: u32,
    /// How many packets have followed each other since the program's poll of this number, and when the last one did.
    pub burst: u32,
    pub poll: u64,
    pub last_packet: Option<Duration>,

    /// Whether the other side's `Hello` has come.
    pub is_greeted: bool,
    pub frames_read: u32,
    pub early_frames: BTreeMap<u32, Vec<u8>>,
    /// Packets that no receiver has taken yet.
    pub inbox: Vec<u8>,
    /// Whether its receiver still has some that it took.
    pub is_being_read: bool,
    /// Whether the next frame in the sequence has the next packet to be read. See [`Connection::review`].
    pub is_read_up: bool,
    pub bytes_used: u32,
    /// Short frames report more, and leave this as it is.
    pub bytes_reported: u32,

    /// Whether anything was sent since a receipt was last asked for.
    pub wants_receipt: bool,
    /// Whether that was a `Question::LastReceipt`.
    pub had_last_word: bool,
    pub receipts_due: u32,
    /// How many by RDMA have not ended.
    pub accesses: u32,
    /// Whether `Question::Asleep` was asked, and its answer.
    pub is_asked: bool,
    pub sleeps: Option<Idleness>,

    pub packets: u64,
    #[cfg(test)]
    pub payload_bytes: u64,
    pub packets_read: u64,
}

impl Connection {
    /// The counts start just below their wrap, so that every long conversation tests it.
    pub fn new(keys: [u64; 2]) -> Self {
        let [bytes_sent, bytes_credited, bytes_used, bytes_reported] = [u32::MAX - WINDOW / 2; 4];
        Self { keys, bytes_sent, bytes_credited, bytes_used, bytes_reported, ..Self::default() }
    }

    #[inline(always)]
    pub fn review(&mut self) {
        let has_packets = self.is_being_read || !self.inbox.is_empty() || !self.early_frames.is_empty();
        self.is_read_up = self.is_greeted && !self.has_ended() && !has_packets;
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Closed | Phase::Broken)
    }

    /// Whether the other side knows of this connection, or soon will.
    pub fn is_live(&self) -> bool {
        let is_due = self.has_address() && !self.frame.is_empty();
        !self.has_ended() && (self.phase == Phase::Open || self.is_greeted || is_due)
    }

    #[inline(always)]
    pub fn count_frame(&mut self) {
        self.frames_sent = self.frames_sent.wrapping_add(1);
    }

    #[inline(always)]
    pub fn count_content(&mut self, payload_bytes: usize) {
        self.wants_receipt = true;
        self.packets += 1;
        self.count_payload(payload_bytes);
    }

    #[inline(always)]
    pub fn count_payload(&mut self, _bytes: usize) {
        #[cfg(test)]
        {
            self.payload_bytes += _bytes as u64;
        }
    }

    /// That of its next frame.
    #[inline(always)]
    pub fn header(&self) -> Header {
        Header { to: self.keys[0], from: self.keys[1], sequence: self.frames_sent, credit: self.bytes_used }
    }

    /// Notes the next frame, and returns whether it has brought credit.
    #[inline(always)]
    pub fn count_arrival(&mut self, header: &Header) -> bool {
        (self.frames_read, self.silent_seconds) = (self.frames_read.wrapping_add(1), 0);
        std::mem::replace(&mut self.bytes_credited, header.credit) != header.credit
    }

    pub fn has_address(&self) -> bool {
        self.other.as_ref().is_some_and(|(_, other)| !other.transport.is_empty())
    }

    #[inline(always)]
    pub fn has_credit_for(&self, bytes: usize) -> bool {
        self.bytes_sent.wrapping_sub(self.bytes_credited) <= WINDOW - bytes as u32
    }

    /// Notes that so many bytes of its packets have been read. Returns whether it is time to say so.
    #[inline(always)]
    pub fn use_up(&mut self, bytes: usize) -> bool {
        self.bytes_used = self.bytes_used.wrapping_add(bytes as u32);
        self.bytes_used.wrapping_sub(self.bytes_reported) >= WINDOW / 2
    }
}
