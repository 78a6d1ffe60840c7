//! A status's byte count, in terms of a datatype.

use tercet::datatype::Datatype;

use super::any_type;
use crate::prelude::*;

fn whole_elements(datatype: &Datatype, bytes: usize) -> Option<usize> {
    match datatype.size() {
        0 => (bytes == 0).then_some(0),
        size => bytes.is_multiple_of(size).then(|| bytes / size),
    }
}

#[inline(always)]
fn report(
    call: &str, status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<impl Integer>,
    measure: fn(&Datatype, usize) -> Option<usize>,
) -> c_int {
    on_engine(call, |mpi| match measure(&any_type(mpi, datatype)?, status.status("status")?.bytes()) {
        Some(number) => count.set_or_undefined("count", number),
        None => count.set_number("count", MPI_UNDEFINED),
    })
}

fn set_elements(call: &str, status: Out<MPI_Status>, datatype: MPI_Datatype, count: impl Integer) -> c_int {
    on_engine(call, |mpi| {
        let bytes = any_type(mpi, datatype)?.bytes_of_elements(count_of("count", count)?);
        let bytes = bytes.filter(|&bytes| isize::try_from(bytes).is_ok());
        let bytes = bytes.ok_or_else(|| error!(Count, "count is {count}: so many elements overflow 63 bits"))?;
        status.update_status("status", |status| status.set_bytes(bytes))
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_count(status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<c_int>) -> c_int {
    report("MPI_Get_count", status, datatype, count, whole_elements)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_count_c(
    status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<MPI_Count>,
) -> c_int {
    report("MPI_Get_count_c", status, datatype, count, whole_elements)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_elements(status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<c_int>) -> c_int {
    report("MPI_Get_elements", status, datatype, count, Datatype::elements_in)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_elements_c(
    status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<MPI_Count>,
) -> c_int {
    report("MPI_Get_elements_c", status, datatype, count, Datatype::elements_in)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Get_elements_x(
    status: In<MPI_Status>, datatype: MPI_Datatype, count: Out<MPI_Count>,
) -> c_int {
    report("MPI_Get_elements_x", status, datatype, count, Datatype::elements_in)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_elements(
    status: Out<MPI_Status>, datatype: MPI_Datatype, count: c_int,
) -> c_int {
    set_elements("MPI_Status_set_elements", status, datatype, count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_elements_c(
    status: Out<MPI_Status>, datatype: MPI_Datatype, count: MPI_Count,
) -> c_int {
    set_elements("MPI_Status_set_elements_c", status, datatype, count)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Status_set_elements_x(
    status: Out<MPI_Status>, datatype: MPI_Datatype, count: MPI_Count,
) -> c_int {
    set_elements("MPI_Status_set_elements_x", status, datatype, count)
}
