//! The commonest one-sided calls, in a third of the instructions: regular datatypes, sound arguments, nobody watching.
//! Nothing here raises an error. It declines, having done nothing, and the call's body takes over.

use tercet::datatype::{Predefined, Run, Strip};
use tercet::op::Builtin;
use tercet::rma::{Patch, Window};

use super::operations::{Local, Target, Wanted};
use crate::foundation::buffers::{run_at, run_of};
use crate::prelude::*;
use crate::request::SENT;

/// The table stays locked meanwhile, so other threads would wait for a longer copy.
const LONGEST_AMONG_THREADS: usize = 256;

/// Which datatypes a path takes. Each call is compiled for both, so that the first pays nothing for the second.
pub trait Types {
    /// The runs of `count` elements, and how many of which basic type each of them has.
    fn runs(count: i64, datatype: MPI_Datatype) -> Option<(Strip, (usize, Predefined))>;

    /// A buffer that is one run with as much of the same basic type as the target has.
    fn local<I: Integer>(local: Local<impl Pointer, I>, target: Target<I>, data: (usize, Predefined)) -> Option<Run>;
}

/// One predefined type without gaps on both sides.
pub struct Basic;
/// Any that are contiguous at the origin and evenly spaced at the target, as the patches of a distributed array are.
pub struct Regular;

impl Types for Basic {
    #[inline(always)]
    fn runs(count: i64, datatype: MPI_Datatype) -> Option<(Strip, (usize, Predefined))> {
        let count = u32::try_from(count).ok()? as usize;
        Some((Strip::run(0, count * datatype.run_size()?), (count, datatype.as_predefined()?)))
    }

    #[inline(always)]
    fn local<I: Integer>(
        local: Local<impl Pointer, I>, target: Target<I>, (bytes, _): (usize, Predefined),
    ) -> Option<Run> {
        run_at(local.0.address(), bytes).filter(|_| (local.1.wide(), local.2) == (target.2.wide(), target.3))
    }
}

impl Types for Regular {
    #[inline(always)]
    fn runs(count: i64, datatype: MPI_Datatype) -> Option<(Strip, (usize, Predefined))> {
        let Some(place) = datatype.dynamic() else { return Basic::runs(count, datatype) };
        let count = u32::try_from(count).ok()?;
        lifecycle::running()?.objects.datatypes.try_with(
            place,
            #[inline(always)]
            |entry| entry.datatype.elements_in_strip(count).filter(|_| entry.committed),
        )?
    }

    #[inline(always)]
    fn local<I: Integer>(local: Local<impl Pointer, I>, _: Target<I>, data: (usize, Predefined)) -> Option<Run> {
        let (runs, (_, element)) = Self::runs(local.1.wide(), local.2)?;
        let start = run_at(local.0.address(), runs.bytes)?.start().addr().wrapping_add_signed(runs.offset);
        run_at(start, runs.bytes).filter(|_| runs.count == 1 && (runs.bytes, element) == data)
    }
}

/// The target's side, the local buffer that goes with it, and the elements of each run.
#[inline(always)]
fn sides<T: Types, I: Integer>(
    local: Local<impl Pointer, I>, target: Target<I>,
) -> Option<(Run, Patch, (usize, Predefined))> {
    let (runs, elements) = T::runs(target.2.wide(), target.3)?;
    let run = T::local(local, target, (runs.size(), elements.1))?;
    let is_brief = run.bytes() <= LONGEST_AMONG_THREADS || !tercet::sync::concurrent();
    (is_brief && run.bytes() > 0).then_some((
        run,
        Patch { rank: target.0 as u32, displacement: target.1, runs },
        elements,
    ))
}

#[inline(always)]
fn on_window(win: MPI_Win, body: impl FnOnce(&Window) -> bool) -> bool {
    let Some(mpi) = lifecycle::running() else { return false };
    let done = mpi.objects.windows.try_with(
        Handle(win.to_int() as u32),
        #[inline(always)]
        |window| body(window),
    );
    done == Some(true)
}

/// The same for an operation on `rank`. With a `request`, only if it is complete when `body` returns.
#[inline(always)]
fn on_target(win: MPI_Win, rank: u32, request: Wanted, body: impl FnOnce(&Window) -> bool) -> bool {
    let is_done = fast_paths::are_open()
        && on_window(
            win,
            #[inline(always)]
            |window| request.is_none_or(|request| !request.is_null() && window.completes_at_once(rank)) && body(window),
        );
    request.filter(|_| is_done).inspect(|request| request.set_if_wanted(MPI_Request::from_handle(SENT)));
    is_done
}

#[inline(always)]
pub fn put<T: Types, I: Integer>(
    origin: Local<In<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted,
) -> bool {
    let Some((run, patch, _)) = sides::<T, I>(origin, target) else { return false };
    on_target(
        win,
        patch.rank,
        request,
        // SAFETY: `sides` has compared the lengths.
        #[inline(always)]
        |window| unsafe { window.try_put(run, patch) },
    )
}

#[inline(always)]
pub fn get<T: Types, I: Integer>(
    origin: Local<Out<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted,
) -> bool {
    let Some((run, patch, _)) = sides::<T, I>(origin, target) else { return false };
    on_target(
        win,
        patch.rank,
        request,
        // SAFETY: as in `put`.
        #[inline(always)]
        |window| unsafe { window.try_get(run, patch) },
    )
}

#[inline(always)]
pub fn accumulate<T: Types, I: Integer>(
    origin: Local<In<c_void>, I>, result: Option<Local<Out<c_void>, I>>, target: Target<I>, op: MPI_Op, win: MPI_Win,
    request: Wanted,
) -> bool {
    let Some(op) = op.as_builtin() else { return false };
    let found = match result {
        Some(result) => sides::<T, I>(result, target),
        None if op != Builtin::NoOp => sides::<T, I>(origin, target),
        None => None,
    };
    let Some((run, patch, elements)) = found else { return false };
    // MPI_NO_OP ignores the origin's arguments.
    let has_two_buffers = result.is_some() && op != Builtin::NoOp;
    let operand = if has_two_buffers { T::local(origin, target, (run.bytes(), elements.1)) } else { Some(run) };
    let Some(operand) = operand else { return false };
    on_target(
        win,
        patch.rank,
        request,
        // SAFETY: both runs have as many of the same elements as the patch.
        #[inline(always)]
        |window| unsafe { window.try_accumulate(operand, result.map(|_| run), elements, patch, op) },
    )
}

#[inline(always)]
pub fn compare_and_swap(
    [new, expected]: [In<c_void>; 2], result: Out<c_void>, target: Target<c_int>, win: MPI_Win,
) -> bool {
    let datatype = target.3;
    let (Some(new), Some(expected), Some((result, patch, (_, element)))) =
        (run_of(new, 1, datatype), run_of(expected, 1, datatype), sides::<Basic, _>((result, 1, datatype), target))
    else {
        return false;
    };
    fast_paths::are_open()
        && on_window(
            win,
            // SAFETY: each run is one element.
            #[inline(always)]
            |window| unsafe { window.try_compare_and_swap([new, expected, result], element, patch) },
        )
}

/// It has no buffer, so a GPU's driver does not matter.
#[inline(always)]
pub fn flush(rank: Option<c_int>, locally: bool, win: MPI_Win) -> bool {
    !tool::is_on()
        && on_window(
            win,
            #[inline(always)]
            |window| window.try_flush(rank.map(|rank| rank as u32), locally),
        )
}
