//! `MPI_Scan` and `MPI_Exscan`, in all their forms.

use tercet::coll::Scan;

use super::fast_path;
use super::modes::{nonblocking, persistent};
use super::reduction::{Vectors, exscan, scan};
use crate::prelude::*;

#[inline(always)]
fn scan_now(name: &'static str, comm: MPI_Comm, vectors: Vectors, count: impl Integer) -> c_int {
    fast_path::reduction(name, comm, vectors, count, |operands, op| Scan { operands, op, exclusive: false }, scan)
}

#[inline(always)]
fn exscan_now(name: &'static str, comm: MPI_Comm, vectors: Vectors, count: impl Integer) -> c_int {
    fast_path::reduction(name, comm, vectors, count, |operands, op| Scan { operands, op, exclusive: true }, exscan)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scan(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    scan_now("MPI_Scan", comm, Vectors(sendbuf, recvbuf, datatype, op), count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scan_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    scan_now("MPI_Scan_c", comm, Vectors(sendbuf, recvbuf, datatype, op), count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iscan(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iscan", comm, request, |mpi, comm| scan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iscan_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iscan_c", comm, request, |mpi, comm| {
        scan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scan_init(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Scan_init", comm, info, request, |mpi, comm| {
        scan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scan_init_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Scan_init_c", comm, info, request, |mpi, comm| {
        scan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Exscan(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    exscan_now("MPI_Exscan", comm, Vectors(sendbuf, recvbuf, datatype, op), count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Exscan_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    exscan_now("MPI_Exscan_c", comm, Vectors(sendbuf, recvbuf, datatype, op), count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iexscan(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iexscan", comm, request, |mpi, comm| {
        exscan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iexscan_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iexscan_c", comm, request, |mpi, comm| {
        exscan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Exscan_init(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Exscan_init", comm, info, request, |mpi, comm| {
        exscan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Exscan_init_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Exscan_init_c", comm, info, request, |mpi, comm| {
        exscan(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}
