//! What travels: a frame is a header and then records, all in multiples of eight bytes.
//! Fixed layouts are in native byte order, which all hosts of a job share.

use std::mem::MaybeUninit;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use crate::transport::Label;

/// The most payload that a packet has.
const LARGEST_PAYLOAD: usize = 64 << 10;
/// The longest message for a `Handler`.
pub const LARGEST_ACTIVE_MESSAGE: usize = LARGEST_PAYLOAD + 256;
pub const LARGEST_FRAME: usize = LARGEST_ACTIVE_MESSAGE + 768;
pub const HEADER_BYTES: usize = size_of::<Header>();

/// The value that `bytes` begins with.
#[inline(always)]
pub fn read<T: FromBytes>(bytes: &[u8]) -> Option<T> {
    T::read_from_prefix(bytes).ok().map(|(value, _)| value)
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    /// The keys of the receiver and of the sender.
    pub to: u64,
    pub from: u64,
    pub sequence: u32,
    /// How many bytes of the receiver's packets the sender has used up so far.
    pub credit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    /// The sender's address and network address. It has a frame of its own, with no place in the sequence.
    Hello,
    /// A label, words and a payload.
    Packet,
    ActiveMessage,
    /// Words: the get's number, an address, a length, and the packet that tells the owner of its end.
    Get,
    /// Word: a [`Question`].
    Ping,
    /// Words: the question, and the `Idleness` of the sender's node.
    Pong,
    /// The sender is closing the connection. Word: the first of its generations that can be reached again.
    Leave,
    /// Words: the sender's number for a key, and the name of the memory.
    KeyRequest,
    /// That number, and then the key, if there is one.
    Key,
}

impl Sort {
    /// Whether it is the engine's own traffic, rather than upkeep of the connection.
    pub fn is_content(self) -> bool {
        matches!(self, Sort::Packet | Sort::ActiveMessage | Sort::Get | Sort::KeyRequest | Sort::Key)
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

#[inline(always)]
pub fn record_head(sort: Sort, body: usize) -> u64 {
    transmute!([sort as u32, body as u32])
}

/// How much of a frame a record takes.
#[inline(always)]
pub fn record_bytes(body: usize) -> usize {
    8 + ((body + 7) & !7)
}

/// Appends a record whose body is `words` and then the `length` bytes that `fill` must write.
pub fn append(
    frame: &mut Vec<u8>, sort: Sort, words: &[u64], length: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>]),
) {
    let body = 8 * words.len() + length;
    frame.reserve(record_bytes(body));
    frame.extend_from_slice(record_head(sort, body).as_bytes());
    frame.extend_from_slice(words.as_bytes());
    fill(&mut frame.spare_capacity_mut()[..length]);
    // SAFETY: the space was reserved, and `fill` has written it.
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
        let [sort, length] = read::<[u32; 2]>(bytes)?.map(|word| word as usize);
        let sort = *[Hello, Packet, ActiveMessage, Get, Ping, Pong, Leave, KeyRequest, Key].get(sort)?;
        let whole = bytes.get(..record_bytes(length))?;
        Some(Self { sort, body: &whole[8..8 + length], whole })
    }
}

/// What a packet's body begins with.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct PacketHead {
    context: u64,
    source: u32,
    tag: i32,
    kind: u32,
    words: u32,
}

#[inline(always)]
pub fn label_words(Label { kind, context, source, tag }: Label, words: usize) -> [u64; 3] {
    transmute!(PacketHead { context, source, tag, kind: kind.into(), words: words as u32 })
}

/// A packet's label, words and payload.
pub fn split_packet(body: &[u8]) -> Option<(Label, &[u8], &[u8])> {
    let (PacketHead { context, source, tag, kind, words }, rest) = PacketHead::read_from_prefix(body).ok()?;
    let (words, payload) = rest.split_at_checked(8 * words as usize)?;
    Some((Label { kind: kind as u8, context, source, tag }, words, payload))
}

/// The label and the payload, if `records` are one packet with no words.
#[inline(always)]
pub fn only_packet(records: &[u8]) -> Option<(Label, &[u8])> {
    let (head, rest) = records.split_first_chunk::<{ 8 + size_of::<PacketHead>() }>()?;
    let ([sort, length], PacketHead { context, source, tag, kind, words }) =
        (read::<[u32; 2]>(head)?, read(&head[8..])?);
    let length = (length as usize).wrapping_sub(size_of::<PacketHead>());
    if sort != Sort::Packet as u32 || words != 0 || length > rest.len() || rest.len() - length >= 8 {
        std::hint::cold_path();
        return None;
    }
    Some((Label { kind: kind as u8, context, source, tag }, &rest[..length]))
}

/// Who a process is on the network. Whoever holds it can send to that process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NetworkAddress {
    pub key: u64,
    pub host: String,
    /// The name of its transport.
    pub network: String,
    /// How many transports the process has released.
    pub generation: u64,
    /// Empty while it has none.
    pub transport: Vec<u8>,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("a vector takes any value")
}
