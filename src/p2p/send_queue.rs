//! Cutting messages into packets, for as long as a peer's ring or connection has space.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::credit::ENVELOPE_COST;
use super::descriptor::Send;
use super::packet::{Kind, Ticket};
use super::select;
use crate::datatype::Staging;
use crate::progress::Status;
use crate::sync::Shared;
use crate::transport::{LARGEST_EAGER_CELL, Label, PacketSender};

const KEPT_ENTRIES: usize = 256;

pub(super) struct Queued {
    pub send: Shared<Send>,
    /// The kind of its next packet.
    pub kind: Kind,
    /// Its protocol is [`select::Protocol::Traded`].
    pub is_traded: bool,
    pub offset: usize,
    pub end: usize,
    /// How the peer could map the data: a place in the shared heap, or an export of device memory.
    pub mapping: Option<Box<[u8]>>,
    pub staging: Staging,
}

impl Queued {
    /// In credit.
    pub fn cost(&self) -> u64 {
        ENVELOPE_COST + self.end as u64
    }

    pub fn is_unstarted(&self, send: &Shared<Send>) -> bool {
        Shared::same(&self.send, send) && !matches!(self.kind, Kind::More | Kind::Data)
    }

    /// Writes as many packets as fit. Returns whether it wrote any, and whether that was all. If data `is_coming` the
    /// other way, a pipeline writes one part for each that is read, into the eager cells that brought it.
    fn advance(&mut self, sender: &mut impl PacketSender, is_coming: bool, awaits_cells: &mut bool) -> (bool, bool) {
        let Send { data, ticket, label, .. } = &*self.send;
        let (part, mut wrote) = (select::part_bytes(sender, self.end), false);
        loop {
            let address = data.contiguous().map_or(0, |start| start as u64);
            let suits_pipeline = self.kind == Kind::Rts && select::suits_pipeline(sender);
            let opening = [data.bytes() as u64, *ticket, address, suits_pipeline.into()];
            let words = match self.kind {
                Kind::Start => &opening[..2],
                Kind::Rts => &opening[..],
                _ => &[],
            };
            if let Some(mapping) = &self.mapping {
                // SAFETY: there is space for as many bytes.
                let fill = |to: *mut u8| unsafe { to.copy_from_nonoverlapping(mapping.as_ptr(), mapping.len()) };
                let is_sent = sender.try_send(self.kind.with(*label), words, mapping.len(), fill);
                return (is_sent, is_sent);
            }
            let left = self.end - self.offset;
            // Outside an exchange, an eager message is too short for its reader to wait for two cells at a time.
            let longest = if self.is_traded || self.kind == Kind::Data || sender.has_late_reader() {
                part
            } else {
                part.min(LARGEST_EAGER_CELL)
            };
            let mut lengths = [longest, LARGEST_EAGER_CELL].map(|most| left.min(most)).into_iter();
            let takes_turns = is_coming && self.kind == Kind::Data && sender.trades_eager_cells();
            let length = match lengths.find(|&length| sender.has_eager_cell(length)) {
                Some(length) => {
                    *awaits_cells |= self.is_traded && !sender.has_late_reader();
                    length
                }
                None if (takes_turns || self.is_traded && *awaits_cells) && left >= LARGEST_EAGER_CELL => {
                    return (wrote, false);
                }
                None => left.min(part),
            };
            let part = self.offset..self.offset + length;
            let staged = if data.is_on_device() { self.staging.read(data, part, self.end) } else { None };
            let (source, offset, length) =
                staged.as_ref().map_or((data, self.offset, length), |it| (it, 0, it.bytes()));
            // SAFETY: `end` lies within the data.
            if !unsafe { sender.try_send_data(self.kind.with(*label), words, source, offset, length) } {
                return (wrote, false);
            }
            (wrote, self.offset) = (true, self.offset + length);
            if self.offset == self.end || takes_turns {
                return (true, self.offset == self.end);
            }
            if self.kind == Kind::Start {
                self.kind = Kind::More;
            }
        }
    }
}

pub(super) enum Entry {
    Message(Queued),
    /// Keeps its place among the messages.
    Control(Label, [u64; 2]),
}

#[derive(Default)]
pub(super) struct SendQueue {
    /// They overtake `entries`, so that a long stream one way does not hold up the other.
    pub answers: VecDeque<(Label, SmallVec<[u64; 4]>)>,
    pub entries: VecDeque<Entry>,
    /// A traded message has found a cell in this turn of progress. It takes the ring only in a turn that brings none.
    pub awaits_cells: bool,
    pub unanswered: FxHashMap<Ticket, Shared<Send>>,
}

impl SendQueue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.entries.is_empty()
    }

    pub fn sends(&self) -> impl Iterator<Item = &Shared<Send>> {
        let queued =
            self.entries.iter().filter_map(|entry| if let Entry::Message(it) = entry { Some(&it.send) } else { None });
        queued.chain(self.unanswered.values())
    }

    /// Returns whether anything was written.
    pub fn flush(&mut self, sender: &mut impl PacketSender, is_coming: bool) -> bool {
        let mut moved = false;
        while self.answers.pop_front_if(|(label, words)| sender.try_send(*label, words, 0, |_| ())).is_some() {
            moved = true;
        }
        while let Some(entry) = self.entries.front_mut() {
            let (wrote, is_out) = match entry {
                Entry::Message(queued) => queued.advance(sender, is_coming, &mut self.awaits_cells),
                Entry::Control(label, words) => [sender.try_send(*label, words, 0, |_| ()); 2].into(),
            };
            moved |= wrote;
            if !is_out {
                return moved;
            }
            let Some(Entry::Message(Queued { send, kind, .. })) = self.entries.pop_front() else { continue };
            if send.ticket == 0 || kind == Kind::Data {
                send.completion.finish(Status::EMPTY.into());
            } else {
                self.unanswered.insert(send.ticket, send);
            }
        }
        if self.entries.capacity().max(self.answers.capacity()) > KEPT_ENTRIES {
            self.entries.shrink_to(KEPT_ENTRIES);
            self.answers.shrink_to(KEPT_ENTRIES);
        }
        moved
    }

    pub fn answered(&mut self, ticket: Ticket) -> Option<Shared<Send>> {
        let send = self.unanswered.remove(&ticket);
        if self.unanswered.is_empty() && self.unanswered.capacity() > 2 * KEPT_ENTRIES {
            self.unanswered.shrink_to(KEPT_ENTRIES);
        }
        send
    }
}
