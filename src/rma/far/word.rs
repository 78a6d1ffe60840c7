//! One atomic word that processes on other nodes share, such as a file pointer.

use std::sync::atomic::AtomicU64;

use super::correspondent::Correspondent;
use super::exchange::Opening;
use super::request::Request;
use super::site::Site;
use crate::ensure;
use crate::error::Result;
use crate::group::Peer;
use crate::p2p::ContextId;
use crate::rma::Host;
use crate::sync::Shared;

/// The owner's side.
pub struct ServedWord {
    _opening: Opening,
}

impl ServedWord {
    /// # Safety
    /// `word` must outlive the result.
    pub unsafe fn new(host: &Host, name: ContextId, word: &AtomicU64) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(Self { _opening: unsafe { host.exchange()?.open(name.0, Site::Word(word.as_ptr() as usize)) } })
    }
}

pub struct FarWord {
    owner: Correspondent,
    host: Shared<Host>,
}

impl FarWord {
    pub fn new(host: &Shared<Host>, name: ContextId, owner: Peer) -> Self {
        Self { owner: Correspondent::new(owner, name.0), host: host.clone() }
    }

    pub fn fetch_add(&self, amount: u64) -> Result<u64> {
        self.ask(Request::Add(amount))
    }

    pub fn swap(&self, value: u64) -> Result<u64> {
        self.ask(Request::Swap(value))
    }

    fn ask(&self, request: Request) -> Result<u64> {
        let mut before = [0; 8];
        ensure!(self.owner.ask(&self.host, request, &mut before)?, Other, "rank 0 has already closed its side");
        Ok(u64::from_le_bytes(before))
    }
}
