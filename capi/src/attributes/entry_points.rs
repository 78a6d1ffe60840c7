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

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_keyval(
    type_copy_attr_fn: MPI_Type_copy_attr_function, type_delete_attr_fn: MPI_Type_delete_attr_function,
    type_keyval: Out<c_int>, extra_state: Out<c_void>,
) -> c_int {
    create_keyval(
        "MPI_Type_create_keyval",
        callbacks::of_c(type_copy_attr_fn, type_delete_attr_fn, extra_state),
        type_keyval,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_free_keyval(type_keyval: Out<c_int>) -> c_int {
    free_keyval::<MPI_Datatype>("MPI_Type_free_keyval", type_keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_set_attr(
    datatype: MPI_Datatype, type_keyval: c_int, attribute_val: Out<c_void>,
) -> c_int {
    set("MPI_Type_set_attr", datatype, type_keyval, AttributeValue::Pointer(attribute_val.address()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_attr(
    datatype: MPI_Datatype, type_keyval: c_int, attribute_val: Out<c_void>, flag: Out<c_int>,
) -> c_int {
    get("MPI_Type_get_attr", datatype, type_keyval, attribute_val.cast(), flag, |reading| reading.in_c)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_delete_attr(datatype: MPI_Datatype, type_keyval: c_int) -> c_int {
    delete("MPI_Type_delete_attr", datatype, type_keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_create_keyval(
    win_copy_attr_fn: MPI_Win_copy_attr_function, win_delete_attr_fn: MPI_Win_delete_attr_function,
    win_keyval: Out<c_int>, extra_state: Out<c_void>,
) -> c_int {
    create_keyval(
        "MPI_Win_create_keyval",
        callbacks::of_c(win_copy_attr_fn, win_delete_attr_fn, extra_state),
        win_keyval,
    )
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_free_keyval(win_keyval: Out<c_int>) -> c_int {
    free_keyval::<MPI_Win>("MPI_Win_free_keyval", win_keyval)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_set_attr(win: MPI_Win, win_keyval: c_int, attribute_val: Out<c_void>) -> c_int {
    set("MPI_Win_set_attr", win, win_keyval, AttributeValue::Pointer(attribute_val.address()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_get_attr(
    win: MPI_Win, win_keyval: c_int, attribute_val: Out<c_void>, flag: Out<c_int>,
) -> c_int {
    get("MPI_Win_get_attr", win, win_keyval, attribute_val.cast(), flag, |reading| reading.in_c)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_delete_attr(win: MPI_Win, win_keyval: c_int) -> c_int {
    delete("MPI_Win_delete_attr", win, win_keyval)
}
