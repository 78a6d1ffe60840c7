//! A keyval's copy and delete functions, called as C or Fortran expects.

use tercet::object::{AttributeValue, Keyval};

use crate::fortran::argument;
use crate::prelude::*;

/// What the standard ABI's `MPI_COMM_DUP_FN` and its kin are cast from.
const DUPLICATE: usize = 1;

/// The body of the families' `MPI_COMM_DUP_FN` and its kin.
pub fn duplicate(value: usize, copy: Out<usize>, flag: Out<c_int>) -> c_int {
    copy.set_if_wanted(value);
    flag.set_if_wanted(1);
    MPI_SUCCESS
}

fn outcome(callback: &str, code: c_int) -> Result<()> {
    if code == MPI_SUCCESS { Ok(()) } else { Err(Error::from_callback(callback, code)) }
}

/// A copy that comes back unchanged keeps the language that it was set in.
pub fn of_c<H: Named>(copy: CopyFunction<H>, delete: DeleteFunction<H>, state: Out<c_void>) -> Keyval {
    let copy = move |owner, key, value: &AttributeValue| {
        let Some(copy) = copy else { return Ok(None) };
        if copy as usize == DUPLICATE {
            return Ok(Some(value.clone()));
        }
        let (owner, old, mut new, mut flag) = (H::from_address(owner), value.for_c(), 0, 0);
        // SAFETY: the program's function takes these arguments.
        let code = unsafe { copy(owner, key, state.pointer(), old as _, (&raw mut new).cast(), &mut flag) };
        outcome("attribute's copy function", code)?;
        Ok((flag != 0).then(|| if new == old { value.clone() } else { AttributeValue::Pointer(new) }))
    };
    let delete = move |owner, key, value: &AttributeValue| {
        let Some(delete) = delete else { return Ok(()) };
        // SAFETY: the program's function takes these arguments.
        let code = unsafe { delete(H::from_address(owner), key, value.for_c() as _, state.pointer()) };
        outcome("attribute's delete function", code)
    };
    Keyval { serves: H::NOUN, copy: Box::new(copy), delete: Box::new(delete) }
}

/// The integer in which a Fortran call passes attributes: default in MPI-1's, of address kind in the others.
pub trait FortranInteger: Copy + PartialEq + Send + Sync + 'static {
    fn truncated(number: isize) -> Self;
    fn attribute(self) -> AttributeValue;
}

impl FortranInteger for MPI_Fint {
    fn truncated(number: isize) -> Self {
        number as Self
    }

    fn attribute(self) -> AttributeValue {
        AttributeValue::Integer(Shared::new(self))
    }
}

impl FortranInteger for MPI_Aint {
    fn truncated(number: isize) -> Self {
        number
    }

    fn attribute(self) -> AttributeValue {
        AttributeValue::Address(Shared::new(self))
    }
}

/// An argument of a Fortran subroutine.
type Reference = *mut c_void;
pub type FortranCopy =
    Option<unsafe extern "C-unwind" fn(Reference, Reference, Reference, Reference, Reference, Reference, Reference)>;
pub type FortranDelete = Option<unsafe extern "C-unwind" fn(Reference, Reference, Reference, Reference, Reference)>;

fn by<T>(variable: &mut T) -> Reference {
    (variable as *mut T).cast()
}

pub fn of_fortran<H: Named, I: FortranInteger>(copy: FortranCopy, delete: FortranDelete, state: isize) -> Keyval {
    let arguments = move |owner, value: &AttributeValue| {
        (
            argument(H::from_address(owner).to_int()),
            I::truncated(value.for_fortran()),
            I::truncated(state),
            argument(MPI_SUCCESS),
        )
    };
    let copy = move |owner, key: c_int, value: &AttributeValue| {
        let Some(copy) = copy else { return Ok(None) };
        let (mut owner, mut old, mut state, mut code) = arguments(owner, value);
        let (mut new, mut flag) = (I::truncated(0), argument(0));
        let (results, status) = ((by(&mut new), by(&mut flag)), by(&mut code));
        // SAFETY: the program's subroutine takes these arguments.
        unsafe {
            copy(by(&mut owner), by(&mut argument(key)), by(&mut state), by(&mut old), results.0, results.1, status)
        };
        outcome("attribute's copy subroutine", code as c_int)?;
        Ok((flag != 0).then(|| if new == old { value.clone() } else { new.attribute() }))
    };
    let delete = move |owner, key: c_int, value: &AttributeValue| {
        let Some(delete) = delete else { return Ok(()) };
        let (mut owner, mut value, mut state, mut code) = arguments(owner, value);
        // SAFETY: the program's subroutine takes these arguments.
        unsafe { delete(by(&mut owner), by(&mut argument(key)), by(&mut value), by(&mut state), by(&mut code)) };
        outcome("attribute's delete subroutine", code as c_int)
    };
    Keyval { serves: H::NOUN, copy: Box::new(copy), delete: Box::new(delete) }
}
