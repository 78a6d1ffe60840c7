//! This process's end of all one-sided messages: what it serves, and the answers that it expects.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::request::{Head, Request, Run};
use super::site::Site;
use crate::transport::{Handler, Line, Post};

/// Counts the weight of the requests to one target. Answers come in order, so these are also positions.
#[derive(Default)]
pub struct Ledger {
    pub issued: AtomicU64,
    pub answered: AtomicU64,
    /// Where the last request ends whose answer fills a buffer.
    pub last_fetch: AtomicU64,
    pub refused: AtomicBool,
}

pub type Runs = SmallVec<[Run; 1]>;

struct Expected {
    ledger: Arc<Ledger>,
    weight: u64,
    destination: Runs,
}

#[derive(Default)]
struct State {
    sites: FxHashMap<u64, Site>,
    expected: FxHashMap<u64, Expected>,
    tokens: u64,
}

#[derive(Default)]
pub struct Exchange {
    state: Mutex<State>,
    nudges: AtomicU64,
}

/// Keeps a site open to other nodes.
pub struct Opening {
    exchange: Arc<Exchange>,
    site: u64,
}

impl Drop for Opening {
    fn drop(&mut self) {
        self.exchange.state().sites.remove(&self.site);
    }
}

impl Exchange {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// The site's memory must outlive the result.
    pub(super) unsafe fn open(self: &Arc<Self>, name: u64, site: Site) -> Opening {
        self.state().sites.insert(name, site);
        Opening { exchange: self.clone(), site: name }
    }

    /// Books a request that is posted next, and returns its token.
    ///
    /// # Safety
    /// `destination` must stay writable until the answer has come.
    pub(super) unsafe fn expect(&self, ledger: &Arc<Ledger>, weight: u64, destination: Runs) -> u64 {
        let position = ledger.issued.fetch_add(weight, Relaxed) + weight;
        if !destination.is_empty() {
            ledger.last_fetch.store(position, Relaxed);
        }
        let state = &mut *self.state();
        state.tokens += 1;
        state.expected.insert(state.tokens, Expected { ledger: ledger.clone(), weight, destination });
        state.tokens
    }

    pub(super) fn nudges(&self) -> u64 {
        self.nudges.load(Acquire)
    }

    fn receive_answer(&self, token: u64, refused: bool, mut body: &[u8]) {
        let Some(Expected { ledger, weight, destination }) = self.state().expected.remove(&token) else { return };
        for [address, bytes] in destination {
            let Some(part) = body.split_off(..bytes) else { break };
            // SAFETY: the promise made to `expect`.
            unsafe { (address as *mut u8).copy_from_nonoverlapping(part.as_ptr(), bytes) };
        }
        ledger.refused.fetch_or(refused, Relaxed);
        ledger.answered.fetch_add(weight, Release);
    }
}

impl Handler for Exchange {
    fn handle(&self, from: Line, message: &[u8], post: &mut Post) {
        let Some((head, body)) = Head::decode(message) else { return };
        let answer_head = |refused| Head { request: Request::Answer { refused }, ..head }.encode();
        match head.request {
            Request::Answer { refused } => self.receive_answer(head.token, refused, body),
            Request::Nudge => _ = self.nudges.fetch_add(1, Release),
            request => {
                let state = self.state();
                // SAFETY: the site cannot close while the state is locked.
                let served = state.sites.get(&head.site).and_then(|site| unsafe {
                    site.serve(request, body, &mut |bytes, fill| {
                        post.send_with(from, Head::BYTES + bytes, |room| {
                            room[..Head::BYTES].write_copy_of_slice(&answer_head(false));
                            fill(&mut room[Head::BYTES..]);
                        });
                    })
                });
                if served.is_none() {
                    post.send(from, &[&answer_head(true)]);
                }
            }
        }
    }
}
