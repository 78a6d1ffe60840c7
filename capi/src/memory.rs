//! Memory that other ranks reach directly once it is in a window.

use tercet::memory::Allocations;

use crate::prelude::*;

/// Outlives engines, since a later session may free what an earlier one allocated.
static ALLOCATIONS: Allocations = Allocations::new();

pub fn write_off() {
    ALLOCATIONS.abandon();
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Alloc_mem(size: MPI_Aint, info: MPI_Info, baseptr: Out<c_void>) -> c_int {
    on_engine("MPI_Alloc_mem", |mpi| {
        baseptr.check("baseptr")?;
        let (bytes, alignment) = (length_of("size", size)?, tercet::rma::alignment(&read_info(info)?)?);
        let base = ALLOCATIONS.insert(mpi.endpoint.transports().heap.allocate(bytes, alignment)?);
        tool::allocated(base, bytes);
        baseptr.cast::<usize>().set("baseptr", base)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Free_mem(base: Out<c_void>) -> c_int {
    tool::freeing(base.address());
    // Other libraries give a null pointer for no bytes, so programs free one.
    on_engine("MPI_Free_mem", |_| if base.is_null() { Ok(()) } else { ALLOCATIONS.free(base.address()) })
}
