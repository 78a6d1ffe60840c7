//! `MPI_Reduce_scatter` and `MPI_Reduce_scatter_block`, in all their forms.

use super::modes::{blocking, nonblocking, persistent};
use super::reduction::{Vectors, reduce_scatter, reduce_scatter_block};
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcounts: In<c_int>, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Reduce_scatter", comm, |mpi, comm| {
        reduce_scatter(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcounts)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Reduce_scatter_c", comm, |mpi, comm| {
        reduce_scatter(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcounts)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ireduce_scatter(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcounts: In<c_int>, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ireduce_scatter", comm, request, |mpi, comm| {
        reduce_scatter(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcounts)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ireduce_scatter_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ireduce_scatter_c", comm, request, |mpi, comm| {
        reduce_scatter(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcounts)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_init(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcounts: In<c_int>, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Reduce_scatter_init", comm, info, request, |mpi, comm| {
        reduce_scatter(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcounts)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_init_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Reduce_scatter_init_c", comm, info, request, |mpi, comm| {
        reduce_scatter(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcounts)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_block(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcount: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Reduce_scatter_block", comm, |mpi, comm| {
        reduce_scatter_block(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcount)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_block_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcount: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Reduce_scatter_block_c", comm, |mpi, comm| {
        reduce_scatter_block(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcount)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ireduce_scatter_block(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcount: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ireduce_scatter_block", comm, request, |mpi, comm| {
        reduce_scatter_block(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcount)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ireduce_scatter_block_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcount: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ireduce_scatter_block_c", comm, request, |mpi, comm| {
        reduce_scatter_block(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcount)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_block_init(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcount: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Reduce_scatter_block_init", comm, info, request, |mpi, comm| {
        reduce_scatter_block(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcount)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_scatter_block_init_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, recvcount: MPI_Count, datatype: MPI_Datatype, op: MPI_Op,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Reduce_scatter_block_init_c", comm, info, request, |mpi, comm| {
        reduce_scatter_block(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), recvcount)
    })
}
