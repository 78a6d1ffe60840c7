//! All connections of a process, and how frames are made. It calls no transport, but leaves orders for one.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rustc_hash::{FxHashMap, FxHashSet};
use zerocopy::IntoBytes;

use super::connection::{Connection, Phase};
use super::frame::{self, HEADER_BYTES, LARGEST_ACTIVE_MESSAGE, LARGEST_FRAME, NetworkAddress, Question, Sort};
use super::keys::Keys;
use crate::peers::{Address, Failure};
use crate::transport::interface::PieceHeader;
use crate::transport::{ConnectionId, ControlBlock};

/// How many used buffers are kept, and how large they may have grown.
const SPARE_BUFFERS: usize = 4;
const SPARE_BYTES: usize = 2 * LARGEST_FRAME;

/// Acts on active messages as they arrive, even while the program computes.
pub trait Handler: Send + Sync {
    /// Runs on any thread, with the network locked: it may use only `post`, and nothing of [`crate::sync`].
    fn handle(&self, from: ConnectionId, message: &[u8], post: &mut ActiveMessages);
}

/// Queues messages for other processes' handlers. Those on one connection are handled in order, and before later packets.
pub struct ActiveMessages<'a>(pub(super) &'a mut Connections);

impl ActiveMessages<'_> {
    /// Sends the `length` bytes, at most [`LARGEST_ACTIVE_MESSAGE`], all of which `fill` must write.
    pub fn send_with(&mut self, to: ConnectionId, length: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>])) {
        assert!(length <= LARGEST_ACTIVE_MESSAGE);
        self.0.append(to, Sort::ActiveMessage, &[], length, fill);
    }

    /// Sends the parts as one message.
    pub fn send(&mut self, to: ConnectionId, parts: &[&[u8]]) {
        self.send_with(to, parts.iter().map(|part| part.len()).sum(), |mut rest| {
            for part in parts {
                rest.split_off_mut(..part.len()).expect("the lengths were added up").write_copy_of_slice(part);
            }
        });
    }
}

pub enum Order {
    Connect(Vec<u8>),
    Send(Vec<u8>),
    SendInPlace { piece: PieceHeader, from: usize, bytes: usize },
    Expect { piece: PieceHeader, to: usize, bytes: usize },
    SendKey { number: u64, name: u64 },
    ImportKey { number: u64, key: Vec<u8> },
    Close { flush: bool },
}

/// Where a get is written.
pub struct GetTarget {
    pub from: ConnectionId,
    pub to: usize,
    pub bytes: usize,
    pub missing: Arc<AtomicUsize>,
}

/// A get that is being served.
pub struct GetSource {
    pub unsent: usize,
    /// The label and the word that tell this process of its end.
    pub packet: [u64; 4],
}

pub struct Connections {
    pub address: Address,
    pub network_address: NetworkAddress,
    /// Whether the job's ranks release their transports between engines, and publish new addresses.
    pub ranks_move: bool,
    /// The connections to ask the launcher about.
    pub sought: Vec<ConnectionId>,
    pub all: Vec<Connection>,
    by_key: FxHashMap<u64, ConnectionId>,
    pub by_address: FxHashMap<Address, ConnectionId>,
    /// The connections with a frame begun, and those whose inbox has begun to fill.
    pub unsealed: Vec<ConnectionId>,
    pub news: Vec<ConnectionId>,
    pub orders: VecDeque<(ConnectionId, Order)>,
    pub get_targets: FxHashMap<u64, GetTarget>,
    pub get_sources: FxHashMap<(ConnectionId, u64), GetSource>,
    pub gets: u64,
    /// Each with the number of the last get before its question.
    pub receipts_owed: Vec<(ConnectionId, Question, u64)>,
    pub keys: Keys,
    pub handler: Option<Arc<dyn Handler>>,
    /// This process's and then the other ranks' on its node, while an engine runs.
    pub node: Vec<ControlBlock>,
    /// Something has happened that the program may be waiting for.
    pub is_stirred: bool,
    /// Another process has asked for something that the network does by itself.
    pub has_served: bool,
    pub failures: Vec<Failure>,
    /// Those that others have found dead, and whose late frames are not read.
    pub dead: FxHashSet<Address>,
    /// Their failures, until the next poll.
    pub confirmed: Vec<Failure>,
    pub spare: Vec<Vec<u8>>,
}

impl Connections {
    pub fn new(address: Address, network_address: NetworkAddress) -> Self {
        Self {
            address,
            network_address,
            ranks_move: false,
            sought: Vec::new(),
            all: Vec::new(),
            by_key: FxHashMap::default(),
            by_address: FxHashMap::default(),
            unsealed: Vec::new(),
            news: Vec::new(),
            orders: VecDeque::new(),
            get_targets: FxHashMap::default(),
            get_sources: FxHashMap::default(),
            gets: 0,
            receipts_owed: Vec::new(),
            keys: Keys::default(),
            handler: None,
            node: Vec::new(),
            is_stirred: false,
            has_served: false,
            failures: Vec::new(),
            dead: FxHashSet::default(),
            confirmed: Vec::new(),
            spare: Vec::new(),
        }
    }

    #[inline]
    pub fn at(&mut self, id: ConnectionId) -> &mut Connection {
        &mut self.all[id.0 as usize]
    }

    /// Whether nothing waits to be handed to the transport.
    #[inline(always)]
    pub fn is_flushed(&self) -> bool {
        self.unsealed.len() | self.orders.len() == 0
    }

    pub fn live(&self) -> Vec<ConnectionId> {
        (0..).map(ConnectionId).zip(&self.all).filter(|(_, state)| state.is_live()).map(|(id, _)| id).collect()
    }

    pub fn with_key(&mut self, key: u64) -> ConnectionId {
        *self.by_key.entry(key).or_insert_with(|| {
            self.all.push(Connection::new([key, self.network_address.key]));
            ConnectionId(self.all.len() as u32 - 1)
        })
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

    /// For a packet to be added.
    pub fn inbox_of(&mut self, id: ConnectionId) -> &mut Vec<u8> {
        if self.at(id).inbox.is_empty() {
            self.at(id).inbox = self.take_buffer();
            self.news.push(id);
        }
        self.is_stirred = true;
        &mut self.at(id).inbox
    }

    /// Makes sure that the connection has a frame begun, with room for `bytes` more.
    #[inline(never)]
    pub fn reserve(&mut self, id: ConnectionId, bytes: usize) {
        let filled = self.at(id).frame.len();
        if filled > 0 && filled + bytes <= LARGEST_FRAME {
            return;
        }
        self.seal(id);
        let mut frame = self.take_buffer();
        frame.resize(HEADER_BYTES, 0);
        (self.at(id).frame, self.at(id).route) = (frame, None);
        if !self.unsealed.contains(&id) {
            self.unsealed.push(id);
        }
    }

    /// What is sent on a connection that has ended is lost.
    pub fn append(
        &mut self, id: ConnectionId, sort: Sort, words: &[u64], length: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) {
        let is_content = sort.is_content();
        let phase = self.at(id).phase;
        match phase {
            Phase::Broken if is_content => self.blame(id, "the connection broke earlier"),
            Phase::Broken | Phase::Closed => {}
            _ if !is_content && (self.at(id).is_leaving || !self.at(id).has_address()) => {}
            Phase::Unopened | Phase::Open => {
                self.reserve(id, frame::record_bytes(8 * words.len() + length));
                let state = self.at(id);
                frame::append(&mut state.frame, sort, words, length, fill);
                if is_content {
                    state.count_content(length);
                }
            }
        }
    }

    /// Notes that so many bytes of the connection's packets are used up, and begins a frame if it is time to say so.
    #[inline(always)]
    pub fn credit(&mut self, id: ConnectionId, bytes: usize) {
        if self.at(id).use_up(bytes) && !self.at(id).has_ended() {
            self.reserve(id, 0);
        }
    }

    pub fn say(&mut self, id: ConnectionId, sort: Sort, words: &[u64]) {
        self.append(id, sort, words, 0, |_| ());
    }

    pub fn ask(&mut self, id: ConnectionId, question: Question) {
        self.say(id, Sort::Ping, &[question as u64]);
    }

    pub fn answer(&mut self, id: ConnectionId, question: Question) {
        self.say(id, Sort::Pong, &[question as u64, ControlBlock::least_idle(&self.node) as u64]);
    }

    /// The `last` time, this also says that the engine has stopped.
    pub fn ask_for_receipt(&mut self, id: ConnectionId, last: bool) {
        self.at(id).had_last_word = last;
        self.at(id).receipts_due += 1;
        self.ask(id, if last { Question::LastReceipt } else { Question::Receipt });
    }

    /// Orders the connection's frame to be sent, if it has begun one.
    pub fn seal(&mut self, id: ConnectionId) {
        if self.at(id).frame.is_empty() {
            return;
        }
        self.open(id);
        let frame = std::mem::take(&mut self.at(id).frame);
        if self.at(id).phase != Phase::Open || self.at(id).is_leaving {
            self.at(id).held.push(frame);
            return self.seek(id);
        }
        if !self.at(id).is_greeted && self.may_move(id) {
            self.at(id).held.push(frame.clone());
        }
        self.transmit(id, frame);
    }

    pub fn transmit(&mut self, id: ConnectionId, mut frame: Vec<u8>) {
        self.at(id).header().write_to_prefix(&mut frame).expect("a frame begins with space for its header");
        self.at(id).count_frame();
        self.at(id).bytes_reported = self.at(id).bytes_used;
        self.orders.push_back((id, Order::Send(frame)));
    }

    /// Stops using the connection, in the given final phase.
    pub fn end(&mut self, id: ConnectionId, phase: Phase) {
        let state = self.at(id);
        (state.route, state.is_read_up) = (None, false);
        let was_open = std::mem::replace(&mut state.phase, phase) == Phase::Open;
        (state.frame, state.held, state.early_frames, state.receipts_due, state.refusal) = Default::default();
        if phase == Phase::Broken {
            self.get_targets.retain(|_, target| target.from != id);
        }
        self.get_sources.retain(|&(reader, _), _| reader != id);
        self.receipts_owed.retain(|&(asker, ..)| asker != id);
        if was_open {
            self.orders.push_back((id, Order::Close { flush: phase == Phase::Closed }));
        }
        self.is_stirred = true;
    }

    /// Nothing more is read from the process, and nothing written to the buffers that awaited it.
    pub fn confirm(&mut self, failure: Failure) {
        if let Some(&id) = self.by_address.get(&failure.address) {
            self.end(id, Phase::Broken);
        }
        self.dead.insert(failure.address);
        self.confirmed.push(failure);
        self.is_stirred = true;
    }

    pub fn blame(&mut self, id: ConnectionId, cause: &str) {
        let Some((address, NetworkAddress { host, .. })) = &self.all[id.0 as usize].other else { return };
        let whose = if address.job == self.address.job { "" } else { " of another job" };
        if !self.dead.contains(address) && self.failures.iter().all(|known| known.address != *address) {
            self.failures.push(Failure {
                address: *address,
                cause: format!("lost rank {}{whose} on {host}: {cause}", address.rank),
            });
        }
    }

    /// Asks after processes that have been quiet, and gives up on those that were for `limit` seconds.
    pub fn pass_second(&mut self, limit: u64) {
        self.doubt_addresses();
        if self.node.is_empty() || limit == 0 {
            return;
        }
        for id in self.live() {
            self.at(id).silent_seconds += 1;
            let silence = self.at(id).silent_seconds;
            if silence > limit.max(2) {
                self.blame(id, &format!("no answer for {limit} seconds (TERCET_LINK_TIMEOUT)"));
                self.end(id, Phase::Broken);
            } else if silence == limit.div_ceil(4) {
                self.ask(id, Question::Alive);
            }
        }
    }
}
