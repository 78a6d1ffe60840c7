//! The commonest calls on a window, by the shortest way: contiguous data here, evenly spaced runs there, and a target on
//! this node that is in use already. Each returns false, having changed nothing at the target, if the general way is
//! needed or something is wrong.

use std::ops::Range;
use std::ptr::{NonNull, null};
use std::sync::atomic::Ordering::Relaxed;

use super::action::Action;
use super::backend::cma::{Command, Kind, Short};
use super::backend::{Backend, Mapped};
use super::operations::{LARGEST_INTEGER, is_comparable};
use super::targets::Target;
use super::window::Window;
use crate::datatype::{Predefined, Run, Strip};
use crate::group::Rank;
use crate::op::{Builtin, Chosen};
use crate::sync;
use crate::transport::{copy_bytes, copy_short};

/// A target's rank, a displacement there, and the runs from that on. They are not empty, and together as long as each
/// buffer of the call.
#[derive(Clone, Copy)]
pub struct Patch {
    pub rank: Rank,
    pub displacement: isize,
    pub runs: Strip,
}

/// A patch that lies in an open target.
struct Reached<'a> {
    rank: Rank,
    target: &'a Target,
    /// From the start of the member's memory, as are the offsets that enclose them.
    runs: Strip,
    offsets: Range<usize>,
}

impl Window {
    #[inline(always)]
    fn reach(&self, Patch { rank, displacement, runs }: Patch) -> Option<Reached<'_>> {
        let (target, span) = (self.targets.if_used(rank)?, runs.span());
        let origin = usize::try_from(displacement).ok()?.checked_mul(target.extent.disp_unit)?;
        let offsets = origin.checked_add_signed(span.start)?..origin.checked_add_signed(span.end)?;
        let runs = Strip { offset: runs.offset.wrapping_add_unsigned(origin), ..runs };
        (self.epochs.has_access(rank) && offsets.end <= target.extent.bytes).then_some(Reached {
            rank,
            target,
            runs,
            offsets,
        })
    }

    /// For a target that is not mapped. It waits for that a little, which other threads should not wait for in turn.
    ///
    /// # Safety
    /// As for a [`Short`].
    #[inline(always)]
    unsafe fn try_command(
        &self, at: Reached, how: (Action, bool), operand: *const u8, result: Option<*mut u8>,
    ) -> bool {
        // SAFETY: the caller's promise.
        at.runs.count == 1
            && unsafe {
                self.try_short((at.rank, at.offsets.start), how, operand, result.and_then(NonNull::new), at.runs.bytes)
            }
    }

    #[inline(never)]
    unsafe fn try_short(
        &self, (rank, offset): (Rank, usize), (action, atomic): (Action, bool), operand: *const u8,
        result: Option<NonNull<u8>>, bytes: usize,
    ) -> bool {
        let Some(target @ Target { backend: Backend::Cma(origin), is_on_device: false, .. }) =
            self.targets.if_used(rank)
        else {
            return false;
        };
        if !Command::holds(action, result.is_some(), bytes)
            || sync::concurrent()
            || (result.is_some() && !self.try_note_poll())
        {
            return false;
        }
        if action != Action::Keep {
            self.has_written.store(true, Relaxed);
        }
        let kind = Kind { action, atomic, is_posted: self.may_post(action, atomic, rank, target) };
        // SAFETY: the caller's promise.
        unsafe { origin.submit_short(Short { kind, operand, result, target: target.extent.base + offset, bytes }) };
        true
    }

    /// # Safety
    /// See [`Patch`].
    #[inline(always)]
    pub unsafe fn try_put(&self, origin: Run, patch: Patch) -> bool {
        let Some(at) = self.reach(patch) else { return false };
        // SAFETY: the run's maker vouches for it, and `reach` for the target.
        unsafe {
            let Backend::Mapped(Mapped { base, .. }) = at.target.backend else {
                return self.try_command(at, (Action::Replace, false), origin.start(), None);
            };
            self.has_written.store(true, Relaxed);
            at.runs.transfer::<false>(base as *mut u8, origin.start());
        }
        true
    }

    /// # Safety
    /// See [`Patch`].
    #[inline(always)]
    pub unsafe fn try_get(&self, result: Run, patch: Patch) -> bool {
        let Some(at) = self.reach(patch) else { return false };
        // SAFETY: as in `try_put`.
        unsafe {
            let Backend::Mapped(Mapped { base, .. }) = at.target.backend else {
                return self.try_command(at, (Action::Keep, false), null(), Some(result.start()));
            };
            self.try_note_poll() && (at.runs.transfer::<true>(base as *mut u8, result.start()), true).1
        }
    }

    /// `result`, if given, gets what the target held before.
    ///
    /// # Safety
    /// See [`Patch`]. Each of its runs is `count` of `element`, which has no padding. MPI_NO_OP comes with a result.
    #[inline(always)]
    pub unsafe fn try_accumulate(
        &self, origin: Run, result: Option<Run>, (count, element): (usize, Predefined), patch: Patch, op: Builtin,
    ) -> bool {
        let (operand, result) = (origin.start().cast_const(), result.map(Run::start));
        let Some(chosen) = Chosen::of(op, element).filter(|_| !self.targets.has_network_atomics) else { return false };
        let Some(at @ Reached { runs, .. }) = self.reach(patch) else { return false };
        // SAFETY: as in `try_put`, and the caller's promise.
        unsafe {
            let Backend::Mapped(mapped) = &at.target.backend else {
                let action = Action::of(op, || Some(element));
                return action.is_some_and(|action| self.try_command(at, (action, true), operand, result));
            };
            if result.is_some() && !self.try_note_poll() {
                return false;
            }
            if let Some(word) = mapped.single_word() {
                let adds_integer = chosen.adds_integers && count == 1 && runs.count == 1;
                if adds_integer && word.try_add(at.offsets.start, runs.bytes, operand, result) {
                    self.note_atomic_instruction();
                    return true;
                }
            } else if let (Builtin::NoOp, Some(result)) = (op, result) {
                return mapped.control.read_undisturbed(
                    at.offsets,
                    #[inline(always)]
                    || fetch(runs, mapped.base as *mut u8, result),
                );
            }
            self.try_atomically(
                mapped,
                at.offsets,
                #[inline(always)]
                |base| {
                    if let Some(result) = result {
                        fetch(runs, base, result);
                    }
                    for (number, offset) in runs.offsets().enumerate() {
                        (chosen.packed)(
                            operand.add(number * runs.bytes),
                            base.offset(offset),
                            base.offset(offset),
                            count,
                        );
                    }
                },
            )
        }
    }

    /// Lets `change` work on these `offsets` of the member's memory, or of a copy, with no other atomic operation between.
    #[inline(always)]
    fn try_atomically(&self, mapped: &Mapped, offsets: Range<usize>, change: impl FnOnce(*mut u8)) -> bool {
        if let Some(word) = mapped.single_word() {
            self.note_atomic_instruction();
            return word.try_update(
                #[inline(always)]
                |copy| change(copy as *mut u8),
            );
        }
        let Some(_alone) = mapped.control.try_exclude_others(offsets) else { return false };
        self.has_written.store(true, Relaxed);
        change(mapped.base as *mut u8);
        true
    }

    /// On x86 such a write is a fence too, so a flush has nothing to add.
    #[inline(always)]
    fn note_atomic_instruction(&self) {
        if !cfg!(target_arch = "x86_64") {
            self.has_written.store(true, Relaxed);
        }
    }

    /// # Safety
    /// Each run is one `element`, and so is the patch.
    #[inline(always)]
    pub unsafe fn try_compare_and_swap(
        &self, [new, expected, result]: [Run; 3], element: Predefined, patch: Patch,
    ) -> bool {
        let (bytes, suits) = (result.bytes(), is_comparable(element) && !self.targets.has_network_atomics);
        let Some(Reached { target: Target { backend: Backend::Mapped(mapped), .. }, offsets, .. }) =
            self.reach(patch).filter(|_| suits && self.try_note_poll())
        else {
            return false;
        };
        let ([mut before, mut wanted], offset) = ([[0u8; LARGEST_INTEGER]; 2], offsets.start);
        // SAFETY: as in `try_put`, and no comparable element is longer than these arrays.
        unsafe {
            copy_short(expected.start(), wanted.as_mut_ptr(), bytes);
            let is_done = self.try_atomically(
                mapped,
                offsets,
                #[inline(always)]
                |base| {
                    copy_short(base.add(offset), before.as_mut_ptr(), bytes);
                    if before == wanted {
                        copy_short(new.start(), base.add(offset), bytes);
                    }
                },
            );
            is_done && (copy_short(before.as_ptr(), result.start(), bytes), true).1
        }
    }

    /// Whether a request may be given for an operation on `rank`, and would be complete when these calls return.
    #[inline(always)]
    pub fn completes_at_once(&self, rank: Rank) -> bool {
        matches!(self.targets.if_used(rank), Some(Target { backend: Backend::Mapped(_), .. }))
            && self.epochs.is_locked(Some(rank))
    }

    /// With no `rank`, for all targets.
    #[inline(always)]
    pub fn try_flush(&self, rank: Option<Rank>, locally: bool) -> bool {
        let is_locked = rank.is_none_or(|rank| rank < self.members()) && self.epochs.is_locked(rank);
        let is_complete = is_locked && self.targets.unflushed.is_empty() && self.try_note_poll();
        if is_complete {
            self.order_accesses(locally);
            self.serve_commands();
        }
        is_complete
    }
}

/// # Safety
/// As for [`Strip::transfer`].
#[inline(always)]
unsafe fn fetch(runs: Strip, base: *mut u8, result: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        match runs.count {
            1 => copy_bytes(base.offset(runs.offset), result, runs.bytes),
            _ => runs.transfer::<true>(base, result),
        }
    }
}
