//! One rank's part in a meeting: notes go up the tree, and verdicts come down.
//!
//! A slot is its owner's to write until it is published. It then stays until the owner has left the next meeting, which
//! its readers reach only after reading.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering::SeqCst, fence};

use super::memory::{DISPUTED, LONGEST_NOTE, Slot};
use super::plan::{Above, Formula, Operand, TEMPORARIES};
use super::{Board, is_flat};
use crate::boot::stall::Role;
use crate::coll::{Operands, Team};
use crate::error;
use crate::error::{Error, Result};
use crate::group::Rank;
use crate::op::Kernel;
use crate::p2p::Pending;
use crate::transport::{Door, Processor, allow_for_answer, copy_bytes};

/// A few microseconds at most in which a rank watches a slot and nothing else.
const UNDIVIDED_LOOKS: u32 = 512;
/// A rank that never has to wait longer still gives its other transfers a turn this often.
const MEETINGS_PER_TURN: u64 = 8;

pub struct Reducing<'a> {
    pub kernel: Kernel,
    pub element: usize,
    pub operands: &'a Operands,
}

struct Meeting<'a> {
    board: &'a Board,
    team: &'a Team,
    number: u64,
    bytes: usize,
    /// The first rank that named another number of bytes, and that number.
    dissent: Option<(Rank, usize)>,
}

impl Board {
    /// Waits for all ranks, which have to name the same number of `bytes`. If `reducing`, they fit a note.
    pub(super) fn meet(&self, team: &Team, bytes: usize, reducing: Option<&Reducing>) -> Result<()> {
        let mut meeting = Meeting { board: self, team, number: self.meetings.add(1), bytes, dissent: None };
        let (number, below) = (meeting.number, &self.plan.below);
        let mut temporaries = MaybeUninit::<[[u8; LONGEST_NOTE]; TEMPORARIES]>::uninit();
        let (mut result, note) = (temporaries.as_mut_ptr().cast::<u8>(), self.memory.note(number, team.rank()));
        // SAFETY: the vector fits a slot and a temporary, and the module's comment says when a slot may be used.
        unsafe {
            if let Some(Reducing { operands, .. }) = reducing {
                operands.input.pack(0, if below.ranks.is_empty() { note.data() } else { result }, bytes);
            }
            if !below.ranks.is_empty() {
                meeting.evaluate(below, reducing, result);
                reducing.inspect(|_| copy_bytes(result, note.data(), bytes));
            }
            meeting.publish(note);
            if meeting.has_to_wake() {
                self.doors_above.iter().for_each(Door::wake);
            }
            if number.is_multiple_of(MEETINGS_PER_TURN) {
                team.endpoint().progress();
            }
            match &self.plan.above {
                Above::Top(top) => meeting.evaluate(top, reducing, result),
                &Above::Parent(parent) => {
                    let verdict = self.memory.verdict(number, parent);
                    meeting.hear(parent, verdict);
                    result = verdict.data();
                }
            }
            if !below.ranks.is_empty() {
                let verdict = self.memory.verdict(number, team.rank());
                reducing.inspect(|_| copy_bytes(result, verdict.data(), bytes));
                meeting.publish(verdict);
                self.doors_below.iter().for_each(Door::wake);
            }
            if let Some((rank, theirs)) = meeting.dissent {
                return Err(disagreement(rank, theirs, bytes));
            }
            reducing.inspect(|reducing| reducing.operands.output.unpack(0, result, bytes));
        }
        Ok(())
    }
}

impl Meeting<'_> {
    #[inline(always)]
    fn publish(&self, slot: Slot) {
        slot.publish(if self.dissent.is_some() { DISPUTED } else { self.bytes });
    }

    /// Oversubscribed ranks tend to sleep, so only the last to arrive wakes them. The fence makes sure of a last one.
    #[inline(always)]
    fn has_to_wake(&self) -> bool {
        !is_flat(self.team) || {
            fence(SeqCst);
            (0..self.team.size()).all(|rank| self.board.memory.note(self.number, rank).published().is_some())
        }
    }

    #[inline(always)]
    fn hear(&mut self, rank: Rank, slot: Slot) {
        let theirs = slot.published().unwrap_or_else(|| wait(self.team, rank, slot));
        if theirs != self.bytes {
            self.dissent.get_or_insert((rank, theirs));
        }
    }

    /// # Safety
    /// There are [`TEMPORARIES`] notes' worth of `temporaries`.
    #[inline(always)]
    unsafe fn evaluate(&mut self, formula: &Formula, reducing: Option<&Reducing>, temporaries: *mut u8) {
        let (memory, number) = (&self.board.memory, self.number);
        if formula.ranks.len() > 1 {
            // Asks for all the lines at once.
            formula.ranks.iter().for_each(|&rank| _ = std::hint::black_box(memory.note(number, rank).published()));
        }
        formula.ranks.iter().for_each(|&rank| self.hear(rank, memory.note(number, rank)));
        let Some(Reducing { kernel, element, .. }) = reducing.filter(|_| self.dissent.is_none()) else { return };
        let place = |operand| match operand {
            Operand::Note(rank) => memory.note(number, rank).data(),
            Operand::Temporary(index) => temporaries.wrapping_add(usize::from(index) * LONGEST_NOTE),
        };
        let count = self.bytes / element;
        for step in &formula.steps {
            // SAFETY: all have been published or worked out, and hold as many bytes.
            unsafe { kernel(place(step.left), place(step.right), place(Operand::Temporary(step.out)), count) };
        }
    }
}

#[inline(never)]
fn wait(team: &Team, rank: Rank, slot: Slot) -> usize {
    if !team.endpoint().oversubscribed() {
        allow_for_answer();
        let processor = Processor::this();
        for _ in 0..UNDIVIDED_LOOKS {
            match slot.published() {
                Some(bytes) => return bytes,
                None => processor.between_looks(),
            }
        }
    }
    let (context, peer) = (team.channel().id(), Some(team.channel().addressed().peer(rank)));
    team.endpoint().wait_noting(Pending { role: Role::Collective, context, peer, tag: None }, || slot.published())
}

#[cold]
fn disagreement(rank: Rank, theirs: usize, bytes: usize) -> Error {
    match theirs {
        DISPUTED => error!(NotSame, "not all ranks have this rank's {bytes} bytes"),
        _ if theirs > bytes => error!(Truncate, "rank {rank} has {theirs} bytes, but this rank only {bytes}"),
        _ => error!(NotSame, "rank {rank} has {theirs} bytes, but this rank {bytes}"),
    }
}
