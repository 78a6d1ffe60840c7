//! The attribute functions of C, with their MPI-1 names.

use tercet::object::AttributeValue;

use super::{callbacks, create_keyval, delete, free_keyval, get, set};
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_create_keyval(
    comm_copy_attr_fn: MPI_Comm_copy_attr_function, comm_delete_attr_fn: MPI_Comm_delete_attr_function,
    comm_keyval: Out<c_int>, extra_state: Out<c_void>,
) -> c_int {
    create_keyval(
        "MPI_Comm_create_keyval",
        callbacks::of_c(comm_copy_attr_fn, comm_delete_attr_fn, extra_state),
        comm_keyval,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_free_keyval(comm_keyval: Out<c_int>) -> c_int {
    free_keyval::<MPI_Comm>("MPI_Comm_free_keyval", comm_keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_set_attr(comm: MPI_Comm, comm_keyval: c_int, attribute_val: Out<c_void>) -> c_int {
    set("MPI_Comm_set_attr", comm, comm_keyval, AttributeValue::Pointer(attribute_val.address()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_get_attr(
    comm: MPI_Comm, comm_keyval: c_int, attribute_val: Out<c_void>, flag: Out<c_int>,
) -> c_int {
    get("MPI_Comm_get_attr", comm, comm_keyval, attribute_val.cast(), flag, |reading| reading.in_c)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_delete_attr(comm: MPI_Comm, comm_keyval: c_int) -> c_int {
    delete("MPI_Comm_delete_attr", comm, comm_keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Keyval_create(
    copy_fn: MPI_Copy_function, delete_fn: MPI_Delete_function, keyval: Out<c_int>, extra_state: Out<c_void>,
) -> c_int {
    create_keyval("MPI_Keyval_create", callbacks::of_c(copy_fn, delete_fn, extra_state), keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Keyval_free(keyval: Out<c_int>) -> c_int {
    free_keyval::<MPI_Comm>("MPI_Keyval_free", keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Attr_put(comm: MPI_Comm, keyval: c_int, attribute_val: Out<c_void>) -> c_int {
    set("MPI_Attr_put", comm, keyval, AttributeValue::Pointer(attribute_val.address()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Attr_get(
    comm: MPI_Comm, keyval: c_int, attribute_val: Out<c_void>, flag: Out<c_int>,
) -> c_int {
    get("MPI_Attr_get", comm, keyval, attribute_val.cast(), flag, |reading| reading.in_c)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Attr_delete(comm: MPI_Comm, keyval: c_int) -> c_int {
    delete("MPI_Attr_delete", comm, keyval)
}
