//! `MPI_Scatter` and `MPI_Scatterv`, in all their forms.

use super::arguments::{Even, Varying};
use super::modes::{blocking, nonblocking, persistent};
use super::movement::scatter;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatter(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Scatter", comm, |mpi, comm| {
        scatter(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatter_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Scatter_c", comm, |mpi, comm| {
        scatter(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iscatter(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iscatter", comm, request, |mpi, comm| {
        scatter(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iscatter_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iscatter_c", comm, request, |mpi, comm| {
        scatter(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatter_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Scatter_init", comm, info, request, |mpi, comm| {
        scatter(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatter_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Scatter_init_c", comm, info, request, |mpi, comm| {
        scatter(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatterv(
    sendbuf: In<c_void>, sendcounts: In<c_int>, displs: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcount: c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Scatterv", comm, |mpi, comm| {
        scatter(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, displs, sendtype),
            Even(recvbuf.into(), recvcount, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatterv_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, displs: In<MPI_Aint>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcount: MPI_Count, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Scatterv_c", comm, |mpi, comm| {
        scatter(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, displs, sendtype),
            Even(recvbuf.into(), recvcount, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iscatterv(
    sendbuf: In<c_void>, sendcounts: In<c_int>, displs: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcount: c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iscatterv", comm, request, |mpi, comm| {
        scatter(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, displs, sendtype),
            Even(recvbuf.into(), recvcount, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iscatterv_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, displs: In<MPI_Aint>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcount: MPI_Count, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Iscatterv_c", comm, request, |mpi, comm| {
        scatter(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, displs, sendtype),
            Even(recvbuf.into(), recvcount, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatterv_init(
    sendbuf: In<c_void>, sendcounts: In<c_int>, displs: In<c_int>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcount: c_int, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Scatterv_init", comm, info, request, |mpi, comm| {
        scatter(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, displs, sendtype),
            Even(recvbuf.into(), recvcount, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Scatterv_init_c(
    sendbuf: In<c_void>, sendcounts: In<MPI_Count>, displs: In<MPI_Aint>, sendtype: MPI_Datatype, recvbuf: Out<c_void>,
    recvcount: MPI_Count, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Scatterv_init_c", comm, info, request, |mpi, comm| {
        scatter(
            mpi,
            comm,
            Varying(sendbuf, sendcounts, displs, sendtype),
            Even(recvbuf.into(), recvcount, recvtype),
            root,
        )
    })
}
