//! The target's side: serving one request. It runs on any thread, so it uses nothing of `sync`.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{Ordering::AcqRel, fence};

use zerocopy::{FromBytes, Unalign};

use super::header::{Request, Run};
use crate::rma::control::Control;
use crate::rma::regions;

/// Posts the answer: it is given the length, and what fills that many bytes.
pub type Answer<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut(&mut [MaybeUninit<u8>]));

/// Answers once, or refuses by returning `None`.
///
/// # Safety
/// The memory that `control` describes must still be there.
pub unsafe fn serve(control: &Control, request: Request, body: &[u8], answer: Answer) -> Option<()> {
    let mut answer_with = |bytes: &[u8]| answer(bytes.len(), &mut |space| _ = space.write_copy_of_slice(bytes));
    match request {
        Request::Operation { action, fetches, atomic, runs } => {
            let (runs, operand) = <[Unalign<Run>]>::ref_from_prefix_with_elems(body, runs.into()).ok()?;
            let bytes = length_inside(control, runs).filter(|bytes| operand.len() == bytes * action.operand_ratio())?;
            let base = control.exposure().extent.base;
            // SAFETY: the memory is this process's own.
            let word = unsafe { control.single_word(base) }.filter(|_| atomic);
            let _alone = (atomic && word.is_none()).then(|| control.exclude_others(span(runs), || ()));
            answer(if fetches { bytes } else { 0 }, &mut |reply| {
                let mut apply = |base| {
                    let runs = runs.iter().map(Unalign::get).map(|[offset, bytes]| (base + offset, bytes));
                    // SAFETY: the runs lie in the window or its copy, and the lengths were checked.
                    unsafe {
                        action.apply_to_runs(runs, operand.as_ptr(), fetches.then_some(reply.as_mut_ptr().cast()))
                    }
                };
                match word {
                    Some(word) => word.update(apply),
                    None => apply(base),
                }
                // The origin's flush ends with the answer, and whatever it then does or tells others comes after this.
                fence(AcqRel);
            });
        }
        Request::Signal(signal) => answer_with(&[control.handle(signal).into()]),
        Request::Unlock(kind) => {
            let mut next = vec![0; control.members().div_ceil(8)];
            control.unlock(kind, |rank| next[rank as usize / 8] |= 1 << (rank % 8));
            answer_with(&next);
        }
        Request::Answer { .. } => return None,
    }
    Some(())
}

/// The offsets that enclose runs which lie in the window.
fn span(runs: &[Unalign<Run>]) -> Range<usize> {
    let ranges = runs.iter().map(Unalign::get).map(|[start, bytes]| start..start + bytes);
    ranges.reduce(|all, run| all.start.min(run.start)..all.end.max(run.end)).unwrap_or(0..0)
}

/// The runs' total length, if they lie in the window's own memory or in what is attached to it.
fn length_inside(control: &Control, runs: &[Unalign<Run>]) -> Option<usize> {
    let mut ranges = runs.iter().map(Unalign::get).map(|[start, bytes]| (start, start.saturating_add(bytes)));
    let is_inside = ranges.clone().all(|(_, end)| end <= control.exposure().extent.bytes)
        || control.directory().consult_own(|all| ranges.all(|(start, end)| regions::cover(all, start, end)));
    is_inside.then(|| runs.iter().map(|run| run.get()[1]).sum())
}
