//! Waiting for, testing and inspecting one, any, some or all requests.

use super::batch::{Batch, Manner};
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Wait(request: Out<MPI_Request>, status: Out<MPI_Status>) -> c_int {
    Batch::of_one("MPI_Wait", Manner::Wait, request, |batch| batch.one(None, status))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Test(request: Out<MPI_Request>, flag: Out<c_int>, status: Out<MPI_Status>) -> c_int {
    Batch::of_one("MPI_Test", Manner::Test, request, |batch| batch.one(Some(flag), status))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_get_status(
    request: MPI_Request, flag: Out<c_int>, status: Out<MPI_Status>,
) -> c_int {
    Batch::run("MPI_Request_get_status", Manner::Inspect, Ok(&mut [request]), |batch| {
        batch.any(None, Some(flag), status)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Waitany(
    count: c_int, array_of_requests: Out<MPI_Request>, indx: Out<c_int>, status: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPI_Waitany", Manner::Wait, count, array_of_requests, |batch| batch.any(Some(indx), None, status))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Testany(
    count: c_int, array_of_requests: Out<MPI_Request>, indx: Out<c_int>, flag: Out<c_int>, status: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPI_Testany", Manner::Test, count, array_of_requests, |batch| {
        batch.any(Some(indx), Some(flag), status)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_get_status_any(
    count: c_int, array_of_requests: In<MPI_Request>, indx: Out<c_int>, flag: Out<c_int>, status: Out<MPI_Status>,
) -> c_int {
    Batch::of_copies("MPI_Request_get_status_any", count, array_of_requests, |batch| {
        batch.any(Some(indx), Some(flag), status)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Waitall(
    count: c_int, array_of_requests: Out<MPI_Request>, array_of_statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPI_Waitall", Manner::Wait, count, array_of_requests, |batch| batch.all(None, array_of_statuses))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Testall(
    count: c_int, array_of_requests: Out<MPI_Request>, flag: Out<c_int>, array_of_statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPI_Testall", Manner::Test, count, array_of_requests, |batch| {
        batch.all(Some(flag), array_of_statuses)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_get_status_all(
    count: c_int, array_of_requests: In<MPI_Request>, flag: Out<c_int>, array_of_statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_copies("MPI_Request_get_status_all", count, array_of_requests, |batch| {
        batch.all(Some(flag), array_of_statuses)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Waitsome(
    incount: c_int, array_of_requests: Out<MPI_Request>, outcount: Out<c_int>, array_of_indices: Out<c_int>,
    array_of_statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPI_Waitsome", Manner::Wait, incount, array_of_requests, |batch| {
        batch.some(outcount, array_of_indices, array_of_statuses)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Testsome(
    incount: c_int, array_of_requests: Out<MPI_Request>, outcount: Out<c_int>, array_of_indices: Out<c_int>,
    array_of_statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPI_Testsome", Manner::Test, incount, array_of_requests, |batch| {
        batch.some(outcount, array_of_indices, array_of_statuses)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_get_status_some(
    incount: c_int, array_of_requests: In<MPI_Request>, outcount: Out<c_int>, array_of_indices: Out<c_int>,
    array_of_statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_copies("MPI_Request_get_status_some", incount, array_of_requests, |batch| {
        batch.some(outcount, array_of_indices, array_of_statuses)
    })
}
