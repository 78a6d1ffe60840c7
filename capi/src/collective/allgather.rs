//! `MPI_Allgather` and `MPI_Allgatherv`, in all their forms.

use super::arguments::{Even, Varying};
use super::modes::{blocking, nonblocking, persistent};
use super::movement::allgather;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgather(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Allgather", comm, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgather_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Allgather_c", comm, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iallgather(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iallgather", comm, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iallgather_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iallgather_c", comm, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgather_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Allgather_init", comm, info, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgather_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Allgather_init_c", comm, info, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgatherv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Allgatherv", comm, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Varying(recvbuf.into(), recvcounts, displs, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgatherv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Allgatherv_c", comm, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Varying(recvbuf.into(), recvcounts, displs, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iallgatherv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iallgatherv", comm, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Varying(recvbuf.into(), recvcounts, displs, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iallgatherv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iallgatherv_c", comm, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Varying(recvbuf.into(), recvcounts, displs, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgatherv_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Allgatherv_init", comm, info, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Varying(recvbuf.into(), recvcounts, displs, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Allgatherv_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Allgatherv_init_c", comm, info, request, |mpi, comm| {
        allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Varying(recvbuf.into(), recvcounts, displs, recvtype))
    })
}
