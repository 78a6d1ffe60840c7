//! What travels: a frame is a header and then records, all in multiples of eight little-endian bytes.

use std::mem::MaybeUninit;

use crate::transport::Label;

/// The most payload that a packet has.
pub const LARGEST_PAYLOAD: usize = 64 << 10;
/// The longest message for a [`super::Handler`].
pub const LARGEST_POST: usize = LARGEST_PAYLOAD + 256;
/// Only a line's first frame, which introduces its sender, may be longer.
pub const LARGEST_FRAME: usize = LARGEST_POST + 768;
pub const HEADER_BYTES: usize = 24;
const LABEL_BYTES: usize = 24;

pub fn words<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    Some(bytes.as_chunks().0.first_chunk::<N>()?.map(u64::from_le_bytes))
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    /// The keys of the receiver and of the sender.
    pub to: u64,
    pub from: u64,
    pub sequence: u32,
    /// How many bytes of the receiver's packets the sender has used up so far.
    pub credit: u32,
}

impl Header {
    pub fn write(self, frame: &mut [u8]) {
        let words = [self.to, self.from, pair(self.sequence, self.credit)].map(u64::to_le_bytes);
        frame[..HEADER_BYTES].copy_from_slice(words.as_flattened());
    }

    pub fn read(frame: &[u8]) -> Option<Self> {
        let [to, from, counts] = words(frame)?;
        Some(Self { to, from, sequence: counts as u32, credit: (counts >> 32) as u32 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    /// The sender's address and card.
    Hello,
    /// A label, words and a payload.
    Packet,
    Post,
    /// Words: the fetch's number, an address and a length.
    Fetch,
    /// Word: a [`Question`].
    Ping,
    /// Words: the question, and whether the sender's program sleeps in a wait.
    Pong,
    /// The sender is closing the line.
    Leave,
}

impl Sort {
    /// Whether it is the engine's own traffic, rather than upkeep of the line.
    pub fn is_content(self) -> bool {
        matches!(self, Sort::Packet | Sort::Post | Sort::Fetch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Alive,
    Asleep,
    /// Has all that was sent before arrived?
    Receipt,
    /// The same, from a process whose engine is stopping, and which may then exit.
    LastReceipt,
}

impl Question {
    pub fn of(word: u64) -> Option<Self> {
        [Self::Alive, Self::Asleep, Self::Receipt, Self::LastReceipt].get(word as usize).copied()
    }
}

/// How much of a frame a record takes.
pub fn record_bytes(body: usize) -> usize {
    8 + body.next_multiple_of(8)
}

/// Appends a record whose body is `words` and then the `length` bytes that `fill` must write.
pub fn append(
    frame: &mut Vec<u8>, sort: Sort, words: &[u64], length: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>]),
) {
    let body = 8 * words.len() + length;
    frame.reserve(record_bytes(body));
    frame.extend_from_slice(&pair(sort as u32, body as u32).to_le_bytes());
    words.iter().for_each(|word| frame.extend_from_slice(&word.to_le_bytes()));
    fill(&mut frame.spare_capacity_mut()[..length]);
    // SAFETY: the room was reserved, and `fill` has written it.
    unsafe { frame.set_len(frame.len() + length) };
    frame.resize(frame.len().next_multiple_of(8), 0);
}

pub struct Record<'a> {
    pub sort: Sort,
    pub body: &'a [u8],
    /// With its head and padding.
    pub whole: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that `bytes` begins with, if it is well formed.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        use Sort::*;
        let [head] = words(bytes)?;
        let sort = *[Hello, Packet, Post, Fetch, Ping, Pong, Leave].get(head as u32 as usize)?;
        let length = (head >> 32) as usize;
        let whole = bytes.get(..record_bytes(length))?;
        Some(Self { sort, body: &whole[8..8 + length], whole })
    }
}

/// What a packet's body begins with.
pub fn label_words(label: Label, words: usize) -> [u64; LABEL_BYTES / 8] {
    [label.context, pair(label.source, label.tag as u32), pair(label.kind.into(), words as u32)]
}

/// A packet's label, words and payload.
pub fn split_packet(body: &[u8]) -> Option<(Label, &[u8], &[u8])> {
    let [context, envelope, shape] = words(body)?;
    let label = Label { kind: shape as u8, context, source: envelope as u32, tag: (envelope >> 32) as i32 };
    let (words, payload) = body[LABEL_BYTES..].split_at_checked(8 * (shape >> 32) as usize)?;
    Some((label, words, payload))
}

/// Who a process is on the network. Whoever holds it can send to that process.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    pub key: u64,
    pub host: String,
    pub carrier: Vec<u8>,
}

impl Card {
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.key.to_le_bytes(), self.host.as_bytes(), &[0], &self.carrier].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (key, rest) = bytes.split_first_chunk()?;
        let (host, carrier) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let (key, host) = (u64::from_le_bytes(*key), String::from_utf8_lossy(host).into());
        (carrier.len() > 1).then(|| Self { key, host, carrier: carrier[1..].into() })
    }
}
