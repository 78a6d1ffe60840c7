//! `mpif.h`, and the source of the modules. The modules hold no code, so a program links no object of theirs.

use crate::constants::Constant;
use crate::description::{HANDLES, Procedure};
use crate::{interfaces, symbols};

/// Each sentinel's name, its type and shape, and those in `mpi_f08`. The library knows them by address.
const SENTINELS: [(&str, [&str; 2], [&str; 2]); 10] = [
    ("BOTTOM", ["integer", ""], ["integer(c_int)", ""]),
    ("IN_PLACE", ["integer", ""], ["integer(c_int)", ""]),
    ("BUFFER_AUTOMATIC", ["integer", ""], ["integer(c_int)", ""]),
    ("STATUS_IGNORE", ["integer", "(MPI_STATUS_SIZE)"], ["type(MPI_Status)", ""]),
    ("STATUSES_IGNORE", ["integer", "(MPI_STATUS_SIZE, 1)"], ["type(MPI_Status)", "(1)"]),
    ("ERRCODES_IGNORE", ["integer", "(1)"], ["integer(c_int)", "(1)"]),
    ("UNWEIGHTED", ["integer", "(1)"], ["integer(c_int)", "(1)"]),
    ("WEIGHTS_EMPTY", ["integer", "(1)"], ["integer(c_int)", "(1)"]),
    ("ARGV_NULL", ["character", "(1)"], ["character(kind=c_char)", "(1)"]),
    ("ARGVS_NULL", ["character", "(1, 1)"], ["character(kind=c_char)", "(1, 1)"]),
];

/// The predefined callbacks with their interfaces.
fn predefined_callbacks() -> Vec<(String, String)> {
    let mut callbacks = vec![("CONVERSION_FN_NULL".to_string(), "Datarep_conversion_function".to_string())];
    for kind in ["Comm", "Type", "Win"] {
        for (name, role) in [("DUP", "copy"), ("NULL_COPY", "copy"), ("NULL_DELETE", "delete")] {
            callbacks.push((format!("{}_{name}_FN", kind.to_uppercase()), format!("{kind}_{role}_attr_function")));
        }
    }
    callbacks
}

/// What `mpif.h` and `use mpi` both declare, in lines that fit both fixed and free form.
fn old_declarations<'a>(constants: impl Iterator<Item = &'a Constant>) -> Vec<String> {
    let mut lines = Vec::new();
    for constant @ Constant { name, value, .. } in constants {
        lines.extend([format!("{} {name}", constant.integer_type()), format!("parameter ({name} = {value})")]);
    }
    for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
        lines.extend([format!("logical {name}"), format!("parameter ({name} = .false.)")]);
    }
    for (name, [type_name, shape], _) in SENTINELS {
        lines.push(format!("{type_name} MPI_{name}{shape}"));
        lines.push(format!("common /mpi_fortran_{}/ MPI_{name}", name.to_lowercase()));
    }
    let deprecated = ["DUP_FN", "NULL_COPY_FN", "NULL_DELETE_FN"].map(String::from);
    let callbacks = predefined_callbacks().into_iter().map(|(name, _)| name).chain(deprecated);
    lines.extend(callbacks.map(|name| format!("external MPI_{name}")));
    lines
}

/// Marks code that needs the entry points for 8-byte integers: see `wide/forwarders.h`.
const WIDE_MARK: [&str; 2] = ["integer MPI_INTEGER8_MARK", "common /mpi_fortran_integer8/ MPI_INTEGER8_MARK"];

/// One specific for each type and rank, since an assumed rank would not pass `-std=f2008`.
fn typed_sizeof() -> Vec<String> {
    let specific = |(name, type_name, rank, _): (String, String, usize, u32)| {
        let shape = if rank == 0 { String::new() } else { format!("({}*)", "1,".repeat(rank - 1)) };
        let head = format!("subroutine {name}(x, size, ierror)");
        [head, format!("{type_name} x{shape}"), "integer size, ierror".to_string(), "end subroutine".to_string()]
    };
    let specifics = symbols::typed_size_queries().flat_map(specific);
    ["interface MPI_SIZEOF".to_string()].into_iter().chain(specifics).chain(["end interface".to_string()]).collect()
}

pub fn include_file(constants: &[Constant], wide: bool, has_sizeof: bool) -> String {
    let mut lines = old_declarations(constants.iter());
    lines.extend(WIDE_MARK.iter().filter(|_| wide).map(ToString::to_string));
    let address = "integer(kind=MPI_ADDRESS_KIND)";
    for (name, result) in
        [("WTIME", "real(kind=8)"), ("WTICK", "real(kind=8)"), ("AINT_ADD", address), ("AINT_DIFF", address)]
    {
        lines.extend([format!("{result} MPI_{name}, PMPI_{name}"), format!("external MPI_{name}, PMPI_{name}")]);
    }
    lines.extend(typed_sizeof().into_iter().filter(|_| has_sizeof));
    let body: String = lines.iter().map(|line| format!("      {line}\n")).collect();
    format!("! Tercet's mpif.h, for fixed and free form. Generated from mpi.h.\n{body}")
}

pub fn source(procedures: &[Procedure], constants: &[Constant], wide: bool) -> String {
    let (handles, numbers): (Vec<_>, Vec<_>) = constants.iter().partition(|constant| constant.handle.is_some());
    let preamble = preamble(wide);
    let old = old_declarations(handles.iter().copied()).join("\n");
    let old_sync_reg = format!(
        "interface\n  subroutine MPI_F_sync_reg(buf)\n{}  end subroutine\nend interface\n",
        interfaces::unchecked("buf")
    );
    format!(
        "! Tercet's Fortran modules. Generated from mpi.h and procedures.txt.\n{}\n\
         module mpi\nuse mpi_f08_types\n{preamble}{old}\n{}{old_sync_reg}end module\n\n\
         module mpi_f08\nuse mpi_f08_types\n{preamble}{}{}{}{F08_SYNC_REG}end module\n\n\
         ! Where programs written for Open MPI look for the extensions.\n\
         module mpi_ext\nend module\n\nmodule mpi_f08_ext\nend module\n",
        shared_module(&numbers, wide),
        interfaces::of_mpi(procedures),
        f08_declarations(&handles),
        interfaces::of_mpi_f08(procedures, wide),
        f08_callbacks(),
    )
}

/// What `mpi` and `mpi_f08` have in common: numbers, types and their operators, and `MPI_Sizeof`.
fn shared_module(numbers: &[&Constant], wide: bool) -> String {
    let mut text = format!("module mpi_f08_types\n{}", preamble(wide));
    for constant @ Constant { name, value, .. } in numbers {
        text += &format!("{}, parameter :: {name} = {value}\n", constant.integer_type());
    }
    text += "type, bind(C) :: MPI_Status\n  integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n";
    text += "  integer(c_int), private :: internal(MPI_STATUS_SIZE - 3)\nend type\n";
    for handle in HANDLES {
        text += &format!("type, bind(C) :: MPI_{handle}\n  integer(c_int) :: MPI_VAL\nend type\n");
        for (operator, name) in [("==", "eq"), ("/=", "ne")] {
            text += &format!(
                "private :: MPI_{handle}_{name}\ninterface operator({operator})\n  \
                 elemental logical function MPI_{handle}_{name}(left, right)\n    import\n    \
                 type(MPI_{handle}), intent(in) :: left, right\n  end function\nend interface\n"
            );
        }
    }
    text.extend(WIDE_MARK.iter().filter(|_| wide).map(|line| format!("{line}\n")));
    text + SIZEOF + "end module\n"
}

fn f08_declarations(handles: &[&Constant]) -> String {
    let mut text = String::new();
    for Constant { name, value, handle } in handles {
        let handle = handle.unwrap_or_default();
        text += &format!("type(MPI_{handle}), parameter :: {name} = MPI_{handle}({value})\n");
    }
    text += "logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .true., MPI_ASYNC_PROTECTS_NONBLOCKING = .true.\n";
    for (name, _, [type_name, shape]) in SENTINELS {
        let block = format!("mpi_fortran_{}", name.to_lowercase());
        // Flang fails on a binding label that is also a common block's, in a file that uses `mpi` too.
        text += &format!(
            "#ifdef __flang__\n{type_name}, target :: MPI_{name}{shape}\ncommon /{block}/ MPI_{name}\n#else\n\
             {type_name}, target, bind(C, name=\"{block}_\") :: MPI_{name}{shape}\n#endif\n"
        );
    }
    text
}

fn f08_callbacks() -> String {
    let large = ("CONVERSION_FN_NULL_C".to_string(), "Datarep_conversion_function_c".to_string());
    let callbacks = predefined_callbacks().into_iter().chain([large]);
    callbacks.map(|(name, interface)| format!("procedure(MPI_{interface}) :: MPI_{name}\n")).collect()
}

/// With `c_ptr` imported by each interface instead, gfortran 12 crashes on some programs that use `c_loc`.
/// `c_int` stands for the default kind.
fn preamble(wide: bool) -> String {
    let names = format!("c_char, c_ptr, c_int{}", if wide { " => c_int64_t" } else { "" });
    format!("use, intrinsic :: iso_c_binding, only: {names}\nimplicit none\nprivate :: c_char, c_int, c_ptr\n")
}

const SIZEOF: &str = "\
interface MPI_Sizeof
  subroutine MPI_Sizeof_f08ts(x, size, ierror)
    type(*), dimension(..) :: x
    integer, intent(out) :: size
    integer, optional, intent(out) :: ierror
  end subroutine
end interface
";

const F08_SYNC_REG: &str = "\
interface MPI_F_sync_reg
  subroutine MPI_F_sync_reg_f08ts(buf)
    type(*), dimension(..), asynchronous :: buf
  end subroutine
end interface
";
