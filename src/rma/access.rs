//! Finding an operation's target memory, and checking that it is inside the window.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::action::Action;
use super::control::Extent;
use super::private::Courier;
use super::regions::{self, Region};
use super::spin::SpinGuard;
use super::target::Reach;
use super::{Flavor, Window};
use crate::datatype::{Buffer, Datatype};
use crate::error::{Error, Result};
use crate::group::Rank;
use crate::heap::View;
use crate::{ensure, error};

/// The target's side of an operation. The rank is one of the window's.
pub struct Aim {
    pub rank: Rank,
    pub displacement: isize,
    pub count: usize,
    pub datatype: Datatype,
}

/// Checked target memory.
pub(super) struct Access<'a> {
    window: &'a Window,
    reach: &'a Reach,
    /// In the target's address space if there is a courier, otherwise in this one.
    memory: Buffer,
    courier: Option<&'a Courier>,
    _view: Option<View>,
}

impl Window {
    /// Nothing if the aim holds no data.
    #[inline(always)]
    pub(super) fn access(&self, aim: Aim) -> Result<Option<Access<'_>>> {
        if self.is_empty_access(&aim)? {
            return Ok(None);
        }
        let reach = self.reach(aim.rank)?;
        let extent = reach.control.extent();
        let (offset, span) = self.span_within(extent, &aim)?;
        let (address, courier, view) = match self.flavor {
            Flavor::Dynamic => self.find_attached(reach, &aim, offset, span)?,
            _ => (reach.mapped.unwrap_or(extent.base).wrapping_add(offset), reach.courier.as_ref(), None),
        };
        // SAFETY: the memory lies in the window. If it is not mapped here, only the courier uses its addresses.
        let memory = unsafe { Buffer::new(address as *mut u8, aim.count, aim.datatype) };
        Ok(Some(Access { window: self, reach, memory, courier, _view: view }))
    }

    /// Also checks the epoch.
    #[inline(always)]
    pub(super) fn is_empty_access(&self, aim: &Aim) -> Result<bool> {
        self.require_access(aim.rank)?;
        Ok(aim.datatype.bytes_of(aim.count)? == 0)
    }

    /// The displacement in bytes, and the offsets between which the data lies.
    #[inline(always)]
    pub(super) fn span_within(&self, extent: &Extent, aim: &Aim) -> Result<(usize, Range<usize>)> {
        let located = aim.displacement.checked_mul(extent.disp_unit as isize).and_then(|offset| {
            let span = aim.datatype.span(aim.count)?;
            let start = usize::try_from(offset.checked_add(span.start)?).ok()?;
            Some((offset as usize, start..offset.checked_add(span.end)? as usize))
        });
        let inside = located.filter(|(_, span)| span.end <= extent.bytes || self.flavor == Flavor::Dynamic);
        inside.ok_or_else(|| self.out_of_range(extent, aim))
    }

    #[inline(never)]
    fn find_attached<'a>(
        &self, reach: &'a Reach, aim: &Aim, address: usize, span: Range<usize>,
    ) -> Result<(usize, Option<&'a Courier>, Option<View>)> {
        let search = |all: &[Region]| {
            let single = regions::containing(all, span.start).filter(|region| span.end <= region.end);
            // SAFETY: only the addresses are used.
            let layout = || unsafe { Buffer::new(address as *mut u8, aim.count, aim.datatype.clone()) };
            let is_covered = |(run, bytes): (*mut u8, usize)| regions::cover(all, run as usize, run as usize + bytes);
            (single.is_some() || layout().runs(0).all(is_covered)).then_some(single)
        };
        match reach.control.directory().consult(|table| self.host.map(reach.peer, table), search)? {
            None => Err(self.out_of_range(reach.control.extent(), aim)),
            Some(Some(region)) if region.place.is_somewhere() => {
                let (start, view) = self.host.map(reach.peer, region.place)?;
                Ok((start.wrapping_add(address.wrapping_sub(region.start)), None, view))
            }
            Some(_) => Ok((address, reach.courier.as_ref(), None)),
        }
    }

    #[cold]
    fn out_of_range(&self, extent: &Extent, aim: &Aim) -> Error {
        let Aim { rank, displacement, count, .. } = aim;
        if self.flavor == Flavor::Dynamic {
            let call = format_args!("target_disp is {displacement:#x} and target_count {count}");
            return error!(RmaRange, "{call}, but rank {rank} has not attached all of that memory to {self}");
        }
        let (bytes, unit) = (extent.bytes, extent.disp_unit);
        let call = format_args!("target_disp is {displacement} (in units of {unit} bytes) and target_count {count}");
        error!(RmaRange, "{call}, which reaches outside the {bytes} bytes that rank {rank} has in {self}")
    }
}

#[inline(always)]
pub(super) fn check_lengths(target: &Buffer, written: usize, result: Option<&Buffer>) -> Result<()> {
    let bytes = target.bytes();
    ensure!(written <= bytes, Truncate, "the origin has {written} bytes, but the target only {bytes}");
    let room = result.map_or(bytes, Buffer::bytes);
    ensure!(bytes <= room, Truncate, "the target has {bytes} bytes, but the buffer for them only {room}");
    Ok(())
}

impl<'a> Access<'a> {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    /// Keeps other atomic operations off the target.
    #[inline]
    pub fn exclude_others(&self) -> SpinGuard<'a> {
        self.reach.control.atomic().lock(|| self.window.host.serve())
    }

    #[inline(always)]
    pub fn check_lengths(&self, written: usize, result: Option<&Buffer>) -> Result<()> {
        check_lengths(&self.memory, written, result)
    }

    /// Copies all of the target to `result`, if given, and then applies `action` to as much as `operand` covers.
    #[inline(always)]
    pub fn perform(&self, action: Action, operand: &Buffer, result: Option<&Buffer>) -> Result<()> {
        let written = action.bytes_written(operand, &self.memory);
        self.check_lengths(written, result)?;
        if written > 0 {
            self.window.has_written.store(true, Relaxed);
        }
        if let Some(courier) = self.courier {
            return self.send(courier, action, operand, result, written);
        }
        if let Some(result) = result {
            result.copy_from(&self.memory);
        }
        action.apply_to_buffer(operand, &self.memory);
        Ok(())
    }

    #[inline(never)]
    fn send(
        &self, courier: &Courier, action: Action, operand: &Buffer, result: Option<&Buffer>, written: usize,
    ) -> Result<()> {
        // SAFETY: `access` checked the target, and `perform` the lengths.
        let deliver = |action, result, bytes| unsafe {
            courier.deliver(&self.window.host, action, (operand, result), &self.memory, bytes)
        };
        if written == self.bytes() {
            return deliver(action, result, written);
        }
        if result.is_some() {
            deliver(Action::Keep, result, self.bytes())?;
        }
        if written > 0 { deliver(action, None, written) } else { Ok(()) }
    }
}
