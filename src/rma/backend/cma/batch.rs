//! Short operations of one kind that wait at the origin, so that one command carries many.

use std::ptr::NonNull;

use super::command::{Command, MAX_RUNS, PAYLOAD_BYTES};
use crate::datatype::Buffer;
use crate::platform::bulk;
use crate::rma::action::{Action, Operation};
use crate::transport::copy_bytes;

/// Beyond this, copying an operand twice costs more than a round trip.
const LONGEST_BATCHED: usize = 512;
/// How many operations go on their own after one has waited in vain for others.
const RESPITE: u32 = 64;

/// What the operations of a batch have in common.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub action: Action,
    pub atomic: bool,
    pub is_posted: bool,
}

/// An operation whose buffers are single runs of the same few bytes, but for a comparison's operand.
#[derive(Clone, Copy)]
pub struct Short {
    pub kind: Kind,
    pub operand: *const u8,
    pub result: Option<NonNull<u8>>,
    pub target: usize,
    pub bytes: usize,
}

impl Short {
    /// One command holds the operand and the reply.
    pub const LONGEST: usize = PAYLOAD_BYTES / 2;

    #[inline]
    pub fn new(operation: Operation, target: &Buffer, bytes: usize, is_posted: bool) -> Option<Self> {
        let Operation { action, atomic, operand, result } = operation;
        let target = target.contiguous().filter(|_| bytes <= Self::LONGEST && !action.has_padding())? as usize;
        let operand = if action == Action::Keep { std::ptr::null() } else { operand.contiguous()?.cast_const() };
        let result = match result {
            Some(result) => Some(NonNull::new(result.contiguous()?)?),
            None => None,
        };
        Some(Self { kind: Kind { action, atomic, is_posted }, operand, result, target, bytes })
    }

    /// One that changes and fetches goes at once: its result is usually needed next.
    #[inline]
    pub fn may_wait(&self) -> bool {
        self.kind.action == Action::Keep || self.bytes <= LONGEST_BATCHED && self.result.is_none()
    }
}

#[derive(Default)]
pub struct Batch {
    /// Unless the batch is empty.
    kind: Option<Kind>,
    /// Addresses and lengths at the target, in the order of the calls. They may overlap.
    runs: Vec<(usize, usize)>,
    operands: Vec<u8>,
    /// Where the gets want their runs.
    results: Vec<usize>,
    bytes: usize,
    respite: u32,
}

impl Batch {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.kind.is_none()
    }

    pub fn is_posted(&self) -> bool {
        self.kind.is_some_and(|kind| kind.is_posted)
    }

    #[inline]
    pub fn has_space_for(&self, short: &Short) -> bool {
        short.may_wait()
            && self.kind == Some(short.kind)
            && self.runs.len() < MAX_RUNS
            && self.bytes + short.bytes <= PAYLOAD_BYTES
    }

    /// Whether an operation should start a batch. A program that flushes after each gains nothing by one.
    #[inline]
    pub fn is_promising(&mut self) -> bool {
        let left = self.respite;
        self.respite = left.saturating_sub(1);
        left == 0
    }

    /// # Safety
    /// The operation may wait, and the batch is empty or has room. An operand is readable, and a result stays
    /// writable until [`Batch::deliver`].
    #[inline]
    pub unsafe fn add(&mut self, short: Short) {
        (self.kind, self.bytes) = (Some(short.kind), self.bytes + short.bytes);
        self.runs.push((short.target, short.bytes));
        match short.result {
            Some(result) => self.results.push(result.as_ptr() as usize),
            // SAFETY: the caller's promise.
            None => self.operands.extend_from_slice(unsafe { std::slice::from_raw_parts(short.operand, short.bytes) }),
        }
    }

    /// The addresses that enclose the runs, if the operations are atomic.
    pub fn atomic_span(&self) -> Option<(usize, usize)> {
        let runs = self.runs.iter().map(|&(start, bytes)| (start, start + bytes));
        self.kind?.atomic.then(|| runs.reduce(|all, run| (all.0.min(run.0), all.1.max(run.1))))?
    }

    pub fn fill(&self, command: &mut Command) {
        let (action, mut runs) = (self.kind.expect("the batch is not empty").action, self.runs.iter());
        let covered = command.fill(action, action == Action::Keep, self.bytes, |_| *runs.next().expect("it has bytes"));
        assert_eq!(covered, self.bytes);
        // SAFETY: `fill` left room for the operands of all that it covers.
        unsafe { copy_bytes(self.operands.as_ptr(), command.operand(), self.operands.len()) };
    }

    /// Hands out the results of the command that [`Batch::fill`] made.
    pub fn deliver(&self, command: &mut Command) {
        let mut reply = command.reply();
        for (&result, &(_, bytes)) in self.results.iter().zip(&self.runs) {
            // SAFETY: the reply has all runs, and the promise made to `add` covers the results.
            unsafe { bulk::copy(reply, result as *mut u8, bytes) };
            reply = reply.wrapping_add(bytes);
        }
    }

    pub fn clear(&mut self) {
        (self.kind, self.bytes, self.respite) = (None, 0, if self.runs.len() == 1 { RESPITE } else { 0 });
        self.runs.clear();
        self.operands.clear();
        self.results.clear();
    }
}
