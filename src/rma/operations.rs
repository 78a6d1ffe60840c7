//! Put, get and the atomic operations: checking them, and finding their target memory.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::action::{Action, Operation};
use super::backend::{Backend, RmaBackend, rdma};
use super::epoch::Epoch;
use super::regions::{self, Region};
use super::targets::Target;
use super::{Extent, Flavor, Window};
use crate::datatype::{Buffer, Datatype, Kind, Predefined};
use crate::error::{Error, Result};
use crate::group::Rank;
use crate::memory::View;
use crate::op::{self, Builtin, Reduction};
use crate::{ensure, error};

/// The largest type that compare-and-swap takes.
pub(super) const LARGEST_INTEGER: usize = 16;

#[inline]
pub(super) fn is_comparable(element: Predefined) -> bool {
    matches!(element.kind(), Kind::Integer(_) | Kind::Logical(_) | Kind::Byte)
}

/// The target's side of an operation. The rank is one of the window's.
#[derive(Clone)]
pub struct TargetBuffer {
    pub rank: Rank,
    pub displacement: isize,
    pub count: usize,
    pub datatype: Datatype,
    /// The call gives a request, so it must not wait: see [`Window::completion`].
    pub has_request: bool,
}

/// Checked target memory, in the addresses of its back end, and what keeps it mapped if it is attached.
type Located<'a> = (&'a Target, Buffer, Option<View>);

impl Window {
    /// Nothing if the target buffer holds no data.
    #[inline(always)]
    fn locate(&self, mut at: TargetBuffer) -> Result<Option<Located<'_>>> {
        let rank = at.rank;
        let is_open = self.epochs.has_access(rank);
        ensure!(is_open, RmaSync, "no fence, lock or MPI_Win_start has opened access to rank {rank} of {self}");
        if at.datatype.bytes_of(at.count)? == 0 {
            return Ok(None);
        }
        let target = self.targets.get(rank)?;
        let located = at.displacement.checked_mul(target.extent.disp_unit as isize).and_then(|offset| {
            let span = at.datatype.span(at.count)?;
            let start = usize::try_from(offset.checked_add(span.start)?).ok()?;
            Some((offset as usize, start..offset.checked_add(span.end)? as usize))
        });
        let is_dynamic = self.flavor == Flavor::Dynamic;
        let inside = located.filter(|(_, span)| span.end <= target.extent.bytes || is_dynamic);
        let (offset, span) = inside.ok_or_else(|| self.out_of_range(&target.extent, &at))?;
        let (address, view) = match is_dynamic {
            true => self.find_attached(target, &mut at, offset, span)?,
            false if target.is_on_device => {
                at.datatype = at.datatype.on_device()?;
                (target.backend.base().wrapping_add(offset), None)
            }
            false => (target.backend.base().wrapping_add(offset), None),
        };
        // SAFETY: the memory lies in the window. If it is not mapped here, only the back end uses its addresses.
        Ok(Some((target, unsafe { Buffer::new(address as *mut u8, at.count, at.datatype) }, view)))
    }

    #[inline(never)]
    fn find_attached(
        &self, target: &Target, at: &mut TargetBuffer, address: usize, span: Range<usize>,
    ) -> Result<(usize, Option<View>)> {
        let is_on_device = std::cell::Cell::new(false);
        let search = |all: &[Region]| {
            let single = regions::containing(all, span.start).filter(|region| span.end <= region.end);
            // SAFETY: only the addresses are used.
            let layout = || unsafe { Buffer::new(address as *mut u8, at.count, at.datatype.clone()) };
            let is_covered = |(run, bytes): (*mut u8, usize)| regions::cover(all, run as usize, run as usize + bytes);
            let is_device =
                |(run, _): (*mut u8, _)| regions::containing(all, run as usize).is_some_and(|it| it.kind.is_device());
            is_on_device.set(single.map_or_else(|| layout().runs(0).any(is_device), |region| region.kind.is_device()));
            (single.is_some() || layout().runs(0).all(is_covered))
                .then_some(single)
                .ok_or_else(|| self.out_of_range(&target.extent, at))
        };
        let view = |place| self.endpoint().transports().view(self.group().peer(at.rank), place);
        let region = match &target.backend {
            // Only in this process's own part is all attached memory mapped.
            Backend::Mapped(own) => own.control.directory().consult_own(search).map(|_| None)?,
            Backend::Cma(origin) => origin.mapped.control.directory().consult(view, search)??,
            // What it has attached, only the target knows.
            Backend::ActiveMessage(_) | Backend::Rdma(_) => None,
        };
        if is_on_device.get() {
            at.datatype = at.datatype.on_device()?;
        }
        let Some((start, place)) = region.and_then(|region| Some((region.start, region.kind.place()?))) else {
            return Ok((address, None));
        };
        // An earlier operation that spans two regions may still wait in a batch.
        self.flush_remote(Some(at.rank), true)?;
        view(place).map(|view| (view.address().wrapping_add(address.wrapping_sub(start)), Some(view)))
    }

    #[cold]
    fn out_of_range(&self, extent: &Extent, TargetBuffer { rank, displacement, count, .. }: &TargetBuffer) -> Error {
        if self.flavor == Flavor::Dynamic {
            let call = format_args!("target_disp is {displacement:#x} and target_count {count}");
            return error!(RmaRange, "{call}, but rank {rank} has not attached all of that memory to {self}");
        }
        let (bytes, unit) = (extent.bytes, extent.disp_unit);
        let call = format_args!("target_disp is {displacement} (in units of {unit} bytes) and target_count {count}");
        error!(RmaRange, "{call}, which reaches outside the {bytes} bytes that rank {rank} has in {self}")
    }

    /// Puts or gets from device to device, if the target is a run that the origin's device can map.
    fn copy_between_devices(&self, at: TargetBuffer, Operation { operand, result, .. }: Operation) -> Result<bool> {
        let Some((Target { backend: Backend::Cma(origin), .. }, memory, _)) = self.locate(at)? else {
            return Ok(false);
        };
        let (Some(export), Some(start)) = (origin.mapped.control.exposure().export, memory.start_of_run()) else {
            return Ok(false);
        };
        let (owner, bytes) = (self.endpoint().transports().pid_of(origin.mapped.peer), memory.bytes());
        // SAFETY: the target lies in the window, and the origin is as long.
        Ok(operand.bytes() == bytes
            && unsafe { operand.copy_with_peer(owner, &export.at(start), result.is_none(), bytes) })
    }

    /// The back ends take origins on the host alone.
    #[cold]
    #[inline(never)]
    fn perform_from_device(&self, at: TargetBuffer, operation: Operation) -> Result<()> {
        if !operation.atomic && self.copy_between_devices(at.clone(), operation)? {
            return Ok(());
        }
        let (rank, nothing) = (at.rank, Buffer::empty());
        let operand = if operation.action == Action::Keep { &nothing } else { operation.operand };
        operand.with_host_copy(false, |operand| {
            operation.result.unwrap_or(&nothing).with_host_copy(true, |result| {
                let outcome =
                    self.perform(at, Operation { operand, result: operation.result.and(Some(result)), ..operation });
                self.flush_remote(Some(rank), true).and(outcome)
            })
        })
    }

    /// Copies all of the target to the result, if there is one, and applies the action to as much as the operand covers.
    #[inline(always)]
    fn perform(&self, at: TargetBuffer, operation: Operation) -> Result<()> {
        if operation.operand.is_on_device() || operation.result.is_some_and(Buffer::is_on_device) {
            return self.perform_from_device(at, operation);
        }
        if operation.result.is_some() {
            self.note_poll();
        }
        let (rank, has_request) = (at.rank, at.has_request);
        let Some((target, memory, view)) = self.locate(at)? else { return Ok(()) };
        let written = operation.action.bytes_written(operation.operand, &memory);
        let (bytes, room) = (memory.bytes(), operation.result.map_or(usize::MAX, Buffer::bytes));
        ensure!(written <= bytes, Truncate, "the origin has {written} bytes, but the target only {bytes}");
        ensure!(bytes <= room, Truncate, "the target has {bytes} bytes, but the buffer for them only {room}");
        if written > 0 {
            self.has_written.store(true, Relaxed);
        }
        // SAFETY: the target and the lengths were checked, and a buffer's maker keeps it until it synchronises.
        unsafe {
            match target.backend.mapped(view.is_some()) {
                Some(mapped) if target.loopback.is_none() => mapped.execute(operation, &memory, written),
                _ => self.hand_over((rank, target), has_request, operation, &memory, written),
            }
        }
    }

    /// # Safety
    /// As for [`RmaBackend::execute`].
    unsafe fn hand_over(
        &self, (rank, target): (Rank, &Target), has_request: bool, operation: Operation, memory: &Buffer,
        written: usize,
    ) -> Result<()> {
        if let Some(messages) = target.backend.messages() {
            self.endpoint().peers().check(messages.peer)?;
            self.lock_on_first_use(rank, messages, has_request)?;
        }
        let (backend, base) = (&*target.backend, target.backend.base());
        let is_words =
            |region: &&rdma::Region| operation.atomic && rdma::is_words(memory, region.base.wrapping_sub(base));
        // SAFETY: the caller's promise.
        let execute = |operation: Operation, bytes| unsafe {
            match target.loopback.as_deref().filter(is_words) {
                Some(region) if self.update_by_loopback(rank, region, operation, (memory, base), bytes)? => Ok(()),
                _ if has_request => backend.start(operation, memory, bytes),
                _ if self.may_post(operation.action, operation.atomic, rank, target) => {
                    backend.post(operation, memory, bytes)
                }
                _ => backend.execute(operation, memory, bytes),
            }
        };
        let mut outcome = Ok(());
        if operation.result.is_some() && written < memory.bytes() {
            outcome = execute(Operation { action: Action::Keep, ..operation }, memory.bytes());
        }
        if written > 0 {
            outcome = outcome.and_then(|()| execute(operation, written));
        }
        self.targets.relist(rank, target);
        outcome
    }

    /// Whether it is a put, its target takes part in the end of the epoch, and every later access to the memory looks
    /// at the target's queue.
    #[inline]
    pub(super) fn may_post(&self, action: Action, atomic: bool, rank: Rank, target: &Target) -> bool {
        let is_active = || self.epochs.all.get() == Epoch::Fenced || self.epochs.on(rank) == Epoch::Started;
        action == Action::Replace
            && !atomic
            && is_active()
            && self.targets.remote.is_none()
            && self.flavor == Flavor::Create
            && !target.is_on_device
    }

    /// As [`rdma::update_words`] for a member on this node, where operations are complete when they return.
    #[cold]
    unsafe fn update_by_loopback(
        &self, rank: Rank, region: &rdma::Region, operation: Operation, target: (&Buffer, usize), bytes: usize,
    ) -> Result<bool> {
        self.flush_remote(Some(rank), false)?;
        self.endpoint().block_on(async {
            // SAFETY: the caller's promise.
            let is_done = unsafe { rdma::update_words(region, operation, target, bytes) }.await?;
            region.drain_ordered().await.map(|()| is_done)
        })
    }

    #[inline]
    pub fn put(&self, operand: &Buffer, at: TargetBuffer) -> Result<()> {
        self.perform(at, Operation { action: Action::Replace, atomic: false, operand, result: None })
    }

    #[inline]
    pub fn get(&self, result: &Buffer, at: TargetBuffer) -> Result<()> {
        self.perform(at, Operation { action: Action::Keep, atomic: false, operand: result, result: Some(result) })
    }

    /// Every accumulating call: `result`, if given, gets what the target held before.
    #[inline(always)]
    pub fn accumulate(&self, operand: &Buffer, result: Option<&Buffer>, at: TargetBuffer, op: Builtin) -> Result<()> {
        let action = match Action::of(op, || common_element(operand.datatype(), &at.datatype, op)) {
            Some(action) => action,
            None if operand.bytes() == 0 => Action::Keep,
            None => return Err(cannot_combine(&at.datatype, op)),
        };
        self.perform(at, Operation { action, atomic: true, operand, result })
    }

    /// All buffers, and the target, are one element of the same type.
    pub fn compare_and_swap(&self, new: &Buffer, expected: &Buffer, result: &Buffer, at: TargetBuffer) -> Result<()> {
        let bytes = at.datatype.size();
        let element = at.datatype.predefined();
        let name = element.map_or("derived", Predefined::name);
        ensure!(
            element.is_some_and(is_comparable),
            Type,
            "datatype is {name}, not a predefined integer, logical or byte type"
        );
        let mut both = [0; 2 * LARGEST_INTEGER];
        // SAFETY: the array has room for both values, and outlives the buffer.
        let operand = unsafe {
            new.pack(0, both.as_mut_ptr(), bytes);
            expected.pack(0, both.as_mut_ptr().add(bytes), bytes);
            Buffer::of_bytes(both.as_mut_ptr(), 2 * bytes)
        };
        self.perform(
            at,
            Operation { action: Action::ReplaceIfEqual, atomic: true, operand: &operand, result: Some(result) },
        )
    }
}

/// The type that both sides are made of, if the operation applies to it.
#[inline]
fn common_element(origin: &Datatype, target: &Datatype, op: Builtin) -> Option<Predefined> {
    let (own, element) = (origin.basic()?, target.basic()?);
    // One type may have several names, such as MPI_LONG and MPI_INT64_T.
    let alike = own == element || own.kind() == element.kind();
    (alike && op::packed_kernel(op, element).is_some()).then_some(element)
}

#[cold]
fn cannot_combine(target: &Datatype, op: Builtin) -> Error {
    let unlike = || error!(Type, "origin_datatype and target_datatype are not made of the same predefined type");
    Reduction::builtin(op, target).err().unwrap_or_else(unlike)
}
