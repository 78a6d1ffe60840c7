//! The two ends of RDMA: memory that is open to it, and a key to another process's.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, OnceLock};

use super::Network;
use super::frame::Sort;
use super::keys::KeyState;
use crate::transport::{Access, ConnectionId, Ticket};

pub struct OpenMemory {
    network: Arc<Network>,
    name: u64,
}

impl OpenMemory {
    /// # Safety
    /// The memory must outlive the result.
    pub unsafe fn new(network: &Arc<Network>, name: u64, base: usize, bytes: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { network.lock().connections.keys.open(name, base, bytes) };
        Self { network: network.clone(), name }
    }
}

impl Drop for OpenMemory {
    fn drop(&mut self) {
        let worker = &mut *self.network.lock();
        worker.connections.keys.close(self.name, worker.transport.rdma());
    }
}

pub struct RemoteKey {
    network: Arc<Network>,
    id: ConnectionId,
    number: u64,
    state: Arc<OnceLock<KeyState>>,
}

impl RemoteKey {
    /// Asks for the key to the memory of that name. The question leaves as an active message would.
    pub fn fetch(network: &Arc<Network>, id: ConnectionId, name: u64) -> Self {
        let mut worker = network.visit();
        let (number, state) = worker.connections.keys.await_key();
        worker.connections.say(id, Sort::KeyRequest, &[number, name]);
        network.dispatch(&mut worker);
        Self { network: network.clone(), id, number, state }
    }

    /// `None` until the answer has come.
    pub fn state(&self) -> Option<KeyState> {
        self.state.get().copied()
    }

    /// # Safety
    /// The key is usable, the accesses lie in its memory, and their buffers stay until the ticket has none open.
    pub unsafe fn access(&self, accesses: impl Iterator<Item = Access>, ticket: &Arc<Ticket>) {
        let worker = &mut *self.network.visit();
        let (state, rdma) =
            (worker.connections.at(self.id), worker.transport.rdma().expect("it has made the key usable"));
        for access in accesses {
            ticket.open.fetch_add(1, Relaxed);
            // SAFETY: the caller's promise.
            if !state.has_ended() && unsafe { rdma.access(self.id, self.number, access, ticket) } {
                ticket.open.fetch_sub(1, Release);
            } else {
                state.accesses += 1;
            }
        }
    }
}

impl Drop for RemoteKey {
    fn drop(&mut self) {
        let worker = &mut *self.network.lock();
        worker.connections.keys.forget(self.number, worker.transport.rdma());
    }
}
