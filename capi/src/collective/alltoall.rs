//! `MPI_Alltoall`, `MPI_Alltoallv` and `MPI_Alltoallw`, in all their forms.

use super::arguments::{Even, Typed, Varying};
use super::modes::{blocking, nonblocking, persistent};
use super::movement::alltoall;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoall(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Alltoall", comm, |mpi, comm| {
        alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoall_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Alltoall_c", comm, |mpi, comm| {
        alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ialltoall(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ialltoall", comm, request, |mpi, comm| {
        alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ialltoall_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ialltoall_c", comm, request, |mpi, comm| {
        alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoall_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Alltoall_init", comm, info, request, |mpi, comm| {
        alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoall_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Alltoall_init_c", comm, info, request, |mpi, comm| {
        alltoall(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallv(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Alltoallv", comm, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallv_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtype: MPI_Datatype,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Alltoallv_c", comm, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ialltoallv(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ialltoallv", comm, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ialltoallv_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtype: MPI_Datatype,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ialltoallv_c", comm, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallv_init(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtype: MPI_Datatype, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Alltoallv_init", comm, info, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallv_init_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtype: MPI_Datatype,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtype: MPI_Datatype, comm: MPI_Comm,
    info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Alltoallv_init_c", comm, info, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, sdispls, sendtype),
            Varying(recvbuf.into(), recvcounts, rdispls, recvtype),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallw(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtypes: In<MPI_Datatype>, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtypes: In<MPI_Datatype>, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Alltoallw", comm, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallw_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>,
    comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Alltoallw_c", comm, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ialltoallw(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtypes: In<MPI_Datatype>, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtypes: In<MPI_Datatype>, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ialltoallw", comm, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ialltoallw_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ialltoallw_c", comm, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallw_init(
    sendbuf: In<c_void>, sendcounts: In<c_int>, sdispls: In<c_int>, sendtypes: In<MPI_Datatype>, recvbuf: Out<c_void>,
    recvcounts: In<c_int>, rdispls: In<c_int>, recvtypes: In<MPI_Datatype>, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Alltoallw_init", comm, info, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alltoallw_init_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, sdispls: In<MPI_Aint>, sendtypes: In<MPI_Datatype>,
    recvbuf: Out<c_void>, recvcounts: In<MPI_Count>, rdispls: In<MPI_Aint>, recvtypes: In<MPI_Datatype>,
    comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Alltoallw_init_c", comm, info, request, |mpi, comm| {
        alltoall(
            mpi,
            comm,
            Typed(sendbuf, sendcounts, sdispls, sendtypes),
            Typed(recvbuf.into(), recvcounts, rdispls, recvtypes),
        )
    })
}
