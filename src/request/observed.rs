//! A request whose data lies in a copy, which its owner must fill and empty at the right moments.

use super::{Request, State};
use crate::error::Result;
use crate::p2p::{Endpoint, Outcome, Status};
use crate::progress::until;
use crate::sync::Shared;

/// Dropped once the request no longer needs it.
pub trait Observer: Send + Sync {
    /// A persistent request is about to start.
    fn starting(&self);
    /// The request is done or inactive. This may be said more than once.
    fn completed(&self);
    /// The program has freed the request.
    fn abandoned(&self) {}
}

pub struct Observed {
    pub request: Request,
    pub observer: Box<dyn Observer>,
    pub endpoint: Shared<Endpoint>,
}

impl Observed {
    pub(super) fn start(&self) -> Result<()> {
        if self.request.state() == State::Inactive {
            self.observer.starting();
        }
        self.request.start()
    }

    #[cold]
    pub(super) fn outcome(&self) -> Outcome {
        self.observer.completed();
        self.request.outcome()
    }

    #[cold]
    pub(super) fn conclude(&self) {
        _ = self.request.conclude();
    }

    /// The program has freed the request: a task keeps the observer until the operation ends.
    pub(super) fn abandon(this: &Shared<Self>, scope: Option<u32>) {
        this.observer.abandoned();
        this.request.abandon(scope);
        let kept = this.clone();
        this.endpoint.spawn(async move {
            until(|| (!matches!(kept.request.state(), State::Pending(_))).then_some(())).await;
            kept.observer.completed();
            Ok(Status::EMPTY)
        });
    }
}
