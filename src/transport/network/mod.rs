//! Moves packets between nodes, in order and with flow control, over a transport that promises neither.
//!
//! Its locks are always atomic, since its progress thread runs at every thread level. It ends with its engine,
//! except under a launcher that hands out a process's network address only once.

mod arrivals;
mod connection;
mod connections;
mod direct;
mod ends;
pub(super) mod frame;
mod gets;
mod handshake;
mod keys;
mod progress_thread;
mod rdma;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use connection::Traffic;
use connections::Connections;
pub use connections::{ActiveMessages, Handler};
pub use ends::{Cork, NetworkReceiver, NetworkSender};
pub use frame::LARGEST_ACTIVE_MESSAGE;
use frame::{NetworkAddress, Question};
pub use gets::Get;
pub use keys::KeyState;
use progress_thread::ProgressThread;
pub use rdma::{OpenMemory, RemoteKey};
use worker::{Directory, Worker};

use super::{Abilities, ConnectionId, ControlBlock, Transport, list};
use crate::boot::Job;
use crate::error::{Error, Result};
use crate::peers::{Address, Failure};
use crate::platform::process;
use crate::platform::standard_streams::GuardedAccepts;
use crate::progress::Idleness;
use crate::sync::{AtomicLock, Guard};
use crate::{ensure, error};

/// How long a transport is given to send its last frames, and an exiting process waits for the others to close.
const FAREWELL: Duration = Duration::from_secs(2);

/// What the next network of this process goes on with.
pub struct Dormant(Connections);

/// Fields drop in order, so the launcher's connection outlasts the transport.
pub struct Network {
    pub abilities: Abilities,
    worker: Arc<AtomicLock<Worker>>,
    thread: Option<ProgressThread>,
    /// Held from a question to the launcher to its answer.
    directory: Arc<Mutex<Directory>>,
    is_fault_tolerant: bool,
    pid: u32,
    accepts: Option<GuardedAccepts>,
}

impl Network {
    /// Starts a transport and the progress thread. If the job spans nodes, tells the launcher how to reach this process.
    pub(super) fn start(address: Address, job: &Arc<Job>, dormant: &mut Option<Dormant>) -> Result<Arc<Self>> {
        crate::platform::standard_streams::avoid_from_now_on();
        let launcher = job.clone();
        let mut network = Self::new(
            address,
            list::start(address.rank, job.is_fault_tolerant())?,
            Box::new(move |rank| launcher.look_up(rank)),
        );
        network.accepts = Some(GuardedAccepts::new(&["libucs", "libfabric"]));
        let thread = ProgressThread::start(network.worker.clone(), network.directory.clone(), job.clone());
        network.thread = Some(thread.map_err(|cause| Error::from_os("start the network's thread", &cause))?);
        network.is_fault_tolerant = job.is_fault_tolerant();
        let mut worker = network.visit();
        if let Some(Dormant(mut connections)) = dormant.take() {
            connections.network_address.transport = worker.transport.address();
            worker.connections = connections;
        }
        worker.connections.ranks_move = job.nodes().are_several() && job.can_publish_again();
        drop(worker);
        if job.nodes().are_several() {
            job.publish(&network.own_address())?;
        }
        Ok(Arc::new(network))
    }

    /// With no progress thread, it moves only when polled, and the loss of a rank does not end the job.
    pub(super) fn new(address: Address, transport: Box<dyn Transport>, directory: Directory) -> Self {
        let own = NetworkAddress {
            key: process::random(),
            host: process::host_name(),
            network: transport.name(),
            generation: 0,
            transport: transport.address(),
        };
        let abilities = transport.abilities();
        let worker = Worker {
            connections: Connections::new(address, own),
            transport,
            visits: 0,
            polls: 0,
            corks: 0,
            is_dozing: false,
            is_wanted: false,
            is_kept: false,
        };
        Self {
            abilities,
            worker: Arc::new(AtomicLock::new(worker)),
            thread: None,
            directory: Arc::new(directory.into()),
            is_fault_tolerant: false,
            pid: std::process::id(),
            accepts: None,
        }
    }

    #[inline(always)]
    fn lock(&self) -> Guard<'_, Worker, true> {
        self.worker.lock()
    }

    fn look_up_sought(&self) {
        self.visit().flush();
        worker::look_up_sought(&self.worker, &self.directory.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// Closes every connection, while both transports still run. The others need not be inside MPI.
    fn close_all(&self, patience: Duration) -> Guard<'_, Worker, true> {
        let (began, mut last_open) = (Instant::now(), Instant::now());
        loop {
            let mut worker = self.visit();
            let moved = worker.turn();
            let has_left = worker.leave_all();
            if !has_left {
                last_open = Instant::now();
            }
            let is_over = has_left && (worker.transport.is_idle() || last_open.elapsed() > FAREWELL);
            if is_over || began.elapsed() > patience {
                return worker;
            }
            drop(worker);
            if !moved {
                std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_micros(50), Duration::from_millis(10)));
            }
        }
    }

    /// Closes the connections and withdraws this process's address, so that the network can be dropped.
    /// `None` if it has to stay, since the launcher could not hand out another.
    pub(super) fn release(&self, job: &Job) -> Option<Dormant> {
        let is_published = job.nodes().are_several();
        if self.thread.is_none() || !job.is_this_process() || (is_published && !job.can_publish_again()) {
            return None;
        }
        self.look_up_sought();
        let connections = self.close_all(Duration::MAX).take_connections();
        if is_published {
            _ = job.publish(&frame::encode(&connections.network_address));
        }
        Some(Dormant(connections))
    }

    /// For every call that may leave the transport with work.
    #[inline(always)]
    fn visit(&self) -> Guard<'_, Worker, true> {
        self.note_visit(self.lock())
    }

    #[inline(always)]
    fn note_visit<'a>(&self, mut worker: Guard<'a, Worker, true>) -> Guard<'a, Worker, true> {
        worker.visits += 1;
        if worker.is_kept {
            self.summon(&mut worker);
        }
        worker
    }

    #[cold]
    fn summon(&self, worker: &mut Worker) {
        worker.is_kept = false;
        self.thread.as_ref().inspect(|thread| thread.summon());
    }

    /// Leaves the frames that were begun, and the addresses that are sought, to the program's next turn, or else to the progress thread.
    fn dispatch(&self, worker: &mut Worker) {
        worker.dispatch();
        if worker.is_dozing && worker.connections.unsealed.len() | worker.connections.sought.len() != 0 {
            (worker.is_dozing, worker.is_wanted) = (false, true);
            self.summon(worker);
        }
    }

    /// Names the control blocks of this process and then of the node's other ranks, or none when its engine has stopped.
    pub fn attend(&self, node: Vec<ControlBlock>) {
        let mut worker = self.lock();
        let connections = &mut worker.connections;
        (connections.get_targets, connections.get_sources, connections.spare) = Default::default();
        connections.node = node;
        connections.give_receipts();
        worker.flush();
    }

    /// What another process needs to reach this one.
    pub fn own_address(&self) -> Vec<u8> {
        frame::encode(&self.lock().connections.network_address)
    }

    /// Takes note of what [`Network::own_address`] gave in another process.
    pub fn introduce(&self, address: &Address, bytes: &[u8]) -> Result<ConnectionId> {
        let theirs: NetworkAddress =
            postcard::from_bytes(bytes).map_err(|_| error!(Other, "a peer's network address is damaged"))?;
        let mut worker = self.visit();
        let (own, NetworkAddress { network, host, .. }) = (&worker.connections.network_address.network, &theirs);
        ensure!(
            own == network,
            Other,
            "this rank uses {own}, but rank {} on {host} uses {network}; install the same on both, or set TERCET_NETWORK and FI_PROVIDER",
            address.rank
        );
        let id = worker.connections.introduce(*address, theirs);
        worker.dispatch();
        Ok(id)
    }

    fn known(&self, address: &Address) -> Option<ConnectionId> {
        self.lock().connections.by_address.get(address).copied()
    }

    /// Asks the launcher about a rank of this job that was not met before, and may wait for it to start.
    pub fn connection_to(&self, address: &Address) -> Result<ConnectionId> {
        if let Some(id) = self.known(address) {
            return Ok(id);
        }
        let is_sibling = address.job == self.lock().connections.address.job;
        ensure!(is_sibling, Other, "rank {} of another job is on another node, at an unknown address", address.rank);
        let look_up = self.directory.lock().unwrap_or_else(PoisonError::into_inner);
        self.introduce(address, &look_up(address.rank)?)
    }

    /// One turn. Names each connection whose receiver needs a refill, and returns whether anything has happened
    /// since the last one, or `None` if another thread is at it. With that come the new failures, but for those that
    /// the progress thread takes to the launcher.
    pub fn poll(&self, mut has_packets: impl FnMut(ConnectionId, &Address)) -> Option<(bool, Vec<Failure>)> {
        let mut worker = self.note_visit(self.worker.try_lock()?);
        worker.polls += 1;
        worker.turn();
        let connections = &mut worker.connections;
        for id in connections.news.drain(..) {
            connections.all[id.0 as usize].other.as_ref().inspect(|(address, _)| has_packets(id, address));
        }
        let is_final = |failure: &mut Failure| {
            self.thread.is_none() || (failure.address.job != connections.address.job && !self.is_fault_tolerant)
        };
        let mut failures = std::mem::take(&mut connections.confirmed);
        failures.extend(connections.failures.extract_if(.., is_final));
        Some((std::mem::take(&mut connections.is_stirred), failures))
    }

    /// Reads nothing more from a process that others have found dead. The next poll returns the failure.
    pub fn fail(&self, failure: Failure) {
        let mut worker = self.visit();
        worker.turn();
        worker.connections.confirm(failure);
        worker.dispatch();
    }

    /// Call before sleeping.
    pub fn hand_over(&self) {
        self.thread.as_ref().inspect(|thread| thread.hand_over());
    }

    pub fn serve(&self, handler: Option<Arc<dyn Handler>>) {
        self.lock().connections.handler = handler;
    }

    /// What `write` posts leaves at the next turn or flush, or else within a millisecond.
    pub fn post<T>(&self, write: impl FnOnce(&mut ActiveMessages) -> T) -> T {
        let mut worker = self.visit();
        let result = write(&mut ActiveMessages(&mut worker.connections));
        self.dispatch(&mut worker);
        result
    }

    pub fn flush(&self) {
        self.visit().flush();
    }

    /// Asks who was sent anything to confirm its arrival. The `last` time, tells all that this process may exit.
    pub fn ask_for_receipts(&self, last: bool) {
        self.look_up_sought();
        let mut worker = self.visit();
        let connections = &mut worker.connections;
        for id in connections.live() {
            if std::mem::take(&mut connections.at(id).wants_receipt) || (last && !connections.at(id).had_last_word) {
                connections.ask_for_receipt(id, last);
            }
        }
        worker.flush();
    }

    pub fn has_receipts(&self) -> bool {
        self.lock().connections.all.iter().all(|state| state.receipts_due == 0)
    }

    /// Whether the process is known to have exited, or to be out of reach.
    pub fn is_gone(&self, address: &Address) -> bool {
        self.known(address).is_some_and(|id| {
            if !self.lock().connections.at(id).has_address() {
                self.visit().connections.seek(id);
            }
            self.lock().connections.at(id).has_ended()
        })
    }

    /// Whether the process is known to have stopped its engine.
    pub fn is_resting(&self, address: &Address) -> bool {
        let is_resting = |state: &mut connection::Connection| state.is_resting || !state.has_address();
        self.known(address).is_some_and(|id| is_resting(self.lock().connections.at(id)))
    }

    /// That of the least idle rank on the nodes of `asked`, and of other jobs' processes that are in touch with this one,
    /// once all have answered. Asks again then.
    pub fn idleness(&self, asked: Vec<ConnectionId>) -> Option<Idleness> {
        let mut worker = self.visit();
        let connections = &mut worker.connections;
        let mut all = connections.live();
        let job = connections.address.job;
        all.retain(|&id| connections.at(id).other.as_ref().is_some_and(|(other, _)| other.job != job));
        for id in asked {
            // A rank between two sessions does nothing for the others, but may come back.
            match connections.at(id).has_address() {
                true => all.extend((!connections.at(id).has_ended()).then_some(id)),
                false => connections.seek(id),
            }
        }
        if all.iter().any(|&id| connections.at(id).is_asked && connections.at(id).sleeps.is_none()) {
            return None;
        }
        let answers = all.iter().map(|&id| connections.at(id).sleeps.take().unwrap_or(Idleness::Busy));
        let least = answers.min().unwrap_or(Idleness::Stuck);
        for id in all {
            connections.at(id).is_asked = true;
            connections.ask(id, Question::Asleep);
        }
        worker.flush();
        Some(least)
    }

    /// Packets sent less packets read, wrapping: over all processes, the sum is what is on its way.
    /// `None` while this one awaits an answer that the network gives by itself. What the dead have sent or read is in
    /// nobody's sum, so they are left out.
    pub fn balance(&self, is_dead: impl Fn(&Address) -> bool) -> Option<u64> {
        let connections = &self.lock().connections;
        let is_idle = |state: &connection::Connection| state.has_ended() || state.receipts_due + state.accesses == 0;
        let has_gets = connections.get_targets.len() + connections.get_sources.len() > 0;
        let is_settled = !has_gets && connections.all.iter().all(is_idle);
        let living = connections.all.iter().filter(|state| !state.other.as_ref().is_some_and(|it| is_dead(&it.0)));
        let balances = living.map(|state| state.packets.wrapping_sub(state.packets_read));
        is_settled.then(|| balances.fold(0, u64::wrapping_add))
    }

    #[cfg(test)]
    pub fn traffic(&self) -> Traffic {
        let connections = &self.lock().connections;
        let mut sum = Traffic::default();
        for state in connections.all.iter().filter(|state| state.phase != connection::Phase::Unopened) {
            let is_remote = state.other.as_ref().is_some_and(|(other, _)| other.node != connections.address.node);
            sum.packets += state.packets;
            sum.bytes += state.payload_bytes;
            sum.connections += 1;
            if is_remote {
                sum.remote_packets += state.packets;
                sum.remote_bytes += state.payload_bytes;
                sum.remote_connections += 1;
            }
        }
        sum
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if self.pid != std::process::id() {
            // A forked child has no progress thread, and the connections are its parent's.
            return std::mem::forget((thread, self.worker.clone()));
        }
        thread.dismiss();
        drop(self.close_all(FAREWELL));
    }
}
