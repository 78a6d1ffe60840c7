//! The commonest calls on a window, by the shortest way: contiguous data, and a target that is mapped here already.
//! Each returns false, having done nothing, if the general way is needed, or it would wait, or something is wrong.

use std::sync::atomic::Ordering::Relaxed;

use super::backend::Mapped;
use super::window::Window;
use crate::datatype::{Predefined, Run};
use crate::group::Rank;
use crate::op::{self, Builtin};
use crate::transport::copy_bytes;

/// A target's rank, and a displacement there.
type TargetAddress = (Rank, isize);

impl Window {
    /// The address of `bytes` at a target that is open and large enough.
    #[inline(always)]
    fn mapped_range(&self, (rank, displacement): TargetAddress, bytes: usize) -> Option<(&Mapped, *mut u8)> {
        let target = self.targets.if_used(rank)?;
        let mapped = target.backend.mapped(false).filter(|_| self.epochs.has_access(rank))?;
        let offset = usize::try_from(displacement).ok()?.checked_mul(target.extent.disp_unit)?;
        (offset.checked_add(bytes)? <= target.extent.bytes)
            .then_some((mapped, mapped.base.wrapping_add(offset) as *mut u8))
    }

    #[inline(always)]
    pub fn try_put(&self, origin: Run, at: TargetAddress) -> bool {
        let Some((_, target)) = self.mapped_range(at, origin.bytes()) else { return false };
        self.has_written.store(true, Relaxed);
        // SAFETY: the run's maker vouches for it, and `mapped_range` for the target.
        unsafe { target.copy_from(origin.start(), origin.bytes()) };
        true
    }

    #[inline(always)]
    pub fn try_get(&self, result: Run, at: TargetAddress) -> bool {
        let Some((_, target)) = self.mapped_range(at, result.bytes()) else { return false };
        if !self.try_note_poll() {
            return false;
        }
        // SAFETY: as in `try_put`.
        unsafe { result.start().copy_from(target, result.bytes()) };
        true
    }

    /// `result`, if given, gets what the target held before.
    ///
    /// # Safety
    /// `origin` and `result` are each `count` of `element`.
    #[inline(always)]
    pub unsafe fn try_accumulate(
        &self, origin: Run, result: Option<Run>, (count, element): (usize, Predefined), at: TargetAddress, op: Builtin,
    ) -> bool {
        let bytes = origin.bytes();
        let Some((mapped, target)) = self.mapped_range(at, bytes) else { return false };
        let Some(kernel) = op::packed_kernel(op, element) else { return false };
        if self.targets.has_network_atomics || (result.is_some() && !self.try_note_poll()) {
            return false;
        }
        self.has_written.store(true, Relaxed);
        let offset = (target as usize).wrapping_sub(mapped.base);
        mapped.control.try_exclusively(
            offset..offset + bytes,
            // SAFETY: as in `try_put`, and all three hold `count` elements.
            #[inline(always)]
            move || unsafe {
                if let Some(result) = result {
                    copy_bytes(target, result.start(), bytes);
                }
                kernel(origin.start(), target, target, count);
            },
        )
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
