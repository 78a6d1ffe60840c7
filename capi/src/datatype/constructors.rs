//! The constructors that place blocks.

use tercet::datatype::{Lengths, Recipe, Unit};

use super::{any_type, construct};
use crate::prelude::*;

fn space_for<T>(name: &str, count: usize) -> Result<Vec<T>> {
    let mut all = Vec::new();
    all.try_reserve_exact(count).map_err(|_| error!(NoMem, "no memory for a copy of the {count} entries of {name}"))?;
    Ok(all)
}

fn read_numbers<T>(name: &str, array: In<impl Integer>, count: usize, convert: impl Fn(i64) -> T) -> Result<Vec<T>> {
    let (array, mut all) = (array.slice(name, count)?, space_for(name, count)?);
    all.extend(array.iter().map(|entry| convert(entry.wide())));
    Ok(all)
}

fn read_lengths(array: In<impl Integer>, count: usize) -> Result<Vec<usize>> {
    let all = read_numbers("array_of_blocklengths", array, count, |length| length as usize)?;
    // A loop without an exit runs on vectors.
    if all.iter().fold(0, |bits, length| bits | length).cast_signed() < 0 {
        for (index, length) in all.iter().map(|length| length.cast_signed()).enumerate() {
            ensure!(length >= 0, Arg, "array_of_blocklengths[{index}] is {length}, but must not be negative");
        }
    }
    Ok(all)
}

fn read_displacements(array: In<impl Integer>, count: usize) -> Result<Vec<isize>> {
    read_numbers("array_of_displacements", array, count, |displacement| displacement as isize)
}

fn contiguous<C: Integer>(call: &str, count: C, old: MPI_Datatype, new: Out<MPI_Datatype>) -> c_int {
    construct::<C>(call, new, |mpi| {
        Ok(Recipe::Contiguous { count: count_of("count", count)?, of: any_type(mpi, old)? })
    })
}

fn vector<C: Integer>(
    call: &str, count: C, length: C, stride: impl Integer, unit: Unit, old: MPI_Datatype, new: Out<MPI_Datatype>,
) -> c_int {
    construct::<C>(call, new, |mpi| {
        let (count, length) = (count_of("count", count)?, length_of("blocklength", length)?);
        Ok(Recipe::Vector { count, length, stride: stride.wide() as isize, unit, of: any_type(mpi, old)? })
    })
}

fn indexed<C: Integer>(
    call: &str, count: C, lengths: In<C>, displacements: In<impl Integer>, unit: Unit, old: MPI_Datatype,
    new: Out<MPI_Datatype>,
) -> c_int {
    construct::<C>(call, new, |mpi| {
        let count = count_of("count", count)?;
        let lengths = Lengths::Each(read_lengths(lengths, count)?);
        Ok(Recipe::Indexed {
            lengths,
            displacements: read_displacements(displacements, count)?,
            unit,
            of: any_type(mpi, old)?,
        })
    })
}

fn blocks<C: Integer>(
    call: &str, count: C, length: C, displacements: In<impl Integer>, unit: Unit, old: MPI_Datatype,
    new: Out<MPI_Datatype>,
) -> c_int {
    construct::<C>(call, new, |mpi| {
        let displacements = read_displacements(displacements, count_of("count", count)?)?;
        let lengths = Lengths::Same(length_of("blocklength", length)?);
        Ok(Recipe::Indexed { lengths, displacements, unit, of: any_type(mpi, old)? })
    })
}

fn structure<C: Integer>(
    call: &str, count: C, lengths: In<C>, displacements: In<impl Integer>, types: In<MPI_Datatype>,
    new: Out<MPI_Datatype>,
) -> c_int {
    construct::<C>(call, new, |mpi| {
        let count = count_of("count", count)?;
        let (lengths, displacements) = (read_lengths(lengths, count)?, read_displacements(displacements, count)?);
        let (handles, mut of) = (types.slice("array_of_types", count)?, space_for("array_of_types", count)?);
        for &handle in handles {
            of.push(any_type(mpi, handle)?);
        }
        Ok(Recipe::Struct { lengths, displacements, of })
    })
}

fn resized<Count>(call: &str, old: MPI_Datatype, lower_bound: isize, extent: isize, new: Out<MPI_Datatype>) -> c_int {
    construct::<Count>(call, new, |mpi| Ok(Recipe::Resized { lower_bound, extent, of: any_type(mpi, old)? }))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_contiguous(
    count: c_int, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    contiguous("MPI_Type_contiguous", count, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_contiguous_c(
    count: MPI_Count, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    contiguous("MPI_Type_contiguous_c", count, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_vector(
    count: c_int, blocklength: c_int, stride: c_int, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    vector("MPI_Type_vector", count, blocklength, stride, Unit::Extents, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_vector_c(
    count: MPI_Count, blocklength: MPI_Count, stride: MPI_Count, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    vector("MPI_Type_vector_c", count, blocklength, stride, Unit::Extents, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_hvector(
    count: c_int, blocklength: c_int, stride: MPI_Aint, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    vector("MPI_Type_create_hvector", count, blocklength, stride, Unit::Bytes, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_hvector_c(
    count: MPI_Count, blocklength: MPI_Count, stride: MPI_Count, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    vector("MPI_Type_create_hvector_c", count, blocklength, stride, Unit::Bytes, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_hvector(
    count: c_int, blocklength: c_int, stride: MPI_Aint, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    vector("MPI_Type_hvector", count, blocklength, stride, Unit::Bytes, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_indexed(
    count: c_int, array_of_blocklengths: In<c_int>, array_of_displacements: In<c_int>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    indexed("MPI_Type_indexed", count, array_of_blocklengths, array_of_displacements, Unit::Extents, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_indexed_c(
    count: MPI_Count, array_of_blocklengths: In<MPI_Count>, array_of_displacements: In<MPI_Count>,
    oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    indexed("MPI_Type_indexed_c", count, array_of_blocklengths, array_of_displacements, Unit::Extents, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_hindexed(
    count: c_int, array_of_blocklengths: In<c_int>, array_of_displacements: In<MPI_Aint>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    indexed(
        "MPI_Type_create_hindexed",
        count,
        array_of_blocklengths,
        array_of_displacements,
        Unit::Bytes,
        oldtype,
        newtype,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_hindexed_c(
    count: MPI_Count, array_of_blocklengths: In<MPI_Count>, array_of_displacements: In<MPI_Count>,
    oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    indexed(
        "MPI_Type_create_hindexed_c",
        count,
        array_of_blocklengths,
        array_of_displacements,
        Unit::Bytes,
        oldtype,
        newtype,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_hindexed(
    count: c_int, array_of_blocklengths: Out<c_int>, array_of_displacements: Out<MPI_Aint>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    let (lengths, displacements) = (array_of_blocklengths.into(), In::from(array_of_displacements));
    indexed("MPI_Type_hindexed", count, lengths, displacements, Unit::Bytes, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_indexed_block(
    count: c_int, blocklength: c_int, array_of_displacements: In<c_int>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    blocks("MPI_Type_create_indexed_block", count, blocklength, array_of_displacements, Unit::Extents, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_indexed_block_c(
    count: MPI_Count, blocklength: MPI_Count, array_of_displacements: In<MPI_Count>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    blocks(
        "MPI_Type_create_indexed_block_c",
        count,
        blocklength,
        array_of_displacements,
        Unit::Extents,
        oldtype,
        newtype,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_hindexed_block(
    count: c_int, blocklength: c_int, array_of_displacements: In<MPI_Aint>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    blocks("MPI_Type_create_hindexed_block", count, blocklength, array_of_displacements, Unit::Bytes, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_hindexed_block_c(
    count: MPI_Count, blocklength: MPI_Count, array_of_displacements: In<MPI_Count>, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    blocks(
        "MPI_Type_create_hindexed_block_c",
        count,
        blocklength,
        array_of_displacements,
        Unit::Bytes,
        oldtype,
        newtype,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_struct(
    count: c_int, array_of_blocklengths: In<c_int>, array_of_displacements: In<MPI_Aint>,
    array_of_types: In<MPI_Datatype>, newtype: Out<MPI_Datatype>,
) -> c_int {
    structure("MPI_Type_create_struct", count, array_of_blocklengths, array_of_displacements, array_of_types, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_struct_c(
    count: MPI_Count, array_of_blocklengths: In<MPI_Count>, array_of_displacements: In<MPI_Count>,
    array_of_types: In<MPI_Datatype>, newtype: Out<MPI_Datatype>,
) -> c_int {
    structure("MPI_Type_create_struct_c", count, array_of_blocklengths, array_of_displacements, array_of_types, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_struct(
    count: c_int, array_of_blocklengths: Out<c_int>, array_of_displacements: Out<MPI_Aint>,
    array_of_types: Out<MPI_Datatype>, newtype: Out<MPI_Datatype>,
) -> c_int {
    let (lengths, displacements) = (array_of_blocklengths.into(), In::from(array_of_displacements));
    structure("MPI_Type_struct", count, lengths, displacements, array_of_types.into(), newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_resized(
    oldtype: MPI_Datatype, lb: MPI_Aint, extent: MPI_Aint, newtype: Out<MPI_Datatype>,
) -> c_int {
    resized::<c_int>("MPI_Type_create_resized", oldtype, lb, extent, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_resized_c(
    oldtype: MPI_Datatype, lb: MPI_Count, extent: MPI_Count, newtype: Out<MPI_Datatype>,
) -> c_int {
    resized::<MPI_Count>("MPI_Type_create_resized_c", oldtype, lb as isize, extent as isize, newtype)
}
