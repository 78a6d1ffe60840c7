//! `tercet-abi mpich|openmpi` prints that family's numbers as C macros, for the C++ bindings. Handles are Fortran's.

use tercet::datatype::Predefined;
use tercet::error::Class;
use tercet::op::Builtin;
use tercet_abi::{Abi, classes, constants, handles};

fn main() -> Result<(), String> {
    let abi: Abi = std::env::args().nth(1).unwrap_or_default().parse()?;
    let others = constants::ADDRESSES.iter().chain(handles::OTHERS).map(|&(name, _, numbers)| (name, numbers));
    let all = (constants::INTEGERS.iter().copied().chain(others))
        .chain([("MPI_DISPLACEMENT_CURRENT", constants::MPI_DISPLACEMENT_CURRENT)])
        .chain(Class::ALL.iter().map(|&class| (class.name(), classes::numbers(class))))
        .chain(Predefined::ALL.iter().map(|&each| (each.name(), handles::datatype(each))))
        .chain(Builtin::ALL.iter().map(|&each| (each.name(), handles::op(each))));
    all.for_each(|(name, numbers)| println!("#define FAMILY_{name} ({})", numbers.of(abi)));
    Ok(())
}
