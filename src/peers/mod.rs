//! Who is where, and who has failed.

mod address;
mod table;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustc_hash::FxHashMap;

pub use address::{Address, Node};
pub use table::PeerTable;

use crate::boot::{Job, Nodes};
use crate::error::{Error, Result};
use crate::group::{Group, Peer};
use crate::platform::process;
use crate::sync::Lock;
use crate::{ensure, error};

/// The loss of a process. Whoever notices it makes one, and everything that waits on that process ends with its error.
pub struct Failure {
    pub address: Address,
    pub cause: String,
}

/// Processes of other jobs, in the order of their numbers.
#[derive(Default)]
struct Strangers {
    addresses: Vec<Address>,
    numbers: FxHashMap<(u64, u32), Peer>,
}

pub struct Peers {
    own: Address,
    nodes: Nodes,
    strangers: Lock<Strangers>,
    failed: Lock<FxHashMap<Peer, Error>>,
    has_failures: AtomicBool,
    /// Whether the job goes on when ranks die.
    pub is_fault_tolerant: bool,
}

impl Peers {
    pub fn of(job: &Job) -> Self {
        let own = Address { job: job.id(), rank: job.rank(), job_size: job.size(), node: Node(process::machine()) };
        let (nodes, (strangers, failed, has_failures)) = (job.nodes().clone(), Default::default());
        Self {
            own: own.sibling(own.rank, &nodes),
            nodes,
            strangers,
            failed,
            has_failures,
            is_fault_tolerant: job.is_fault_tolerant(),
        }
    }

    #[inline(always)]
    pub fn own(&self) -> Address {
        self.own
    }

    #[inline(always)]
    pub fn me(&self) -> Peer {
        Peer(self.own.rank)
    }

    pub fn world(&self) -> Group {
        Group::consecutive(Peer(0), self.own.job_size)
    }

    #[inline]
    pub fn is_stranger(&self, peer: Peer) -> bool {
        peer.0 >= self.own.job_size
    }

    pub fn strangers(&self) -> impl Iterator<Item = Peer> + use<> {
        (self.own.job_size..).take(self.strangers.lock().addresses.len()).map(Peer)
    }

    #[inline]
    pub fn address_of(&self, peer: Peer) -> Address {
        match peer.0.checked_sub(self.own.job_size) {
            Some(stranger) => self.strangers.lock().addresses[stranger as usize],
            None => self.own.sibling(peer.0, &self.nodes),
        }
    }

    /// Whether the peer can share memory with this process.
    #[inline(always)]
    pub fn is_local(&self, peer: Peer) -> bool {
        !self.spans_nodes() && !self.is_stranger(peer) || self.address_of(peer).node == self.own.node
    }

    /// Whether this process's own job is on several nodes.
    #[inline(always)]
    pub fn spans_nodes(&self) -> bool {
        self.nodes.are_several()
    }

    /// Whether all members of `group` are on this process's node.
    #[inline]
    pub fn holds(&self, group: &Group) -> bool {
        (!self.spans_nodes() && self.strangers().next().is_none()) || group.iter().all(|peer| self.is_local(peer))
    }

    /// The number of the process at `address`, and whether it is new.
    pub fn at(&self, address: &Address) -> Result<(Peer, bool)> {
        ensure!(address.rank < address.job_size, Other, "a peer's address is damaged: {address:?}");
        if address.job == self.own.job {
            return Ok((Peer(address.rank), false));
        }
        let Strangers { addresses, numbers } = &mut *self.strangers.lock();
        if let Some(&peer) = numbers.get(&(address.job, address.rank)) {
            return Ok((peer, false));
        }
        let met = addresses.len();
        ensure!(met < table::MOST_STRANGERS, Other, "this process has met {met} of other jobs, its limit");
        addresses.push(*address);
        Ok((*numbers.entry((address.job, address.rank)).or_insert(Peer(self.own.job_size + met as u32)), true))
    }

    /// The number of a job's rank, if this process has met it.
    pub fn find(&self, job: u64, rank: u32) -> Option<Peer> {
        if job == self.own.job { Some(Peer(rank)) } else { self.strangers.lock().numbers.get(&(job, rank)).copied() }
    }

    /// For one whose cause is not known here.
    pub fn failure_of(&self, peer: Peer) -> Failure {
        let (address, whose) = (self.address_of(peer), if self.is_stranger(peer) { " of another job" } else { "" });
        Failure { address, cause: format!("rank {}{whose} has failed", address.rank) }
    }

    /// Notes a failure for good. Returns the peer and its error, unless that was known.
    pub fn fail(&self, failure: &Failure) -> Option<(Peer, Error)> {
        let (peer, error) = (self.at(&failure.address).ok()?.0, error!(ProcFailed, "{}", failure.cause));
        self.has_failures.store(true, Relaxed);
        self.failed.lock().insert(peer, error.clone()).is_none().then_some((peer, error))
    }

    /// Fails if the peer has.
    #[inline]
    pub fn check(&self, peer: Peer) -> Result<()> {
        if self.has_failures() { self.look_up_failure(peer) } else { Ok(()) }
    }

    #[cold]
    fn look_up_failure(&self, peer: Peer) -> Result<()> {
        self.failed.lock().get(&peer).cloned().map_or(Ok(()), Err)
    }

    pub fn failed(&self) -> Vec<Peer> {
        self.failed.lock().keys().copied().collect()
    }

    #[inline]
    pub fn has_failures(&self) -> bool {
        self.has_failures.load(Relaxed)
    }
}
