//! MPICH's operations in the order of a GPU's stream.
//!
//! The host keeps that order: a call waits for the stream's earlier work, and later work is only enqueued once the
//! call has returned. CUDA allows neither a callback in a stream, nor one that it waits for, to copy on the device.

use tercet::comm::Communicator;
use tercet::memory::device;

use super::streams;
use crate::collective::{Vectors, allreduce, blocking};
use crate::p2p::{ReceiveArguments, SendArguments};
use crate::prelude::*;
use crate::request::{Batch, Manner};

fn wait_for_stream(comm: &Communicator) -> Result<()> {
    let stream = if let &[stream] = comm.streams() { streams::find(stream)? } else { None };
    let on_device = stream.and_then(|stream| stream.on_device);
    let on_device = on_device.ok_or_else(|| error!(Comm, "{comm} has no single stream of type cudaStream_t"))?;
    // SAFETY: the program keeps its stream for as long as it enqueues on it.
    unsafe { device::wait_for_stream(on_device) }
}

fn in_order(call: &str, comm: MPI_Comm, then: impl FnOnce() -> c_int) -> c_int {
    match on(call, comm, |_, comm| wait_for_stream(comm)) {
        MPI_SUCCESS => then(),
        code => code,
    }
}

/// Without `request` it sends a copy, since the receiver may wait for what this thread does next.
fn send(call: &str, what: SendArguments, comm: MPI_Comm, request: Option<Out<MPI_Request>>) -> c_int {
    if request.is_some() {
        return in_order(call, comm, || streams::send(call, what, comm, [0, 0], request));
    }
    on(call, comm, |mpi, comm| {
        let outgoing = what.check(mpi, comm)?;
        wait_for_stream(comm)?;
        tool::sending(comm, &outgoing).buffered_if(true).finish();
        let transfer = outgoing.start_copy(comm.channel())?;
        transfer.entrust(comm.session().map(|session| session.0));
        transfer.outcome().and_then(|outcome| outcome.error).map_or(Ok(()), Err)
    })
}

fn receive(
    call: &str, what: ReceiveArguments, comm: MPI_Comm, request: Option<Out<MPI_Request>>, status: Out<MPI_Status>,
) -> c_int {
    in_order(call, comm, || streams::receive(call, what, comm, [0, 0], request, status))
}

fn reduce(call: &'static str, vectors: Vectors, count: impl Integer, comm: MPI_Comm) -> c_int {
    blocking(call, comm, |mpi, comm| wait_for_stream(comm).and_then(|()| allreduce(mpi, comm, vectors, count)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Send_enqueue(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPIX_Send_enqueue", SendArguments::new(buf, count, datatype, dest, tag), comm, None)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Isend_enqueue(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    send("MPIX_Isend_enqueue", SendArguments::new(buf, count, datatype, dest, tag), comm, Some(request))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Recv_enqueue(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    status: Out<MPI_Status>,
) -> c_int {
    receive("MPIX_Recv_enqueue", ReceiveArguments::new(buf, count, datatype, source, tag), comm, None, status)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Irecv_enqueue(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    receive(
        "MPIX_Irecv_enqueue",
        ReceiveArguments::new(buf, count, datatype, source, tag),
        comm,
        Some(request),
        Out::NULL,
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Allreduce_enqueue(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: c_int, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    reduce("MPIX_Allreduce_enqueue", Vectors(sendbuf, recvbuf, datatype, op), count, comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Send_enqueue_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
) -> c_int {
    send("MPIX_Send_enqueue_c", SendArguments::new(buf, count, datatype, dest, tag), comm, None)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Isend_enqueue_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    send("MPIX_Isend_enqueue_c", SendArguments::new(buf, count, datatype, dest, tag), comm, Some(request))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Recv_enqueue_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    status: Out<MPI_Status>,
) -> c_int {
    receive("MPIX_Recv_enqueue_c", ReceiveArguments::new(buf, count, datatype, source, tag), comm, None, status)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Irecv_enqueue_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm,
    request: Out<MPI_Request>,
) -> c_int {
    receive(
        "MPIX_Irecv_enqueue_c",
        ReceiveArguments::new(buf, count, datatype, source, tag),
        comm,
        Some(request),
        Out::NULL,
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Allreduce_enqueue_c(
    sendbuf: In<c_void>, recvbuf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, op: MPI_Op, comm: MPI_Comm,
) -> c_int {
    reduce("MPIX_Allreduce_enqueue_c", Vectors(sendbuf, recvbuf, datatype, op), count, comm)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Wait_enqueue(request: Out<MPI_Request>, status: Out<MPI_Status>) -> c_int {
    Batch::of_one("MPIX_Wait_enqueue", Manner::Wait, request, |batch| batch.any(None, None, status))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Waitall_enqueue(
    count: c_int, requests: Out<MPI_Request>, statuses: Out<MPI_Status>,
) -> c_int {
    Batch::of_array("MPIX_Waitall_enqueue", Manner::Wait, count, requests, |batch| batch.all(None, statuses))
}
