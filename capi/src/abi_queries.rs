//! What a program can ask about the ABI, and the extensions by which packaged programs ask about accelerators.

use tercet::datatype::Predefined;

use tercet::memory::device;

use crate::prelude::*;

/// Tercet always has its Fortran facts, which are gfortran's.
fn already_set() -> Result<()> {
    Err(error!(Abi, "the Fortran types are built into this library, and cannot be set"))
}

/// The families' ABIs give -1, which is how mpi4py tells them from the standard one.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abi_get_version(abi_major: Out<c_int>, abi_minor: Out<c_int>) -> c_int {
    anytime("MPI_Abi_get_version", || {
        abi_major.set("abi_major", MPI_ABI_VERSION)?;
        abi_minor.set("abi_minor", MPI_ABI_SUBVERSION)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abi_get_info(info: Out<MPI_Info>) -> c_int {
    let sizes = [
        ("mpi_aint_size", size_of::<MPI_Aint>()),
        ("mpi_count_size", size_of::<MPI_Count>()),
        ("mpi_offset_size", size_of::<MPI_Offset>()),
    ];
    let entries = sizes.map(|(key, size)| (key, size.to_string()));
    anytime("MPI_Abi_get_info", || give_info("info", info, Info::from_iter(entries)))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abi_get_fortran_info(info: Out<MPI_Info>) -> c_int {
    use Predefined::*;
    let optional = [
        Logical1,
        Logical2,
        Logical4,
        Logical8,
        Logical16,
        Integer1,
        Integer2,
        Integer4,
        Integer8,
        Integer16,
        Real2,
        Real4,
        Real8,
        Real16,
        Complex4,
        Complex8,
        Complex16,
        Complex32,
        DoubleComplex,
    ];
    let key = |datatype: Predefined, fact| format!("{}_{fact}", datatype.name().to_lowercase());
    let sizes = [Logical, Integer, Real, DoublePrecision].map(|basic| (key(basic, "size"), basic.size().to_string()));
    // A program cannot count on a type that its family's header may define as null.
    let is_named = |datatype| match datatype {
        Logical16 | Integer16 | Real2 | Complex4 => ABI == Abi::Standard,
        Logical1 | Logical2 | Logical4 | Logical8 => ABI != Abi::Mpich,
        _ => true,
    };
    let supported = optional.map(|datatype| (key(datatype, "supported"), is_named(datatype).to_string()));
    anytime("MPI_Abi_get_fortran_info", || give_info("info", info, sizes.into_iter().chain(supported).collect()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abi_set_fortran_info(info: MPI_Info) -> c_int {
    anytime("MPI_Abi_set_fortran_info", || read_info(info).and(already_set()))
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abi_get_fortran_booleans(
    logical_size: c_int, logical_true: Out<c_void>, logical_false: Out<c_void>, is_set: Out<c_int>,
) -> c_int {
    anytime("MPI_Abi_get_fortran_booleans", || {
        let size = length_of("logical_size", logical_size)?;
        ensure!([1, 2, 4, 8, 16].contains(&size), Arg, "logical_size is {size}, but must be 1, 2, 4, 8 or 16");
        let bytes = |value: u128| value.to_le_bytes().into_iter().take(size);
        logical_true.cast().fill("logical_true", bytes(1))?;
        logical_false.cast().fill("logical_false", bytes(0))?;
        is_set.set_flag("is_set", true)
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Abi_set_fortran_booleans(
    _logical_size: c_int, _logical_true: Out<c_void>, _logical_false: Out<c_void>,
) -> c_int {
    anytime("MPI_Abi_set_fortran_booleans", already_set)
}

/// MPICH's `MPIX_GPU_SUPPORT_CUDA`. The other vendors' memory is not supported.
const GPU_TYPE_CUDA: c_int = 0;

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_GPU_query_support(gpu_type: c_int, is_supported: Out<c_int>) -> c_int {
    anytime("MPIX_GPU_query_support", || {
        is_supported.set_flag("is_supported", gpu_type == GPU_TYPE_CUDA && device::load_cuda())
    })
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_cuda_support() -> c_int {
    device::load_cuda().into()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_hip_support() -> c_int {
    0
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_rocm_support() -> c_int {
    0
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Query_ze_support() -> c_int {
    0
}
