//! What is known about each process that this one has dealt with.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;

use super::outbound::Outbound;
use crate::boot::Nodes;
use crate::error::Result;
use crate::group::Peer;
use crate::sync::Lock;
use crate::transport::Address;

const PAGE: usize = 1024;
const UNKNOWN: u8 = 0;
const ALLOWED: u8 = 1;
const FORBIDDEN: u8 = 2;

pub(super) struct PeerState {
    pub address: Address,
    pub outbound: Lock<Outbound>,
    single_copy: AtomicU8,
}

impl PeerState {
    fn new(address: Address) -> Box<Self> {
        Box::new(Self { address, outbound: Lock::default(), single_copy: AtomicU8::new(UNKNOWN) })
    }

    /// Remembers the first answer that `probe` gives.
    #[inline]
    pub fn allows_single_copy(&self, probe: impl FnOnce() -> Option<bool>) -> bool {
        if self.single_copy.load(Relaxed) == UNKNOWN
            && let Some(allowed) = probe()
        {
            self.single_copy.store(if allowed { ALLOWED } else { FORBIDDEN }, Relaxed);
        }
        self.single_copy.load(Relaxed) == ALLOWED
    }

    pub fn forbid_single_copy(&self) {
        self.single_copy.store(FORBIDDEN, Relaxed);
    }
}

type Row = Vec<OnceBox<PeerState>>;

fn row<T>(length: usize) -> Vec<OnceBox<T>> {
    (0..length).map(|_| OnceBox::new()).collect()
}

/// Grows without moving, so that looking a peer up takes no lock.
pub(super) struct Peers {
    own: Address,
    pub nodes: Nodes,
    job: Row,
    strangers: OnceBox<Vec<OnceBox<Row>>>,
    numbers: Lock<FxHashMap<Address, Peer>>,
}

impl Peers {
    pub fn new(own: Address, nodes: Nodes) -> Self {
        Self { own, nodes, job: row(own.job_size as usize), strangers: OnceBox::new(), numbers: Lock::default() }
    }

    #[inline(always)]
    pub fn get(&self, peer: Peer) -> &PeerState {
        match self.job.get(peer.0 as usize).and_then(OnceBox::get) {
            Some(state) => state,
            None => self.get_rare(peer),
        }
    }

    #[cold]
    fn get_rare(&self, peer: Peer) -> &PeerState {
        match self.job.get(peer.0 as usize) {
            Some(cell) => cell.get_or_init(|| PeerState::new(self.own.sibling(peer.0, &self.nodes))),
            None => self.stranger(peer).get().expect("strangers are numbered by `at`"),
        }
    }

    fn stranger(&self, peer: Peer) -> &OnceBox<PeerState> {
        let number = peer.0 as usize - self.job.len();
        let pages = self.strangers.get_or_init(|| Box::new(row(PAGE)));
        &pages[number / PAGE].get_or_init(|| Box::new(row(PAGE)))[number % PAGE]
    }

    #[inline]
    pub fn is_stranger(&self, peer: Peer) -> bool {
        peer.0 >= self.own.job_size
    }

    pub fn has_strangers(&self) -> bool {
        self.strangers.get().is_some()
    }

    /// The number of the process at `address`, and whether it is new.
    pub fn at(&self, address: &Address) -> Result<(Peer, bool)> {
        crate::ensure!(address.rank < address.job_size, Other, "a peer's address is damaged: {address:?}");
        if address.job == self.own.job {
            return Ok((Peer(address.rank), false));
        }
        let mut numbers = self.numbers.lock();
        if let Some(&peer) = numbers.get(address) {
            return Ok((peer, false));
        }
        crate::ensure!(
            numbers.len() < PAGE * PAGE,
            Other,
            "this process has met {} of other jobs, its limit",
            numbers.len()
        );
        let peer = Peer((self.job.len() + numbers.len()) as u32);
        self.stranger(peer).get_or_init(|| PeerState::new(*address));
        numbers.insert(*address, peer);
        Ok((peer, true))
    }

    pub fn known(&self) -> Vec<Peer> {
        let job = (0..).map(Peer).zip(&self.job).filter(|(_, cell)| cell.get().is_some()).map(|(peer, _)| peer);
        job.chain(self.numbers.lock().values().copied()).collect()
    }
}
