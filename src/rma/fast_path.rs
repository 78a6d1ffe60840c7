//! The commonest calls on a window, by the shortest way: contiguous data, and a target on this node that is in use already.
//! Each returns false, having changed nothing at the target, if the general way is needed or something is wrong.

use std::ptr::{NonNull, null};
use std::sync::atomic::Ordering::Relaxed;

use super::action::Action;
use super::backend::cma::{Kind, Short};
use super::backend::{Backend, Mapped};
use super::operations::{LARGEST_INTEGER, is_comparable};
use super::targets::Target;
use super::window::Window;
use crate::datatype::{Predefined, Run};
use crate::group::Rank;
use crate::op::{self, Builtin};
use crate::platform::bulk;
use crate::sync;
use crate::transport::{copy_bytes, copy_short};

/// A target's rank, and a displacement there.
type TargetAddress = (Rank, isize);

impl Window {
    /// The offset of `bytes` at a target that is open and large enough.
    #[inline(always)]
    fn reach(&self, (rank, displacement): TargetAddress, bytes: usize) -> Option<(&Target, usize)> {
        let target = self.targets.if_used(rank)?;
        let offset = usize::try_from(displacement).ok()?.checked_mul(target.extent.disp_unit)?;
        (self.epochs.has_access(rank) && offset.checked_add(bytes)? <= target.extent.bytes).then_some((target, offset))
    }

    /// For a target that is not mapped. It waits for that a little, which other threads should not wait for in turn.
    ///
    /// # Safety
    /// As for a [`Short`], whose target is at `offset`.
    #[inline(never)]
    unsafe fn try_command(
        &self, (rank, offset): (Rank, usize), (action, atomic): (Action, bool), operand: *const u8,
        result: Option<NonNull<u8>>, bytes: usize,
    ) -> bool {
        let Some(target @ Target { backend: Backend::Cma(origin), is_on_device: false, .. }) =
            self.targets.if_used(rank)
        else {
            return false;
        };
        if bytes > Short::LONGEST || sync::concurrent() || (result.is_some() && !self.try_note_poll()) {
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

    #[inline(always)]
    pub fn try_put(&self, origin: Run, at: TargetAddress) -> bool {
        let Some((target, offset)) = self.reach(at, origin.bytes()) else { return false };
        // SAFETY: the run's maker vouches for it, and `reach` for the target.
        unsafe {
            let Backend::Mapped(Mapped { base, .. }) = target.backend else {
                return self.try_command(
                    (at.0, offset),
                    (Action::Replace, false),
                    origin.start(),
                    None,
                    origin.bytes(),
                );
            };
            self.has_written.store(true, Relaxed);
            bulk::copy(origin.start(), (base + offset) as *mut u8, origin.bytes());
        }
        true
    }

    #[inline(always)]
    pub fn try_get(&self, result: Run, at: TargetAddress) -> bool {
        let Some((target, offset)) = self.reach(at, result.bytes()) else { return false };
        // SAFETY: as in `try_put`.
        unsafe {
            let Backend::Mapped(Mapped { base, .. }) = target.backend else {
                let into = NonNull::new(result.start());
                return self.try_command((at.0, offset), (Action::Keep, false), null(), into, result.bytes());
            };
            self.try_note_poll() && (bulk::copy((base + offset) as *const u8, result.start(), result.bytes()), true).1
        }
    }

    /// `result`, if given, gets what the target held before.
    ///
    /// # Safety
    /// `origin` and `result` are each `count` of `element`, which has no padding. MPI_NO_OP comes with a result.
    #[inline(always)]
    pub unsafe fn try_accumulate(
        &self, origin: Run, result: Option<Run>, (count, element): (usize, Predefined), at: TargetAddress, op: Builtin,
    ) -> bool {
        let (bytes, result) = (origin.bytes(), result.map(Run::start));
        let Some(kernel) = op::packed_kernel(op, element).filter(|_| !self.targets.has_network_atomics) else {
            return false;
        };
        let Some((target, offset)) = self.reach(at, bytes) else { return false };
        // SAFETY: as in `try_put`, and all three hold `count` elements.
        unsafe {
            let Backend::Mapped(Mapped { base, control, .. }) = &target.backend else {
                let result = result.and_then(NonNull::new);
                return Action::of(op, || Some(element)).is_some_and(|action| {
                    self.try_command((at.0, offset), (action, true), origin.start(), result, bytes)
                });
            };
            let (offsets, target) = (offset..offset + bytes, (base + offset) as *mut u8);
            if result.is_some() && !self.try_note_poll() {
                return false;
            }
            if let (Builtin::NoOp, Some(result)) = (op, result) {
                return control.read_undisturbed(
                    offsets,
                    #[inline(always)]
                    || copy_bytes(target, result, bytes),
                );
            }
            let Some(_alone) = control.try_exclude_others(offsets) else { return false };
            self.has_written.store(true, Relaxed);
            if let Some(result) = result {
                copy_bytes(target, result, bytes);
            }
            kernel(origin.start(), target, target, count);
        }
        true
    }

    /// # Safety
    /// Each run is one `element`.
    #[inline(always)]
    pub unsafe fn try_compare_and_swap(
        &self, [new, expected, result]: [Run; 3], element: Predefined, at: TargetAddress,
    ) -> bool {
        let (bytes, suits) = (result.bytes(), is_comparable(element) && !self.targets.has_network_atomics);
        let Some((Target { backend: Backend::Mapped(Mapped { base, control, .. }), .. }, offset)) =
            self.reach(at, bytes).filter(|_| suits && self.try_note_poll())
        else {
            return false;
        };
        let Some(_alone) = control.try_exclude_others(offset..offset + bytes) else { return false };
        self.has_written.store(true, Relaxed);
        // SAFETY: as in `try_put`, and no comparable element is longer than these arrays.
        unsafe {
            let ([mut before, mut wanted], target) = ([[0u8; LARGEST_INTEGER]; 2], (base + offset) as *mut u8);
            copy_short(target, before.as_mut_ptr(), bytes);
            copy_short(expected.start(), wanted.as_mut_ptr(), bytes);
            if before == wanted {
                copy_short(new.start(), target, bytes);
            }
            copy_short(before.as_ptr(), result.start(), bytes);
        }
        true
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
        }
        is_complete
    }
}
