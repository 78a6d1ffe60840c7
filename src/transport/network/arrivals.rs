//! Acting on what the transport brings.

use std::sync::atomic::Ordering::Release;

use super::connection::Phase;
use super::connections::{ActiveMessages, Connections, Order};
use super::frame::{self, HEADER_BYTES, Header, Question, Record, Sort};
use crate::transport::ConnectionId;
use crate::transport::interface::{Arrivals, PieceHeader, Ticket};

const UNREADABLE: &str = "it sent something that this version of Tercet cannot read";

impl Arrivals for Connections {
    fn frame(&mut self, frame: &[u8]) {
        let Some(header) = frame::read::<Header>(frame).filter(|header| header.to == self.network_address.key) else {
            return log::info!("dropping {} bytes that came without this process's key", frame.len());
        };
        let id = self.with_key(header.from);
        let state = self.at(id);
        state.silent_seconds = 0;
        let hello = Record::first(&frame[HEADER_BYTES..]).filter(|record| record.sort == Sort::Hello);
        if let Some(hello) = hello {
            if self.on_hello(id, hello.body).is_none() {
                return self.give_up(id, UNREADABLE);
            }
        } else if state.phase == Phase::Broken {
            return;
        } else if state.is_greeted && header.sequence == state.frames_read {
            self.read(id, frame);
        } else {
            state.early_frames.insert(header.sequence, frame.into());
        }
        while let state = self.at(id)
            && state.is_greeted
            && let Some(next) = state.early_frames.remove(&state.frames_read)
        {
            self.read(id, &next);
        }
        self.at(id).review();
    }

    fn get_target(&mut self, [key, number, offset]: PieceHeader, bytes: usize) -> Option<*mut u8> {
        let get_target = self.get_targets.get(&number).filter(|_| key == self.network_address.key)?;
        (bytes <= get_target.bytes.checked_sub(offset as usize)?).then(|| (get_target.to + offset as usize) as *mut u8)
    }

    fn piece_arrived(&mut self, piece: PieceHeader, bytes: usize) {
        self.on_piece_arrived(piece, bytes);
    }

    fn piece_left(&mut self, id: ConnectionId, piece: PieceHeader, bytes: usize) {
        self.on_piece_left(id, piece, bytes);
    }

    fn accessed(&mut self, id: ConnectionId, ticket: &Ticket) {
        ticket.open.fetch_sub(1, Release);
        (self.at(id).accesses, self.is_stirred) = (self.at(id).accesses - 1, true);
    }

    fn broken(&mut self, id: ConnectionId, cause: &str) {
        if !self.excuse_break(id, cause) {
            self.give_up(id, cause);
        }
    }
}

impl Connections {
    pub fn give_up(&mut self, id: ConnectionId, cause: &str) {
        if !self.at(id).has_ended() {
            // One that was only asked how idle it is may have exited long ago.
            if !self.at(id).is_resting && self.at(id).packets + self.at(id).packets_read > 0 {
                self.blame(id, cause);
            }
            self.end(id, Phase::Broken);
        }
    }

    /// Acts on the connection's next frame.
    fn read(&mut self, id: ConnectionId, frame: &[u8]) {
        self.is_stirred |= frame::read(frame).is_some_and(|header| self.at(id).count_arrival(&header));
        let mut rest = &frame[HEADER_BYTES..];
        while !rest.is_empty() {
            let Some(record) = Record::first(rest).filter(|record| self.act_on(id, record).is_some()) else {
                return self.give_up(id, UNREADABLE);
            };
            rest = &rest[record.whole.len()..];
        }
    }

    /// `None` if the record is malformed.
    fn act_on(&mut self, id: ConnectionId, record: &Record) -> Option<()> {
        let body = record.body;
        self.at(id).other.as_ref()?;
        self.at(id).packets_read += u64::from(record.sort.is_content());
        self.has_served |= matches!(record.sort, Sort::ActiveMessage | Sort::Get);
        match record.sort {
            Sort::Hello => return None,
            Sort::Packet => {
                frame::split_packet(body)?;
                self.inbox_of(id).extend_from_slice(record.whole);
                self.at(id).is_resting = false;
                // Its sender may be waiting for an answer, and not know that this process has left MPI.
                if self.node.is_empty() {
                    self.ask_for_receipt(id, true);
                }
            }
            Sort::ActiveMessage => {
                if let Some(handler) = self.handler.take() {
                    handler.handle(id, body, &mut ActiveMessages(self));
                    (self.handler, self.is_stirred) = (Some(handler), true);
                }
            }
            Sort::Get => self.on_get(id, body)?,
            Sort::Ping => match Question::of(frame::read(body)?)? {
                question @ (Question::Receipt | Question::LastReceipt) => self.owe_receipt(id, question),
                question => self.answer(id, question),
            },
            Sort::Pong => {
                let [question, sleeps] = frame::read::<[u64; _]>(body)?;
                match Question::of(question)? {
                    Question::Alive => {}
                    Question::Asleep => self.at(id).sleeps = Some(sleeps.into()),
                    Question::Receipt | Question::LastReceipt => {
                        self.at(id).receipts_due = self.at(id).receipts_due.saturating_sub(1);
                        self.is_stirred = true;
                    }
                }
            }
            Sort::KeyRequest => {
                let [number, name] = frame::read::<[u64; _]>(body)?;
                self.orders.push_back((id, Order::SendKey { number, name }));
            }
            Sort::Key => {
                self.orders.push_back((id, Order::ImportKey { number: frame::read(body)?, key: body[8..].into() }));
                self.is_stirred = true;
            }
            Sort::Leave => {
                let [next_generation] = frame::read::<[u64; _]>(body)?;
                self.on_leave(id, next_generation);
            }
        }
        Some(())
    }
}
