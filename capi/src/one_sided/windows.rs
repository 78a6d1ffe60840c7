//! Making, describing and freeing windows.

use tercet::comm::ScopedGroup;
use tercet::rma::{Flavor, Memory, Window};

use crate::prelude::*;

fn size_in_bytes(size: MPI_Aint) -> Result<usize> {
    usize::try_from(size).map_err(|_| error!(Size, "size is {size}, which is negative"))
}

fn create(
    call: &str, flavor: Flavor, (base, size, disp_unit): (usize, MPI_Aint, impl Integer), baseptr: Option<Out<c_void>>,
    info: MPI_Info, comm: MPI_Comm, win: Out<MPI_Win>,
) -> c_int {
    on_all(call, comm, |mpi, comm| {
        let (bytes, disp_unit) = (size_in_bytes(size)?, disp_unit.wide());
        ensure!(disp_unit > 0, Disp, "disp_unit is {disp_unit}, which is not positive");
        win.check("win")?;
        baseptr.map_or(Ok(()), |baseptr| baseptr.check("baseptr").map(drop))?;
        let memory = Memory { flavor, base, bytes, disp_unit: disp_unit as usize };
        // SAFETY: the standard has the program keep the memory until it frees the window.
        let window = unsafe { Window::create(&mpi.one_sided, comm, memory, &read_info(info)?) }?;
        if flavor == Flavor::Create {
            // SAFETY: as above.
            unsafe { tool::attached(&window, base, bytes) };
        } else if flavor == Flavor::Allocate && bytes > 0 {
            tool::allocated(window.base().addr(), bytes);
        }
        baseptr.map_or(Ok(()), |baseptr| baseptr.cast().set("baseptr", window.base()))?;
        mpi.give("win", win, window)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_create(
    base: Out<c_void>, size: MPI_Aint, disp_unit: c_int, info: MPI_Info, comm: MPI_Comm, win: Out<MPI_Win>,
) -> c_int {
    create("MPI_Win_create", Flavor::Create, (base.address(), size, disp_unit), None, info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_create_c(
    base: Out<c_void>, size: MPI_Aint, disp_unit: MPI_Aint, info: MPI_Info, comm: MPI_Comm, win: Out<MPI_Win>,
) -> c_int {
    create("MPI_Win_create_c", Flavor::Create, (base.address(), size, disp_unit), None, info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_allocate(
    size: MPI_Aint, disp_unit: c_int, info: MPI_Info, comm: MPI_Comm, baseptr: Out<c_void>, win: Out<MPI_Win>,
) -> c_int {
    create("MPI_Win_allocate", Flavor::Allocate, (0, size, disp_unit), Some(baseptr), info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_allocate_c(
    size: MPI_Aint, disp_unit: MPI_Aint, info: MPI_Info, comm: MPI_Comm, baseptr: Out<c_void>, win: Out<MPI_Win>,
) -> c_int {
    create("MPI_Win_allocate_c", Flavor::Allocate, (0, size, disp_unit), Some(baseptr), info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_allocate_shared(
    size: MPI_Aint, disp_unit: c_int, info: MPI_Info, comm: MPI_Comm, baseptr: Out<c_void>, win: Out<MPI_Win>,
) -> c_int {
    create("MPI_Win_allocate_shared", Flavor::Shared, (0, size, disp_unit), Some(baseptr), info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_allocate_shared_c(
    size: MPI_Aint, disp_unit: MPI_Aint, info: MPI_Info, comm: MPI_Comm, baseptr: Out<c_void>, win: Out<MPI_Win>,
) -> c_int {
    create("MPI_Win_allocate_shared_c", Flavor::Shared, (0, size, disp_unit), Some(baseptr), info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_create_dynamic(info: MPI_Info, comm: MPI_Comm, win: Out<MPI_Win>) -> c_int {
    create("MPI_Win_create_dynamic", Flavor::Dynamic, (0, 0, 1), None, info, comm, win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_attach(win: MPI_Win, base: Out<c_void>, size: MPI_Aint) -> c_int {
    on("MPI_Win_attach", win, |_, window| {
        let (base, bytes) = (base.address(), size_in_bytes(size)?);
        // SAFETY: the standard has the program keep the memory until it detaches it.
        unsafe { window.attach(base, bytes).map(|()| tool::attached(window, base, bytes)) }
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_detach(win: MPI_Win, base: In<c_void>) -> c_int {
    on("MPI_Win_detach", win, |_, window| {
        window.detach(base.address()).map(|()| tool::detached(window, base.address()))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_free(win: Out<MPI_Win>) -> c_int {
    let handle = match win.get("win") {
        Ok(handle) => handle,
        Err(error) => return raise("MPI_Win_free", error),
    };
    on("MPI_Win_free", handle, |mpi, window| {
        // A failure may have cut an epoch short.
        window
            .require_no_epoch()
            .or_else(|open| (window.team().channel().failed().size() > 0).then_some(()).ok_or(open))?;
        window.attributes.delete_all(handle.address())?;
        tool::in_order(window.team(), &**window).or_else(Error::unless_fault)?;
        window.take_leave()?;
        tool::synchronised(window, tool::Synchronisation::Free).or_else(Error::unless_fault)?;
        if window.flavor() == Flavor::Allocate && window.size > 0 {
            tool::freeing(window.base().addr());
        }
        mpi.take("win", win).map(drop)
    })
}

fn shared_query(
    call: &str, win: MPI_Win, rank: c_int, size: Out<MPI_Aint>, disp_unit: Out<impl Integer>, baseptr: Out<c_void>,
) -> c_int {
    on(call, win, |_, window| {
        let segment = window.shared_segment(target_of("rank", rank, window.members())?)?;
        size.set_number("size", segment.bytes)?;
        disp_unit.set_number("disp_unit", segment.disp_unit)?;
        baseptr.cast().set("baseptr", segment.base)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_shared_query(
    win: MPI_Win, rank: c_int, size: Out<MPI_Aint>, disp_unit: Out<c_int>, baseptr: Out<c_void>,
) -> c_int {
    shared_query("MPI_Win_shared_query", win, rank, size, disp_unit, baseptr)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_shared_query_c(
    win: MPI_Win, rank: c_int, size: Out<MPI_Aint>, disp_unit: Out<MPI_Aint>, baseptr: Out<c_void>,
) -> c_int {
    shared_query("MPI_Win_shared_query_c", win, rank, size, disp_unit, baseptr)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_get_group(win: MPI_Win, group: Out<MPI_Group>) -> c_int {
    on("MPI_Win_get_group", win, |mpi, window| {
        mpi.give("group", group, ScopedGroup { members: window.group().clone(), session: window.session })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_get_info(win: MPI_Win, info_used: Out<MPI_Info>) -> c_int {
    on("MPI_Win_get_info", win, |_, window| give_info("info_used", info_used, window.info()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_set_info(win: MPI_Win, info: MPI_Info) -> c_int {
    on("MPI_Win_set_info", win, |_, window| read_info(info).map(|info| window.set_info(&info)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_get_name(win: MPI_Win, win_name: Out<c_char>, resultlen: Out<c_int>) -> c_int {
    let give = |name: &str| resultlen.set("resultlen", win_name.set_text("win_name", name, MPI_MAX_OBJECT_NAME)?);
    if win.is_null() {
        return on_engine("MPI_Win_get_name", |_| give("MPI_WIN_NULL"));
    }
    on("MPI_Win_get_name", win, |_, window| give(&window.name()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_set_name(win: MPI_Win, win_name: In<c_char>) -> c_int {
    on("MPI_Win_set_name", win, |_, window| win_name.text("win_name").map(|name| window.set_name(name.trim_end())))
}
