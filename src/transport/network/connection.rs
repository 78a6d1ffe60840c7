//! What is known about the connection with one other process.

use std::collections::BTreeMap;
use std::time::Duration;

use super::frame::NetworkAddress;
use crate::peers::Address;
use crate::progress::Idleness;

/// How many bytes of packets may be on their way to a process, or waiting there to be read.
pub const WINDOW: u32 = 512 << 10;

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
    pub bytes_used: u32,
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
    pub payload_bytes: u64,
    pub packets_read: u64,
}

impl Connection {
    /// The counts start just below their wrap, so that every long conversation tests it.
    pub fn new() -> Self {
        let [bytes_sent, bytes_credited, bytes_used, bytes_reported] = [u32::MAX - WINDOW / 2; 4];
        Self { bytes_sent, bytes_credited, bytes_used, bytes_reported, ..Self::default() }
    }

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
        (self.frames_sent, self.bytes_reported) = (self.frames_sent.wrapping_add(1), self.bytes_used);
    }

    #[inline(always)]
    pub fn count_content(&mut self, payload_bytes: usize) {
        self.wants_receipt = true;
        self.packets += 1;
        self.payload_bytes += payload_bytes as u64;
    }

    pub fn has_address(&self) -> bool {
        self.other.as_ref().is_some_and(|(_, other)| !other.transport.is_empty())
    }

    pub fn has_credit_for(&self, bytes: usize) -> bool {
        self.bytes_sent.wrapping_sub(self.bytes_credited) as usize + bytes <= WINDOW as usize
    }

    pub fn owes_credit(&self) -> bool {
        self.bytes_used.wrapping_sub(self.bytes_reported) >= WINDOW / 4
    }
}
