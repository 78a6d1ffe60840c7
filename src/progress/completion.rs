//! How an operation ended.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::error::{Error, Result};
use crate::group::Rank;
use crate::sync::Lock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    Rank(Rank),
    #[default]
    Any,
    Null,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub source: Source,
    pub tag: Option<i32>,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Self = Self::of_bytes(0);
    pub const CANCELLED: Self = Self { cancelled: true, ..Self::EMPTY };
    /// Of a receive from MPI_PROC_NULL.
    pub const FROM_NOBODY: Self = Self { source: Source::Null, ..Self::EMPTY };

    pub const fn of_bytes(bytes: usize) -> Self {
        Self { source: Source::Any, tag: None, bytes, cancelled: false }
    }
}

/// A receive that failed still has a source and a tag to report.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
}

impl Outcome {
    pub fn or_failure_of(self, other: Self) -> Self {
        Self { error: self.error.or(other.error), ..self }
    }

    #[inline(always)]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Status> for Outcome {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self { status, error: None }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { status: Status::EMPTY, error: Some(error) }
    }
}

impl From<Result<Status>> for Outcome {
    fn from(result: Result<Status>) -> Self {
        result.map_or_else(Self::from, Self::from)
    }
}

/// Written once by whichever thread ends the operation.
#[derive(Default)]
pub struct Completion {
    done: AtomicBool,
    outcome: Lock<Outcome>,
}

impl Completion {
    #[inline(always)]
    pub fn finish(&self, outcome: Outcome) {
        *self.outcome.lock() = outcome;
        self.done.store(true, Release);
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.done.load(Acquire)
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        self.is_done().then(|| self.outcome.lock().clone())
    }
}
