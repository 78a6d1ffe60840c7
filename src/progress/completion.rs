//! How an operation ended.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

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

/// Written once by whichever thread ends the operation. Plain words, so that the usual end takes no lock.
#[derive(Default)]
pub struct Completion {
    state: AtomicU64,
    /// The source above the tag.
    envelope: AtomicU64,
    bytes: AtomicUsize,
    error: Lock<Option<Error>>,
}

const DONE: u64 = 1;
const CANCELLED: u64 = 2;
const FAILED: u64 = 4;
const ANY: u32 = u32::MAX;
const NULL: u32 = u32::MAX - 1;

impl Completion {
    #[inline(always)]
    pub fn finish(&self, Outcome { status, error }: Outcome) {
        let source = match status.source {
            Source::Rank(rank) => rank,
            Source::Any => ANY,
            Source::Null => NULL,
        };
        self.envelope.store(u64::from(source) << 32 | u64::from(status.tag.map_or(ANY, |tag| tag as u32)), Relaxed);
        self.bytes.store(status.bytes, Relaxed);
        let mut state = if status.cancelled { DONE | CANCELLED } else { DONE };
        if error.is_some() {
            *self.error.lock() = error;
            state |= FAILED;
        }
        self.state.store(state, Release);
    }

    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.state.load(Acquire) != 0
    }

    #[inline(always)]
    pub fn has_succeeded(&self) -> bool {
        self.state.load(Acquire) & (DONE | FAILED) == DONE
    }

    /// Of an operation that is done.
    #[inline(always)]
    pub fn result(&self) -> Outcome {
        let (state, envelope) = (self.state.load(Acquire), self.envelope.load(Relaxed));
        let source = match (envelope >> 32) as u32 {
            ANY => Source::Any,
            NULL => Source::Null,
            rank => Source::Rank(rank),
        };
        let tag = (envelope as u32 != ANY).then_some(envelope as i32);
        let status = Status { source, tag, bytes: self.bytes.load(Relaxed), cancelled: state & CANCELLED != 0 };
        Outcome { status, error: if state & FAILED == 0 { None } else { self.failure() } }
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        if self.is_complete() { Some(self.result()) } else { None }
    }

    #[cold]
    fn failure(&self) -> Option<Error> {
        self.error.lock().clone()
    }
}
