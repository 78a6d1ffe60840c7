//! Put, get and the atomic operations.

use tercet::datatype::Buffer;
use tercet::op::Builtin;
use tercet::p2p::Transfer;
use tercet::request::Request;
use tercet::rma::{TargetBuffer, Window};
use tercet::tool::Operands;

use super::fast_path::{self, Basic, Regular};
use crate::prelude::*;

/// An address, a count and a datatype.
pub type Local<P, I> = (P, I, MPI_Datatype);
/// A rank, a displacement, a count and a datatype.
pub type Target<I> = (c_int, MPI_Aint, I, MPI_Datatype);
pub type Wanted = Option<Out<MPI_Request>>;

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn target_buffer(
    mpi: &Engine, window: &Window, (rank, displacement, count, datatype): Target<impl Integer>, has_request: bool,
) -> Result<Option<TargetBuffer>> {
    let Some(rank) = target_of("target_rank", rank, window.members())? else { return Ok(None) };
    let (count, datatype) = (count_of("target_count", count)?, mpi.datatype(datatype)?);
    tool::reaching(|| (window.group().peer(rank), count.saturating_mul(datatype.size())));
    Ok(Some(TargetBuffer { rank, displacement, count, datatype, has_request }))
}

/// Runs `body` unless the target is `MPI_PROC_NULL`.
#[inline(never)]
fn operate(
    call: &str, target: Target<impl Integer>, win: MPI_Win, request: Wanted,
    body: impl FnOnce(&Engine, &Window, TargetBuffer) -> Result<()>,
) -> c_int {
    on(call, win, |mpi, window| {
        if let Some(at) = target_buffer(mpi, window, target, request.is_some())? {
            if let Some(request) = request {
                request.check("request")?;
                window.require_lock_on(at.rank)?;
            }
            let rank = at.rank;
            body(mpi, window, at)?;
            if let Some(request) = request {
                let started = window.completion(rank)?.map_or(Request::Transfer(Transfer::SENT), Request::task);
                return give_request(mpi, request, win, tool::guard_operation(window, started));
            }
        }
        request.map_or(Ok(()), |request| give_request(mpi, request, win, Request::Transfer(Transfer::SENT)))
    })
}

#[inline(always)]
fn builtin(op: MPI_Op) -> Result<Builtin> {
    op.as_builtin()
        .ok_or_else(|| if op.is_null() { op.invalid() } else { error!(Op, "op is not a predefined operation") })
}

#[inline(always)]
fn put<I: Integer>(
    call: &str, origin: Local<In<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted,
) -> c_int {
    if fast_path::put::<Basic, I>(origin, target, win, request) {
        MPI_SUCCESS
    } else {
        put_anything(call, origin, target, win, request)
    }
}

#[inline(never)]
fn put_anything<I: Integer>(
    call: &str, origin: Local<In<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted,
) -> c_int {
    if fast_path::put::<Regular, I>(origin, target, win, request) {
        return MPI_SUCCESS;
    }
    operate(call, target, win, request, move |mpi, window, at| {
        let origin = mpi.buffer("origin_addr", origin.0, origin.1, origin.2)?;
        tool::operate(window, at, Operands::put(&origin), |at| window.put(&origin, at))
    })
}

#[inline(always)]
fn get<I: Integer>(
    call: &str, origin: Local<Out<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted,
) -> c_int {
    if fast_path::get::<Basic, I>(origin, target, win, request) {
        MPI_SUCCESS
    } else {
        get_anything(call, origin, target, win, request)
    }
}

#[inline(never)]
fn get_anything<I: Integer>(
    call: &str, origin: Local<Out<c_void>, I>, target: Target<I>, win: MPI_Win, request: Wanted,
) -> c_int {
    if fast_path::get::<Regular, I>(origin, target, win, request) {
        return MPI_SUCCESS;
    }
    operate(call, target, win, request, move |mpi, window, at| {
        let origin = mpi.buffer("origin_addr", origin.0, origin.1, origin.2)?;
        tool::operate(window, at, Operands::get(&origin), |at| window.get(&origin, at))
    })
}

/// With a `result`, for the calls that fetch.
#[inline(always)]
fn accumulate<I: Integer>(
    call: &str, origin: Local<In<c_void>, I>, result: Option<Local<Out<c_void>, I>>, target: Target<I>, op: MPI_Op,
    win: MPI_Win, request: Wanted,
) -> c_int {
    if fast_path::accumulate::<Basic, I>(origin, result, target, op, win, request) {
        return MPI_SUCCESS;
    }
    accumulate_anything(call, origin, result, target, op, win, request)
}

#[inline(never)]
fn accumulate_anything<I: Integer>(
    call: &str, origin: Local<In<c_void>, I>, result: Option<Local<Out<c_void>, I>>, target: Target<I>, op: MPI_Op,
    win: MPI_Win, request: Wanted,
) -> c_int {
    if fast_path::accumulate::<Regular, I>(origin, result, target, op, win, request) {
        return MPI_SUCCESS;
    }
    operate(call, target, win, request, move |mpi, window, at| {
        let op = builtin(op)?;
        ensure!(op != Builtin::NoOp || result.is_some(), Op, "op is MPI_NO_OP, which is only for calls that fetch");
        let origin = match op {
            Builtin::NoOp => Buffer::empty(),
            _ => mpi.buffer("origin_addr", origin.0, origin.1, origin.2)?,
        };
        let result = result.map(|result| mpi.buffer("result_addr", result.0, result.1, result.2)).transpose()?;
        tool::operate(window, at, Operands::accumulate(&origin, result.as_ref(), op), |at| {
            window.accumulate(&origin, result.as_ref(), at, op)
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Put(
    origin_addr: In<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    put("MPI_Put", (origin_addr, origin_count, origin_datatype), target, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Put_c(
    origin_addr: In<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    put("MPI_Put_c", (origin_addr, origin_count, origin_datatype), target, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rput(
    origin_addr: In<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win, request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    put("MPI_Rput", (origin_addr, origin_count, origin_datatype), target, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rput_c(
    origin_addr: In<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
    request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    put("MPI_Rput_c", (origin_addr, origin_count, origin_datatype), target, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get(
    origin_addr: Out<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    get("MPI_Get", (origin_addr, origin_count, origin_datatype), target, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_c(
    origin_addr: Out<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    get("MPI_Get_c", (origin_addr, origin_count, origin_datatype), target, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rget(
    origin_addr: Out<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, win: MPI_Win, request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    get("MPI_Rget", (origin_addr, origin_count, origin_datatype), target, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rget_c(
    origin_addr: Out<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, win: MPI_Win,
    request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    get("MPI_Rget_c", (origin_addr, origin_count, origin_datatype), target, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Accumulate(
    origin_addr: In<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    accumulate("MPI_Accumulate", (origin_addr, origin_count, origin_datatype), None, target, op, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Accumulate_c(
    origin_addr: In<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    accumulate("MPI_Accumulate_c", (origin_addr, origin_count, origin_datatype), None, target, op, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Raccumulate(
    origin_addr: In<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: c_int, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
    request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    accumulate("MPI_Raccumulate", (origin_addr, origin_count, origin_datatype), None, target, op, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Raccumulate_c(
    origin_addr: In<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
    request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    accumulate("MPI_Raccumulate_c", (origin_addr, origin_count, origin_datatype), None, target, op, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_accumulate(
    origin_addr: In<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, result_addr: Out<c_void>,
    result_count: c_int, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint, target_count: c_int,
    target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (origin, result) = ((origin_addr, origin_count, origin_datatype), (result_addr, result_count, result_datatype));
    accumulate("MPI_Get_accumulate", origin, Some(result), target, op, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_accumulate_c(
    origin_addr: In<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, result_addr: Out<c_void>,
    result_count: MPI_Count, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint,
    target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (origin, result) = ((origin_addr, origin_count, origin_datatype), (result_addr, result_count, result_datatype));
    accumulate("MPI_Get_accumulate_c", origin, Some(result), target, op, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rget_accumulate(
    origin_addr: In<c_void>, origin_count: c_int, origin_datatype: MPI_Datatype, result_addr: Out<c_void>,
    result_count: c_int, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint, target_count: c_int,
    target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win, request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (origin, result) = ((origin_addr, origin_count, origin_datatype), (result_addr, result_count, result_datatype));
    accumulate("MPI_Rget_accumulate", origin, Some(result), target, op, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rget_accumulate_c(
    origin_addr: In<c_void>, origin_count: MPI_Count, origin_datatype: MPI_Datatype, result_addr: Out<c_void>,
    result_count: MPI_Count, result_datatype: MPI_Datatype, target_rank: c_int, target_disp: MPI_Aint,
    target_count: MPI_Count, target_datatype: MPI_Datatype, op: MPI_Op, win: MPI_Win, request: Out<MPI_Request>,
) -> c_int {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (origin, result) = ((origin_addr, origin_count, origin_datatype), (result_addr, result_count, result_datatype));
    accumulate("MPI_Rget_accumulate_c", origin, Some(result), target, op, win, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Fetch_and_op(
    origin_addr: In<c_void>, result_addr: Out<c_void>, datatype: MPI_Datatype, target_rank: c_int,
    target_disp: MPI_Aint, op: MPI_Op, win: MPI_Win,
) -> c_int {
    let (origin, result) = ((origin_addr, 1, datatype), (result_addr, 1, datatype));
    accumulate("MPI_Fetch_and_op", origin, Some(result), (target_rank, target_disp, 1, datatype), op, win, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Compare_and_swap(
    origin_addr: In<c_void>, compare_addr: In<c_void>, result_addr: Out<c_void>, datatype: MPI_Datatype,
    target_rank: c_int, target_disp: MPI_Aint, win: MPI_Win,
) -> c_int {
    let target = (target_rank, target_disp, 1, datatype);
    if fast_path::compare_and_swap([origin_addr, compare_addr], result_addr, target, win) {
        return MPI_SUCCESS;
    }
    operate("MPI_Compare_and_swap", target, win, None, |mpi, window, at| {
        let new = mpi.buffer("origin_addr", origin_addr, 1, datatype)?;
        let expected = mpi.buffer("compare_addr", compare_addr, 1, datatype)?;
        let result = mpi.buffer("result_addr", result_addr, 1, datatype)?;
        let operands = Operands::compare_and_swap(&new, &expected, &result);
        tool::operate(window, at, operands, |at| window.compare_and_swap(&new, &expected, &result, at))
    })
}
