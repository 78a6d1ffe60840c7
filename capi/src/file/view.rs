//! Views, file pointers and data representations.

use tercet::datatype::{Buffer, Predefined};
use tercet::io::{Conversion, NewView, Registered, Whence};

use super::without_file;
use crate::datatype::{any_type, handle_for, lend_handle};
use crate::prelude::*;

fn read_whence(whence: c_int) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(error!(Arg, "whence is {whence}, but must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

fn type_extent(call: &str, fh: MPI_File, datatype: MPI_Datatype, extent: Out<impl Integer>) -> c_int {
    on(call, fh, |mpi, file| {
        extent.set_number("extent", file.view().representation.in_file(&any_type(mpi, datatype)?)?.extent())
    })
}

fn conversion<Count: Integer>(function: ConversionFunction<Count>, state: Out<c_void>) -> Option<Conversion> {
    let function = function?;
    Some(Box::new(move |data: &Buffer, count, in_file: &mut [u8], position| {
        let count = Count::narrow(count as i64).expect("a batch fits an int");
        // SAFETY: the program's function gets the arguments that the standard promises it.
        let code = lend_handle(data.datatype(), MPI_DATATYPE_NULL, |datatype| unsafe {
            function(
                data.address().cast(),
                datatype,
                count,
                in_file.as_mut_ptr().cast(),
                position as MPI_Offset,
                state.pointer(),
            )
        });
        ensure!(code == MPI_SUCCESS, Conversion, "the conversion function returned error code {code}");
        Ok(())
    }))
}

fn register<Count: Integer>(
    call: &str, datarep: In<c_char>, [read, write]: [ConversionFunction<Count>; 2],
    extent_fn: MPI_Datarep_extent_function, state: Out<c_void>,
) -> c_int {
    without_file(call, |mpi| {
        let name = datarep.text("datarep")?.into_owned();
        let longest = MPI_MAX_DATAREP_STRING as usize - 1;
        ensure!((1..=longest).contains(&name.len()), Arg, "datarep has {} characters, not 1 to {longest}", name.len());
        let extent_fn = extent_fn.ok_or_else(|| error!(Arg, "dtype_file_extent_fn is a null pointer"))?;
        let size_in_file = Box::new(move |basic: Predefined| {
            let mut extent = 0;
            // SAFETY: the program's function gets the arguments that the standard promises it.
            let code = unsafe { extent_fn(basic.into(), &mut extent, state.pointer()) };
            ensure!(code == MPI_SUCCESS, Conversion, "the extent function returned error code {code}");
            ensure!(extent != MPI_UNDEFINED as MPI_Aint, ValueTooLarge, "{} has no extent in the file", basic.name());
            ensure!(extent > 0, Conversion, "the extent function gave {extent} for {}", basic.name());
            Ok(extent as usize)
        });
        let (read, write) = (conversion(read, state), conversion(write, state));
        mpi.representations.register(Registered { name, read, write, size_in_file })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_set_view(
    fh: MPI_File, disp: MPI_Offset, etype: MPI_Datatype, filetype: MPI_Datatype, datarep: In<c_char>, info: MPI_Info,
) -> c_int {
    on("MPI_File_set_view", fh, |mpi, file| {
        let view = read_info(info).and_then(|info| {
            file.set_hints(&info);
            Ok(NewView {
                displacement: (disp != MPI_DISPLACEMENT_CURRENT).then(|| length_of("disp", disp)).transpose()?,
                etype: any_type(mpi, etype)?,
                filetype: mpi.datatype(filetype)?,
                representation: mpi.representations.find(&datarep.text("datarep")?)?,
            })
        });
        mpi.endpoint.block_on(file.set_view(view))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_view(
    fh: MPI_File, disp: Out<MPI_Offset>, etype: Out<MPI_Datatype>, filetype: Out<MPI_Datatype>, datarep: Out<c_char>,
) -> c_int {
    on("MPI_File_get_view", fh, |mpi, file| {
        let view = file.view();
        disp.set_number("disp", view.displacement)?;
        datarep.set_text("datarep", view.representation.name(), MPI_MAX_DATAREP_STRING)?;
        filetype.check("filetype")?;
        etype.check("etype")?.set("etype", handle_for(mpi, &view.etype)?)?;
        filetype.set("filetype", handle_for(mpi, &view.filetype)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_seek(fh: MPI_File, offset: MPI_Offset, whence: c_int) -> c_int {
    on("MPI_File_seek", fh, |_, file| file.seek(offset, read_whence(whence)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_seek_shared(fh: MPI_File, offset: MPI_Offset, whence: c_int) -> c_int {
    on("MPI_File_seek_shared", fh, |mpi, file| mpi.endpoint.block_on(file.seek_shared(offset, read_whence(whence)?)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_position(fh: MPI_File, offset: Out<MPI_Offset>) -> c_int {
    on("MPI_File_get_position", fh, |_, file| offset.set_number("offset", file.position()?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_position_shared(fh: MPI_File, offset: Out<MPI_Offset>) -> c_int {
    on("MPI_File_get_position_shared", fh, |_, file| offset.set_number("offset", file.shared_position()?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_byte_offset(fh: MPI_File, offset: MPI_Offset, disp: Out<MPI_Offset>) -> c_int {
    on("MPI_File_get_byte_offset", fh, |_, file| disp.set_number("disp", file.byte_offset(offset)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_type_extent(
    fh: MPI_File, datatype: MPI_Datatype, extent: Out<MPI_Aint>,
) -> c_int {
    type_extent("MPI_File_get_type_extent", fh, datatype, extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_get_type_extent_c(
    fh: MPI_File, datatype: MPI_Datatype, extent: Out<MPI_Count>,
) -> c_int {
    type_extent("MPI_File_get_type_extent_c", fh, datatype, extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Register_datarep(
    datarep: In<c_char>, read_conversion_fn: MPI_Datarep_conversion_function,
    write_conversion_fn: MPI_Datarep_conversion_function, dtype_file_extent_fn: MPI_Datarep_extent_function,
    extra_state: Out<c_void>,
) -> c_int {
    register(
        "MPI_Register_datarep",
        datarep,
        [read_conversion_fn, write_conversion_fn],
        dtype_file_extent_fn,
        extra_state,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Register_datarep_c(
    datarep: In<c_char>, read_conversion_fn: MPI_Datarep_conversion_function_c,
    write_conversion_fn: MPI_Datarep_conversion_function_c, dtype_file_extent_fn: MPI_Datarep_extent_function,
    extra_state: Out<c_void>,
) -> c_int {
    register(
        "MPI_Register_datarep_c",
        datarep,
        [read_conversion_fn, write_conversion_fn],
        dtype_file_extent_fn,
        extra_state,
    )
}
