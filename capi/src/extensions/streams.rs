//! MPICH's streams, and communicators that have one or several.

use tercet::comm::Communicator;
use tercet::p2p::Mode;
use tercet::progress::Tasks;
use tercet::request::Request;
use tercet::sync::ProcessLock;

use crate::communicator::construct;
use crate::p2p::{ReceiveArguments, SendArguments, report};
use crate::prelude::*;

pub type MPIX_Stream = c_int;
pub const MPIX_STREAM_NULL: MPIX_Stream = 0x3c00_0000;

pub struct Stream {
    /// What only MPIX_Stream_progress on this stream runs.
    pub tasks: Tasks,
    /// The GPU's stream that it stands for.
    pub on_device: Option<usize>,
}

/// A stream's handle counts on from the null one.
static STREAMS: ProcessLock<Vec<Option<Shared<Stream>>>> = ProcessLock::new(Vec::new());

fn place_of(handle: MPIX_Stream) -> usize {
    handle.wrapping_sub(MPIX_STREAM_NULL + 1) as usize
}

/// `None` is the null stream.
pub fn find(handle: MPIX_Stream) -> Result<Option<Shared<Stream>>> {
    let stream = STREAMS.lock().get(place_of(handle)).cloned().flatten();
    ensure!(stream.is_some() || handle == MPIX_STREAM_NULL, Arg, "stream is {handle:#x}, which names no stream");
    Ok(stream)
}

pub(super) fn all() -> Vec<Shared<Stream>> {
    STREAMS.lock().iter().flatten().cloned().collect()
}

pub(super) fn release() {
    *STREAMS.lock() = Vec::new();
}

fn device_stream(info: &Info) -> Result<Option<usize>> {
    let Some(kind) = info.get("type") else { return Ok(None) };
    if kind != "cudaStream_t" {
        super::lacking(&format!("streams of type {kind}"))?;
    }
    let value = info.get("value").unwrap_or_default();
    let bytes = usize::from_str_radix(value, 16).ok().filter(|_| value.len() == 2 * size_of::<usize>());
    let bytes = bytes.ok_or_else(|| error!(InfoValue, "value is \"{value}\", not a stream from MPIX_Info_set_hex"))?;
    Ok(Some(usize::from_be(bytes)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_create(info: MPI_Info, stream: Out<MPIX_Stream>) -> c_int {
    on_engine("MPIX_Stream_create", |_| {
        stream.check("stream")?;
        let on_device = device_stream(&read_info(info)?)?;
        let mut streams = STREAMS.lock();
        let place = streams.iter().position(Option::is_none).unwrap_or_else(|| {
            streams.push(None);
            streams.len() - 1
        });
        streams[place] = Some(Shared::new(Stream { tasks: Tasks::default(), on_device }));
        stream.set("stream", MPIX_STREAM_NULL + 1 + place as c_int)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_free(stream: Out<MPIX_Stream>) -> c_int {
    on_engine("MPIX_Stream_free", |_| {
        let handle = stream.get("stream")?;
        let found = find(handle)?.ok_or_else(|| error!(Arg, "stream is MPIX_STREAM_NULL"))?;
        ensure!(found.tasks.is_empty(), Arg, "stream {handle:#x} has unfinished work from MPIX_Async_start");
        STREAMS.lock()[place_of(handle)] = None;
        stream.set("stream", MPIX_STREAM_NULL)
    })
}

/// How a stream of a GPU, which is a pointer, gets into an info object.
#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Info_set_hex(info: MPI_Info, key: In<c_char>, value: In<u8>, value_size: c_int) -> c_int {
    anytime("MPIX_Info_set_hex", || {
        let bytes = value.slice("value", length_of("value_size", value_size)?)?;
        crate::info::set(info, key, &bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    })
}

fn create(mpi: &Engine, comm: &Communicator, streams: &[MPIX_Stream], newcomm: Out<MPI_Comm>) -> Result<()> {
    streams.iter().try_for_each(|&stream| find(stream).map(drop))?;
    construct(
        mpi,
        "newcomm",
        newcomm,
        comm.with_streams(if streams.is_empty() { &[MPIX_STREAM_NULL] } else { streams }),
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_comm_create(comm: MPI_Comm, stream: MPIX_Stream, newcomm: Out<MPI_Comm>) -> c_int {
    on("MPIX_Stream_comm_create", comm, |mpi, comm| create(mpi, comm, &[stream], newcomm))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_comm_create_multiplex(
    comm: MPI_Comm, count: c_int, array_of_streams: In<MPIX_Stream>, newcomm: Out<MPI_Comm>,
) -> c_int {
    on("MPIX_Stream_comm_create_multiplex", comm, |mpi, comm| {
        create(mpi, comm, array_of_streams.slice("array_of_streams", length_of("count", count)?)?, newcomm)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Comm_get_stream(comm: MPI_Comm, idx: c_int, stream: Out<MPIX_Stream>) -> c_int {
    on("MPIX_Comm_get_stream", comm, |_, comm| {
        stream.set("stream", comm.streams().get(idx as usize).copied().unwrap_or(MPIX_STREAM_NULL))
    })
}

/// Without `request`, it waits.
pub(super) fn send(
    call: &str, what: SendArguments, handle: MPI_Comm, [from, to]: [c_int; 2], request: Option<Out<MPI_Request>>,
) -> c_int {
    on(call, handle, |mpi, comm| {
        let outgoing = what.check(mpi, comm)?;
        let comm = comm.between_streams((Some(comm.rank()), from), (outgoing.to, to))?;
        request.map(|request| request.check("request")).transpose()?;
        let tracked = tool::sending(comm, &outgoing);
        let Some(request) = request else {
            return outgoing.send(comm.channel(), Mode::Standard).map(|()| tracked.finish());
        };
        let started = Request::Transfer(outgoing.start(comm.channel(), Mode::Standard));
        give_request(mpi, request, handle, tracked.guard(&mpi.endpoint, started))
    })
}

pub(super) fn receive(
    call: &str, what: ReceiveArguments, handle: MPI_Comm, [from, to]: [c_int; 2], request: Option<Out<MPI_Request>>,
    status: Out<MPI_Status>,
) -> c_int {
    on(call, handle, |mpi, comm| {
        let incoming = what.check(mpi, comm)?;
        // An index of -1 is any.
        let source = u32::try_from(what.rank).ok().filter(|_| from != -1);
        let comm = comm.between_streams((source, from), (Some(comm.rank()), to))?;
        if let Some(request) = request {
            return give_request(mpi, request.check("request")?, handle, crate::p2p::receive::start(comm, &incoming));
        }
        let tracked = tool::receiving(&incoming);
        let outcome = incoming.receive(comm.channel());
        tool::received(tracked, comm, &incoming, &outcome);
        report(outcome, status)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_send(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int,
) -> c_int {
    send("MPIX_Stream_send", SendArguments::new(buf, count, datatype, dest, tag), comm, [from, to], None)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_isend(
    buf: In<c_void>, count: c_int, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int, request: Out<MPI_Request>,
) -> c_int {
    send("MPIX_Stream_isend", SendArguments::new(buf, count, datatype, dest, tag), comm, [from, to], Some(request))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_recv(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int, status: Out<MPI_Status>,
) -> c_int {
    receive(
        "MPIX_Stream_recv",
        ReceiveArguments::new(buf, count, datatype, source, tag),
        comm,
        [from, to],
        None,
        status,
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_irecv(
    buf: Out<c_void>, count: c_int, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int, request: Out<MPI_Request>,
) -> c_int {
    receive(
        "MPIX_Stream_irecv",
        ReceiveArguments::new(buf, count, datatype, source, tag),
        comm,
        [from, to],
        Some(request),
        Out::NULL,
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_send_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int,
) -> c_int {
    send("MPIX_Stream_send_c", SendArguments::new(buf, count, datatype, dest, tag), comm, [from, to], None)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_isend_c(
    buf: In<c_void>, count: MPI_Count, datatype: MPI_Datatype, dest: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int, request: Out<MPI_Request>,
) -> c_int {
    send("MPIX_Stream_isend_c", SendArguments::new(buf, count, datatype, dest, tag), comm, [from, to], Some(request))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_recv_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int, status: Out<MPI_Status>,
) -> c_int {
    receive(
        "MPIX_Stream_recv_c",
        ReceiveArguments::new(buf, count, datatype, source, tag),
        comm,
        [from, to],
        None,
        status,
    )
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Stream_irecv_c(
    buf: Out<c_void>, count: MPI_Count, datatype: MPI_Datatype, source: c_int, tag: c_int, comm: MPI_Comm, from: c_int,
    to: c_int, request: Out<MPI_Request>,
) -> c_int {
    receive(
        "MPIX_Stream_irecv_c",
        ReceiveArguments::new(buf, count, datatype, source, tag),
        comm,
        [from, to],
        Some(request),
        Out::NULL,
    )
}
