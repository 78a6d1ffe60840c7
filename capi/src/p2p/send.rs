//! Sends in all four modes: blocking, nonblocking and persistent.

use tercet::comm::Communicator;
use tercet::datatype::Run;
use tercet::group::Rank;
use tercet::p2p::{Channel, Mode, Outgoing, Transfer};
use tercet::request::Request;

use super::arguments::SendArguments;
use super::fast_path;
use crate::prelude::*;
use crate::request::SENT;

#[derive(Clone, Copy, PartialEq)]
enum How {
    Direct(Mode),
    Buffered,
}

const STANDARD: How = How::Direct(Mode::Standard);
const SYNCHRONOUS: How = How::Direct(Mode::Synchronous);
/// Knowing that the receive is posted saves nothing.
const READY: How = STANDARD;

impl How {
    #[inline(always)]
    fn start(self, mpi: &Engine, comm: &Communicator, outgoing: &Outgoing) -> Result<Request> {
        let mut tracked = tool::sending(comm, outgoing).buffered_if(self == How::Buffered);
        let transfer = match self {
            How::Direct(mode) => mpi.endpoint.overlap(outgoing.start(comm.channel(), mode), outgoing.data.bytes()),
            How::Buffered => tracked.attempt(mpi.send_buffered(comm, outgoing)).map(|()| Transfer::SENT)?,
        };
        Ok(tracked.guard(&mpi.endpoint, Request::Transfer(transfer)))
    }
}

#[inline(always)]
fn send(call: &str, how: How, arguments: SendArguments, comm: MPI_Comm) -> c_int {
    if let How::Direct(mode) = how
        && let rest = (|channel: &_, run, to, tag| finish_send(channel, run, (to, tag), mode, comm, call))
        && let Some(code) = fast_path::send(&arguments, mode, comm, || MPI_SUCCESS, rest)
    {
        return code;
    }
    send_anything(call, how, arguments.moved(), comm)
}

#[inline(never)]
fn finish_send(channel: &Channel, data: Run, (to, tag): (Rank, i32), mode: Mode, comm: MPI_Comm, call: &str) -> c_int {
    let sent = channel.finish_send(channel.continue_send(data, to, tag, mode));
    sent.map_or_else(|error| raise_on(call, comm, error), |()| MPI_SUCCESS)
}

#[inline(never)]
fn send_anything(call: &str, how: How, arguments: SendArguments, comm: MPI_Comm) -> c_int {
    on(
        call,
        comm,
        #[inline(always)]
        |mpi, comm| {
            let outgoing = arguments.check(mpi, comm)?;
            let mut tracked = tool::sending(comm, &outgoing).buffered_if(how == How::Buffered);
            match how {
                How::Direct(mode) => outgoing.send(comm.channel(), mode),
                How::Buffered => tracked.attempt(mpi.send_buffered(comm, &outgoing)),
            }
            .map(|()| tracked.finish())
        },
    )
}

#[inline(always)]
fn start_send(call: &str, how: How, arguments: SendArguments, handle: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    let sent = || (request.set_if_wanted(MPI_Request::from_handle(SENT)), MPI_SUCCESS).1;
    if let How::Direct(mode) = how
        && request.address() != 0
        && let rest = (|channel: &_, run, to, tag| finish_start(channel, run, (to, tag), mode, (handle, request), call))
        && let Some(code) = fast_path::send(&arguments, mode, handle, sent, rest)
    {
        return code;
    }
    start_anything(call, how, arguments.moved(), handle, request)
}

#[inline(never)]
fn finish_start(
    channel: &Channel, data: Run, (to, tag): (Rank, i32), mode: Mode, (comm, out): (MPI_Comm, Out<MPI_Request>),
    call: &str,
) -> c_int {
    let transfer = channel.endpoint().overlap(channel.continue_send(data, to, tag, mode), data.bytes());
    let given = engine().and_then(|mpi| give_request(mpi, out, comm, Request::Transfer(transfer)));
    given.map_or_else(|error| raise_on(call, comm, error), |()| MPI_SUCCESS)
}

#[inline(never)]
fn start_anything(
    call: &str, how: How, arguments: SendArguments, handle: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    on(
        call,
        handle,
        #[inline(always)]
        |mpi, comm| {
            give_request(mpi, request.check("request")?, handle, how.start(mpi, comm, &arguments.check(mpi, comm)?)?)
        },
    )
}

fn prepare_send(call: &str, how: How, arguments: SendArguments, handle: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    on(call, handle, |mpi, comm| {
        let (outgoing, comm) = (arguments.check(mpi, comm)?, comm.clone());
        give_request(mpi, request, handle, Request::persistent(move || how.start(engine()?, &comm, &outgoing)))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Send(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Send", STANDARD, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Send_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Send_c", STANDARD, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ssend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Ssend", SYNCHRONOUS, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ssend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Ssend_c", SYNCHRONOUS, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rsend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Rsend", READY, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rsend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Rsend_c", READY, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bsend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Bsend", How::Buffered, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bsend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPI_Bsend_c", How::Buffered, SendArguments::new(buf, count, datatype, dest, tag), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Isend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Isend", STANDARD, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Isend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Isend_c", STANDARD, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Issend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Issend", SYNCHRONOUS, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Issend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Issend_c", SYNCHRONOUS, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Irsend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Irsend", READY, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Irsend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Irsend_c", READY, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ibsend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Ibsend", How::Buffered, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ibsend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    start_send("MPI_Ibsend_c", How::Buffered, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Send_init(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Send_init", STANDARD, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Send_init_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Send_init_c", STANDARD, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ssend_init(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Ssend_init", SYNCHRONOUS, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Ssend_init_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Ssend_init_c", SYNCHRONOUS, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rsend_init(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Rsend_init", READY, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Rsend_init_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Rsend_init_c", READY, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bsend_init(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Bsend_init", How::Buffered, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Bsend_init_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    prepare_send("MPI_Bsend_init_c", How::Buffered, SendArguments::new(buf, count, datatype, dest, tag), comm, request)
}
