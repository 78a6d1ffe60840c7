//! The connections and its transport, which the program's threads and the progress thread take turns at.

use super::connections::{Connections, Order};
use super::frame::{NetworkAddress, Sort};
use crate::error::Result;
use crate::platform::process;
use crate::sync::AtomicLock;
use crate::transport::{ConnectionId, Transport};

/// With this many sends waiting in the transport, a connection's next frame goes on filling.
const UNSENT_LIMIT: usize = 4;

/// Gives the network address that a rank of this job has last published.
pub type Directory = Box<dyn Fn(u32) -> Result<Vec<u8>> + Send>;

pub struct Worker {
    pub connections: Connections,
    pub transport: Box<dyn Transport>,
    /// Counts the program's calls, by which the progress thread sees whether it is needed.
    pub visits: u64,
    pub polls: u64,
    /// How many threads are sending several packets, and will flush them.
    pub corks: u32,
    /// The progress thread looks in so rarely that it has to be told of a frame that is left unsent.
    pub is_dozing: bool,
    /// It has been told, and should look in often again.
    pub is_wanted: bool,
    /// The progress thread sleeps on the transport's descriptor, and has to be told of the program's next call.
    pub is_kept: bool,
}

/// Asks the launcher about each connection that is sought. It answers at once, since those ranks have published before.
pub fn look_up_sought(worker: &AtomicLock<Worker>, directory: &Directory) {
    let sought = worker.lock().connections.sought.clone();
    for id in sought {
        let other = |connections: &Connections| Some(connections.all.get(id.0 as usize)?.other.as_ref()?.0);
        let Some(address) = other(&worker.lock().connections) else { continue };
        let theirs = directory(address.rank).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        let mut worker = worker.lock();
        // The connections may have been taken away meanwhile.
        if other(&worker.connections) == Some(address) {
            worker.connections.on_lookup(id, address, theirs);
            worker.dispatch();
        }
    }
}

impl Worker {
    pub fn is_congested(&self, id: ConnectionId) -> bool {
        self.transport.unsent(id) >= UNSENT_LIMIT
    }

    /// Hands the connections' orders to the transport.
    pub fn dispatch(&mut self) {
        while let Some((id, order)) = self.connections.orders.pop_front() {
            match order {
                Order::Connect(address) => self.transport.connect(id, &address),
                Order::Send(frame) => {
                    if let Some(frame) = self.transport.send(id, frame) {
                        self.connections.keep_buffer(frame);
                    }
                }
                Order::SendInPlace { piece, from, bytes } => {
                    // SAFETY: the other side holds the key, and asks only for memory that it was offered.
                    let left = unsafe { self.transport.send_in_place(id, piece, from as *const u8, bytes) };
                    self.connections.on_piece_left(id, piece, left);
                }
                // SAFETY: whoever began the get vouches for its target.
                Order::Expect { piece, to, bytes } => unsafe { self.transport.expect(id, piece, to as *mut u8, bytes) },
                Order::SendKey { number, name } => {
                    let key = self.connections.keys.key_of(name, self.transport.rdma());
                    self.connections.append(id, Sort::Key, &[number], key.len(), |to| _ = to.write_copy_of_slice(&key));
                    self.connections.seal(id);
                }
                Order::ImportKey { number, key } => {
                    self.connections.keys.import(id, number, &key, self.transport.rdma())
                }
                Order::Close { flush } => self.transport.close(id, flush),
            }
        }
    }

    /// For a frame that could not be injected.
    #[cold]
    pub fn send_copy(&mut self, id: ConnectionId, frame: &[u8]) {
        let mut copy = self.connections.take_buffer();
        copy.extend_from_slice(frame);
        self.connections.orders.push_back((id, Order::Send(copy)));
        self.dispatch();
    }

    /// Sends the frames that were begun.
    #[inline(always)]
    pub fn flush(&mut self) {
        if !self.connections.is_flushed() {
            self.seal_all();
        }
    }

    #[inline(never)]
    fn seal_all(&mut self) {
        let mut unsealed = std::mem::take(&mut self.connections.unsealed);
        unsealed.retain(|&id| {
            let has_to_wait = self.is_congested(id);
            if !has_to_wait {
                self.connections.seal(id);
            }
            has_to_wait
        });
        self.connections.unsealed = unsealed;
        self.dispatch();
    }

    /// Begins to close every connection. Returns whether all were closed already.
    pub fn leave_all(&mut self) -> bool {
        let (live, next) = (self.connections.live(), self.connections.network_address.generation + 1);
        live.iter().for_each(|&id| self.connections.leave(id, next));
        self.flush();
        live.is_empty()
    }

    /// For the next transport. What still reaches this one is dropped, since it has another key.
    pub fn take_connections(&mut self) -> Connections {
        let nobody = NetworkAddress { key: process::random(), ..Default::default() };
        let nobody = Connections::new(self.connections.address, nobody);
        let mut connections = std::mem::replace(&mut self.connections, nobody);
        (connections.node, connections.get_targets, connections.spare, connections.handler) = Default::default();
        (connections.get_sources, connections.receipts_owed) = Default::default();
        connections.network_address.generation += 1;
        connections.network_address.transport = Vec::new();
        connections
    }

    /// Returns whether the transport did anything.
    pub fn turn(&mut self) -> bool {
        self.flush();
        let moved = self.transport.progress(&mut self.connections);
        if moved {
            self.flush();
        }
        moved
    }
}
