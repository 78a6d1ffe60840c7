//! Put, get and the atomic operations.

use super::Window;
use super::access::Aim;
use super::action::Action;
use crate::datatype::{Buffer, Datatype, Kind, Predefined, Scratch};
use crate::ensure;
use crate::error::Result;
use crate::op::{self, Builtin, Reduction};

/// The largest type that compare-and-swap takes.
const LARGEST_INTEGER: usize = 16;

impl Window {
    #[inline(always)]
    fn perform(&self, aim: Aim, action: Action, atomic: bool, operand: &Buffer, result: Option<&Buffer>) -> Result<()> {
        if result.is_some() {
            self.note_poll();
        }
        if let Some(member) = self.far_member(aim.rank) {
            return member.perform(aim, action, atomic, operand, result);
        }
        let Some(target) = self.access(aim)? else { return Ok(()) };
        let _alone = atomic.then(|| target.exclude_others());
        target.perform(action, operand, result)
    }

    #[inline]
    pub fn put(&self, origin: &Buffer, aim: Aim) -> Result<()> {
        self.perform(aim, Action::Replace, false, origin, None)
    }

    #[inline]
    pub fn get(&self, result: &Buffer, aim: Aim) -> Result<()> {
        self.perform(aim, Action::Keep, false, &Buffer::empty(), Some(result))
    }

    /// Every accumulating call: `result`, if given, gets what the target held before.
    #[inline(always)]
    pub fn accumulate(&self, origin: &Buffer, result: Option<&Buffer>, aim: Aim, op: Builtin) -> Result<()> {
        let action = match op {
            Builtin::NoOp => Action::Keep,
            Builtin::Replace => Action::Replace,
            _ => match plain_element(origin.datatype(), &aim.datatype, op) {
                Some(element) => Action::Combine(op, element),
                None => return self.accumulate_in_copy(origin, result, aim, op),
            },
        };
        self.perform(aim, action, true, origin, result)
    }

    /// For pairs with padding, whose runs are not whole elements, and for what turns out to be empty or wrong.
    #[cold]
    fn accumulate_in_copy(&self, origin: &Buffer, result: Option<&Buffer>, aim: Aim, op: Builtin) -> Result<()> {
        if origin.bytes() == 0 {
            return self.accumulate(origin, result, aim, Builtin::NoOp);
        }
        let reduction = Reduction::builtin(op, &aim.datatype)?;
        let alike = origin.datatype().basic() == aim.datatype.basic();
        ensure!(alike, Type, "origin_datatype and target_datatype are not made of the same predefined type");
        if let Some(member) = self.far_member(aim.rank) {
            return member.combine_here(aim, &reduction, origin, result);
        }
        let Some(target) = self.access(aim)? else { return Ok(()) };
        target.check_lengths(origin.bytes(), result)?;
        let scratch = Scratch::of_bytes(target.bytes())?;
        // SAFETY: it is filled first, and `perform` is done with it when it returns.
        let copy = unsafe { scratch.buffer() };
        let changed = copy.elements(0, origin.bytes());
        let _alone = target.exclude_others();
        target.perform(Action::Keep, origin, Some(copy))?;
        if let Some(result) = result {
            result.copy_from(copy);
        }
        reduction.apply(origin, &changed);
        target.perform(Action::Replace, &changed, None)
    }

    /// All buffers, and the aim, are one element of the same type.
    pub fn compare_and_swap(&self, new: &Buffer, expected: &Buffer, result: &Buffer, aim: Aim) -> Result<()> {
        let bytes = aim.datatype.size();
        let element = aim.datatype.predefined();
        let comparable =
            matches!(element.map(Predefined::kind), Some(Kind::Integer(_) | Kind::Logical(_) | Kind::Byte));
        let name = element.map_or("derived", Predefined::name);
        ensure!(comparable, Type, "datatype is {name}, not a predefined integer, logical or byte type");
        let mut both = [0; 2 * LARGEST_INTEGER];
        // SAFETY: the array has room for both values, and outlives the buffer.
        let operand = unsafe {
            new.pack(0, both.as_mut_ptr(), bytes);
            expected.pack(0, both.as_mut_ptr().add(bytes), bytes);
            Buffer::of_bytes(both.as_mut_ptr(), 2 * bytes)
        };
        self.perform(aim, Action::ReplaceIfEqual, true, &operand, Some(result))
    }
}

/// The type that both sides are made of, if it has no padding and the operation applies to it.
#[inline]
fn plain_element(origin: &Datatype, target: &Datatype, op: Builtin) -> Option<Predefined> {
    let (own, element) = (origin.basic()?, target.basic()?);
    // One type may have several names, such as MPI_LONG and MPI_INT64_T.
    let alike = (own == element || own.kind() == element.kind()) && !origin.splits_elements();
    (alike && element.size() == element.extent() && op::packed_kernel(op, element).is_some()).then_some(element)
}
