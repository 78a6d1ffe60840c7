//! The commonest one-sided calls, in a third of the instructions: one predefined datatype, sound arguments, nobody
//! watching. Nothing here raises an error. It declines, having done nothing, and the call's body takes over.

use tercet::datatype::Run;
use tercet::op::Builtin;
use tercet::rma::Window;

use super::operations::{Local, Target, Wanted};
use crate::foundation::buffers::run_of;
use crate::prelude::*;
use crate::request::SENT;

/// The table stays locked meanwhile, so other threads would wait for a longer copy.
const LONGEST_AMONG_THREADS: usize = 256;

#[inline(always)]
fn on_window(win: MPI_Win, body: impl FnOnce(&Window) -> bool) -> bool {
    let Some(mpi) = lifecycle::running().filter(|_| fast_paths::are_open()) else { return false };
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
    let is_done = on_window(
        win,
        #[inline(always)]
        |window| request.is_none_or(|request| !request.is_null() && window.completes_at_once(rank)) && body(window),
    );
    request.filter(|_| is_done).inspect(|request| request.set_if_wanted(MPI_Request::from_handle(SENT)));
    is_done
}

/// The local buffer, if the target has the same count and datatype.
#[inline(always)]
fn alike<I: Integer>(
    (address, count, datatype): Local<impl Pointer, I>, target: Target<I>,
) -> Option<(Run, (u32, MPI_Aint))> {
    let run =
        run_of(address, count.wide(), datatype).filter(|_| (count.wide(), datatype) == (target.2.wide(), target.3))?;
    let is_brief = run.bytes() <= LONGEST_AMONG_THREADS || !tercet::sync::concurrent();
    (is_brief && run.bytes() > 0).then_some((run, (target.0 as u32, target.1)))
}

#[inline(always)]
pub fn put<I: Integer>(origin: Local<In<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted) -> bool {
    let Some((run, at)) = alike(origin, target) else { return false };
    on_target(
        win,
        at.0,
        request,
        #[inline(always)]
        |window| window.try_put(run, at),
    )
}

#[inline(always)]
pub fn get<I: Integer>(origin: Local<Out<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted) -> bool {
    let Some((run, at)) = alike(origin, target) else { return false };
    on_target(
        win,
        at.0,
        request,
        #[inline(always)]
        |window| window.try_get(run, at),
    )
}

#[inline(always)]
pub fn accumulate<I: Integer>(
    origin: Local<In<c_void>, I>, result: Option<Local<Out<c_void>, I>>, target: Target<I>, op: MPI_Op, win: MPI_Win,
    request: Wanted,
) -> bool {
    let Some((run, at)) = alike(origin, target) else { return false };
    let (Some(element), Some(op)) = (origin.2.as_predefined(), op.as_builtin()) else { return false };
    let result = match result.map(|result| alike(result, target)) {
        Some(Some((result, _))) => Some(result),
        None if op != Builtin::NoOp => None,
        _ => return false,
    };
    on_target(
        win,
        at.0,
        request,
        // SAFETY: `alike` made both runs of the target's count and datatype.
        #[inline(always)]
        |window| unsafe { window.try_accumulate(run, result, (origin.1.wide() as usize, element), at, op) },
    )
}

#[inline(always)]
pub fn compare_and_swap(
    [new, expected]: [In<c_void>; 2], result: Out<c_void>, target: Target<c_int>, win: MPI_Win,
) -> bool {
    let datatype = target.3;
    let (Some(new), Some(expected), Some((result, at)), Some(element)) = (
        run_of(new, 1, datatype),
        run_of(expected, 1, datatype),
        alike((result, 1, datatype), target),
        datatype.as_predefined(),
    ) else {
        return false;
    };
    on_window(
        win,
        // SAFETY: each run is one element.
        #[inline(always)]
        |window| unsafe { window.try_compare_and_swap([new, expected, result], element, at) },
    )
}

#[inline(always)]
pub fn flush(rank: Option<c_int>, locally: bool, win: MPI_Win) -> bool {
    on_window(
        win,
        #[inline(always)]
        |window| window.try_flush(rank.map(|rank| rank as u32), locally),
    )
}
