//! This process's end of all one-sided messages: the windows that it serves, and the answers that it expects.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::header::{Header, Request, Run};
use super::target;
use crate::error::Error;
use crate::rma::control::Control;
use crate::transport::{ActiveMessages, ConnectionId, Handler};

/// Count the weight of the requests to one target. Answers come in order, so these are also positions.
#[derive(Default)]
pub struct Counters {
    pub issued: AtomicU64,
    pub answered: AtomicU64,
    /// Where the last request ends whose answer fills a buffer.
    pub last_fetch: AtomicU64,
    pub refused: AtomicBool,
    /// How many request-based operations have been started, and how many of them have been sent in full.
    pub started: AtomicU64,
    pub sent: AtomicU64,
    /// Of the lock that `MPI_Win_lock_all` leaves to the first operation: whether this epoch has asked for it, whether
    /// it has come, and the target's last answer.
    pub has_asked_for_lock: AtomicBool,
    pub has_lock: AtomicBool,
    /// Why the wait for it was given up. Its ticket stays in the queue, so that is for good.
    pub lock_failure: OnceLock<Error>,
    pub lock_answer: AtomicU8,
    pub connection: OnceLock<ConnectionId>,
}

impl Counters {
    pub fn take_refusal(&self) -> bool {
        self.refused.load(Relaxed) && self.refused.swap(false, Relaxed)
    }
}

pub type Runs = SmallVec<[Run; 1]>;

struct Expected {
    counters: Arc<Counters>,
    weight: u64,
    destination: Runs,
}

#[derive(Default)]
struct State {
    windows: FxHashMap<u64, Control>,
    expected: FxHashMap<u64, Expected>,
    tokens: u64,
}

#[derive(Default)]
pub struct Dispatcher(Mutex<State>);

/// Keeps a window open to other nodes.
pub struct Registration(Arc<Dispatcher>, u64);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.state().windows.remove(&self.1);
    }
}

impl Dispatcher {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// The memory that `control` describes must outlive the result.
    pub unsafe fn register(self: &Arc<Self>, window: u64, control: Control) -> Registration {
        self.state().windows.insert(window, control);
        Registration(self.clone(), window)
    }

    /// Books a request that is posted next, and returns its token.
    ///
    /// # Safety
    /// `destination` must stay writable until the answer has come.
    pub(super) unsafe fn expect(&self, counters: &Arc<Counters>, weight: u64, destination: Runs) -> u64 {
        let position = counters.issued.fetch_add(weight, Relaxed) + weight;
        if !destination.is_empty() {
            counters.last_fetch.store(position, Relaxed);
        }
        let state = &mut *self.state();
        state.tokens += 1;
        state.expected.insert(state.tokens, Expected { counters: counters.clone(), weight, destination });
        state.tokens
    }

    fn receive_answer(&self, token: u64, refused: bool, mut body: &[u8]) {
        let Some(Expected { counters, weight, destination }) = self.state().expected.remove(&token) else { return };
        for [address, bytes] in destination {
            let Some(part) = body.split_off(..bytes) else { break };
            // SAFETY: the promise made to `expect`.
            unsafe { (address as *mut u8).copy_from_nonoverlapping(part.as_ptr(), bytes) };
        }
        counters.refused.fetch_or(refused, Relaxed);
        counters.answered.fetch_add(weight, Release);
    }
}

impl Handler for Dispatcher {
    fn handle(&self, from: ConnectionId, message: &[u8], post: &mut ActiveMessages) {
        let Some((header, body)) = Header::decode(message) else { return };
        if let Request::Answer { refused } = header.request {
            return self.receive_answer(header.token, refused, body);
        }
        let answer = |refused| Header { request: Request::Answer { refused }, ..header }.encode();
        // SAFETY: the registration cannot end while the state is locked.
        let served = self.state().windows.get(&header.window).and_then(|control| unsafe {
            target::serve(control, header.request, body, &mut |bytes, fill| {
                post.send_with(from, Header::BYTES + bytes, |space| {
                    space[..Header::BYTES].write_copy_of_slice(&answer(false));
                    fill(&mut space[Header::BYTES..]);
                });
            })
        });
        if served.is_none() {
            post.send(from, &[&answer(true)]);
        }
    }
}
