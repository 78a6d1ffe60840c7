//! Short operations that wait at the origin, so that one command carries many, and several commands travel at once.

use std::ptr::NonNull;

use super::command::{Command, MAX_RUNS, PAYLOAD_BYTES};
use super::queue::ENTRIES;
use crate::datatype::Buffer;
use crate::platform::bulk;
use crate::rma::action::{Action, Operation};
use crate::transport::pack_over;

/// A longer put that nobody waits for had better leave at once than be copied twice.
const LONGEST_POSTED: usize = 512;
/// A batch holds as much as the queue does.
const MOST_BYTES: usize = ENTRIES * PAYLOAD_BYTES;
/// How many operations go on their own after two in a row have waited in vain for others.
const RESPITE: u32 = 64;

#[derive(Clone, Copy)]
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
    #[inline]
    pub fn new(operation: Operation, target: &Buffer, bytes: usize, is_posted: bool) -> Option<Self> {
        let Operation { action, atomic, operand, result } = operation;
        let target = target.contiguous().filter(|_| Command::holds(action, result.is_some(), bytes))? as usize;
        let operand = if action == Action::Keep { std::ptr::null() } else { operand.contiguous()?.cast_const() };
        let result = match result {
            Some(result) => Some(NonNull::new(result.contiguous()?)?),
            None => None,
        };
        Some(Self { kind: Kind { action, atomic, is_posted }, operand, result, target, bytes })
    }

    /// A comparison's operand is not laid out as its runs are.
    #[inline]
    pub fn may_wait(&self) -> bool {
        self.kind.action != Action::ReplaceIfEqual && (!self.kind.is_posted || self.bytes <= LONGEST_POSTED)
    }
}

#[derive(Default)]
pub struct Batch {
    /// The action of each command, whether it fetches, and its bytes.
    commands: Vec<((Action, bool), usize)>,
    operations: usize,
    /// Addresses and lengths at the target, in the order of the calls. They may overlap.
    runs: Vec<(usize, usize)>,
    operands: Vec<u8>,
    /// Where the results go, and how long they are.
    results: Vec<(usize, usize)>,
    bytes: usize,
    has_atomics: bool,
    /// Unless all of it is posted.
    is_awaited: bool,
    /// The last batch was one operation.
    was_vain: bool,
    respite: u32,
}

impl Batch {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_posted(&self) -> bool {
        !self.is_awaited
    }

    /// The addresses that enclose the runs, if any operation is atomic.
    pub fn atomic_span(&self) -> Option<(usize, usize)> {
        let runs = self.runs.iter().map(|&(start, bytes)| (start, start + bytes));
        self.has_atomics.then(|| runs.reduce(|all, run| (all.0.min(run.0), all.1.max(run.1))))?
    }

    #[inline]
    pub fn has_space_for(&self, short: &Short) -> bool {
        short.may_wait() && self.operations < MAX_RUNS && self.bytes + short.bytes <= MOST_BYTES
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
    /// writable until the batch is cleared.
    #[inline(always)]
    pub unsafe fn add(&mut self, Short { kind, operand, result, target, bytes }: Short) {
        let how = (kind.action, result.is_some());
        match self.commands.last_mut() {
            Some((last, total)) if *last == how && Command::holds(how.0, how.1, *total + bytes) => {
                *total += bytes;
                match self.runs.last_mut() {
                    // The kernel pins each run apart.
                    Some((start, length)) if *start + *length == target => *length += bytes,
                    _ => self.runs.push((target, bytes)),
                }
            }
            _ => {
                self.commands.push((how, bytes));
                self.runs.push((target, bytes));
            }
        }
        self.operations += 1;
        self.bytes += bytes;
        self.has_atomics |= kind.atomic;
        self.is_awaited |= !kind.is_posted;
        if let Some(result) = result {
            self.results.push((result.as_ptr() as usize, bytes));
        }
        if kind.action != Action::Keep {
            // SAFETY: the caller's promise.
            bulk::extend(&mut self.operands, unsafe { std::slice::from_raw_parts(operand, bytes) });
        }
    }

    /// Fills the next command each time that it is called.
    pub fn filler(&self) -> impl FnMut(usize, &mut Command) {
        let (mut commands, mut runs, mut operands) = (self.commands.iter(), self.runs.iter(), &self.operands[..]);
        move |_, command| {
            let &((action, fetches), bytes) = commands.next().expect("it has bytes");
            let covered = command.fill(action, fetches, bytes, |_| *runs.next().expect("it has bytes"));
            assert_eq!(covered, bytes);
            let operand = operands.split_off(..bytes * action.operand_ratio()).expect("it was added");
            // SAFETY: it is only read, and `fill` left room for it.
            unsafe {
                pack_over(
                    &Buffer::of_bytes(operand.as_ptr().cast_mut(), operand.len()),
                    0,
                    command.operand(),
                    operand.len(),
                )
            };
        }
    }

    /// Hands out the results of the same commands.
    pub fn reader(&self) -> impl FnMut(usize, &mut Command) {
        let mut results = self.results.iter();
        move |_, command| {
            let mut read = 0;
            while command.fetches() && read < command.bytes() {
                let &(result, bytes) = results.next().expect("it was added");
                // SAFETY: the reply has all runs, and the promise made to `add` covers the results.
                unsafe { bulk::copy(command.reply().add(read), result as *mut u8, bytes) };
                read += bytes;
            }
            if read > 0 {
                command.spend_reply();
            }
        }
    }

    pub fn clear(&mut self) {
        (self.bytes, self.has_atomics, self.is_awaited) = (0, false, false);
        let is_vain = std::mem::take(&mut self.operations) == 1;
        self.respite = if std::mem::replace(&mut self.was_vain, is_vain) && is_vain { RESPITE } else { 0 };
        self.commands.clear();
        self.runs.clear();
        self.results.clear();
        self.operands.clear();
        // Every target has a batch.
        if self.operands.capacity() > PAYLOAD_BYTES {
            self.operands = Vec::new();
        }
    }
}
