//! Reading and writing a status's fields.

use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_get_source(status: In<MPI_Status>, source: Out<c_int>) -> c_int {
    anytime("MPI_Status_get_source", || source.set("source", status.status("status")?.MPI_SOURCE))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_source(status: Out<MPI_Status>, source: c_int) -> c_int {
    anytime("MPI_Status_set_source", || status.update_status("status", |status| status.MPI_SOURCE = source))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_get_tag(status: In<MPI_Status>, tag: Out<c_int>) -> c_int {
    anytime("MPI_Status_get_tag", || tag.set("tag", status.status("status")?.MPI_TAG))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_tag(status: Out<MPI_Status>, tag: c_int) -> c_int {
    anytime("MPI_Status_set_tag", || status.update_status("status", |status| status.MPI_TAG = tag))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_get_error(status: In<MPI_Status>, error: Out<c_int>) -> c_int {
    anytime("MPI_Status_get_error", || error.set("error", status.status("status")?.MPI_ERROR))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_error(status: Out<MPI_Status>, error: c_int) -> c_int {
    anytime("MPI_Status_set_error", || status.update_status("status", |status| status.MPI_ERROR = error))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Test_cancelled(status: In<MPI_Status>, flag: Out<c_int>) -> c_int {
    anytime("MPI_Test_cancelled", || flag.set_flag("flag", status.status("status")?.cancelled()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_cancelled(status: Out<MPI_Status>, flag: c_int) -> c_int {
    anytime("MPI_Status_set_cancelled", || status.update_status("status", |status| status.set_cancelled(flag != 0)))
}
