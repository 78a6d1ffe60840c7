//! Reading another process's memory, which its network serves without its program.
//!
//! A request names the packet that tells the owner of its end. The owner's network delivers that as soon as the data
//! has left, so the reader sends nothing more, and the owner does not wait for it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Network;
use super::connections::{Connections, GetSource, GetTarget, Order};
use super::frame::{self, Question, Sort};
use crate::transport::interface::PieceHeader;
use crate::transport::{ConnectionId, Label};

/// A read of another process's memory that is under way.
pub struct Get(Arc<AtomicUsize>);

impl Get {
    pub fn is_complete(&self) -> bool {
        self.0.load(Acquire) == 0
    }
}

impl Network {
    /// Reads the other process's memory, once it has handled earlier posts. When that memory is free again, the process
    /// finds a packet from this one with `label` and `word`.
    ///
    /// # Safety
    /// `from` must be readable there until then, and `to` writable here until the get is done. `bytes` is not zero.
    pub unsafe fn get(
        &self, id: ConnectionId, from: usize, to: *mut u8, bytes: usize, (label, word): (Label, u64),
    ) -> Get {
        let (missing, mut worker) = (Arc::new(AtomicUsize::new(bytes)), self.visit());
        let connections = &mut worker.connections;
        connections.gets += 1;
        let (number, to, head) = (connections.gets, to as usize, frame::label_words(label, 1));
        connections.get_targets.insert(number, GetTarget { from: id, to, bytes, missing: missing.clone() });
        if !connections.at(id).has_ended() {
            let piece = [connections.network_address.key, number, 0];
            connections.orders.push_back((id, Order::Expect { piece, to, bytes }));
        }
        let words = [number, from as u64, bytes as u64, head[0], head[1], head[2], word];
        connections.say(id, Sort::Get, &words);
        let state = connections.at(id);
        // Its reader will credit that packet like any other.
        state.bytes_sent = state.bytes_sent.wrapping_add(frame::record_bytes(size_of_val(&words[3..])) as u32);
        // The requests for all that is being read leave in one frame, when the reader asks for more.
        if state.is_being_read {
            self.dispatch(&mut worker)
        } else {
            worker.flush()
        }
        Get(missing)
    }
}

impl Connections {
    /// `None` if the request is malformed.
    pub fn on_get(&mut self, id: ConnectionId, body: &[u8]) -> Option<()> {
        let [number, from, bytes, packet @ ..] = frame::read::<[u64; 7]>(body)?;
        let (key, from, bytes) = (self.at(id).other.as_ref()?.1.key, from as usize, bytes as usize);
        frame::split_packet(&body[24..][..size_of_val(&packet)])?;
        // With no engine running, the memory is the program's again.
        if !self.node.is_empty() {
            self.open(id);
            self.at(id).count_payload(bytes);
            self.get_sources.insert((id, number), GetSource { unsent: bytes, packet });
            self.orders.push_back((id, Order::SendInPlace { piece: [key, number, 0], from, bytes }));
            (self.at(id).wants_receipt, self.is_stirred) = (true, true);
        }
        Some(())
    }

    pub fn on_piece_left(&mut self, id: ConnectionId, [_, number, _]: PieceHeader, bytes: usize) {
        let Some(source) = self.get_sources.get_mut(&(id, number)) else { return };
        source.unsent -= bytes;
        if source.unsent == 0
            && let Some(source) = self.get_sources.remove(&(id, number))
        {
            self.deliver_end(id, &source);
        }
    }

    /// The other side has closed, which it does only after its gets. The transport need not have said so yet.
    pub fn end_gets_by(&mut self, id: ConnectionId) {
        let ended: Vec<_> = self.get_sources.extract_if(|&(reader, _), _| reader == id).collect();
        ended.iter().for_each(|(_, source)| self.deliver_end(id, source));
    }

    fn deliver_end(&mut self, id: ConnectionId, source: &GetSource) {
        frame::append(self.inbox_of(id), Sort::Packet, &source.packet, 0, |_| ());
        self.at(id).review();
    }

    pub fn on_piece_arrived(&mut self, [_, number, _]: PieceHeader, bytes: usize) {
        if self.get_targets.get(&number).is_some_and(|target| target.missing.fetch_sub(bytes, Release) == bytes) {
            self.get_targets.remove(&number);
            self.give_receipts();
        }
        self.is_stirred = true;
    }

    /// A receipt also covers the data of earlier gets, which its question may have overtaken.
    pub fn owe_receipt(&mut self, id: ConnectionId, question: Question) {
        self.receipts_owed.push((id, question, self.gets));
        self.give_receipts();
    }

    pub fn give_receipts(&mut self) {
        let is_due = |&mut (id, _, last_get): &mut (ConnectionId, Question, u64)| {
            self.get_targets.iter().all(|(&number, target)| target.from != id || number > last_get)
        };
        for (id, question, _) in self.receipts_owed.extract_if(.., is_due).collect::<Vec<_>>() {
            if question == Question::LastReceipt {
                (self.at(id).is_resting, self.is_stirred) = (true, true);
            }
            self.answer(id, question);
        }
    }
}
