//! User-level failure mitigation (ULFM), as MPICH and Open MPI have it.

use tercet::comm::Communicator;
use tercet::p2p::Status;
use tercet::request::Request;
use tercet::sync::Shared;

use crate::group::give_group;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_revoke(comm: MPI_Comm) -> c_int {
    on("MPIX_Comm_revoke", comm, |_, comm| {
        comm.channel().revoke();
        Ok(())
    })
}

/// For the calls that a program may poll with.
fn on_latest(call: &str, comm: MPI_Comm, body: impl FnOnce(&Engine, &Communicator) -> Result<()>) -> c_int {
    on(call, comm, |mpi, comm| {
        mpi.endpoint.progress();
        body(mpi, comm)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_is_revoked(comm: MPI_Comm, flag: Out<c_int>) -> c_int {
    on_latest("MPIX_Comm_is_revoked", comm, |_, comm| flag.set_flag("flag", comm.channel().check_revocation().is_err()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_get_failed(comm: MPI_Comm, failedgrp: Out<MPI_Group>) -> c_int {
    on_latest("MPIX_Comm_get_failed", comm, |mpi, comm| {
        give_group(mpi, "failedgrp", failedgrp, comm.scoped(&comm.channel().failed()))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_ack_failed(comm: MPI_Comm, num_to_ack: c_int, num_acked: Out<c_int>) -> c_int {
    on_latest("MPIX_Comm_ack_failed", comm, |_, comm| {
        let (count, num_acked) = (length_of("num_to_ack", num_to_ack)?, num_acked.check("num_acked")?);
        num_acked.set_number("num_acked", comm.channel().acknowledge(count).size())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_failure_ack(comm: MPI_Comm) -> c_int {
    on_latest("MPIX_Comm_failure_ack", comm, |_, comm| {
        comm.channel().acknowledge(usize::MAX);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_failure_get_acked(comm: MPI_Comm, failedgrp: Out<MPI_Group>) -> c_int {
    on("MPIX_Comm_failure_get_acked", comm, |mpi, comm| {
        give_group(mpi, "failedgrp", failedgrp, comm.scoped(&comm.channel().acknowledge(0)))
    })
}

/// Waits for what `begin` gives, unless there is a `request` to hand out.
fn collective<F: Future<Output = Result<()>> + Send + 'static>(
    call: &str, handle: MPI_Comm, request: Option<Out<MPI_Request>>,
    begin: impl FnOnce(&Shared<Communicator>) -> Result<F>,
) -> c_int {
    on(call, handle, |mpi, comm| {
        let Some(request) = request else { return mpi.endpoint.block_on(begin(comm)?) };
        let (request, steps) = (request.check("request")?, begin(comm)?);
        let task = mpi.endpoint.spawn(async { steps.await.map(|()| Status::EMPTY) });
        give_request(mpi, request, handle, Request::task(task))
    })
}

/// The flag is as wide as the caller's language has it.
pub fn agree<T: Copy + From<c_int> + Into<i64> + 'static>(
    call: &str, comm: MPI_Comm, flag: Out<T>, request: Option<Out<MPI_Request>>,
) -> c_int {
    collective(call, comm, request, |comm| {
        let agreement = comm.channel().agree(flag.get("flag")?.into() as u32);
        Ok(async move {
            let agreed = agreement.await?;
            flag.set("flag", (agreed.bits as c_int).into()).and(agreed.acknowledged)
        })
    })
}

/// `spell` makes a handle what the caller's language takes.
pub fn shrink<T: Copy + 'static>(
    call: &str, comm: MPI_Comm, newcomm: Out<T>, spell: fn(MPI_Comm) -> T, request: Option<Out<MPI_Request>>,
) -> c_int {
    collective(call, comm, request, |comm| {
        newcomm.set("newcomm", spell(MPI_Comm::NULL))?;
        let survivors = Communicator::shrink(comm);
        Ok(async move {
            let survivors = Shared::new(survivors.await?);
            newcomm.set("newcomm", spell(engine()?.register(survivors)?))
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_agree(comm: MPI_Comm, flag: Out<c_int>) -> c_int {
    agree("MPIX_Comm_agree", comm, flag, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_iagree(comm: MPI_Comm, flag: Out<c_int>, request: Out<MPI_Request>) -> c_int {
    agree("MPIX_Comm_iagree", comm, flag, Some(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_shrink(comm: MPI_Comm, newcomm: Out<MPI_Comm>) -> c_int {
    shrink("MPIX_Comm_shrink", comm, newcomm, |made| made, None)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_ishrink(
    comm: MPI_Comm, newcomm: Out<MPI_Comm>, request: Out<MPI_Request>,
) -> c_int {
    shrink("MPIX_Comm_ishrink", comm, newcomm, |made| made, Some(request))
}
