//! The commonest calls on a window, by the shortest way: contiguous data, and a target that is mapped here already.
//! Each returns false, having done nothing, if the general way is needed, or it would wait, or something is wrong.

use std::sync::atomic::Ordering::Relaxed;

use super::Window;
use super::target::Reach;
use crate::datatype::{Predefined, Run};
use crate::group::Rank;
use crate::op::{self, Builtin};
use crate::transport::copy_bytes;

/// Where a run goes, or comes from.
#[derive(Clone, Copy)]
pub struct Spot {
    pub rank: Rank,
    pub displacement: isize,
}

impl Window {
    /// The address of `bytes` at a target that is open and large enough.
    #[inline(always)]
    fn mapped_range(&self, Spot { rank, displacement }: Spot, bytes: usize) -> Option<(&Reach, *mut u8)> {
        let reach = self.targets.get(rank as usize)?.reached()?;
        if !self.has_access(rank) {
            return None;
        }
        let extent = reach.control.extent();
        let offset = usize::try_from(displacement).ok()?.checked_mul(extent.disp_unit)?;
        (offset.checked_add(bytes)? <= extent.bytes).then_some((reach, reach.mapped?.wrapping_add(offset) as *mut u8))
    }

    #[inline(always)]
    pub fn try_put(&self, origin: Run, spot: Spot) -> bool {
        let Some((_, target)) = self.mapped_range(spot, origin.bytes()) else { return false };
        self.has_written.store(true, Relaxed);
        // SAFETY: the run's maker vouches for it, and `mapped_range` for the target.
        unsafe { target.copy_from(origin.start(), origin.bytes()) };
        true
    }

    #[inline(always)]
    pub fn try_get(&self, result: Run, spot: Spot) -> bool {
        let Some((_, target)) = self.mapped_range(spot, result.bytes()) else { return false };
        if !self.try_note_poll() {
            return false;
        }
        // SAFETY: as in `try_put`.
        unsafe { result.start().copy_from(target, result.bytes()) };
        true
    }

    /// `origin` is `count` of `element`. `result`, if given, is as long, and gets what the target held before.
    #[inline(always)]
    pub fn try_accumulate(
        &self, origin: Run, result: Option<Run>, (count, element): (usize, Predefined), spot: Spot, op: Builtin,
    ) -> bool {
        let bytes = origin.bytes();
        let Some((reach, target)) = self.mapped_range(spot, bytes) else { return false };
        let Some(kernel) = op::packed_kernel(op, element) else { return false };
        if count * element.size() != bytes
            || result.is_some_and(|result| result.bytes() != bytes || !self.try_note_poll())
        {
            return false;
        }
        let Some(_alone) = reach.control.atomic().try_lock() else { return false };
        self.has_written.store(true, Relaxed);
        // SAFETY: as in `try_put`, and all three hold `count` elements.
        unsafe {
            if let Some(result) = result {
                copy_bytes(target, result.start(), bytes);
            }
            kernel(origin.start(), target, target, count);
        }
        true
    }

    /// With no `rank`, for all targets.
    #[inline(always)]
    pub fn try_flush(&self, rank: Option<Rank>, locally: bool) -> bool {
        let is_locked = match rank {
            Some(rank) => rank < self.members() && self.is_locked(rank),
            None => self.has_locks(),
        };
        let is_done = is_locked && self.far.is_none() && self.try_note_poll();
        if is_done {
            self.order_accesses(locally);
        }
        is_done
    }
}
