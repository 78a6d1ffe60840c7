//! The constructors that select part of an array.

use tercet::datatype::{Distributed, Distribution, Order, Recipe, Slice, Slices};

use super::{any_type, construct};
use crate::prelude::*;

#[inline]
fn read_order(order: c_int) -> Result<Order> {
    match order {
        MPI_ORDER_C => Ok(Order::C),
        MPI_ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(error!(Arg, "order is {order}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

#[inline]
fn read_dimensions(ndims: c_int) -> Result<usize> {
    ensure!(ndims > 0, Dims, "ndims is {ndims}, but must be positive");
    Ok(ndims as usize)
}

#[inline(always)]
fn entry(name: &str, array: In<impl Integer>, index: usize) -> Result<usize> {
    let value = array.check(name)?.at(index).get(name)?;
    usize::narrow(value.wide()).ok_or_else(move || negative(name, index, value.wide()))
}

#[cold]
fn negative(name: &str, index: usize, value: i64) -> Error {
    error!(Arg, "{name}[{index}] is {value}, but must not be negative")
}

fn subarray<C: Integer>(
    call: &str, ndims: c_int, [sizes, subsizes, starts]: [In<C>; 3], order: c_int, old: MPI_Datatype,
    new: Out<MPI_Datatype>,
) -> c_int {
    construct::<C>(call, new, |mpi| {
        let mut dimensions = Slices::new();
        for index in 0..read_dimensions(ndims)? {
            dimensions.push(Slice {
                size: entry("array_of_sizes", sizes, index)?,
                subsize: entry("array_of_subsizes", subsizes, index)?,
                start: entry("array_of_starts", starts, index)?,
            });
        }
        Ok(Recipe::Subarray { dimensions, order: read_order(order)?, of: any_type(mpi, old)? })
    })
}

fn darray<C: Integer>(
    call: &str, [size, rank, ndims]: [c_int; 3], sizes: In<C>, [distribs, dargs, psizes]: [In<c_int>; 3], order: c_int,
    old: MPI_Datatype, new: Out<MPI_Datatype>,
) -> c_int {
    let dimension = |index| {
        let distribution = match distribs.slice("array_of_distribs", index + 1)?[index] {
            MPI_DISTRIBUTE_NONE => Distribution::None,
            MPI_DISTRIBUTE_BLOCK => Distribution::Block,
            MPI_DISTRIBUTE_CYCLIC => Distribution::Cyclic,
            other => return Err(error!(Arg, "array_of_distribs[{index}] is {other}, which is no distribution")),
        };
        let argument = dargs.slice("array_of_dargs", index + 1)?[index];
        Ok(Distributed {
            size: entry("array_of_gsizes", sizes, index)?,
            distribution,
            argument: (argument != MPI_DISTRIBUTE_DFLT_DARG).then_some(argument as isize),
            processes: entry("array_of_psizes", psizes, index)?,
        })
    };
    construct::<C>(call, new, |mpi| {
        let (size, rank) = (length_of("size", size)?, length_of("rank", rank)?);
        let dimensions = (0..read_dimensions(ndims)?).map(dimension).collect::<Result<_>>()?;
        Ok(Recipe::Darray { size, rank, dimensions, order: read_order(order)?, of: any_type(mpi, old)? })
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_subarray(
    ndims: c_int, array_of_sizes: In<c_int>, array_of_subsizes: In<c_int>, array_of_starts: In<c_int>, order: c_int,
    oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    let arrays = [array_of_sizes, array_of_subsizes, array_of_starts];
    subarray("MPI_Type_create_subarray", ndims, arrays, order, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_subarray_c(
    ndims: c_int, array_of_sizes: In<MPI_Count>, array_of_subsizes: In<MPI_Count>, array_of_starts: In<MPI_Count>,
    order: c_int, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>,
) -> c_int {
    let arrays = [array_of_sizes, array_of_subsizes, array_of_starts];
    subarray("MPI_Type_create_subarray_c", ndims, arrays, order, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_darray(
    size: c_int, rank: c_int, ndims: c_int, array_of_gsizes: In<c_int>, array_of_distribs: In<c_int>,
    array_of_dargs: In<c_int>, array_of_psizes: In<c_int>, order: c_int, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    let grid = [array_of_distribs, array_of_dargs, array_of_psizes];
    darray("MPI_Type_create_darray", [size, rank, ndims], array_of_gsizes, grid, order, oldtype, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_darray_c(
    size: c_int, rank: c_int, ndims: c_int, array_of_gsizes: In<MPI_Count>, array_of_distribs: In<c_int>,
    array_of_dargs: In<c_int>, array_of_psizes: In<c_int>, order: c_int, oldtype: MPI_Datatype,
    newtype: Out<MPI_Datatype>,
) -> c_int {
    let grid = [array_of_distribs, array_of_dargs, array_of_psizes];
    darray("MPI_Type_create_darray_c", [size, rank, ndims], array_of_gsizes, grid, order, oldtype, newtype)
}
