//! Acting on what the carrier brings.

use std::sync::atomic::Ordering::Release;

use super::Post;
use super::carrier::{Arrivals, Waybill};
use super::exchange::{Exchange, Order};
use super::frame::{self, Card, HEADER_BYTES, Header, Question, Record, Sort};
use super::line::{Line, Phase};
use crate::progress::Idleness;
use crate::transport::{Address, Door};

impl Arrivals for Exchange {
    fn frame(&mut self, frame: &[u8]) {
        let Some(header) = Header::read(frame).filter(|header| header.to == self.card.key) else {
            return log::info!("dropping {} bytes that came without this process's key", frame.len());
        };
        let line = self.line_with(header.from);
        let state = self.at(line);
        state.silent_seconds = 0;
        if state.has_ended() {
            return;
        }
        if header.sequence != state.frames_read {
            state.early_frames.insert(header.sequence, frame.into());
            return;
        }
        self.read(line, frame);
        loop {
            let state = self.at(line);
            let Some(next) = state.early_frames.remove(&state.frames_read) else { return };
            self.read(line, &next);
        }
    }

    fn landing(&mut self, [key, number, offset]: Waybill, bytes: usize) -> Option<*mut u8> {
        let landing = self.landings.get(&number).filter(|_| key == self.card.key)?;
        (bytes <= landing.bytes.checked_sub(offset as usize)?).then(|| (landing.to + offset as usize) as *mut u8)
    }

    fn landed(&mut self, [_, number, _]: Waybill, bytes: usize) {
        if self.landings.get(&number).is_some_and(|landing| landing.missing.fetch_sub(bytes, Release) == bytes) {
            self.landings.remove(&number);
        }
        self.is_stirred = true;
    }

    fn broken(&mut self, line: Line, cause: &str) {
        if !self.at(line).has_ended() {
            if !self.at(line).is_resting {
                self.blame(line, cause);
            }
            self.end(line, Phase::Broken);
        }
    }
}

impl Exchange {
    /// Acts on the line's next frame.
    fn read(&mut self, line: Line, frame: &[u8]) {
        let state = &mut self.lines[line.0 as usize];
        state.frames_read = state.frames_read.wrapping_add(1);
        let credit = Header::read(frame).map_or(state.bytes_credited, |header| header.credit);
        self.is_stirred |= std::mem::replace(&mut state.bytes_credited, credit) != credit;
        let mut rest = &frame[HEADER_BYTES..];
        while !rest.is_empty() {
            let Some(record) = Record::first(rest).filter(|record| self.act_on(line, record).is_some()) else {
                return self.broken(line, "it sent something that this version of Tercet cannot read");
            };
            rest = &rest[record.whole.len()..];
        }
    }

    /// `None` if the record is malformed.
    fn act_on(&mut self, line: Line, record: &Record) -> Option<()> {
        let body = record.body;
        if record.sort == Sort::Hello {
            let (address, card) = body.split_first_chunk()?;
            return (self.introduce(Address::from_bytes(address), Card::from_bytes(card)?) == line).then_some(());
        }
        let key = self.at(line).other.as_ref()?.1.key;
        self.at(line).packets_read += u64::from(record.sort.is_content());
        match record.sort {
            Sort::Hello => {}
            Sort::Packet => {
                frame::split_packet(body)?;
                if self.at(line).inbox.is_empty() {
                    self.at(line).inbox = self.take_buffer();
                    self.news.push(line);
                }
                self.at(line).inbox.extend_from_slice(record.whole);
                (self.at(line).is_resting, self.is_stirred) = (false, true);
            }
            Sort::Post => {
                if let Some(handler) = self.handler.take() {
                    handler.handle(line, body, &mut Post(self));
                    (self.handler, self.is_stirred) = (Some(handler), true);
                }
            }
            Sort::Fetch => {
                let [number, from, bytes] = frame::words(body)?;
                // With no engine running, the memory is the program's again.
                if self.door.is_some() {
                    self.send_in_place(line, [key, number, 0], from as usize, bytes as usize);
                }
            }
            Sort::Ping => {
                let [question] = frame::words(body)?;
                if Question::of(question)? == Question::LastReceipt {
                    (self.at(line).is_resting, self.is_stirred) = (true, true);
                }
                self.say(
                    line,
                    Sort::Pong,
                    &[question, self.door.as_ref().map_or(Idleness::Stuck, Door::idleness) as u64],
                );
            }
            Sort::Pong => {
                let [question, sleeps] = frame::words(body)?;
                match Question::of(question)? {
                    Question::Alive => {}
                    Question::Asleep => self.at(line).sleeps = Some(sleeps.into()),
                    Question::Receipt | Question::LastReceipt => {
                        self.at(line).receipts_due = self.at(line).receipts_due.checked_sub(1)?;
                        self.is_stirred = true;
                    }
                }
            }
            Sort::Leave => {
                self.leave(line);
                self.end(line, Phase::Closed);
            }
        }
        Some(())
    }

    fn send_in_place(&mut self, line: Line, waybill: Waybill, from: usize, bytes: usize) {
        if self.at(line).phase == Phase::Unopened {
            self.make_room(line, 0);
            self.seal(line);
        }
        self.at(line).payload_bytes += bytes as u64;
        self.orders.push_back((line, Order::SendInPlace { waybill, from, bytes }));
        self.is_stirred = true;
    }

    /// Tells the other side, once, that nothing more will come. It answers in kind, and then both close.
    pub fn leave(&mut self, line: Line) {
        if !std::mem::replace(&mut self.at(line).is_leaving, true) {
            self.say(line, Sort::Leave, &[]);
            self.seal(line);
        }
    }
}
