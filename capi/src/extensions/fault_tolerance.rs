//! User-level failure mitigation (ULFM), as MPICH and Open MPI have it, for as long as nobody has failed.
//!
//! A rank that fails ends its job. Libraries that find these symbols still call them in healthy jobs.

use tercet::coll::{Barrier, plain};
use tercet::comm::Communicator;
use tercet::p2p::Status;
use tercet::request::Request;

use crate::prelude::*;

/// Refuses once a member, which is then of another job, has been lost.
fn while_whole(call: &str, comm: MPI_Comm, body: impl FnOnce(&Engine, &Communicator) -> Result<()>) -> c_int {
    on(call, comm, |mpi, comm| {
        let peers = comm.endpoint().peers();
        let mut members = comm.remote_group().into_iter().chain([comm.group()]).flat_map(|group| group.iter());
        if peers.has_failures() && members.any(|peer| peers.check(peer).is_err()) {
            return super::lacking("recovery from a lost process");
        }
        body(mpi, comm)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_revoke(comm: MPI_Comm) -> c_int {
    on("MPIX_Comm_revoke", comm, |_, _| super::lacking("fault tolerance"))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_is_revoked(comm: MPI_Comm, flag: Out<c_int>) -> c_int {
    on("MPIX_Comm_is_revoked", comm, |_, _| flag.set_flag("flag", false))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_shrink(comm: MPI_Comm, newcomm: Out<MPI_Comm>) -> c_int {
    while_whole("MPIX_Comm_shrink", comm, |mpi, comm| {
        newcomm.set("newcomm", MPI_Comm::NULL)?;
        let survivors = Shared::new(comm.duplicate());
        comm.team().run(&Barrier)?;
        mpi.give("newcomm", newcomm, survivors)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_failure_ack(comm: MPI_Comm) -> c_int {
    while_whole("MPIX_Comm_failure_ack", comm, |_, _| Ok(()))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_failure_get_acked(comm: MPI_Comm, failedgrp: Out<MPI_Group>) -> c_int {
    while_whole("MPIX_Comm_failure_get_acked", comm, |_, _| failedgrp.set("failedgrp", MPI_GROUP_EMPTY))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_get_failed(comm: MPI_Comm, failedgrp: Out<MPI_Group>) -> c_int {
    while_whole("MPIX_Comm_get_failed", comm, |_, _| failedgrp.set("failedgrp", MPI_GROUP_EMPTY))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_ack_failed(comm: MPI_Comm, num_to_ack: c_int, num_acked: Out<c_int>) -> c_int {
    while_whole("MPIX_Comm_ack_failed", comm, |_, _| {
        ensure!(num_to_ack >= 0, Arg, "num_to_ack is {num_to_ack}");
        num_acked.set("num_acked", 0)
    })
}

/// Takes its place in the order now, and sets `flag` when it ends.
fn agreement(comm: &Communicator, flag: Out<c_int>) -> Result<impl Future<Output = Result<Status>> + use<>> {
    let own = flag.get("flag")?;
    let round = comm.team().begin();
    Ok(async move {
        let agreed = plain::common_bits(round, own.into()).await?;
        flag.set("flag", agreed as c_int).map(|()| Status::EMPTY)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_agree(comm: MPI_Comm, flag: Out<c_int>) -> c_int {
    while_whole("MPIX_Comm_agree", comm, |_, comm| comm.endpoint().block_on(agreement(comm, flag)?).map(drop))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_iagree(handle: MPI_Comm, flag: Out<c_int>, request: Out<MPI_Request>) -> c_int {
    while_whole("MPIX_Comm_iagree", handle, |mpi, comm| {
        request.check("request")?;
        give_request(mpi, request, handle, Request::task(comm.endpoint().spawn(agreement(comm, flag)?)))
    })
}
