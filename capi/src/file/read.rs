//! Reading files.

use tercet::io::Direction::Read;
use tercet::io::Start::{Offset, OwnPointer, SharedPointer};

use super::access::{Access, end};
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).alone("MPI_File_read_at", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    status: Out<MPI_Status>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).alone("MPI_File_read_at_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_at(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).start_alone("MPI_File_iread_at", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_at_c(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    request: Out<MPI_Request>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).start_alone("MPI_File_iread_at_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).together("MPI_File_read_at_all", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    status: Out<MPI_Status>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).together("MPI_File_read_at_all_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_at_all(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).start_together("MPI_File_iread_at_all", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_at_all_c(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
    request: Out<MPI_Request>,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).start_together("MPI_File_iread_at_all_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at_all_begin(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).begin("MPI_File_read_at_all_begin", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at_all_begin_c(
    fh: MPI_File, offset: MPI_Offset, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    Access(Read, Offset(offset), buf, count, datatype).begin("MPI_File_read_at_all_begin_c", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_at_all_end(fh: MPI_File, _buf: Out<c_void>, status: Out<MPI_Status>) -> c_int {
    end("MPI_File_read_at_all_end", fh, Read, Offset(0), status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).alone("MPI_File_read", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).alone("MPI_File_read_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).start_alone("MPI_File_iread", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).start_alone("MPI_File_iread_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_all(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).together("MPI_File_read_all", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_all_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).together("MPI_File_read_all_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_all(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).start_together("MPI_File_iread_all", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_all_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).start_together("MPI_File_iread_all_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_all_begin(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).begin("MPI_File_read_all_begin", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_all_begin_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    Access(Read, OwnPointer, buf, count, datatype).begin("MPI_File_read_all_begin_c", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_all_end(fh: MPI_File, _buf: Out<c_void>, status: Out<MPI_Status>) -> c_int {
    end("MPI_File_read_all_end", fh, Read, OwnPointer, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_shared(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).alone("MPI_File_read_shared", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_shared_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).alone("MPI_File_read_shared_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_shared(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).start_alone("MPI_File_iread_shared", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_iread_shared_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, request: Out<MPI_Request>,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).start_alone("MPI_File_iread_shared_c", fh, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_ordered(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).together("MPI_File_read_ordered", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_ordered_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, status: Out<MPI_Status>,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).together("MPI_File_read_ordered_c", fh, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_ordered_begin(
    fh: MPI_File, buf: Out<c_void>, count: c_int, datatype: MPI_Datatype,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).begin("MPI_File_read_ordered_begin", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_ordered_begin_c(
    fh: MPI_File, buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    Access(Read, SharedPointer, buf, count, datatype).begin("MPI_File_read_ordered_begin_c", fh)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_read_ordered_end(fh: MPI_File, _buf: Out<c_void>, status: Out<MPI_Status>) -> c_int {
    end("MPI_File_read_ordered_end", fh, Read, SharedPointer, status)
}
