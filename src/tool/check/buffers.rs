//! Requests that hold on to their buffers until the program has learnt that they are complete.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::buffering::{self, Wait};
use super::claims::{self, Claim, Purpose, Use};
use super::findings::{self, Site};
use super::leaks;
use super::messages::Withdrawal;
use crate::datatype::{Buffer, Scratch};
use crate::p2p::Endpoint;
use crate::platform::sanitizer;
use crate::request::{Observed, Observer, Request, State};
use crate::sync::{ProcessLock, Shared};

/// The longest receive that goes through a copy only to show whether the program writes to its buffer.
const LONGEST_COPY: usize = 256 << 10;

/// Freed receives, whose data must be in place by the end of the call in which it comes.
static FREED: ProcessLock<Vec<Guard>> = ProcessLock::new(Vec::new());
static HAS_FREED: AtomicBool = AtomicBool::new(false);
/// The copies of receives that were never completed, which a message may yet fill.
static ORPHANS: ProcessLock<Vec<Scratch>> = ProcessLock::new(Vec::new());

/// A claim that either of two calls may end.
#[derive(Clone, Default)]
pub struct SharedClaim(Arc<ProcessLock<Option<Claim>>>);

impl SharedClaim {
    pub fn new(claim: Claim) -> Self {
        Self(Arc::new(ProcessLock::new(Some(claim))))
    }

    pub fn with(&self, visit: impl FnOnce(&mut Claim)) {
        self.0.lock().as_mut().map(visit);
    }

    pub fn is_complete(&self) -> bool {
        self.0.lock().is_none()
    }

    pub fn complete(&self) {
        self.complete_with(usize::MAX);
    }

    pub fn complete_with(&self, bytes: usize) {
        self.0.lock().take().into_iter().for_each(|claim| claim.complete(bytes));
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Operation {
    Receive,
    Collective,
    #[default]
    Other,
}

/// What is to be done when a request is complete.
#[derive(Default)]
pub struct Duties {
    pub operation: Operation,
    pub claim: SharedClaim,
    pub wait: Option<Wait>,
    pub if_cancelled: Option<Withdrawal>,
    pub copy: Option<Delivery>,
}

/// Where a receive's data waits, and its buffer.
pub struct Delivery(Option<Scratch>, Buffer);

impl Drop for Delivery {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|copy| ORPHANS.lock().push(copy));
    }
}

#[derive(Clone)]
struct Guard {
    request: Request,
    duties: Arc<ProcessLock<Option<Duties>>>,
}

impl Observer for Guard {
    fn starting(&self) {}

    fn completed(&self) {
        let Some(Duties { operation, claim, wait, if_cancelled, copy }) = self.duties.lock().take() else { return };
        let status = self.request.outcome().status;
        wait.into_iter().for_each(buffering::waited);
        if status.cancelled {
            if_cancelled.into_iter().for_each(Withdrawal::send);
        }
        if let Some((Some(copy), buffer)) = copy.map(|mut it| (it.0.take(), it.1.clone())).filter(|_| !status.cancelled)
        {
            // SAFETY: the receive is done, and has filled so much.
            let arrived = unsafe { copy.buffer() }.elements(0, status.bytes.min(copy.bytes()));
            claims::mark_filled(&arrived, arrived.bytes());
            claim.with(Claim::before_delivery);
            buffer.copy_from(&arrived);
        }
        claim.complete_with(if operation == Operation::Receive { status.bytes } else { usize::MAX });
    }

    /// The program may learn of the end by other means, so its buffers are its own again.
    fn abandoned(&self) {
        let is_cancelled = self.request.state() == State::Complete && self.request.outcome().status.cancelled;
        let has_copy = self.duties.lock().as_mut().is_some_and(|duties| {
            duties.wait = None;
            match (duties.operation, duties.claim.0.lock().take()) {
                (Operation::Collective, Some(Claim { site, .. })) => {
                    findings::note(format!("{} frees the active request of {site}", Site::here()), String::new);
                }
                (Operation::Receive, Some(claim)) if claim.is_sound() && !is_cancelled => {
                    leaks::note_abandoned(claim.site)
                }
                _ => {}
            }
            duties.copy.is_some()
        });
        if self.request.state() == State::Complete {
            self.completed();
        } else if has_copy {
            FREED.lock().push(self.clone());
            HAS_FREED.store(true, Relaxed);
        }
    }
}

pub fn guard(endpoint: &Shared<Endpoint>, request: Request, duties: Duties) -> Request {
    let observer = Box::new(Guard { request: request.clone(), duties: Arc::new(ProcessLock::new(Some(duties))) });
    Request::Observed(Shared::new(Observed { request, observer, endpoint: endpoint.clone() }))
}

/// Has `start` receive into a copy, so that nothing may touch the program's buffer until the request is complete.
pub fn start_receive(buffer: &Buffer, start: impl FnOnce(&Buffer) -> Request) -> (Request, Duties) {
    let mut claim = Claim::new([Use::receiving(buffer)]);
    let is_worth_it = claim.is_sound() && (buffer.bytes() <= LONGEST_COPY || sanitizer::present().is_some());
    let copy = is_worth_it.then(|| Scratch::of_bytes(buffer.bytes()).ok()).flatten();
    // SAFETY: the delivery keeps the copy for as long as the receive may fill it.
    let request = start(copy.as_ref().map_or(buffer, |copy| unsafe { copy.buffer() }));
    let copy = copy.map(|copy| Delivery(Some(copy), buffer.clone()));
    if copy.is_some() {
        claim.seal(Purpose::Write)
    } else {
        claim.watch()
    }
    (request, Duties { operation: Operation::Receive, claim: SharedClaim::new(claim), copy, ..Duties::default() })
}

pub fn call_ended() {
    if HAS_FREED.load(Relaxed) {
        let mut freed = FREED.lock();
        freed.extract_if(.., |guard| guard.request.state() == State::Complete).for_each(|guard| guard.completed());
        HAS_FREED.store(!freed.is_empty(), Relaxed);
    }
}

pub fn stop() {
    call_ended();
    *FREED.lock() = Vec::new();
}

pub fn release() {
    *ORPHANS.lock() = Vec::new();
}
