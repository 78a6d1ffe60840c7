//! Opening and closing connections, also with a process that gives up its transport and starts another.
//!
//! A connection outlasts both sides' transports, and so do its credit and its unread packets. Each side opens with a
//! `Hello`, and closes with a `Leave`, which the other answers. A process withdraws its address only when it has closed
//! every connection on which it has read anything. So frames that were not answered by a `Hello` before the address
//! was withdrawn were not read, and are sent again to the next one.

use zerocopy::IntoBytes;

use super::connection::Phase;
use super::connections::{Connections, Order};
use super::frame::{self, NetworkAddress, Sort};
use crate::peers::Address;
use crate::transport::ConnectionId;

/// How long a withdrawal may take to reach the launcher.
const WITHDRAWAL_SECONDS: u64 = 2;

/// Just below the wrap, and far from the numbers of frames that are late from an earlier generation.
fn first_sequence(own: &NetworkAddress, theirs: &NetworkAddress) -> u32 {
    (u32::MAX - 2).wrapping_add((own.generation.wrapping_add(theirs.generation) as u32).wrapping_mul(0x9e37_79b9))
}

impl Connections {
    /// Whether the launcher would tell of the other side's next address.
    pub fn may_move(&self, id: ConnectionId) -> bool {
        let other = self.all[id.0 as usize].other.as_ref();
        self.ranks_move && other.is_some_and(|(other, _)| other.job == self.address.job)
    }

    pub fn seek(&mut self, id: ConnectionId) {
        if self.may_move(id) && !self.at(id).has_ended() && !self.sought.contains(&id) {
            self.sought.push(id);
        }
    }

    /// Takes note of an address, unless a newer one is known.
    pub fn introduce(&mut self, address: Address, theirs: NetworkAddress) -> ConnectionId {
        let id = self.with_key(theirs.key);
        self.by_address.insert(address, id);
        let known = self.at(id).other.as_ref().map(|(_, known)| known.generation);
        let is_newer = known.is_none_or(|known| theirs.generation > known);
        let is_missing = known == Some(theirs.generation) && !self.at(id).has_address();
        if self.at(id).phase == Phase::Broken || !(is_newer || (is_missing && self.at(id).refusal.is_none())) {
            return id;
        }
        if self.at(id).has_address() {
            self.disconnect(id, false);
        }
        let state = self.at(id);
        (state.other, state.phase, state.refusal) = (Some((address, theirs)), Phase::Unopened, None);
        if self.dead.contains(&address) {
            self.end(id, Phase::Broken);
        } else if !self.at(id).held.is_empty() {
            self.open(id);
        }
        id
    }

    /// Connects and sends what is held, if it has not and can.
    pub fn open(&mut self, id: ConnectionId) {
        let state = &mut self.all[id.0 as usize];
        let (Some((_, other)), Phase::Unopened, true) = (&state.other, state.phase, state.has_address()) else {
            return;
        };
        self.orders.push_back((id, Order::Connect(other.transport.clone())));
        state.frames_sent = first_sequence(&self.network_address, other);
        (state.phase, state.silent_seconds) = (Phase::Open, 0);
        let held = if state.is_greeted { std::mem::take(&mut state.held) } else { state.held.clone() };
        let (mut frame, hello) =
            (state.header().as_bytes().to_vec(), frame::encode(&(self.address, &self.network_address)));
        frame::append(&mut frame, Sort::Hello, &[], hello.len(), |body| _ = body.write_copy_of_slice(&hello));
        self.orders.push_back((id, Order::Send(frame)));
        held.into_iter().for_each(|frame| self.transmit(id, frame));
    }

    /// `None` if it is malformed, or from the dead.
    pub fn on_hello(&mut self, id: ConnectionId, body: &[u8]) -> Option<()> {
        let (address, theirs) = postcard::from_bytes(body).ok()?;
        (!self.dead.contains(&address)).then_some(())?;
        let first = first_sequence(&self.network_address, &theirs);
        self.at(id).refusal = None;
        (self.introduce(address, theirs) == id).then_some(())?;
        let state = self.at(id);
        if !std::mem::replace(&mut state.is_greeted, true) {
            state.frames_read = first;
        }
        if state.phase == Phase::Open && !state.is_leaving {
            state.held = Vec::new();
        }
        if self.may_move(id) {
            self.open(id);
        }
        Some(())
    }

    /// Tells the other side, once, that nothing more will come. It answers in kind, and then both close.
    pub fn leave(&mut self, id: ConnectionId, next_generation: u64) {
        self.seal(id);
        self.open(id);
        if !self.at(id).is_leaving && (self.at(id).is_greeted || !self.may_move(id)) {
            self.say(id, Sort::Leave, &[next_generation]);
            self.seal(id);
            (self.at(id).is_leaving, self.at(id).route) = (true, None);
        }
    }

    pub fn on_leave(&mut self, id: ConnectionId, next_generation: u64) {
        self.leave(id, self.network_address.generation);
        self.disconnect(id, true);
        self.at(id).other.iter_mut().for_each(|(_, other)| other.generation = next_generation);
    }

    /// Forgets the other side's address, and keeps what has not been sent for its next.
    fn disconnect(&mut self, id: ConnectionId, flush: bool) {
        self.end_gets_by(id);
        self.receipts_owed.retain(|&(asker, ..)| asker != id);
        let may_move = self.may_move(id);
        let state = &mut self.all[id.0 as usize];
        if state.phase == Phase::Open {
            self.orders.push_back((id, Order::Close { flush }));
        }
        // Before a `Hello`, they are those that overtook it.
        if state.is_greeted {
            state.early_frames.clear();
        }
        state.other.iter_mut().for_each(|(_, other)| other.transport = Vec::new());
        (state.phase, state.route, state.is_read_up) = (Phase::Unopened, None, false);
        (state.is_greeted, state.is_leaving, state.had_last_word, state.is_asked) = Default::default();
        (state.receipts_due, state.silent_seconds, self.is_stirred) = (0, 0, true);
        if !may_move {
            self.end(id, Phase::Closed);
        } else if !self.at(id).held.is_empty() {
            self.seek(id);
        }
    }

    /// Whether the break may only mean that the other side has released its transport.
    pub fn excuse_break(&mut self, id: ConnectionId, cause: &str) -> bool {
        if !self.may_move(id) {
            return false;
        }
        let state = self.at(id);
        if state.phase != Phase::Open {
            return true;
        }
        let (is_greeted, has_stopped) = (state.is_greeted, state.is_resting || state.is_leaving);
        if is_greeted && !has_stopped {
            return false;
        }
        self.disconnect(id, false);
        if !is_greeted {
            self.at(id).refusal = Some(cause.into());
            self.seek(id);
        }
        true
    }

    /// Once a second. Not every transport says that nobody listens at an address.
    pub fn doubt_addresses(&mut self) {
        for id in (0..self.all.len() as u32).map(ConnectionId) {
            let state = self.at(id);
            state.silent_seconds += u64::from(state.refusal.is_some());
            let is_overdue = state.silent_seconds > WITHDRAWAL_SECONDS;
            if let Some(cause) = state.refusal.take_if(|_| is_overdue) {
                self.give_up(id, &cause);
            } else if state.phase == Phase::Open && (!state.is_greeted || state.is_leaving) {
                self.seek(id);
            }
        }
    }

    /// Acts on the launcher's answer about a connection that was sought: `None` if the rank has exited.
    pub fn on_lookup(&mut self, id: ConnectionId, address: Address, theirs: Option<NetworkAddress>) {
        // One that has read something closes in person, but its last frame may be lost with its transport.
        if (!self.at(id).is_greeted || self.at(id).is_leaving) && !self.at(id).has_ended() {
            match theirs {
                Some(theirs) => _ = self.introduce(address, theirs),
                None => self.end(id, Phase::Closed),
            }
        }
        let state = self.at(id);
        if state.has_ended() || state.has_address() || (state.held.is_empty() && state.refusal.is_none()) {
            self.sought.retain(|&sought| sought != id);
        }
    }
}
