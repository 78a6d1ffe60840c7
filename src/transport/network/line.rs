//! What is known about the conversation with one other process.

use std::collections::BTreeMap;
use std::time::Instant;

use super::frame::Card;
use crate::transport::Address;

/// How many bytes of packets may be on their way to a process, or waiting there to be read.
pub const WINDOW: u32 = 512 << 10;

/// A conversation with one other process, as this process numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// Nothing has been sent.
    #[default]
    Unopened,
    Open,
    /// One side said that it was leaving.
    Closed,
    Broken,
}

/// What a process has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
    pub lines: u64,
    /// The part of each that went to other nodes.
    pub remote_packets: u64,
    pub remote_bytes: u64,
    pub remote_lines: u64,
}

/// The byte counts wrap around.
#[derive(Default)]
pub struct Conversation {
    /// Missing only while frames that overtook the first wait for it.
    pub other: Option<(Address, Card)>,
    pub phase: Phase,
    /// The other side's engine has stopped, so its exit is no fault.
    pub is_resting: bool,
    pub is_leaving: bool,
    pub silent_seconds: u64,

    /// The frame being filled.
    pub frame: Vec<u8>,
    pub frames_sent: u32,
    pub bytes_sent: u32,
    pub bytes_credited: u32,
    /// How many packets in a row have followed hard on each other, and when the last one did.
    pub burst: u32,
    pub last_packet: Option<Instant>,

    pub frames_read: u32,
    pub early_frames: BTreeMap<u32, Vec<u8>>,
    /// Packets that no inlet has taken yet.
    pub inbox: Vec<u8>,
    pub bytes_used: u32,
    pub bytes_reported: u32,

    /// Whether anything was sent since a receipt was last asked for.
    pub wants_receipt: bool,
    /// Whether that was a `Question::LastReceipt`.
    pub had_last_word: bool,
    pub receipts_due: u32,
    /// Whether `Question::Asleep` was asked, and its answer.
    pub is_asked: bool,
    pub sleeps: Option<crate::progress::Idleness>,

    pub packets: u64,
    pub payload_bytes: u64,
    pub packets_read: u64,
}

impl Conversation {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Closed | Phase::Broken)
    }

    /// Whether the other side knows of this conversation, or soon will.
    pub fn is_live(&self) -> bool {
        !self.has_ended() && (self.phase == Phase::Open || self.frames_read > 0 || !self.frame.is_empty())
    }

    pub fn has_credit_for(&self, bytes: usize) -> bool {
        self.bytes_sent.wrapping_sub(self.bytes_credited) as usize + bytes <= WINDOW as usize
    }

    pub fn owes_credit(&self) -> bool {
        self.bytes_used.wrapping_sub(self.bytes_reported) >= WINDOW / 4
    }
}
