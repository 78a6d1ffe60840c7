//! `MPI_Neighbor_alltoall`, `MPI_Neighbor_alltoallv` and `MPI_Neighbor_alltoallw`, in all their forms.

use super::arguments::{Even, Typed, Varying};
use super::modes::{blocking, nonblocking, persistent};
use super::movement::neighbour_alltoall;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoall(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_alltoall", comm, |mpi, comm| {
        neighbour_alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoall_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_alltoall_c", comm, |mpi, comm| {
        neighbour_alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_alltoall(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_alltoall", comm, request, |mpi, comm| {
        neighbour_alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_alltoall_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_alltoall_c", comm, request, |mpi, comm| {
        neighbour_alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoall_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_alltoall_init", comm, info, request, |mpi, comm| {
        neighbour_alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoall_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_alltoall_init_c", comm, info, request, |mpi, comm| {
        neighbour_alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallv(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_alltoallv", comm, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallv_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtype: MPI_Datatype,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_alltoallv_c", comm, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_alltoallv(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_alltoallv", comm, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_alltoallv_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtype: MPI_Datatype,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_alltoallv_c", comm, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallv_init(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_alltoallv_init", comm, info, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallv_init_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtype: MPI_Datatype,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_alltoallv_init_c", comm, info, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallw(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<c_int>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_alltoallw", comm, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallw_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>,
    comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Neighbor_alltoallw_c", comm, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_alltoallw(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<c_int>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_alltoallw", comm, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ineighbor_alltoallw_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ineighbor_alltoallw_c", comm, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallw_init(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<c_int>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_alltoallw_init", comm, info, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Neighbor_alltoallw_init_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Neighbor_alltoallw_init_c", comm, info, request, |mpi, comm| {
        neighbour_alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}
