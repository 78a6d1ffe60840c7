//! The error handler functions of each kind of object, and their MPI-1 names.

use super::handlers::{create, get, invoke, set};
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_create_errhandler(
    comm_errhandler_fn: MPI_Comm_errhandler_function, errhandler: Out<MPI_Errhandler>,
) -> c_int {
    create("MPI_Comm_create_errhandler", comm_errhandler_fn, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_set_errhandler(comm: MPI_Comm, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Comm_set_errhandler", comm, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_get_errhandler(comm: MPI_Comm, errhandler: Out<MPI_Errhandler>) -> c_int {
    get("MPI_Comm_get_errhandler", comm, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_call_errhandler(comm: MPI_Comm, errorcode: c_int) -> c_int {
    invoke("MPI_Comm_call_errhandler", comm, errorcode)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_create(
    function: MPI_Handler_function, errhandler: Out<MPI_Errhandler>,
) -> c_int {
    create("MPI_Errhandler_create", function, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_set(comm: MPI_Comm, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Errhandler_set", comm, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_get(comm: MPI_Comm, errhandler: Out<MPI_Errhandler>) -> c_int {
    get("MPI_Errhandler_get", comm, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_create_errhandler(
    win_errhandler_fn: MPI_Win_errhandler_function, errhandler: Out<MPI_Errhandler>,
) -> c_int {
    create("MPI_Win_create_errhandler", win_errhandler_fn, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_set_errhandler(win: MPI_Win, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Win_set_errhandler", win, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_get_errhandler(win: MPI_Win, errhandler: Out<MPI_Errhandler>) -> c_int {
    get("MPI_Win_get_errhandler", win, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_call_errhandler(win: MPI_Win, errorcode: c_int) -> c_int {
    invoke("MPI_Win_call_errhandler", win, errorcode)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_create_errhandler(
    file_errhandler_fn: MPI_File_errhandler_function, errhandler: Out<MPI_Errhandler>,
) -> c_int {
    create("MPI_File_create_errhandler", file_errhandler_fn, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_set_errhandler(file: MPI_File, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_File_set_errhandler", file, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_errhandler(file: MPI_File, errhandler: Out<MPI_Errhandler>) -> c_int {
    get("MPI_File_get_errhandler", file, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_call_errhandler(file: MPI_File, errorcode: c_int) -> c_int {
    invoke("MPI_File_call_errhandler", file, errorcode)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_create_errhandler(
    session_errhandler_fn: MPI_Session_errhandler_function, errhandler: Out<MPI_Errhandler>,
) -> c_int {
    create("MPI_Session_create_errhandler", session_errhandler_fn, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_set_errhandler(session: MPI_Session, errhandler: MPI_Errhandler) -> c_int {
    set("MPI_Session_set_errhandler", session, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_get_errhandler(session: MPI_Session, errhandler: Out<MPI_Errhandler>) -> c_int {
    get("MPI_Session_get_errhandler", session, errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_call_errhandler(session: MPI_Session, errorcode: c_int) -> c_int {
    invoke("MPI_Session_call_errhandler", session, errorcode)
}
