//! `MPI_Gather` and `MPI_Gatherv`, in all their forms.

use super::arguments::{Even, Varying};
use super::modes::{blocking, nonblocking, persistent};
use super::movement::gather;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gather(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Gather", comm, |mpi, comm| {
        gather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gather_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Gather_c", comm, |mpi, comm| {
        gather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Igather(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Igather", comm, request, |mpi, comm| {
        gather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Igather_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Igather_c", comm, request, |mpi, comm| {
        gather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gather_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: c_int,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Gather_init", comm, info, request, |mpi, comm| {
        gather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gather_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcount: MPI_Count,
    recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Gather_init_c", comm, info, request, |mpi, comm| {
        gather(mpi, comm, Even(sendbuf, sendcount, sendtype), Even(recvbuf.into(), recvcount, recvtype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gatherv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Gatherv", comm, |mpi, comm| {
        gather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gatherv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Gatherv_c", comm, |mpi, comm| {
        gather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Igatherv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Igatherv", comm, request, |mpi, comm| {
        gather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Igatherv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Igatherv_c", comm, request, |mpi, comm| {
        gather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gatherv_init(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<c_int>,
    displs: In<c_int>, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Gatherv_init", comm, info, request, |mpi, comm| {
        gather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
            root,
        )
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Gatherv_init_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, recvbuf: Out<c_void>, recvcounts: In<MPI_Count>,
    displs: In<MPI_Aint>, recvtype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Gatherv_init_c", comm, info, request, |mpi, comm| {
        gather(
            mpi,
            comm,
            Even(sendbuf, sendcount, sendtype),
            Varying(recvbuf.into(), recvcounts, displs, recvtype),
            root,
        )
    })
}
