//! `MPI_Neighbor_allgather` and `MPI_Neighbor_allgatherv`, in all their forms.

use super::arguments::{Even, Varying};
use super::modes::{blocking, nonblocking, persistent};
use super::movement::neighbour_allgather;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgather(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_allgather", comm, |mpi, comm| {
        neighbour_allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgather_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_allgather_c", comm, |mpi, comm| {
        neighbour_allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_allgather(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_allgather", comm, request, |mpi, comm| {
        neighbour_allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_allgather_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_allgather_c", comm, request, |mpi, comm| {
        neighbour_allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgather_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_allgather_init", comm, info, request, |mpi, comm| {
        neighbour_allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgather_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_allgather_init_c", comm, info, request, |mpi, comm| {
        neighbour_allgather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgatherv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_allgatherv", comm, |mpi, comm| {
        neighbour_allgather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgatherv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_allgatherv_c", comm, |mpi, comm| {
        neighbour_allgather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_allgatherv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_allgatherv", comm, request, |mpi, comm| {
        neighbour_allgather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_allgatherv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_allgatherv_c", comm, request, |mpi, comm| {
        neighbour_allgather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgatherv_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_allgatherv_init", comm, info, request, |mpi, comm| {
        neighbour_allgather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_allgatherv_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_allgatherv_init_c", comm, info, request, |mpi, comm| {
        neighbour_allgather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
        )
    })
}
