//! `MPI_Reduce` and `MPI_Allreduce`, in all their forms.

use tercet::coll::Allreduce;

use super::fast_path;
use super::modes::{blocking, nonblocking, persistent};
use super::reduction::{Vectors, allreduce, reduce};
use crate::prelude::*;

#[inline(always)]
fn allreduce_now(name: &'static str, comm: MPI_Comm, vectors: Vectors, count: impl Integer) -> c_int {
    fast_path::reduction(name, comm, vectors, count, |operands, op| Allreduce { operands, op }, allreduce)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Reduce", comm, |mpi, comm| reduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count, root))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Reduce_c", comm, |mpi, comm| reduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count, root))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ireduce(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ireduce", comm, request, |mpi, comm| {
        reduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count, root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ireduce_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ireduce_c", comm, request, |mpi, comm| {
        reduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count, root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_init(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Reduce_init", comm, info, request, |mpi, comm| {
        reduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count, root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Reduce_init_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, root: c_int,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Reduce_init_c", comm, info, request, |mpi, comm| {
        reduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count, root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allreduce(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    allreduce_now("MPI_Allreduce", comm, Vectors(sendbuf, recvbuf, datatype, op), count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allreduce_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    allreduce_now("MPI_Allreduce_c", comm, Vectors(sendbuf, recvbuf, datatype, op), count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iallreduce(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iallreduce", comm, request, |mpi, comm| {
        allreduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iallreduce_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iallreduce_c", comm, request, |mpi, comm| {
        allreduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allreduce_init(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Allreduce_init", comm, info, request, |mpi, comm| {
        allreduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allreduce_init_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Allreduce_init_c", comm, info, request, |mpi, comm| {
        allreduce(mpi, comm, Vectors(sendbuf, recvbuf, datatype, op), count)
    })
}
