//! Predefined types that are asked for by their properties.

use tercet::datatype::{FortranKind, Kind, Predefined};
use tercet::object::Unnamed;

use super::{any_type, unnamed_handle};
use crate::prelude::*;

fn of_kind(call: &str, kind: FortranKind, newtype: Out<MPI_Datatype>) -> c_int {
    on_engine(call, |mpi| newtype.set("newtype", unnamed_handle(mpi, Unnamed::Fortran(kind))?))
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
        let number = |handle| -> Result<_> {
            let datatype = any_type(mpi, handle)?;
            let predefined = datatype.predefined().is_some() || Unnamed::of(&datatype).is_some();
            Ok(datatype.basic().filter(|basic| predefined && basic.number().is_some()))
        };
        let pair = match number(value_type)?.zip(number(index_type)?) {
            Some((value, index)) if let Some(named) = Predefined::pair(value, index) => named.into(),
            Some((value, index)) if matches!(index.kind(), Kind::Integer(_)) => {
                unnamed_handle(mpi, Unnamed::ValueIndex(value, index))?
            }
            _ => MPI_DATATYPE_NULL,
        };
        pair_type.set("pair_type", pair)
    })
}
