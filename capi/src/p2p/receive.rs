//! Receives: blocking, nonblocking and persistent.

use tercet::comm::Communicator;
use tercet::datatype::Run;
use tercet::p2p::{Channel, Incoming, Pattern};
use tercet::request::Request;

use super::arguments::{ReceiveArguments, report};
use super::fast_path;
use crate::prelude::*;

#[inline(always)]
fn receive(call: &str, arguments: ReceiveArguments, comm: MPI_Comm, status: Out<MPI_Status>) -> c_int {
    let rest = |channel: &_, run, pattern| finish_receive(channel, run, pattern, (comm, status), call);
    if let Some(code) = fast_path::receive(&arguments, comm, status, rest) {
        return code;
    }
    receive_anything(call, arguments.moved(), comm, status)
}

#[inline(never)]
fn finish_receive(
    channel: &Channel, run: Run, pattern: Pattern, (comm, status): (MPI_Comm, Out<MPI_Status>), call: &str,
) -> c_int {
    report(channel.receive(&run.into(), pattern), status)
        .map_or_else(|error| raise_on(call, comm, error), |()| MPI_SUCCESS)
}

#[inline(never)]
fn receive_anything(call: &str, arguments: ReceiveArguments, comm: MPI_Comm, status: Out<MPI_Status>) -> c_int {
    on(
        call,
        comm,
        #[inline(always)]
        |mpi, comm| {
            let incoming = arguments.check(mpi, comm)?;
            let tracked = tool::receiving(&incoming);
            let outcome = incoming.receive(comm.channel());
            tool::received(tracked, comm, &incoming, &outcome);
            report(outcome, status)
        },
    )
}

#[inline(always)]
pub fn start(comm: &Communicator, incoming: &Incoming) -> Request {
    tool::start_receive(
        comm,
        incoming,
        #[inline(always)]
        |incoming| Request::Transfer(comm.endpoint().overlap(incoming.start(comm.channel()), incoming.buffer.bytes())),
    )
}

#[inline(always)]
fn start_receive(call: &str, arguments: ReceiveArguments, handle: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    match fast_path::start_receive(&arguments, handle, request) {
        Some(Ok(())) => MPI_SUCCESS,
        Some(Err(error)) => raise_on(call, handle, error),
        None => start_anything(call, arguments.moved(), handle, request),
    }
}

#[inline(never)]
fn start_anything(call: &str, arguments: ReceiveArguments, handle: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    on(
        call,
        handle,
        #[inline(always)]
        |mpi, comm| give_request(mpi, request.check("request")?, handle, start(comm, &arguments.check(mpi, comm)?)),
    )
}

fn prepare_receive(call: &str, arguments: ReceiveArguments, handle: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    on(call, handle, |mpi, comm| {
        let (incoming, comm) = (arguments.check(mpi, comm)?, comm.clone());
        give_request(mpi, request, handle, Request::persistent(move || Ok(start(&comm, &incoming))))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Recv(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    status: Out<MPI_Status>,
) -> c_int {
    receive("MPI_Recv", ReceiveArguments::new(buf, count, datatype, source, tag), comm, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Recv_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    status: Out<MPI_Status>,
) -> c_int {
    receive("MPI_Recv_c", ReceiveArguments::new(buf, count, datatype, source, tag), comm, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Irecv(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_receive("MPI_Irecv", ReceiveArguments::new(buf, count, datatype, source, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Irecv_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_receive("MPI_Irecv_c", ReceiveArguments::new(buf, count, datatype, source, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Recv_init(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_receive("MPI_Recv_init", ReceiveArguments::new(buf, count, datatype, source, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Recv_init_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_receive("MPI_Recv_init_c", ReceiveArguments::new(buf, count, datatype, source, tag), comm, request)
}
