//! Error classes, codes and strings, which work at any time and from any thread.

mod entry_points;
pub mod handlers;

use crate::foundation::codes;
use crate::prelude::*;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Error_class(errorcode: c_int, errorclass: Out<c_int>) -> c_int {
    anytime("MPI_Error_class", || errorclass.set("errorclass", codes::class_of(errorcode)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Error_string(errorcode: c_int, string: Out<c_char>, resultlen: Out<c_int>) -> c_int {
    anytime("MPI_Error_string", || {
        resultlen.set("resultlen", string.set_text("string", &codes::text_of(errorcode)?, MPI_MAX_ERROR_STRING)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Add_error_class(errorclass: Out<c_int>) -> c_int {
    anytime("MPI_Add_error_class", || errorclass.check("errorclass")?.set("errorclass", codes::add_class()?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Add_error_code(errorclass: c_int, errorcode: Out<c_int>) -> c_int {
    anytime("MPI_Add_error_code", || errorcode.check("errorcode")?.set("errorcode", codes::add_code(errorclass)?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Add_error_string(errorcode: c_int, string: In<c_char>) -> c_int {
    anytime("MPI_Add_error_string", || codes::add_text(errorcode, &string.text("string")?))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Remove_error_class(errorclass: c_int) -> c_int {
    anytime("MPI_Remove_error_class", || codes::remove(errorclass, true))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Remove_error_code(errorcode: c_int) -> c_int {
    anytime("MPI_Remove_error_code", || codes::remove(errorcode, false))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Remove_error_string(errorcode: c_int) -> c_int {
    anytime("MPI_Remove_error_string", || codes::remove_text(errorcode))
}
