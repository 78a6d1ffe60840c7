//! Writing files.

use tercet::io::Direction::Write;
use tercet::io::Start::{Offset, OwnPointer, SharedPointer};

use super::access::{Access, end};
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).alone("MPI_File_write_at", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    status: Out<MPI_Status>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).alone("MPI_File_write_at_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_at(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).start_alone("MPI_File_iwrite_at", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    request: Out<MPI_Request>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).start_alone("MPI_File_iwrite_at_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).together("MPI_File_write_at_all", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    status: Out<MPI_Status>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).together("MPI_File_write_at_all_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).start_together("MPI_File_iwrite_at_all", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    request: Out<MPI_Request>,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).start_together("MPI_File_iwrite_at_all_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at_all_begin(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).begin("MPI_File_write_at_all_begin", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at_all_begin_c(
    fh: MPI_File, offset: MPI_Offset, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    Access(Write, Offset(offset), buf, count, datatype).begin("MPI_File_write_at_all_begin_c", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_at_all_end(fh: MPI_File, _buf: In<c_void>, status: Out<MPI_Status>) -> c_int {
    end("MPI_File_write_at_all_end", fh, Write, Offset(0), status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).alone("MPI_File_write", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).alone("MPI_File_write_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).start_alone("MPI_File_iwrite", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).start_alone("MPI_File_iwrite_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_all(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).together("MPI_File_write_all", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_all_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).together("MPI_File_write_all_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_all(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).start_together("MPI_File_iwrite_all", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_all_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).start_together("MPI_File_iwrite_all_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_all_begin(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).begin("MPI_File_write_all_begin", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_all_begin_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    Access(Write, OwnPointer, buf, count, datatype).begin("MPI_File_write_all_begin_c", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_all_end(fh: MPI_File, _buf: In<c_void>, status: Out<MPI_Status>) -> c_int {
    end("MPI_File_write_all_end", fh, Write, OwnPointer, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_shared(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).alone("MPI_File_write_shared", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_shared_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).alone("MPI_File_write_shared_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_shared(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).start_alone("MPI_File_iwrite_shared", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iwrite_shared_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).start_alone("MPI_File_iwrite_shared_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_ordered(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).together("MPI_File_write_ordered", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_ordered_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).together("MPI_File_write_ordered_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_ordered_begin(
    fh: MPI_File, buf: In<c_void>, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).begin("MPI_File_write_ordered_begin", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_ordered_begin_c(
    fh: MPI_File, buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    Access(Write, SharedPointer, buf, count, datatype).begin("MPI_File_write_ordered_begin_c", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_write_ordered_end(fh: MPI_File, _buf: In<c_void>, status: Out<MPI_Status>) -> c_int {
    end("MPI_File_write_ordered_end", fh, Write, SharedPointer, status)
}
