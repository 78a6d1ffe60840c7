//! The kinds of request. Persistent and observed ones wrap another.

use super::generalized::Generalized;
use super::partitions::Partitions;
use crate::error::{Error, Result};
use crate::group::Peer;
use crate::p2p::{Endpoint, Outcome, Status, Task, Transfer};
use crate::progress::{Completion, until};
use crate::sync::{Lock, Shared};
use crate::{ensure, error};

#[derive(Clone)]
pub enum Request {
    Transfer(Transfer),
    /// A receive and a send.
    Exchange(Shared<[Transfer; 2]>),
    Task(Task),
    Persistent(Shared<Persistent>),
    Generalized(Shared<Generalized>),
    Observed(Shared<Observed>),
}

/// Makes a new request each time it is started.
pub struct Persistent {
    start: Box<dyn Fn() -> Result<Request> + Send + Sync>,
    active: Lock<Option<Request>>,
    partitions: Option<Shared<Partitions>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Persistent, and not started.
    Inactive,
    /// With the one process that can end it, if that is known.
    Pending(Option<Peer>),
    Complete,
}

impl Request {
    pub fn completed(status: Status) -> Self {
        Self::Transfer(Transfer::completed(status))
    }

    /// One that has no status to report.
    #[inline(always)]
    pub fn ended(outcome: Result<()>) -> Self {
        Self::Transfer(outcome.map_or_else(Transfer::failed, |()| Transfer::SENT))
    }

    pub fn task(task: Task) -> Self {
        Self::Task(task)
    }

    pub fn persistent(start: impl Fn() -> Result<Request> + Send + Sync + 'static) -> Self {
        Self::restartable(Box::new(start), None)
    }

    pub(super) fn restartable(
        start: Box<dyn Fn() -> Result<Request> + Send + Sync>, partitions: Option<Shared<Partitions>>,
    ) -> Self {
        Self::Persistent(Shared::new(Persistent { start, active: Lock::default(), partitions }))
    }

    #[inline]
    pub fn is_persistent(&self) -> bool {
        match self {
            Self::Observed(observed) => matches!(observed.request, Self::Persistent(_)),
            _ => matches!(self, Self::Persistent(_)),
        }
    }

    /// Runs no callback, so it may be asked under a lock.
    #[inline(always)]
    pub fn state(&self) -> State {
        match self {
            Self::Transfer(transfer) if transfer.is_complete() => State::Complete,
            Self::Transfer(transfer) => State::Pending(transfer.awaited()),
            Self::Task(task) if task.is_complete() => State::Complete,
            Self::Task(_) => State::Pending(None),
            _ => self.rarer_state(),
        }
    }

    /// True for a send or receive that is not done, false if it is inactive, and `None` for all else.
    #[inline(always)]
    pub fn is_transferring(&self) -> Option<bool> {
        match self {
            Self::Transfer(transfer) if !transfer.is_complete() => Some(true),
            Self::Persistent(persistent) => match &*persistent.active.lock() {
                Some(Self::Transfer(transfer)) if !transfer.is_complete() => Some(true),
                Some(_) => None,
                None => Some(false),
            },
            _ => None,
        }
    }

    fn rarer_state(&self) -> State {
        match self {
            Self::Persistent(persistent) => persistent.active.lock().as_ref().map_or(State::Inactive, Self::state),
            Self::Observed(observed) => observed.request.state(),
            Self::Exchange(both) if both.iter().all(Transfer::is_complete) => State::Complete,
            Self::Generalized(generalized) if generalized.is_complete() => State::Complete,
            _ => State::Pending(None),
        }
    }

    /// If it has no callbacks and has gone well, tells `report` how and makes a persistent request inactive.
    #[inline(always)]
    pub fn take_success(&self, report: Option<impl FnOnce(Status)>) -> bool {
        let Self::Persistent(persistent) = self else { return self.report_success(report) };
        persistent.active.lock().take_if(|active| active.report_success(report)).is_some()
    }

    #[inline(always)]
    fn report_success(&self, report: Option<impl FnOnce(Status)>) -> bool {
        let completion = match self {
            Self::Transfer(transfer) => transfer.completion(),
            Self::Task(task) => Some(&**task.completion()),
            _ => return false,
        };
        let has_succeeded = completion.is_none_or(Completion::has_succeeded);
        if let Some(report) = report.filter(|_| has_succeeded) {
            report(completion.map_or(Status::EMPTY, |completion| completion.result().status));
        }
        has_succeeded
    }

    /// What ends when it does, if it is active and has no callbacks.
    #[inline]
    pub fn ending(&self) -> Option<Transfer> {
        match self {
            Self::Transfer(transfer) => Some(transfer.clone()),
            Self::Task(task) => Some(task.into()),
            Self::Persistent(persistent) => persistent.active.lock().as_ref()?.ending(),
            Self::Exchange(_) | Self::Generalized(_) | Self::Observed(_) => None,
        }
    }

    /// See [`Endpoint::interruption`].
    pub fn interruption(&self, endpoint: &Endpoint) -> Option<Error> {
        match self {
            Self::Transfer(transfer) => endpoint.interruption(transfer),
            Self::Persistent(persistent) => { persistent.active.lock().clone() }?.interruption(endpoint),
            Self::Observed(observed) => observed.request.interruption(endpoint),
            Self::Exchange(_) | Self::Task(_) | Self::Generalized(_) => None,
        }
    }

    /// How a request that is done or inactive ended. It stays as it is.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Transfer(transfer) => transfer.outcome(),
            Self::Exchange(both) => both[0].outcome().zip(both[1].outcome()).map(|(got, sent)| got.or_failure_of(sent)),
            Self::Task(task) => task.outcome(),
            Self::Persistent(persistent) => persistent.active.lock().as_ref().map(Self::outcome),
            Self::Generalized(generalized) => Some(generalized.query()),
            Self::Observed(observed) => Some(observed.outcome()),
        }
        .unwrap_or_default()
    }

    /// The same, after which a persistent request is inactive and any other is spent.
    #[inline]
    pub fn conclude(&self) -> Outcome {
        let mut outcome = self.outcome();
        match self {
            Self::Transfer(_) | Self::Exchange(_) | Self::Task(_) => {}
            Self::Persistent(persistent) => *persistent.active.lock() = None,
            Self::Observed(observed) => observed.conclude(),
            Self::Generalized(generalized) => outcome.error = generalized.release().err().or(outcome.error),
        }
        outcome
    }

    pub fn start(&self) -> Result<()> {
        if let Self::Observed(observed) = self {
            return observed.start();
        }
        let Self::Persistent(persistent) = self else { return Err(error!(Request, "the request is not persistent")) };
        ensure!(persistent.active.lock().is_none(), Request, "the request is already active");
        let started = (persistent.start)()?;
        *persistent.active.lock() = Some(started);
        Ok(())
    }

    pub fn cancel(&self, endpoint: &Endpoint) -> Result<()> {
        match self {
            Self::Transfer(transfer) => transfer.cancel(endpoint),
            Self::Exchange(_) | Self::Task(_) => {
                return Err(error!(Request, "only plain sends and receives can be cancelled"));
            }
            Self::Generalized(generalized) => return generalized.cancel(),
            Self::Observed(observed) => return observed.request.cancel(endpoint),
            Self::Persistent(persistent) => {
                let active = persistent.active.lock().clone();
                return active.ok_or_else(|| error!(Request, "the persistent request is not active"))?.cancel(endpoint);
            }
        }
        Ok(())
    }

    /// The program has freed it. A send is still delivered before session `scope` ends.
    pub fn abandon(&self, scope: Option<u32>) {
        match self {
            Self::Transfer(transfer) => transfer.entrust(scope),
            Self::Exchange(both) => both[1].entrust(scope),
            Self::Persistent(persistent) => persistent.active.lock().iter().for_each(|active| active.abandon(scope)),
            Self::Observed(observed) => Observed::abandon(observed, scope),
            Self::Task(_) | Self::Generalized(_) => {}
        }
    }

    pub fn partitions(&self) -> Result<&Partitions> {
        match self {
            Self::Persistent(persistent) => persistent.partitions.as_deref(),
            _ => None,
        }
        .ok_or_else(|| error!(Request, "the request is not partitioned"))
    }
}

/// Dropped once the request no longer needs it.
pub trait Observer: Send + Sync {
    /// A persistent request is about to start.
    fn starting(&self);
    /// The request is done or inactive. This may be said more than once.
    fn completed(&self);
    /// The program has freed the request.
    fn abandoned(&self) {}
}

/// A request whose data lies in a copy, which its owner must fill and empty at the right moments.
pub struct Observed {
    pub request: Request,
    pub observer: Box<dyn Observer>,
    pub endpoint: Shared<Endpoint>,
}

impl Observed {
    fn start(&self) -> Result<()> {
        if self.request.state() == State::Inactive {
            self.observer.starting();
        }
        self.request.start()
    }

    #[cold]
    fn outcome(&self) -> Outcome {
        // An inner observer may have yet to deliver the data.
        let outcome = self.request.outcome();
        self.observer.completed();
        outcome
    }

    #[cold]
    fn conclude(&self) {
        _ = self.request.conclude();
    }

    /// The program has freed the request: a task keeps the observer until the operation ends.
    fn abandon(this: &Shared<Self>, scope: Option<u32>) {
        this.observer.abandoned();
        this.request.abandon(scope);
        let kept = this.clone();
        this.endpoint.spawn(async move {
            until(|| (!matches!(kept.request.state(), State::Pending(_))).then_some(())).await;
            kept.outcome();
            Ok(Status::EMPTY)
        });
    }
}
