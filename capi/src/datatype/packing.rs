//! Explicit packing. The native packed form is the data's bytes and nothing else.

use std::ops::Range;

use tercet::datatype::{Buffer, Predefined};
use tercet::transport::copy_bytes;

use super::any_type;
use crate::foundation::buffers::{buffer_of, run_at, run_of};
use crate::foundation::fast_paths::out_of_line;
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

/// Programs pack one variable after another, so a sound call with a predefined datatype takes a short way. Any other is
/// declined before anything is done.
#[inline(always)]
fn try_plain<T: Integer, const PACKS: bool>(
    (address, count, datatype): (impl Pointer, T, MPI_Datatype), (packed, size): (impl Pointer, T), position: Out<T>,
    comm: MPI_Comm,
) -> Option<()> {
    let mpi = lifecycle::running().filter(|_| fast_paths::are_open())?;
    let (data, start) = (run_of(address, count.wide(), datatype)?, position.get("position").ok()?.wide());
    let end = start.checked_add(data.bytes() as i64).filter(|&end| start >= 0 && end <= size.wide())?;
    let part = mpi.get(comm).ok().and(run_at(packed.address(), end as usize))?.start().wrapping_add(start as usize);
    let (from, to) = if PACKS { (data.start(), part) } else { (part, data.start()) };
    if from.addr().abs_diff(to.addr()) < data.bytes() {
        return None;
    }
    // SAFETY: the caller's word (see `pointers`), and the two lie apart.
    unsafe { copy_bytes(from, to, data.bytes()) };
    position.set_number("position", end as usize).ok()
}

#[inline(always)]
fn pack<T: Integer>(
    call: &str, data: (In<c_void>, T, MPI_Datatype), (outbuf, outsize): (Out<c_void>, T), position: Out<T>,
    comm: MPI_Comm,
) -> c_int {
    if try_plain::<T, true>(data, (outbuf, outsize), position, comm).is_some() {
        return MPI_SUCCESS;
    }
    out_of_line(move || {
        on(call, comm, |mpi, _| pack_anything(mpi.buffer("inbuf", data.0, data.1, data.2)?, outbuf, outsize, position))
    })
}

#[inline(always)]
fn unpack<T: Integer>(
    call: &str, (inbuf, insize): (In<c_void>, T), position: Out<T>, data: (Out<c_void>, T, MPI_Datatype),
    comm: MPI_Comm,
) -> c_int {
    if try_plain::<T, false>(data, (inbuf, insize), position, comm).is_some() {
        return MPI_SUCCESS;
    }
    out_of_line(move || {
        on(call, comm, |mpi, _| unpack_anything(inbuf, insize, position, mpi.buffer("outbuf", data.0, data.1, data.2)?))
    })
}

fn pack_anything<T: Integer>(data: Buffer, outbuf: Out<c_void>, outsize: T, position: Out<T>) -> Result<()> {
    tool::given_buffer("inbuf", &data);
    advance(position, ("outsize", outsize), data.bytes(), |range| {
        packed("outbuf", outbuf.into(), range).map(|packed| _ = packed.copy_from(&data))
    })
}

fn unpack_anything<T: Integer>(inbuf: In<c_void>, insize: T, position: Out<T>, data: Buffer) -> Result<()> {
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
    pack("MPI_Pack", (inbuf, incount, datatype), (outbuf, outsize), position, comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Pack_c(
    inbuf: In<c_void>, incount: MPI_Count, datatype: MPI_Datatype, outbuf: Out<c_void>, outsize: MPI_Count,
    position: Out<MPI_Count>, comm: MPI_Comm,
) -> c_int {
    pack("MPI_Pack_c", (inbuf, incount, datatype), (outbuf, outsize), position, comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpack(
    inbuf: In<c_void>, insize: c_int, position: Out<c_int>, outbuf: Out<c_void>, outcount: c_int,
    datatype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    unpack("MPI_Unpack", (inbuf, insize), position, (outbuf, outcount, datatype), comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Unpack_c(
    inbuf: In<c_void>, insize: MPI_Count, position: Out<MPI_Count>, outbuf: Out<c_void>, outcount: MPI_Count,
    datatype: MPI_Datatype, comm: MPI_Comm,
) -> c_int {
    unpack("MPI_Unpack_c", (inbuf, insize), position, (outbuf, outcount, datatype), comm)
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
