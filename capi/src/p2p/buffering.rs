//! The buffers of buffered sends: the process's, a communicator's and a session's.

use tercet::p2p::{Attachment, SendBuffer, Status};
use tercet::request::Request;

use crate::prelude::*;

fn attach(to: &SendBuffer, buffer: Out<c_void>, size: impl Integer) -> Result<()> {
    if buffer.address() == MPI_BUFFER_AUTOMATIC {
        return to.attach(Attachment::Automatic);
    }
    let bytes = length_of("size", size)?;
    ensure!(bytes == 0 || !buffer.is_null(), Buffer, "buffer is a null pointer, but size is {bytes}");
    tool::given_array("buffer", buffer.address(), bytes);
    to.attach(Attachment::Memory { address: buffer.address(), bytes })
}

fn detach(mpi: &Engine, from: &SendBuffer, buffer_addr: Out<c_void>, size: Out<impl Integer>) -> Result<()> {
    let (buffer_addr, size) = (buffer_addr.check("buffer_addr")?, size.check("size")?);
    let (address, bytes) = match from.detach(&mpi.endpoint) {
        Some(Attachment::Memory { address, bytes }) => (address, bytes),
        Some(Attachment::Automatic) => (MPI_BUFFER_AUTOMATIC, 0),
        None => (0, 0),
    };
    buffer_addr.cast::<usize>().set("buffer_addr", address)?;
    size.set_or_undefined("size", bytes)
}

fn flush(mpi: &Engine, buffer: &SendBuffer) -> Result<()> {
    mpi.endpoint.block_on(buffer.flush());
    Ok(())
}

fn start_flush(mpi: &Engine, buffer: &SendBuffer, origin: impl Named, request: Out<MPI_Request>) -> Result<()> {
    let flushed = buffer.flush();
    let task = mpi.endpoint.spawn(async {
        flushed.await;
        Status::EMPTY
    });
    give_request(mpi, request, origin, Request::task(task))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_attach(buffer: Out<c_void>, size: c_int) -> c_int {
    on_engine("MPI_Buffer_attach", |mpi| attach(&mpi.send_buffer, buffer, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_attach_c(buffer: Out<c_void>, size: MPI_Count) -> c_int {
    on_engine("MPI_Buffer_attach_c", |mpi| attach(&mpi.send_buffer, buffer, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_detach(buffer_addr: Out<c_void>, size: Out<c_int>) -> c_int {
    on_engine("MPI_Buffer_detach", |mpi| detach(mpi, &mpi.send_buffer, buffer_addr, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_detach_c(buffer_addr: Out<c_void>, size: Out<MPI_Count>) -> c_int {
    on_engine("MPI_Buffer_detach_c", |mpi| detach(mpi, &mpi.send_buffer, buffer_addr, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_flush() -> c_int {
    on_engine("MPI_Buffer_flush", |mpi| flush(mpi, &mpi.send_buffer))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Buffer_iflush(request: Out<MPI_Request>) -> c_int {
    on_engine("MPI_Buffer_iflush", |mpi| start_flush(mpi, &mpi.send_buffer, MPI_COMM_NULL, request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_attach_buffer(comm: MPI_Comm, buffer: Out<c_void>, size: c_int) -> c_int {
    on("MPI_Comm_attach_buffer", comm, |_, owner| attach(&owner.send_buffer, buffer, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_attach_buffer_c(comm: MPI_Comm, buffer: Out<c_void>, size: MPI_Count) -> c_int {
    on("MPI_Comm_attach_buffer_c", comm, |_, owner| attach(&owner.send_buffer, buffer, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_detach_buffer(comm: MPI_Comm, buffer_addr: Out<c_void>, size: Out<c_int>) -> c_int {
    on("MPI_Comm_detach_buffer", comm, |mpi, owner| detach(mpi, &owner.send_buffer, buffer_addr, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_detach_buffer_c(
    comm: MPI_Comm, buffer_addr: Out<c_void>, size: Out<MPI_Count>,
) -> c_int {
    on("MPI_Comm_detach_buffer_c", comm, |mpi, owner| detach(mpi, &owner.send_buffer, buffer_addr, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_flush_buffer(comm: MPI_Comm) -> c_int {
    on("MPI_Comm_flush_buffer", comm, |mpi, owner| flush(mpi, &owner.send_buffer))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_iflush_buffer(comm: MPI_Comm, request: Out<MPI_Request>) -> c_int {
    on("MPI_Comm_iflush_buffer", comm, |mpi, owner| start_flush(mpi, &owner.send_buffer, comm, request))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_attach_buffer(session: MPI_Session, buffer: Out<c_void>, size: c_int) -> c_int {
    on("MPI_Session_attach_buffer", session, |_, owner| attach(&owner.send_buffer, buffer, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_attach_buffer_c(
    session: MPI_Session, buffer: Out<c_void>, size: MPI_Count,
) -> c_int {
    on("MPI_Session_attach_buffer_c", session, |_, owner| attach(&owner.send_buffer, buffer, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_detach_buffer(
    session: MPI_Session, buffer_addr: Out<c_void>, size: Out<c_int>,
) -> c_int {
    on("MPI_Session_detach_buffer", session, |mpi, owner| detach(mpi, &owner.send_buffer, buffer_addr, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_detach_buffer_c(
    session: MPI_Session, buffer_addr: Out<c_void>, size: Out<MPI_Count>,
) -> c_int {
    on("MPI_Session_detach_buffer_c", session, |mpi, owner| detach(mpi, &owner.send_buffer, buffer_addr, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_flush_buffer(session: MPI_Session) -> c_int {
    on("MPI_Session_flush_buffer", session, |mpi, owner| flush(mpi, &owner.send_buffer))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_iflush_buffer(session: MPI_Session, request: Out<MPI_Request>) -> c_int {
    on("MPI_Session_iflush_buffer", session, |mpi, owner| start_flush(mpi, &owner.send_buffer, session, request))
}
