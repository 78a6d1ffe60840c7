//! Predefined types that are asked for by their properties.

use tercet::datatype::{FortranKind, Predefined};

use super::{any_type, handle_of_kind};
use crate::prelude::*;

fn of_kind(call: &str, kind: FortranKind, newtype: Out<MPI_Datatype>) -> c_int {
    on_engine(call, |mpi| newtype.set("newtype", handle_of_kind(mpi, kind)?))
}

fn given(number: c_int) -> Option<c_int> {
    (number != MPI_UNDEFINED).then_some(number)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_f90_integer(r: c_int, newtype: Out<MPI_Datatype>) -> c_int {
    of_kind("MPI_Type_create_f90_integer", FortranKind::Integer { range: r }, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_f90_real(p: c_int, r: c_int, newtype: Out<MPI_Datatype>) -> c_int {
    of_kind("MPI_Type_create_f90_real", FortranKind::Real { precision: given(p), range: given(r) }, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_create_f90_complex(p: c_int, r: c_int, newtype: Out<MPI_Datatype>) -> c_int {
    of_kind("MPI_Type_create_f90_complex", FortranKind::Complex { precision: given(p), range: given(r) }, newtype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_match_size(typeclass: c_int, size: c_int, datatype: Out<MPI_Datatype>) -> c_int {
    use Predefined::*;
    on_engine("MPI_Type_match_size", |_| {
        let candidates: &[Predefined] = match typeclass {
            MPI_TYPECLASS_INTEGER => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            MPI_TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
            MPI_TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
            _ => return Err(error!(Arg, "typeclass is {typeclass}, which is no MPI_TYPECLASS constant")),
        };
        let found = candidates.iter().find(|candidate| candidate.size() as c_int == size);
        let found = found.ok_or_else(|| error!(Arg, "size is {size}, but no type of this class has that size"))?;
        datatype.set("datatype", (*found).into())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_get_value_index(
    value_type: MPI_Datatype, index_type: MPI_Datatype, pair_type: Out<MPI_Datatype>,
) -> c_int {
    on_engine("MPI_Type_get_value_index", |mpi| {
        let types = any_type(mpi, value_type)?.predefined().zip(any_type(mpi, index_type)?.predefined());
        let pair = types.and_then(|(value, index)| Predefined::pair(value, index));
        pair_type.set("pair_type", pair.map_or(MPI_DATATYPE_NULL, MPI_Datatype::from))
    })
}
