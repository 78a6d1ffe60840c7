//! Giving a packet to a blocking receive where it lies, with no queue in between.

use std::hint::cold_path;
use std::ptr::NonNull;

use zerocopy::FromBytes;

use super::Network;
use super::connection::Connection;
use super::connections::Connections;
use super::frame::{self, Header};
use crate::transport::interface::{Arrivals, PieceHeader, Ticket};
use crate::transport::{ConnectionId, Label, Transport};

/// A few times as long as a message takes: without a system call for each look, and with one.
const DIRECT_TURNS: u64 = 256;
const DIRECT_KERNEL_TURNS: u64 = 96;

/// Offers `take` the first frame that arrives, if that is a connection's next packet. All else goes its usual way.
struct Direct<'a, F> {
    connections: &'a mut Connections,
    /// One of those, until they are next used.
    awaited: Option<NonNull<Connection>>,
    take: F,
}

impl<F: FnMut(Label, &[u8]) -> bool> Direct<'_, F> {
    /// Returns whether it is taken.
    #[inline(always)]
    fn offer(&mut self, frame: &[u8]) -> bool {
        let (Some(mut state), Ok((header, records))) = (self.awaited.take(), Header::read_from_prefix(frame)) else {
            cold_path();
            return false;
        };
        // SAFETY: the connections are borrowed, and have not been used since it was taken from them.
        let state = unsafe { state.as_mut() };
        if header.from != state.keys[0] || header.to != state.keys[1] || header.sequence != state.frames_read {
            cold_path();
            return false;
        }
        let Some((label, payload)) = frame::only_packet(records) else {
            cold_path();
            return false;
        };
        if !(self.take)(label, payload) {
            cold_path();
            return false;
        }
        // Nobody has to be told of new credit: sends that wait for it try at every turn.
        state.count_arrival(&header);
        (state.packets_read, state.is_resting) = (state.packets_read + 1, false);
        if state.use_up(records.len()) {
            let key = state.keys[0];
            self.send_credit(key);
        }
        true
    }

    #[cold]
    fn send_credit(&mut self, key: u64) {
        let id = self.connections.with_key(key);
        self.connections.reserve(id, 0);
    }

    fn connections(&mut self) -> &mut Connections {
        self.awaited = None;
        self.connections
    }

    /// Until anything arrives. Returns the number of turns.
    #[inline(never)]
    fn keep_polling(&mut self, transport: &mut dyn Transport, uses_kernel: bool) -> u64 {
        let (mut turns, most) = (0, if uses_kernel { DIRECT_KERNEL_TURNS } else { DIRECT_TURNS });
        while turns < most && self.awaited.is_some() {
            transport.progress(self);
            turns += 1;
        }
        turns
    }
}

impl<F: FnMut(Label, &[u8]) -> bool> Arrivals for Direct<'_, F> {
    fn frame(&mut self, frame: &[u8]) {
        if !self.offer(frame) {
            self.connections().frame(frame);
        }
    }

    fn get_target(&mut self, piece: PieceHeader, bytes: usize) -> Option<*mut u8> {
        self.connections().get_target(piece, bytes)
    }

    fn piece_arrived(&mut self, piece: PieceHeader, bytes: usize) {
        self.connections().piece_arrived(piece, bytes);
    }

    fn piece_left(&mut self, id: ConnectionId, piece: PieceHeader, bytes: usize) {
        self.connections().piece_left(id, piece, bytes);
    }

    fn accessed(&mut self, id: ConnectionId, ticket: &Ticket) {
        self.connections().accessed(id, ticket);
    }

    fn broken(&mut self, id: ConnectionId, cause: &str) {
        self.connections().broken(id, cause);
    }
}

impl Connections {
    /// Offers the packet that the progress thread has queued, if it is the connection's only one.
    #[inline(never)]
    fn offer_queued(&mut self, id: ConnectionId, take: &mut impl FnMut(Label, &[u8]) -> bool) {
        let state = &mut self.all[id.0 as usize];
        let is_next = !state.is_being_read && self.news.last() == Some(&id);
        if is_next && frame::only_packet(&state.inbox).is_some_and(|(label, payload)| take(label, payload)) {
            let used = std::mem::take(&mut state.inbox);
            state.review();
            self.news.pop();
            self.credit(id, used.len());
            self.keep_buffer(used);
        }
    }
}

impl Network {
    /// Offers `take` the label and payload of the connection's next packet, if that comes first. It polls for a while if
    /// it `may_wait`. Other threads are not told what else has happened meanwhile.
    #[inline(always)]
    pub fn receive_directly(
        &self, id: ConnectionId, may_wait: impl Fn() -> bool, take: impl FnMut(Label, &[u8]) -> bool,
    ) {
        let Some(mut guard) = self.worker.try_lock() else { return };
        let worker = &mut *guard;
        (worker.visits, worker.polls) = (worker.visits + 1, worker.polls + 1);
        let mut direct = Direct { connections: &mut worker.connections, awaited: None, take };
        let state = direct.connections.at(id);
        if state.is_read_up {
            direct.awaited = Some(state.into());
            worker.transport.progress(&mut direct);
            if direct.awaited.is_some() && direct.connections.is_flushed() && may_wait() {
                worker.visits += direct.keep_polling(&mut *worker.transport, self.abilities.uses_kernel);
            }
        } else {
            direct.connections.offer_queued(id, &mut direct.take);
        }
        worker.flush();
        if worker.is_kept {
            self.summon(worker);
        }
    }
}
