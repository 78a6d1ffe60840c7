//! `MPI_Barrier` and `MPI_Bcast`, in all their forms.

use tercet::coll::Barrier;

use super::arguments::Even;
use super::modes::{blocking, nonblocking, persistent};
use super::movement::broadcast;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Barrier(comm: MPI_Comm) -> c_int {
    blocking("MPI_Barrier", comm, |_, _| Ok(Barrier))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ibarrier(comm: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    nonblocking("MPI_Ibarrier", comm, request, |_, _| Ok(Barrier))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Barrier_init(comm: MPI_Comm, info: MPI_Info, request: Out<MPI_Request>) -> c_int {
    persistent("MPI_Barrier_init", comm, info, request, |_, _| Ok(Barrier))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bcast(
    buffer: Out<c_void>, count: c_int, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Bcast", comm, |mpi, comm| broadcast(mpi, comm, Even(buffer.into(), count, datatype), root))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bcast_c(
    buffer: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
) -> c_int {
    blocking("MPI_Bcast_c", comm, |mpi, comm| broadcast(mpi, comm, Even(buffer.into(), count, datatype), root))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ibcast(
    buffer: Out<c_void>, count: c_int, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ibcast", comm, request, |mpi, comm| {
        broadcast(mpi, comm, Even(buffer.into(), count, datatype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ibcast_c(
    buffer: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    nonblocking("MPI_Ibcast_c", comm, request, |mpi, comm| {
        broadcast(mpi, comm, Even(buffer.into(), count, datatype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bcast_init(
    buffer: Out<c_void>, count: c_int, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Bcast_init", comm, info, request, |mpi, comm| {
        broadcast(mpi, comm, Even(buffer.into(), count, datatype), root)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bcast_init_c(
    buffer: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, root: c_int, comm: MPI_Comm, info: MPI_Info,
    request: Out<MPI_Request>,
) -> c_int {
    persistent("MPI_Bcast_init_c", comm, info, request, |mpi, comm| {
        broadcast(mpi, comm, Even(buffer.into(), count, datatype), root)
    })
}
