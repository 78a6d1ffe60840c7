//! What MPICH 4.0 had ahead of MPI 4.1.

use crate::errors::{PMPI_Remove_error_class, PMPI_Remove_error_code, PMPI_Remove_error_string};
use crate::prelude::*;

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Delete_error_class(errorclass: c_int) -> c_int {
    PMPI_Remove_error_class(errorclass)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Delete_error_code(errorcode: c_int) -> c_int {
    PMPI_Remove_error_code(errorcode)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn PMPIX_Delete_error_string(errorcode: c_int) -> c_int {
    PMPI_Remove_error_string(errorcode)
}
