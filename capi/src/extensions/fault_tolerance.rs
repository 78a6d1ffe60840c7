//! User-level failure mitigation (ULFM), as MPICH and Open MPI have it.

use crate::prelude::*;

fn refuse(call: &str, comm: MPI_Comm) -> c_int {
    on(call, comm, |_, _| super::lacking("fault tolerance"))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_revoke(comm: MPI_Comm) -> c_int {
    refuse("MPIX_Comm_revoke", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_is_revoked(comm: MPI_Comm, _flag: Out<c_int>) -> c_int {
    refuse("MPIX_Comm_is_revoked", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_shrink(comm: MPI_Comm, _newcomm: Out<MPI_Comm>) -> c_int {
    refuse("MPIX_Comm_shrink", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_failure_ack(comm: MPI_Comm) -> c_int {
    refuse("MPIX_Comm_failure_ack", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_failure_get_acked(comm: MPI_Comm, _failedgrp: Out<MPI_Group>) -> c_int {
    refuse("MPIX_Comm_failure_get_acked", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_get_failed(comm: MPI_Comm, _failedgrp: Out<MPI_Group>) -> c_int {
    refuse("MPIX_Comm_get_failed", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_ack_failed(comm: MPI_Comm, _num_to_ack: c_int, _num_acked: Out<c_int>) -> c_int {
    refuse("MPIX_Comm_ack_failed", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_agree(comm: MPI_Comm, _flag: Out<c_int>) -> c_int {
    refuse("MPIX_Comm_agree", comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_iagree(comm: MPI_Comm, _flag: Out<c_int>, _request: Out<MPI_Request>) -> c_int {
    refuse("MPIX_Comm_iagree", comm)
}
