//! Our header against the sources and the compilers, and our numbers against the families' own headers.

use std::collections::HashMap;
use std::process::Command;

use tercet_abi::{Abi, constants};
use tercet_ffi_tests::{Program, mpicc, output_of, prefix, repository};

#[test]
fn the_header_is_up_to_date() {
    let committed = std::fs::read_to_string(repository().join("include/mpi.h")).unwrap();
    assert!(committed == tercet_header::generate(repository()).unwrap(), "include/mpi.h is stale: run `make header`");
}

#[test]
fn the_header_suits_every_c_and_cxx() {
    let uses: String =
        tercet_header::predefined_handles().map(|(name, c_type, _)| format!("{c_type} a_{name} = {name};\n")).collect();
    let source = format!("#include <mpi.h>\n#include <mpi.h>\n{uses}MPI_Copy_function *old = MPI_DUP_FN;\n");
    for standard in ["c89", "c99", "c11", "c17", "c++98", "c++11", "c++20"] {
        let (compiler, file) = if standard.contains('+') { ("c++", "uses.cpp") } else { ("cc", "uses.c") };
        let mut compiler = Command::new(compiler);
        compiler.args(["-c", "-pedantic", "-Wall", "-Wextra", "-Werror", &format!("-std={standard}"), "-I"]);
        Program::build(compiler.arg(repository().join("include")), file, &source);
    }
}

/// C expressions, with the values that Tercet's library of `abi` takes them to have.
fn expectations(abi: Abi) -> Vec<(&'static str, String, i64)> {
    let integers = tercet_header::integers().filter(|(name, _)| !name.ends_with("VERSION"));
    let integers = integers.map(|(name, numbers)| (name, name.into(), numbers.of(abi).into()));
    let addresses = constants::ADDRESSES.iter().map(|&(name, _, numbers)| (name, name.into(), numbers.of(abi).into()));
    let handles = tercet_header::predefined_handles().map(|(name, c_type, numbers)| {
        let kind = c_type.replace("Datatype", "Type");
        // MPICH's header leaves out an optional type by defining it as the null one.
        let absent = format!("{kind}_c2f({name}) == MPI_Type_c2f(MPI_DATATYPE_NULL)");
        let number = numbers.of(abi);
        let optional =
            if abi == Abi::Mpich && kind == "MPI_Type" { format!("{absent} ? {number} : ") } else { "".into() };
        (name, format!("{optional}{kind}_c2f({name})"), number.into())
    });
    let of = |name: &str| i64::from(constants::INTEGERS.iter().find(|(known, _)| *known == name).unwrap().1.of(abi));
    let layout = [
        ("sizeof(MPI_Status)", 4 * of("MPI_F_STATUS_SIZE")),
        ("offsetof(MPI_Status, MPI_SOURCE)", 4 * of("MPI_F_SOURCE")),
        ("offsetof(MPI_Status, MPI_TAG)", 4 * of("MPI_F_TAG")),
        ("offsetof(MPI_Status, MPI_ERROR)", 4 * of("MPI_F_ERROR")),
        ("sizeof(MPI_Comm)", if abi == Abi::Mpich { 4 } else { 8 }),
        ("sizeof(MPI_File)", 8),
        ("sizeof(MPI_Aint) + sizeof(MPI_Count) + sizeof(MPI_Offset)", 24),
        ("MPI_DISPLACEMENT_CURRENT", constants::MPI_DISPLACEMENT_CURRENT.of(abi).into()),
    ];
    let layout = layout.map(|(expression, value)| ("MPI_Status", expression.into(), value));
    integers.chain(addresses).chain(handles).chain(layout).collect()
}

/// Builds a program with the family's wrapper that prints each expression, and runs it on Tercet.
fn hold_against(abi: Abi) {
    let header = output_of(mpicc(abi).args(["-E", "-dD", "-include", "mpi.h", "-x", "c", "/dev/null"]));
    // A name that the family has removed is left as a macro that stops the compiler.
    let words = |line| str::split(line, |c: char| !c.is_alphanumeric() && c != '_');
    let usable = header.lines().filter(|line| !line.contains("_WAS_REMOVED"));
    let known: std::collections::HashSet<_> = usable.flat_map(words).collect();
    let expected: Vec<_> = expectations(abi).into_iter().filter(|(name, ..)| known.contains(name)).collect();
    assert!(expected.len() > 250, "only {} names were found in the header", expected.len());

    let prints: String =
        expected.iter().map(|(_, value, _)| format!("printf(\"%ld\\n\", (long)({value}));\n")).collect();
    let source = format!("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n");
    let program = Program::build(mpicc(abi).arg("-w"), "numbers.c", &source);
    let printed = output_of(Command::new(program.path()).env("LD_LIBRARY_PATH", prefix().join("lib/tercet")));
    let found: HashMap<_, i64> =
        expected.iter().zip(printed.lines()).map(|(row, line)| (&row.1, line.parse().unwrap())).collect();
    let wrong: Vec<_> =
        expected.iter().filter(|(_, text, ours)| found[text] != *ours).map(|row| (row, found[&row.1])).collect();
    assert!(wrong.is_empty(), "ours, and the header's: {wrong:#?}");
}

#[test]
fn our_numbers_are_mpichs() {
    hold_against(Abi::Mpich);
}

#[test]
fn our_numbers_are_open_mpis() {
    hold_against(Abi::OpenMpi);
}
