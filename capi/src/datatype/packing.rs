//! Explicit packing. The native packed form is the data's bytes and nothing else.

use std::ops::Range;

use tercet::datatype::{Buffer, Predefined};

use super::any_type;
use crate::foundation::buffers::buffer_of;
use crate::prelude::*;

/// Runs `transfer` on the next `bytes` of a packed buffer of `size` bytes, and moves `position` past them.
#[inline]
fn advance<T: Integer>(
    position: Out<T>, (name, size): (&str, T), bytes: usize, transfer: impl FnOnce(Range<usize>) -> Result<()>,
) -> Result<()> {
    let (start, size) = (length_of("position", position.get("position")?)?, count_of(name, size)?);
    if bytes == 0 {
        return Ok(());
    }
    ensure!(start + bytes <= size, Truncate, "{name} is {size}, too small for {bytes} bytes from position {start}");
    transfer(start..start + bytes)?;
    position.set_number("position", start + bytes)
}

/// That range of a packed buffer, which may be on a device too.
fn packed(name: &str, buffer: In<c_void>, range: Range<usize>) -> Result<Buffer> {
    tool::given_array(name, buffer.address(), range.end);
    buffer_of(name, buffer.check(name)?.cast::<u8>().at(range.start), range.len(), Predefined::Byte.into())
}

/// Lends `convert` the bytes of a packed buffer.
fn with_bytes(packed: Buffer, writes: bool, convert: impl FnOnce(*mut [u8]) -> Result<usize>) -> Result<()> {
    packed.with_host_copy(writes, |it| convert(std::ptr::slice_from_raw_parts_mut(it.address(), it.bytes())).map(drop))
}

fn pack<T: Integer>(data: Buffer, outbuf: Out<c_void>, outsize: T, position: Out<T>) -> Result<()> {
    tool::given_buffer("inbuf", &data);
    advance(position, ("outsize", outsize), data.bytes(), |range| {
        packed("outbuf", outbuf.into(), range).map(|packed| _ = packed.copy_from(&data))
    })
}

fn unpack<T: Integer>(inbuf: In<c_void>, insize: T, position: Out<T>, data: Buffer) -> Result<()> {
    tool::given_buffer("outbuf", &data);
    advance(position, ("insize", insize), data.bytes(), |range| {
        packed("inbuf", inbuf, range).map(|packed| _ = data.copy_from(&packed))
    })
}

fn pack_size<T: Integer>(mpi: &Engine, incount: T, datatype: MPI_Datatype, size: Out<T>) -> Result<()> {
    size.set_or_undefined("size", any_type(mpi, datatype)?.bytes_of(count_of("incount", incount)?)?)
}

fn check_datarep(datarep: In<c_char>) -> Result<()> {
    let name = datarep.text("datarep")?;
    ensure!(name == "external32", UnsupportedDatarep, "datarep is {name:?}, but must be \"external32\"");
    Ok(())
}

fn pack_external<T: Integer>(
    datarep: In<c_char>, data: Buffer, outbuf: Out<c_void>, outsize: T, position: Out<T>,
) -> Result<()> {
    check_datarep(datarep)?;
    let bytes = data.count() * data.datatype().external_size();
    advance(position, ("outsize", outsize), bytes, |range| {
        // SAFETY: the program has given these bytes to be written.
        with_bytes(packed("outbuf", outbuf.into(), range)?, true, |bytes| data.pack_external(unsafe { &mut *bytes }))
    })
}

fn unpack_external<T: Integer>(
    datarep: In<c_char>, inbuf: In<c_void>, insize: T, position: Out<T>, data: Buffer,
) -> Result<()> {
    check_datarep(datarep)?;
    let bytes = data.count() * data.datatype().external_size();
    advance(position, ("insize", insize), bytes, |range| {
        // SAFETY: the program has given these bytes to be read.
        with_bytes(packed("inbuf", inbuf, range)?, false, |bytes| data.unpack_external(unsafe { &*bytes }))
    })
}

fn external_size(
    mpi: &Engine, datarep: In<c_char>, incount: impl Integer, datatype: MPI_Datatype, size: Out<impl Integer>,
) -> Result<()> {
    check_datarep(datarep)?;
    let (datatype, count) = (any_type(mpi, datatype)?, count_of("incount", incount)?);
    datatype.bytes_of(count)?;
    size.set_number("size", count * datatype.external_size())
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack(
    inbuf: In<c_void>, incount: c_int, datatype: MPI_Datatype, outbuf: Out<c_void>, outsize: c_int,
    position: Out<c_int>, comm: MPI_Comm,
) -> c_int {
    on("MPI_Pack", comm, |mpi, _| pack(mpi.buffer("inbuf", inbuf, incount, datatype)?, outbuf, outsize, position))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_c(
    inbuf: In<c_void>, incount: MPI_Count, datatype: MPI_Datatype, outbuf: Out<c_void>, outsize: MPI_Count,
    position: Out<MPI_Count>, comm: MPI_Comm,
) -> c_int {
    on("MPI_Pack_c", comm, |mpi, _| pack(mpi.buffer("inbuf", inbuf, incount, datatype)?, outbuf, outsize, position))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpack(
    inbuf: In<c_void>, insize: c_int, position: Out<c_int>, outbuf: Out<c_void>, outcount: c_int,
    datatype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    on("MPI_Unpack", comm, |mpi, _| unpack(inbuf, insize, position, mpi.buffer("outbuf", outbuf, outcount, datatype)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpack_c(
    inbuf: In<c_void>, insize: MPI_Count, position: Out<MPI_Count>, outbuf: Out<c_void>, outcount: MPI_Count,
    datatype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    on("MPI_Unpack_c", comm, |mpi, _| {
        unpack(inbuf, insize, position, mpi.buffer("outbuf", outbuf, outcount, datatype)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_size(
    incount: c_int, datatype: MPI_Datatype, comm: MPI_Comm, size: Out<c_int>,
) -> c_int {
    on("MPI_Pack_size", comm, |mpi, _| pack_size(mpi, incount, datatype, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_size_c(
    incount: MPI_Count, datatype: MPI_Datatype, comm: MPI_Comm, size: Out<MPI_Count>,
) -> c_int {
    on("MPI_Pack_size_c", comm, |mpi, _| pack_size(mpi, incount, datatype, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_external(
    datarep: In<c_char>, inbuf: In<c_void>, incount: c_int, datatype: MPI_Datatype, outbuf: Out<c_void>,
    outsize: MPI_Aint, position: Out<MPI_Aint>,
) -> c_int {
    on_engine("MPI_Pack_external", |mpi| {
        pack_external(datarep, mpi.buffer("inbuf", inbuf, incount, datatype)?, outbuf, outsize, position)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_external_c(
    datarep: In<c_char>, inbuf: In<c_void>, incount: MPI_Count, datatype: MPI_Datatype, outbuf: Out<c_void>,
    outsize: MPI_Count, position: Out<MPI_Count>,
) -> c_int {
    on_engine("MPI_Pack_external_c", |mpi| {
        pack_external(datarep, mpi.buffer("inbuf", inbuf, incount, datatype)?, outbuf, outsize, position)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpack_external(
    datarep: In<c_char>, inbuf: In<c_void>, insize: MPI_Aint, position: Out<MPI_Aint>, outbuf: Out<c_void>,
    outcount: c_int, datatype: MPI_Datatype,
) -> c_int {
    on_engine("MPI_Unpack_external", |mpi| {
        unpack_external(datarep, inbuf, insize, position, mpi.buffer("outbuf", outbuf, outcount, datatype)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpack_external_c(
    datarep: In<c_char>, inbuf: In<c_void>, insize: MPI_Count, position: Out<MPI_Count>, outbuf: Out<c_void>,
    outcount: MPI_Count, datatype: MPI_Datatype,
) -> c_int {
    on_engine("MPI_Unpack_external_c", |mpi| {
        unpack_external(datarep, inbuf, insize, position, mpi.buffer("outbuf", outbuf, outcount, datatype)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_external_size(
    datarep: In<c_char>, incount: c_int, datatype: MPI_Datatype, size: Out<MPI_Aint>,
) -> c_int {
    on_engine("MPI_Pack_external_size", |mpi| external_size(mpi, datarep, incount, datatype, size))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_external_size_c(
    datarep: In<c_char>, incount: MPI_Count, datatype: MPI_Datatype, size: Out<MPI_Count>,
) -> c_int {
    on_engine("MPI_Pack_external_size_c", |mpi| external_size(mpi, datarep, incount, datatype, size))
}
