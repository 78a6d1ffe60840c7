//! Looking at a message before receiving it.

use tercet::comm::Communicator;
use tercet::engine::TrackedMessage;
use tercet::p2p::{Pattern, Status, Transfer};
use tercet::request::Request;

use super::arguments::{pattern_of, report};
use super::fast_path;
use crate::prelude::*;
use crate::request::{give_request_from, origin_of, raise_at};

/// Waits unless there is a `flag` to set. `Some(None)` is the answer for MPI_PROC_NULL.
#[inline(always)]
fn search<T>(
    comm: &Communicator, source: c_int, tag: c_int, flag: Option<Out<c_int>>, find: impl Fn(Pattern) -> Option<T>,
) -> Result<Option<Option<T>>> {
    let (channel, flag) = (comm.channel(), flag.map(|flag| flag.check("flag")).transpose()?);
    let found = match (pattern_of(comm, source, tag)?, flag) {
        (None, _) => channel.check_revocation().map(|()| Some(None))?,
        (Some(pattern), None) => Some(Some(channel.wait_for_message(pattern, || find(pattern))?)),
        (Some(pattern), Some(_)) => channel.poll_for_message(pattern, || find(pattern))?.map(Some),
    };
    flag.inspect(|flag| flag.set_if_wanted(found.is_some().into()));
    Ok(found)
}

#[inline(never)]
fn probe(
    call: &str, source: c_int, tag: c_int, comm: MPI_Comm, flag: Option<Out<c_int>>, status: Out<MPI_Status>,
) -> c_int {
    on(call, comm, |_, comm| {
        if let (None, Ok(Some(pattern))) = (flag, pattern_of(comm, source, tag))
            && let Some(found) = comm.channel().peek_directly(pattern)
        {
            status.set_status(&found);
        } else if let Some(found) = search(comm, source, tag, flag, |pattern| comm.channel().peek(pattern))? {
            status.set_status(&found.unwrap_or(Status::FROM_NOBODY));
        }
        Ok(())
    })
}

fn matched_probe(
    call: &str, source: c_int, tag: c_int, handle: MPI_Comm, flag: Option<Out<c_int>>, out: Out<MPI_Message>,
    status: Out<MPI_Status>,
) -> c_int {
    on(call, handle, |mpi, comm| {
        out.check("message")?;
        let pattern = pattern_of(comm, source, tag)?.filter(|_| flag.is_none_or(|flag| !flag.is_null()));
        let found = match pattern.and_then(|pattern| comm.channel().claim_directly(pattern, flag.is_none())) {
            Some(message) => (flag.inspect(|flag| flag.set_if_wanted(1)), Some(Some(message))).1,
            None => search(comm, source, tag, flag, |pattern| comm.channel().claim(pattern))?,
        };
        let name = match found {
            None => MPI_MESSAGE_NULL,
            Some(None) => {
                status.set_status(&Status::FROM_NOBODY);
                MPI_MESSAGE_NO_PROC
            }
            Some(Some(message)) => {
                let (found, origin) = (message.status(), origin_of(handle));
                status.set_status(&found);
                let name: MPI_Message = mpi.register(TrackedMessage { message, origin, session: comm.session() })?;
                tool::claimed(comm, found, name.address());
                name
            }
        };
        out.set("message", name)
    })
}

impl Stored for MPI_Message {
    type Object = TrackedMessage;

    fn table(mpi: &Engine) -> &Table<TrackedMessage> {
        &mpi.objects.messages
    }
}

/// Waits unless there is a `request` to give. Errors go to the message's communicator.
fn matched_receive(
    call: &str, buf: Out<c_void>, count: impl Integer, datatype: MPI_Datatype, out: Out<MPI_Message>,
    request: Option<Out<MPI_Request>>, status: Out<MPI_Status>,
) -> c_int {
    let _call = tool::Call::enter(call);
    let mut origin = origin_of(MPI_COMM_NULL);
    let mut body = || {
        let (mpi, name) = (engine()?, out.get("message")?);
        origin = name
            .dynamic()
            .and_then(|place| mpi.objects.messages.with(place, |tracked| tracked.origin))
            .unwrap_or(origin);
        let buffer = mpi.buffer("buf", buf, count, datatype)?;
        request.map(|request| request.check("request")).transpose()?;
        let claim = if name == MPI_MESSAGE_NO_PROC {
            Default::default()
        } else {
            tool::receiving_claimed(name.address(), &buffer)
        };
        let transfer = if name == MPI_MESSAGE_NO_PROC {
            Transfer::completed(Status::FROM_NOBODY)
        } else {
            let tracked = name.dynamic().and_then(|place| mpi.objects.messages.remove(place));
            tracked.ok_or_else(|| name.invalid())?.message.receive(&mpi.endpoint, &buffer)
        };
        out.set("message", MPI_MESSAGE_NULL)?;
        match request {
            Some(request) => {
                let transfer = mpi.endpoint.overlap(transfer, buffer.bytes());
                give_request_from(mpi, request, origin, claim.guard(&mpi.endpoint, Request::Transfer(transfer)))
            }
            None => report(mpi.endpoint.wait(&transfer), status).map(|()| claim.finish()),
        }
    };
    body().map_or_else(|error| raise_at(call, origin, error), |()| MPI_SUCCESS)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Probe(source: c_int, tag: c_int, comm: MPI_Comm, status: Out<MPI_Status>) -> c_int {
    probe("MPI_Probe", source, tag, comm, None, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Iprobe(
    source: c_int, tag: c_int, comm: MPI_Comm, flag: Out<c_int>, status: Out<MPI_Status>,
) -> c_int {
    if !flag.is_null()
        && let Some(found) = fast_path::peek(source, tag, comm)
    {
        flag.set_if_wanted(found.is_some().into());
        found.inspect(|found| status.set_status(found));
        return MPI_SUCCESS;
    }
    probe("MPI_Iprobe", source, tag, comm, Some(flag), status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Mprobe(
    source: c_int, tag: c_int, comm: MPI_Comm, message: Out<MPI_Message>, status: Out<MPI_Status>,
) -> c_int {
    matched_probe("MPI_Mprobe", source, tag, comm, None, message, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Improbe(
    source: c_int, tag: c_int, comm: MPI_Comm, flag: Out<c_int>, message: Out<MPI_Message>, status: Out<MPI_Status>,
) -> c_int {
    matched_probe("MPI_Improbe", source, tag, comm, Some(flag), message, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Mrecv(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, message: Out<MPI_Message>, status: Out<MPI_Status>,
) -> c_int {
    matched_receive("MPI_Mrecv", buf, count, datatype, message, None, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Mrecv_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, message: Out<MPI_Message>, status: Out<MPI_Status>,
) -> c_int {
    matched_receive("MPI_Mrecv_c", buf, count, datatype, message, None, status)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Imrecv(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, message: Out<MPI_Message>, request: Out<MPI_Request>,
) -> c_int {
    matched_receive("MPI_Imrecv", buf, count, datatype, message, Some(request), Out::NULL)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Imrecv_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, message: Out<MPI_Message>, request: Out<MPI_Request>,
) -> c_int {
    matched_receive("MPI_Imrecv_c", buf, count, datatype, message, Some(request), Out::NULL)
}
