//! A send and a receive in one call.

use tercet::p2p::Mode;
use tercet::request::Request;

use super::arguments::{ReceiveArguments, SendArguments, report};
use super::fast_path;
use crate::prelude::*;

#[derive(Clone, Copy)]
enum Ending {
    Wait(Out<MPI_Status>),
    Request(Out<MPI_Request>),
}

/// With `replaces`, both sides name the same buffer.
#[inline]
fn exchange(
    call: &str, send: SendArguments, receive: ReceiveArguments, replaces: bool, handle: MPI_Comm, ending: Ending,
) -> c_int {
    if let (Ending::Wait(status), false) = (ending, replaces)
        && let Some(outcome) = fast_path::exchange(&send, &receive, handle)
    {
        return report(outcome, status).map_or_else(|error| raise_on(call, handle, error), |()| MPI_SUCCESS);
    }
    on(call, handle, |mpi, comm| {
        let (outgoing, incoming, channel) = (send.check(mpi, comm)?, receive.check(mpi, comm)?, comm.channel());
        if let Ending::Request(request) = ending {
            request.check("request")?;
        }
        let sent = tool::sending(comm, &outgoing).copied_if(replaces);
        let start =
            || if replaces { outgoing.start_copy(channel) } else { Ok(outgoing.start(channel, Mode::Standard)) };
        match ending {
            Ending::Wait(status) => {
                let is_own = !replaces && outgoing.to.is_some_and(|to| channel.is_own(to));
                let sending = (!is_own).then(start).transpose()?;
                let tracked = tool::receiving(&incoming);
                let outcome = match sending {
                    Some(sending) => incoming.receive_beside(channel, sending),
                    None => incoming.receive_before(channel, &outgoing),
                };
                tool::received(tracked, comm, &incoming, &outcome);
                sent.finish();
                report(outcome, status)
            }
            Ending::Request(request) => {
                let sending = mpi.endpoint.overlap(start()?, outgoing.data.bytes());
                let both = tool::start_receive(comm, &incoming, |it| {
                    Request::Exchange(Shared::new([
                        mpi.endpoint.overlap(it.start(channel), it.buffer.bytes()),
                        sending,
                    ]))
                });
                give_request(mpi, request, handle, sent.guard(&mpi.endpoint, both))
            }
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Sendrecv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int, recvbuf: Out<c_void>,
    recvcount: c_int, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm, status: Out<MPI_Status>,
) -> c_int {
    let send = SendArguments::new(sendbuf, sendcount, sendtype, dest, sendtag).named("sendbuf");
    let receive = ReceiveArguments::new(recvbuf, recvcount, recvtype, source, recvtag).named("recvbuf");
    exchange("MPI_Sendrecv", send, receive, false, comm, Ending::Wait(status))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Sendrecv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int,
    recvbuf: Out<c_void>, recvcount: MPI_Count, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm,
    status: Out<MPI_Status>,
) -> c_int {
    let send = SendArguments::new(sendbuf, sendcount, sendtype, dest, sendtag).named("sendbuf");
    let receive = ReceiveArguments::new(recvbuf, recvcount, recvtype, source, recvtag).named("recvbuf");
    exchange("MPI_Sendrecv_c", send, receive, false, comm, Ending::Wait(status))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Sendrecv_replace(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int, recvtag: c_int,
    comm: MPI_Comm, status: Out<MPI_Status>,
) -> c_int {
    let send = SendArguments::new(buf.into(), count, datatype, dest, sendtag);
    exchange(
        "MPI_Sendrecv_replace",
        send,
        ReceiveArguments::new(buf, count, datatype, source, recvtag),
        true,
        comm,
        Ending::Wait(status),
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Sendrecv_replace_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int,
    recvtag: c_int, comm: MPI_Comm, status: Out<MPI_Status>,
) -> c_int {
    let send = SendArguments::new(buf.into(), count, datatype, dest, sendtag);
    exchange(
        "MPI_Sendrecv_replace_c",
        send,
        ReceiveArguments::new(buf, count, datatype, source, recvtag),
        true,
        comm,
        Ending::Wait(status),
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Isendrecv(
    sendbuf: In<c_void>, sendcount: c_int, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int, recvbuf: Out<c_void>,
    recvcount: c_int, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    let send = SendArguments::new(sendbuf, sendcount, sendtype, dest, sendtag).named("sendbuf");
    let receive = ReceiveArguments::new(recvbuf, recvcount, recvtype, source, recvtag).named("recvbuf");
    exchange("MPI_Isendrecv", send, receive, false, comm, Ending::Request(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Isendrecv_c(
    sendbuf: In<c_void>, sendcount: MPI_Count, sendtype: MPI_Datatype, dest: c_int, sendtag: c_int,
    recvbuf: Out<c_void>, recvcount: MPI_Count, recvtype: MPI_Datatype, source: c_int, recvtag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    let send = SendArguments::new(sendbuf, sendcount, sendtype, dest, sendtag).named("sendbuf");
    let receive = ReceiveArguments::new(recvbuf, recvcount, recvtype, source, recvtag).named("recvbuf");
    exchange("MPI_Isendrecv_c", send, receive, false, comm, Ending::Request(request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Isendrecv_replace(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int, recvtag: c_int,
    comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    let send = SendArguments::new(buf.into(), count, datatype, dest, sendtag);
    exchange(
        "MPI_Isendrecv_replace",
        send,
        ReceiveArguments::new(buf, count, datatype, source, recvtag),
        true,
        comm,
        Ending::Request(request),
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Isendrecv_replace_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, sendtag: c_int, source: c_int,
    recvtag: c_int, comm: MPI_Comm, request: Out<MPI_Request>,
) -> c_int {
    let send = SendArguments::new(buf.into(), count, datatype, dest, sendtag);
    exchange(
        "MPI_Isendrecv_replace_c",
        send,
        ReceiveArguments::new(buf, count, datatype, source, recvtag),
        true,
        comm,
        Ending::Request(request),
    )
}
