//! A datatype's size and bounds, and address arithmetic.

use tercet::datatype::Datatype;

use super::any_type;
use crate::prelude::*;

fn type_size(call: &str, datatype: MPI_Datatype, size: Out<impl Integer>) -> c_int {
    on_engine(call, |mpi| size.set_or_undefined("size", any_type(mpi, datatype)?.size()))
}

fn bounds<T: Integer>(call: &str, datatype: MPI_Datatype, lb: Out<T>, extent: Out<T>) -> c_int {
    on_engine(call, |mpi| {
        let datatype = any_type(mpi, datatype)?;
        lb.set_number("lb", datatype.lower_bound())?;
        extent.set_number("extent", datatype.extent())
    })
}

fn true_bounds<T: Integer>(call: &str, datatype: MPI_Datatype, lb: Out<T>, extent: Out<T>) -> c_int {
    on_engine(call, |mpi| {
        let datatype = any_type(mpi, datatype)?;
        lb.set_number("true_lb", datatype.true_lower_bound())?;
        extent.set_number("true_extent", datatype.true_extent())
    })
}

fn one_bound(
    call: &str, datatype: MPI_Datatype, name: &str, out: Out<MPI_Aint>, bound: fn(&Datatype) -> isize,
) -> c_int {
    on_engine(call, |mpi| out.set(name, bound(&any_type(mpi, datatype)?)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_size(datatype: MPI_Datatype, size: Out<c_int>) -> c_int {
    type_size("MPI_Type_size", datatype, size)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_size_c(datatype: MPI_Datatype, size: Out<MPI_Count>) -> c_int {
    type_size("MPI_Type_size_c", datatype, size)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_size_x(datatype: MPI_Datatype, size: Out<MPI_Count>) -> c_int {
    type_size("MPI_Type_size_x", datatype, size)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_extent(
    datatype: MPI_Datatype, lb: Out<MPI_Aint>, extent: Out<MPI_Aint>,
) -> c_int {
    bounds("MPI_Type_get_extent", datatype, lb, extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_extent_c(
    datatype: MPI_Datatype, lb: Out<MPI_Count>, extent: Out<MPI_Count>,
) -> c_int {
    bounds("MPI_Type_get_extent_c", datatype, lb, extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_extent_x(
    datatype: MPI_Datatype, lb: Out<MPI_Count>, extent: Out<MPI_Count>,
) -> c_int {
    bounds("MPI_Type_get_extent_x", datatype, lb, extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_true_extent(
    datatype: MPI_Datatype, true_lb: Out<MPI_Aint>, true_extent: Out<MPI_Aint>,
) -> c_int {
    true_bounds("MPI_Type_get_true_extent", datatype, true_lb, true_extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_true_extent_c(
    datatype: MPI_Datatype, true_lb: Out<MPI_Count>, true_extent: Out<MPI_Count>,
) -> c_int {
    true_bounds("MPI_Type_get_true_extent_c", datatype, true_lb, true_extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_true_extent_x(
    datatype: MPI_Datatype, true_lb: Out<MPI_Count>, true_extent: Out<MPI_Count>,
) -> c_int {
    true_bounds("MPI_Type_get_true_extent_x", datatype, true_lb, true_extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_extent(datatype: MPI_Datatype, extent: Out<MPI_Aint>) -> c_int {
    one_bound("MPI_Type_extent", datatype, "extent", extent, Datatype::extent)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_lb(datatype: MPI_Datatype, displacement: Out<MPI_Aint>) -> c_int {
    one_bound("MPI_Type_lb", datatype, "displacement", displacement, Datatype::lower_bound)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_ub(datatype: MPI_Datatype, displacement: Out<MPI_Aint>) -> c_int {
    one_bound("MPI_Type_ub", datatype, "displacement", displacement, Datatype::upper_bound)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_address(location: In<c_void>, address: Out<MPI_Aint>) -> c_int {
    anytime("MPI_Get_address", || address.set("address", location.address() as MPI_Aint))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Address(location: Out<c_void>, address: Out<MPI_Aint>) -> c_int {
    anytime("MPI_Address", || address.set("address", location.address() as MPI_Aint))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(disp)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint {
    addr1.wrapping_sub(addr2)
}
