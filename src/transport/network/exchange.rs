//! All lines of a process, and how frames are made. It calls no carrier, but leaves orders for one.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rustc_hash::FxHashMap;

use super::Handler;
use super::carrier::Waybill;
use super::frame::{self, Card, HEADER_BYTES, Header, LARGEST_FRAME, Question, Sort};
use super::line::{Conversation, Line, Phase};
use crate::transport::{Address, Door};

/// How many used buffers are kept, and how large they may have grown.
const SPARE_BUFFERS: usize = 4;
const SPARE_BYTES: usize = 2 * LARGEST_FRAME;

pub enum Order {
    Connect(Vec<u8>),
    Send(Vec<u8>),
    SendInPlace { waybill: Waybill, from: usize, bytes: usize },
    Close { flush: bool },
}

/// Where a fetch is written.
pub struct Landing {
    pub to: usize,
    pub bytes: usize,
    pub missing: Arc<AtomicUsize>,
}

pub struct Exchange {
    pub address: Address,
    pub card: Card,
    pub lines: Vec<Conversation>,
    by_key: FxHashMap<u64, Line>,
    pub by_address: FxHashMap<Address, Line>,
    /// The lines with a frame begun, and those whose inbox has begun to fill.
    pub unsealed: Vec<Line>,
    pub news: Vec<Line>,
    pub orders: VecDeque<(Line, Order)>,
    pub landings: FxHashMap<u64, Landing>,
    pub fetches: u64,
    pub handler: Option<Arc<dyn Handler>>,
    /// The running engine's, if there is one.
    pub door: Option<Door>,
    /// Something has happened that the program may be waiting for.
    pub is_stirred: bool,
    /// Why the job has to end.
    pub fault: Option<String>,
    pub spare: Vec<Vec<u8>>,
}

impl Exchange {
    pub fn new(address: Address, card: Card) -> Self {
        Self {
            address,
            card,
            lines: Vec::new(),
            by_key: FxHashMap::default(),
            by_address: FxHashMap::default(),
            unsealed: Vec::new(),
            news: Vec::new(),
            orders: VecDeque::new(),
            landings: FxHashMap::default(),
            fetches: 0,
            handler: None,
            door: None,
            is_stirred: false,
            fault: None,
            spare: Vec::new(),
        }
    }

    #[inline]
    pub fn at(&mut self, line: Line) -> &mut Conversation {
        &mut self.lines[line.0 as usize]
    }

    pub fn live_lines(&self) -> Vec<Line> {
        (0..).map(Line).zip(&self.lines).filter(|(_, state)| state.is_live()).map(|(line, _)| line).collect()
    }

    pub fn line_with(&mut self, key: u64) -> Line {
        *self.by_key.entry(key).or_insert_with(|| {
            self.lines.push(Conversation::default());
            Line(self.lines.len() as u32 - 1)
        })
    }

    pub fn introduce(&mut self, address: Address, card: Card) -> Line {
        let line = self.line_with(card.key);
        self.at(line).other.get_or_insert((address, card));
        self.by_address.insert(address, line);
        line
    }

    pub fn take_buffer(&mut self) -> Vec<u8> {
        self.spare.pop().unwrap_or_default()
    }

    pub fn keep_buffer(&mut self, mut buffer: Vec<u8>) {
        if self.spare.len() < SPARE_BUFFERS && (1..=SPARE_BYTES).contains(&buffer.capacity()) {
            buffer.clear();
            self.spare.push(buffer);
        }
    }

    /// Makes sure that the line has a frame begun, with room for `bytes` more.
    pub fn make_room(&mut self, line: Line, bytes: usize) {
        let filled = self.at(line).frame.len();
        if filled > 0 && filled + bytes <= LARGEST_FRAME {
            return;
        }
        self.seal(line);
        let mut frame = self.take_buffer();
        frame.resize(HEADER_BYTES, 0);
        if self.at(line).phase == Phase::Unopened && self.at(line).frames_read == 0 {
            let hello = [&self.address.to_bytes()[..], &self.card.to_bytes()].concat();
            frame::append(&mut frame, Sort::Hello, &[], hello.len(), |body| _ = body.write_copy_of_slice(&hello));
        }
        self.at(line).frame = frame;
        if !self.unsealed.contains(&line) {
            self.unsealed.push(line);
        }
    }

    /// What is sent on a line that has ended is lost.
    pub fn append(
        &mut self, line: Line, sort: Sort, words: &[u64], length: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) {
        let is_content = sort.is_content();
        match self.at(line).phase {
            Phase::Broken if is_content => self.blame(line, "the connection broke earlier"),
            Phase::Broken | Phase::Closed => {}
            Phase::Unopened | Phase::Open => {
                self.make_room(line, frame::record_bytes(8 * words.len() + length));
                let state = self.at(line);
                frame::append(&mut state.frame, sort, words, length, fill);
                state.wants_receipt |= is_content;
                state.packets += u64::from(is_content);
                state.payload_bytes += length as u64;
            }
        }
    }

    pub fn say(&mut self, line: Line, sort: Sort, words: &[u64]) {
        self.append(line, sort, words, 0, |_| ());
    }

    pub fn ask(&mut self, line: Line, question: Question) {
        self.say(line, Sort::Ping, &[question as u64]);
    }

    /// Orders the line's frame to be sent, if it has begun one.
    pub fn seal(&mut self, line: Line) {
        let state = &mut self.lines[line.0 as usize];
        let (Some((_, other)), false) = (&state.other, state.frame.is_empty()) else { return };
        if state.phase == Phase::Unopened {
            state.phase = Phase::Open;
            self.orders.push_back((line, Order::Connect(other.carrier.clone())));
        }
        let mut frame = std::mem::take(&mut state.frame);
        Header { to: other.key, from: self.card.key, sequence: state.frames_sent, credit: state.bytes_used }
            .write(&mut frame);
        (state.frames_sent, state.bytes_reported) = (state.frames_sent.wrapping_add(1), state.bytes_used);
        self.orders.push_back((line, Order::Send(frame)));
    }

    /// Stops using the line, in the given final phase.
    pub fn end(&mut self, line: Line, phase: Phase) {
        let state = self.at(line);
        let was_open = std::mem::replace(&mut state.phase, phase) == Phase::Open;
        (state.frame, state.early_frames, state.receipts_due) = Default::default();
        if was_open {
            self.orders.push_back((line, Order::Close { flush: phase == Phase::Closed }));
        }
        self.is_stirred = true;
    }

    /// The loss of a rank ends its job; other jobs go on.
    pub fn blame(&mut self, line: Line, cause: &str) {
        let Some((address, card)) = &self.lines[line.0 as usize].other else { return };
        let (rank, host) = (address.rank, &card.host);
        if address.job == self.address.job {
            self.fault.get_or_insert_with(|| format!("lost rank {rank} on {host}: {cause}"));
        } else {
            log::warn!("lost rank {rank} of another job, on {host}: {cause}");
        }
    }

    /// Asks after processes that have been quiet, and gives up on those that were for `limit` seconds.
    pub fn pass_second(&mut self, limit: u64) {
        if self.door.is_none() || limit == 0 {
            return;
        }
        for line in self.live_lines() {
            self.at(line).silent_seconds += 1;
            let silence = self.at(line).silent_seconds;
            if silence > limit.max(2) {
                self.blame(line, &format!("no answer for {limit} seconds (TERCET_LINK_TIMEOUT)"));
                self.end(line, Phase::Broken);
            } else if silence == limit.div_ceil(4) {
                self.ask(line, Question::Alive);
            }
        }
    }
}
