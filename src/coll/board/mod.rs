//! Barriers and allreduces directly in memory that a crowded team shares. Every rank then needs one turn on a core for
//! each step, where a tree of messages needs two, and a result is written once for all.

mod memory;

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use memory::{Memory, NOTE_BYTES};

use super::blocks::{segments, share};
use super::compiled::Operation;
use super::{Operands, Team, plain};
use crate::boot::stall::Role;
use crate::error;
use crate::error::Result;
use crate::op::Kernel;
use crate::os::memory_file::MemoryFile;
use crate::p2p::Pending;
use crate::sync::Counter;

pub(super) struct Board {
    memory: Memory,
    meetings: Counter,
}

impl Board {
    /// Collective over `team`. `None` at all ranks unless every one of them can map it.
    pub fn new(team: &Team) -> Result<Option<Self>> {
        let endpoint = team.endpoint();
        let own = (team.rank() == 0).then(|| Memory::new_file(team.size()).ok()).flatten();
        let name = own.as_ref().map(|file| (std::process::id(), file.as_raw_fd()));
        let name = endpoint.block_on(plain::broadcast(team.begin(), name, 0))?;
        let file = own.or_else(|| name.and_then(|(pid, descriptor)| MemoryFile::open(pid, descriptor).ok()));
        let memory = file.as_ref().and_then(|file| Memory::map(file, team.size()));
        let [all_can] = endpoint.block_on(plain::min(team.begin(), [memory.is_some().into()]))?;
        Ok(memory.filter(|_| all_can == 1).map(|memory| Self { memory, meetings: Counter::new(1) }))
    }

    pub fn serves(operation: Operation) -> bool {
        match operation {
            Operation::Barrier(_) => true,
            Operation::Allreduce(call) => call.op.packed_kernel().is_some() && call.operands.input.bytes() > 0,
            _ => false,
        }
    }

    /// For an operation that it [`Board::serves`].
    pub fn run(&self, team: &Team, operation: Operation) -> Result<()> {
        let Operation::Allreduce(call) = operation else { return self.meet(team, 0).map(drop) };
        let (kernel, element) = call.op.packed_kernel().expect("the board serves it");
        if call.operands.input.bytes() <= NOTE_BYTES {
            self.reduce_whole(team, kernel, element, &call.operands)
        } else {
            self.reduce_in_slices(team, kernel, element, &call.operands)
        }
    }

    /// Waits for all ranks, which have to name the same number of `bytes`. Returns the meeting's number.
    fn meet(&self, team: &Team, bytes: usize) -> Result<u64> {
        let (meeting, channel, endpoint) = (self.meetings.add(1), team.channel(), team.endpoint());
        let arrival = |rank| self.memory.arrival(meeting, rank);
        self.memory.arrive(meeting, team.rank(), bytes);
        if (0..team.size()).all(|rank| arrival(rank).is_some()) {
            channel.addressed().iter().for_each(|peer| endpoint.wake(peer));
        }
        let mut mismatch = None;
        for rank in 0..team.size() {
            let peer = Some(channel.addressed().peer(rank));
            let pending = Pending { role: Role::Collective, context: channel.id(), peer, tag: None };
            let theirs = endpoint.wait_noting(pending, || arrival(rank));
            mismatch = mismatch.or((theirs != bytes).then_some((rank, theirs)));
        }
        match mismatch {
            None => Ok(meeting),
            Some((rank, theirs)) if theirs > bytes => {
                Err(error!(Truncate, "rank {rank} has {theirs} bytes, but this rank only {bytes}"))
            }
            Some((rank, theirs)) => Err(error!(NotSame, "rank {rank} has {theirs} bytes, but this rank {bytes}")),
        }
    }

    /// Every rank combines all operands for itself.
    fn reduce_whole(&self, team: &Team, kernel: Kernel, element: usize, operands: &Operands) -> Result<()> {
        let (bytes, meeting) = (operands.input.bytes(), self.meetings.get());
        let mut result = MaybeUninit::<[u8; NOTE_BYTES]>::uninit();
        // SAFETY: the vector fits a note. A rank's note is its own to write until it arrives, and stays until it has
        // left the next meeting, which all reach only after reading.
        unsafe {
            operands.input.pack(0, self.memory.note(meeting, team.rank()), bytes);
            self.meet(team, bytes)?;
            let notes = (0..team.size()).map(|rank| self.memory.note(meeting, rank));
            fold(kernel, notes, result.as_mut_ptr().cast(), bytes / element);
            operands.output.unpack(0, result.as_ptr().cast(), bytes);
        }
        Ok(())
    }

    /// Each rank combines one slice of every segment.
    fn reduce_in_slices(&self, team: &Team, kernel: Kernel, element: usize, operands: &Operands) -> Result<()> {
        let (total, result) = (operands.input.bytes(), self.memory.stage(team.size()));
        for segment in segments(total / element, self.memory.stage_bytes() / element) {
            let (offset, bytes) = (segment.start * element, segment.len() * element);
            let own = share(&(0..segment.len()), team.rank(), team.size());
            // SAFETY: a segment fits a stage. Meetings part the writing of each stage, and of the result's disjoint
            // slices, from their reading.
            unsafe {
                operands.input.pack(offset, self.memory.stage(team.rank()), bytes);
                self.meet(team, total)?;
                let slices = (0..team.size()).map(|rank| self.memory.stage(rank).add(own.start * element));
                fold(kernel, slices, result.add(own.start * element), own.len());
                self.meet(team, total)?;
                operands.output.unpack(offset, result, bytes);
            }
        }
        Ok(())
    }
}

/// Combines from the right, as [`super::fold`] does, so that both give the same bits.
///
/// # Safety
/// `out` and each of at least two operands hold `count` packed elements.
unsafe fn fold(kernel: Kernel, operands: impl DoubleEndedIterator<Item = *mut u8>, out: *mut u8, count: usize) {
    operands.rev().reduce(|partial, operand| {
        // SAFETY: the caller's promise.
        unsafe { kernel(operand, partial, out, count) };
        out
    });
}
