//! What the Fortran layer cannot do through the C functions: attributes and callbacks that remember their language,
//! and results that come after the call has returned.
//!
//! `kind` is 0 for communicators, 1 for datatypes, 2 for windows, 3 for files and 4 for sessions. `narrow` is set
//! by the MPI-1 calls, whose attributes are default integers. Handles are Fortran's.

use crate::attributes::callbacks::{self, FortranCopy, FortranDelete, FortranInteger};
use crate::attributes::{self, Caching};
use crate::errors::handlers;
use crate::fault_tolerance::{agree, shrink};
use crate::prelude::*;

/// Evaluates `$body` with `$handle` as the handle type of `$kind`, and `$call` as the name of its function.
macro_rules! for_attributed {
    ($kind:expr, $verb:literal, |$handle:ident, $call:ident| $body:expr) => {
        match $kind {
            0 => for_attributed!(@as MPI_Comm, "MPI_Comm_", $verb, $handle, $call, $body),
            1 => for_attributed!(@as MPI_Datatype, "MPI_Type_", $verb, $handle, $call, $body),
            _ => for_attributed!(@as MPI_Win, "MPI_Win_", $verb, $handle, $call, $body),
        }
    };
    (@as $type:ty, $prefix:literal, $verb:literal, $handle:ident, $call:ident, $body:expr) => {{
        type $handle = $type;
        let $call = concat!($prefix, $verb);
        $body
    }};
}

/// An INTEGER or LOGICAL for a callback. Being little-endian, it serves default integers of 4 bytes and of 8.
pub fn argument(number: MPI_Fint) -> i64 {
    number.into()
}

/// In MPICH's Fortran, a predefined keyval is one higher than in C.
fn key_in_c<H: Caching>(key: c_int) -> c_int {
    let lower = key.wrapping_sub(1);
    if ABI == Abi::Mpich && H::KEYS.contains(&lower) { lower } else { key }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_create_keyval(
    kind: c_int, narrow: c_int, copy: FortranCopy, delete: FortranDelete, keyval: Out<c_int>, state: isize,
) -> c_int {
    for_attributed!(kind, "create_keyval", |H, call| {
        let of_fortran =
            if narrow != 0 { callbacks::of_fortran::<H, MPI_Fint> } else { callbacks::of_fortran::<H, MPI_Aint> };
        attributes::create_keyval(call, of_fortran(copy, delete, state), keyval)
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_set_attr(
    kind: c_int, narrow: c_int, object: MPI_Fint, key: c_int, value: isize,
) -> c_int {
    let value = if narrow != 0 { MPI_Fint::truncated(value).attribute() } else { value.attribute() };
    for_attributed!(kind, "set_attr", |H, call| attributes::set(call, H::from_int(object), key_in_c::<H>(key), value))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_get_attr(
    kind: c_int, object: MPI_Fint, key: c_int, value: Out<isize>, flag: Out<c_int>,
) -> c_int {
    for_attributed!(kind, "get_attr", |H, call| {
        attributes::get(call, H::from_int(object), key_in_c::<H>(key), value, flag, |reading| reading.in_fortran)
    })
}

type FortranHandler = Option<unsafe extern "C-unwind" fn(*mut i64, *mut i64)>;

fn create_handler<H: Named>(call: &str, subroutine: FortranHandler, out: Out<MPI_Fint>) -> c_int {
    anytime(call, || {
        let subroutine = subroutine.ok_or_else(|| error!(Arg, "the subroutine is a null pointer"))?;
        let invoke = move |object: H, code: &mut c_int| {
            let mut given = argument(*code);
            // SAFETY: the program's subroutine takes these arguments.
            unsafe { subroutine(&mut argument(object.to_int()), &mut given) };
            *code = given as c_int;
        };
        out.check("errhandler")?.set("errhandler", handlers::handle_of(handlers::user_handler(invoke))?.to_int())
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_create_errhandler(
    kind: c_int, subroutine: FortranHandler, errhandler: Out<MPI_Fint>,
) -> c_int {
    match kind {
        0 => create_handler::<MPI_Comm>("MPI_Comm_create_errhandler", subroutine, errhandler),
        2 => create_handler::<MPI_Win>("MPI_Win_create_errhandler", subroutine, errhandler),
        3 => create_handler::<MPI_File>("MPI_File_create_errhandler", subroutine, errhandler),
        _ => create_handler::<MPI_Session>("MPI_Session_create_errhandler", subroutine, errhandler),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_iagree(
    wide: c_int, comm: MPI_Comm, flag: Out<c_int>, request: Out<MPI_Request>,
) -> c_int {
    const CALL: &str = "MPIX_Comm_iagree";
    if wide != 0 {
        agree(CALL, comm, flag.cast::<i64>(), Some(request))
    } else {
        agree(CALL, comm, flag, Some(request))
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn tercet_fortran_ishrink(
    wide: c_int, comm: MPI_Comm, newcomm: Out<MPI_Fint>, request: Out<MPI_Request>,
) -> c_int {
    const CALL: &str = "MPIX_Comm_ishrink";
    match wide {
        0 => shrink(CALL, comm, newcomm, |made| made.to_int(), Some(request)),
        _ => shrink(CALL, comm, newcomm.cast(), |made| argument(made.to_int()), Some(request)),
    }
}
