//! Fences, post and start, locks and flushes.

use tercet::group::Rank;
use tercet::rma::{LockKind, Window};
use tercet::tool::{Promises, Synchronisation, synchronised};

use super::fast_path;
use crate::prelude::*;

const FENCE_MODES: c_int = MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
const POST_MODES: c_int = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT;

fn check_assert(assert: c_int, allowed: c_int) -> Result<()> {
    ensure!(assert & !allowed == 0, Assert, "assert is {assert}, which has a mode that this call does not take");
    Ok(())
}

#[inline(always)]
fn unless_null(window: &Window, rank: c_int, body: impl FnOnce(Rank) -> Result<()>) -> Result<()> {
    target_of("rank", rank, window.members())?.map_or(Ok(()), body)
}

#[inline(always)]
fn flush(call: &str, rank: Option<c_int>, locally: bool, win: MPI_Win) -> c_int {
    if fast_path::flush(rank, locally, win) { MPI_SUCCESS } else { flush_anything(call, rank, locally, win) }
}

#[inline(never)]
fn flush_anything(call: &str, rank: Option<c_int>, locally: bool, win: MPI_Win) -> c_int {
    on(call, win, |_, window| {
        let flush = |target| {
            window
                .flush(target, locally)
                .and_then(|()| synchronised(window, Synchronisation::Flush { target, locally }))
        };
        rank.map_or_else(|| flush(None), |rank| unless_null(window, rank, |rank| flush(Some(rank))))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_fence(assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_fence", win, |_, window| {
        check_assert(assert, FENCE_MODES)?;
        let [no_precede, no_succeed, no_put, no_store] =
            [MPI_MODE_NOPRECEDE, MPI_MODE_NOSUCCEED, MPI_MODE_NOPUT, MPI_MODE_NOSTORE].map(|mode| assert & mode != 0);
        window.require_no_epoch()?;
        tool::in_order(window.team(), &**window)?;
        window.fence(no_succeed)?;
        synchronised(window, Synchronisation::Fence(Promises { no_precede, no_succeed, no_put, no_store }))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_post(group: MPI_Group, assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_post", win, |mpi, window| {
        check_assert(assert, POST_MODES)?;
        let origins = &mpi.get(group)?.members;
        window.post(origins)?;
        synchronised(window, Synchronisation::Post(origins, assert & MPI_MODE_NOPUT != 0))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_start(group: MPI_Group, assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_start", win, |mpi, window| {
        check_assert(assert, MPI_MODE_NOCHECK)?;
        let targets = &mpi.get(group)?.members;
        window.start(targets)?;
        synchronised(window, Synchronisation::Start(targets))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_complete(win: MPI_Win) -> c_int {
    on("MPI_Win_complete", win, |_, window| {
        window.complete().and_then(|()| synchronised(window, Synchronisation::Complete))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_wait(win: MPI_Win) -> c_int {
    on("MPI_Win_wait", win, |_, window| window.wait().and_then(|()| synchronised(window, Synchronisation::Wait)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_test(win: MPI_Win, flag: Out<c_int>) -> c_int {
    on("MPI_Win_test", win, |_, window| {
        flag.check("flag")?;
        let is_over = window.test()?;
        is_over.then(|| synchronised(window, Synchronisation::Wait)).transpose()?;
        flag.set_flag("flag", is_over)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_lock(lock_type: c_int, rank: c_int, assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_lock", win, |_, window| {
        let kind = match lock_type {
            MPI_LOCK_SHARED => LockKind::Shared,
            MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
            _ => return Err(error!(Locktype, "lock_type is {lock_type}, not MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE")),
        };
        check_assert(assert, MPI_MODE_NOCHECK)?;
        unless_null(window, rank, |rank| {
            window.lock(rank, (assert == 0).then_some(kind))?;
            synchronised(
                window,
                Synchronisation::Lock { target: Some(rank), is_exclusive: kind == LockKind::Exclusive },
            )
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_unlock(rank: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_unlock", win, |_, window| {
        unless_null(window, rank, |rank| {
            window.unlock(rank).and_then(|()| synchronised(window, Synchronisation::Unlock(Some(rank))))
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_lock_all(assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_lock_all", win, |_, window| {
        check_assert(assert, MPI_MODE_NOCHECK)?;
        window.lock_all(assert != 0)?;
        synchronised(window, Synchronisation::Lock { target: None, is_exclusive: false })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_unlock_all(win: MPI_Win) -> c_int {
    on("MPI_Win_unlock_all", win, |_, window| {
        window.unlock_all().and_then(|()| synchronised(window, Synchronisation::Unlock(None)))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_flush(rank: c_int, win: MPI_Win) -> c_int {
    flush("MPI_Win_flush", Some(rank), false, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_flush_all(win: MPI_Win) -> c_int {
    flush("MPI_Win_flush_all", None, false, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_flush_local(rank: c_int, win: MPI_Win) -> c_int {
    flush("MPI_Win_flush_local", Some(rank), true, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_flush_local_all(win: MPI_Win) -> c_int {
    flush("MPI_Win_flush_local_all", None, true, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_sync(win: MPI_Win) -> c_int {
    on("MPI_Win_sync", win, |_, window| {
        window.sync();
        Ok(())
    })
}
