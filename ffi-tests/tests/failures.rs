//! What a program sees when a call cannot go on.

use std::process::Command;

use tercet_abi::Abi;
use tercet_ffi_tests::{Ending, Program, mpicc, prefix};

fn main_of(body: &str) -> String {
    format!(
        "#include <mpi.h>\n#include <stdio.h>\n#include <unistd.h>\nint main(void) {{ int n = 0; {body} return n; }}\n"
    )
}

/// The exit status and standard error of a job of one rank.
fn end_of(command: &mut Command) -> (i32, String) {
    let ending = Ending::of(command);
    (ending.status, ending.stderr)
}

fn run(body: &str) -> (i32, String) {
    let program = Program::build(&mut mpicc(Abi::Standard), "fails.c", &main_of(body));
    end_of(&mut Command::new(program.path()))
}

#[test]
fn a_fatal_error_names_the_call_and_exits_with_its_class() {
    let said = "tercet: rank 0: MPI_Comm_size: the communicator is MPI_COMM_NULL (MPI_ERR_COMM)\n";
    let (status, all) = run("MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_NULL, &n);");
    assert!(status == 5 && all.starts_with(said) && all.contains("    in main in program+0x"), "{status}: {all}");
}

#[test]
fn a_call_outside_the_life_of_mpi_says_so() {
    assert!(run("MPI_Comm_size(MPI_COMM_WORLD, &n);").1.contains("MPI_Comm_size: called before MPI_Init"));
    assert!(run("MPI_Init(0, 0); MPI_Finalize(); MPI_Finalize();").1.contains("called after MPI_Finalize"));
    assert!(run("MPI_Init(0, 0); MPI_Init(0, 0);").1.contains("already initialised"));
}

#[test]
fn an_abort_gives_its_code_and_keeps_buffered_output() {
    let (status, said) = run(r#"dup2(2, 1); MPI_Init(0, 0); printf("last words"); MPI_Abort(MPI_COMM_WORLD, 42);"#);
    assert!(status == 42 && said.starts_with("last words"), "{status}: {said}");
}

#[test]
fn a_preloaded_library_of_the_wrong_abi_names_the_right_one() {
    for (built_for, preloaded) in [(Abi::Mpich, Abi::OpenMpi), (Abi::OpenMpi, Abi::Mpich)] {
        let program = Program::build(&mut mpicc(built_for), "wrong.c", &main_of("MPI_Init(0, 0); MPI_Finalize();"));
        let (status, said) =
            end_of(Command::new(program.path()).env("LD_PRELOAD", prefix().join("lib").join(preloaded.library())));
        assert!(status != 0 && said.contains(built_for.library()), "{status}: {said}");
    }
}

#[test]
fn a_cxx_exception_passes_from_a_handler_through_the_library() {
    let source = "#include <mpi.h>
        static void thrower(MPI_Comm *, int *code, ...) { throw *code; }
        int main() {
            MPI_Errhandler handler;
            int caught = 0;
            MPI_Init(0, 0);
            MPI_Comm_create_errhandler(thrower, &handler);
            MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
            for (int i = 0; i < 3; i++)
                try { MPI_Comm_size(MPI_COMM_WORLD, 0); } catch (int) { caught++; }
            MPI_Finalize();
            return caught;
        }";
    let program = Program::build(&mut Command::new(prefix().join("bin/mpicxx")), "throws.cpp", source);
    assert_eq!(end_of(&mut Command::new(program.path())), (3, "".into()));
}
