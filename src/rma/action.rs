//! What an operation does to the bytes at its target.

use super::on_device;
use crate::datatype::{Buffer, Cursor, Predefined};
use crate::op::{self, Builtin, Kernel};
use crate::platform::bulk;
use crate::transport::copy_bytes;

/// Plain data, since another process may be asked to carry it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum Action {
    Keep,
    Replace,
    /// The operation applies to the element.
    Combine(Builtin, Predefined),
    /// The operand is the new value followed by the expected one.
    ReplaceIfEqual,
}

/// The origin's side of a put, get or accumulation.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub action: Action,
    pub atomic: bool,
    pub operand: &'a Buffer,
    /// Gets what the target held before.
    pub result: Option<&'a Buffer>,
}

impl<'a> Operation<'a> {
    /// The result of a get, or the operand of a put or of an accumulation of plain elements that fetches nothing.
    #[inline]
    pub fn only_buffer(self) -> Option<&'a Buffer> {
        match (self.action, self.result) {
            (Action::Keep, Some(result)) => Some(result),
            (Action::Replace | Action::Combine(..), None) if !self.action.has_padding() => Some(self.operand),
            _ => None,
        }
    }
}

/// An operation and its target, for a task that outlives the call.
pub struct Deferred {
    action: Action,
    atomic: bool,
    operand: Buffer,
    result: Option<Buffer>,
    pub target: Buffer,
}

impl Deferred {
    pub fn new(Operation { action, atomic, operand, result }: Operation, target: &Buffer) -> Self {
        Self { action, atomic, operand: operand.clone(), result: result.cloned(), target: target.clone() }
    }

    pub fn operation(&self) -> Operation<'_> {
        Operation { action: self.action, atomic: self.atomic, operand: &self.operand, result: self.result.as_ref() }
    }
}

/// Combines whole elements that are counted in bytes.
#[derive(Clone, Copy)]
struct Combiner {
    kernel: Kernel,
    element_bytes: usize,
}

impl Combiner {
    #[inline]
    fn new(op: Builtin, element: Predefined) -> Self {
        let kernel = op::packed_kernel(op, element).expect("the origin checked the operation");
        Self { kernel, element_bytes: element.size() }
    }

    #[inline]
    unsafe fn apply(self, operand: *const u8, target: *mut u8, bytes: usize) {
        let size = self.element_bytes;
        // Only pairs with padding pay for a division.
        let count = if size.is_power_of_two() { bytes >> size.trailing_zeros() } else { bytes / size };
        // SAFETY: the caller vouches for both ranges.
        unsafe { (self.kernel)(operand, target, target, count) }
    }
}

impl Action {
    /// Of an accumulation. One that combines needs an `element` that the operation applies to.
    #[inline(always)]
    pub fn of(op: Builtin, element: impl FnOnce() -> Option<Predefined>) -> Option<Self> {
        match op {
            Builtin::NoOp => Some(Self::Keep),
            Builtin::Replace => Some(Self::Replace),
            _ => element().map(|element| Self::Combine(op, element)),
        }
    }

    /// The runs of such pairs are not whole elements, so they are combined in a packed copy.
    #[inline]
    pub fn has_padding(self) -> bool {
        matches!(self, Action::Combine(_, element) if element.size() != element.extent())
    }

    /// The most bytes for one command or request. So few pairs fit either, and none is then cut in two.
    #[inline]
    pub fn longest_piece(self) -> usize {
        const PAIRS: usize = 128;
        match self {
            Action::Combine(_, element) if self.has_padding() => PAIRS * element.size(),
            _ => usize::MAX,
        }
    }

    /// How many bytes of operand go with each byte of the target.
    pub fn operand_ratio(self) -> usize {
        match self {
            Action::Keep => 0,
            Action::Replace | Action::Combine(..) => 1,
            Action::ReplaceIfEqual => 2,
        }
    }

    #[inline(always)]
    pub fn bytes_written(self, operand: &Buffer, target: &Buffer) -> usize {
        match self {
            Action::Keep => 0,
            Action::Replace | Action::Combine(..) => operand.bytes(),
            Action::ReplaceIfEqual => target.bytes(),
        }
    }

    /// # Safety
    /// `target` has `bytes` of whole elements, and `operand` as many as the action takes for them.
    #[inline]
    pub unsafe fn apply(self, operand: *const u8, target: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Action::Keep => {}
                Action::Replace => bulk::copy(operand, target, bytes),
                Action::Combine(op, element) => Combiner::new(op, element).apply(operand, target, bytes),
                Action::ReplaceIfEqual => {
                    if (0..bytes).all(|index| *target.add(index) == *operand.add(bytes + index)) {
                        target.copy_from(operand, bytes);
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`Action::apply`] on all runs together, which are first copied to `reply`, if that is given.
    #[inline]
    pub unsafe fn apply_to_runs(
        self, runs: impl Iterator<Item = (usize, usize)> + Clone, operand: *const u8, reply: Option<*mut u8>,
    ) {
        if let Some(allocation) = on_device::allocation_of(runs.clone()) {
            // SAFETY: the caller's promise.
            return unsafe {
                on_device::with_packed(&allocation, runs, |packed| {
                    reply.inspect(|reply| reply.copy_from_nonoverlapping(packed.as_ptr(), packed.len()));
                    self.apply(operand, packed.as_mut_ptr(), packed.len());
                    self != Action::Keep
                })
            };
        }
        let pieces =
            runs.scan(0, |done, (run, bytes)| Some((run as *mut u8, std::mem::replace(done, *done + bytes), bytes)));
        // SAFETY: the caller's promise.
        unsafe {
            let mut packed = Vec::new();
            for (run, offset, bytes) in pieces.clone() {
                reply.inspect(|reply| copy_bytes(run, reply.add(offset), bytes));
                match self.has_padding() {
                    true => packed.extend_from_slice(std::slice::from_raw_parts(run, bytes)),
                    false => self.apply(operand.wrapping_add(offset), run, bytes),
                }
            }
            if self.has_padding() {
                self.apply(operand, packed.as_mut_ptr(), packed.len());
                pieces.for_each(|(run, offset, bytes)| run.copy_from_nonoverlapping(packed[offset..].as_ptr(), bytes));
            }
        }
    }

    /// Applies the action to as much of a mapped target as the operand covers.
    ///
    /// # Safety
    /// Both are made of the action's elements. A comparison's operand is twice its target, and no other longer.
    #[inline]
    pub unsafe fn apply_to_buffer(self, operand: &Buffer, target: &Buffer) {
        match (self, operand.contiguous(), target.contiguous()) {
            (Action::Keep, ..) => {}
            (Action::Replace, ..) => _ = target.copy_from(operand),
            (_, Some(from), Some(to)) => {
                let bytes = target.bytes().min(operand.bytes());
                // SAFETY: both buffers hold that much, and compare-and-swap's operand twice its target.
                unsafe { self.apply(from, to, bytes) }
            }
            _ if self.has_padding() || operand.datatype().splits_elements() || target.is_on_device() => {
                let (mut packed, bytes) = (target.to_vec(), target.bytes().min(operand.bytes()));
                // SAFETY: both hold that much, and compare-and-swap's operand twice its target.
                unsafe { self.apply(operand.to_vec().as_ptr(), packed.as_mut_ptr(), bytes) };
                target.unpack_from(0, &packed[..bytes]);
            }
            (Action::Combine(op, element), Some(mut from), None) => {
                let combiner = Combiner::new(op, element);
                target.for_each_run(operand.bytes(), |to, bytes| {
                    // SAFETY: the runs are whole elements of the target, and together no longer than the operand.
                    unsafe { combiner.apply(from, to, bytes) };
                    from = from.wrapping_add(bytes);
                });
            }
            (Action::Combine(op, element), ..) => combine_runs(Combiner::new(op, element), operand, target),
            (Action::ReplaceIfEqual, ..) => unreachable!("one integer is contiguous"),
        }
    }
}

fn combine_runs(combiner: Combiner, operand: &Buffer, target: &Buffer) {
    for (from, to, bytes) in Cursor::new(operand.layout()).paired(Cursor::new(target.layout())) {
        // SAFETY: the runs lie in their buffers, and are whole elements.
        unsafe { combiner.apply(operand.address().wrapping_offset(from), target.address().wrapping_offset(to), bytes) };
    }
}
