//! Fortran code that is built or loaded in other ways than `c-tests/run` has.

use crate::rig::{HOSTS, Rig};

const RIGHT: &str = "0 missed|0 missed";
const INTERFACES: [&str; 3] = ["-fallow-argument-mismatch", "-DMODULE=mpi", "-DMODULE=mpi_f08 -DF08"];
/// Each wrapper's suffix, and how its plug-ins are launched.
const ABIS: [(&str, &str); 3] = [("", ""), (".mpich", "--abi mpich"), (".openmpi", "--abi openmpi")];

#[test]
fn sentinels_are_known_in_plug_ins() {
    let rig = Rig::new();
    rig.write("exports", "{ global: missed; local: *; };");
    rig.run("cc -DHOST $SOURCES/plugins.c -o host -ldl").lines();
    for (family, launch) in ABIS {
        rig.run(&format!("mpicc{family} -shared -fPIC $SOURCES/plugins.c -o start.so")).lines();
        let hidden = "-DMODULE=mpi -Wl,--version-script=exports";
        for (number, flags) in INTERFACES.into_iter().chain([hidden]).enumerate() {
            rig.run(&format!("mpifort{family} -shared -fPIC {flags} $SOURCES/sentinels.F90 -o {number}.so")).lines();
        }
        let job = rig.run(&format!("mpiexec {launch} -n 2 ./host ./start.so ./0.so ./1.so ./2.so ./3.so ./1.so"));
        assert_eq!(job.lines(), RIGHT, "{family}");
    }
}

#[test]
fn sentinels_are_known_in_every_spelling() {
    let rig = Rig::new();
    let capitals = "-fno-underscoring && nm code.o | awk '$NF ~ /^mpi/ && $NF !~ /_$/ {print $NF, toupper($NF)}' >names \
                    && objcopy --redefine-syms=names code.o";
    for (family, _) in ABIS {
        rig.run(&format!("mpicc{family} -DPROGRAM -c $SOURCES/plugins.c")).lines();
        // The families' own modules have one spelling.
        for interface in &INTERFACES[..if family.is_empty() { 3 } else { 1 }] {
            for spelling in ["-fsecond-underscore", "-fno-underscoring", capitals] {
                let compile = format!("mpifort{family} -c $SOURCES/sentinels.F90 -o code.o {interface} {spelling}");
                let job = rig.run(&format!("{compile} && mpifort{family} plugins.o code.o && mpiexec -n 2 ./a.out"));
                assert_eq!(job.lines(), RIGHT, "{compile}");
            }
        }
    }
}

#[test]
fn an_unknown_compilers_descriptor_is_refused() {
    let job = Rig::new().run("mpicc $SOURCES/descriptor.c && mpiexec -n 1 ./a.out");
    job.refused("MPI_Send: buf has an array descriptor that is neither gfortran's nor Flang's");
}

#[test]
fn a_modules_own_function_wins_over_a_fortran_name() {
    let rig = Rig::new();
    rig.run("cc -DHOST $SOURCES/plugins.c -o host -ldl").lines();
    for (family, launch) in ABIS {
        let build = format!("mpicc{family} -shared -fPIC");
        rig.run(&format!("{build} $SOURCES/plugins.c -o start.so && {build} $SOURCES/own_names.c -o own.so")).lines();
        let preload = if family.is_empty() { "-x LD_PRELOAD=$P/lib/libmpi_abi.so.1" } else { launch };
        assert_eq!(rig.run(&format!("mpiexec {preload} -n 2 ./host ./start.so ./own.so")).lines(), RIGHT, "{family}");
    }
}

/// Runs the Fortran programs of `c-tests/` with these variables.
fn assert_programs_pass(settings: &str, names: &str) {
    let run = format!("{HOSTS}/../run --abis standard $P {names}");
    Rig::new().run(&format!("XDG_CACHE_HOME=$PWD {settings} {run}")).lines();
}

#[test]
fn the_programs_pass_with_8_byte_integers() {
    // All but the one that calls the large-count MPI_Type_get_envelope by its generic name.
    assert_programs_pass(
        "TEST_FFLAGS=-fdefault-integer-8",
        "_f08 _integers _module. _mpi5 _mpif _sections fortran_spawn",
    );
}

#[test]
fn the_programs_pass_with_flang() {
    let found = Rig::new().run("compgen -c flang | grep -E '^flang(-new)?-(19|2[0-9])$' | head -n 1").lines();
    if found.is_empty() {
        return eprintln!("skipped: there is no Flang 19 or later");
    }
    assert_programs_pass(&format!("TERCET_FC={found} TEST_FFLAGS="), ".f");
}

#[test]
fn both_sizes_of_integer_work_in_one_process_and_a_wrong_link_is_refused() {
    let rig = Rig::new();
    rig.write(
        "main.f90",
        "use mpi\nuse iso_c_binding\ninterface\ninteger(c_int) function missed() bind(C)\nimport\nend\n\
                           end interface\ncall MPI_Init(ie)\nn = missed()\ncall MPI_Comm_size(MPI_COMM_WORLD, ns, ie)\n\
                           print '(i0, a)', n + ns - 2, ' missed'\ncall MPI_Finalize(ie)\nend\n",
    );
    rig.run("mpifort -shared -fPIC -DMODULE=mpi $SOURCES/sentinels.F90 -o libnarrow.so").lines();
    let link = |flag| {
        format!("export XDG_CACHE_HOME=$PWD; mpifort -i8 -c main.f90 && mpifort {flag} main.o $PWD/libnarrow.so")
    };
    assert_eq!(rig.run(&format!("{} && mpiexec -n 2 ./a.out", link("-i8"))).lines(), RIGHT);
    rig.run(&format!("{} && mpiexec -n 2 ./a.out", link(""))).refused("must also be linked with");
}

#[test]
fn the_header_compiles_under_strict_standards_and_merged_kinds() {
    let rig = Rig::new();
    rig.write("plain.f90", "implicit none\ninclude 'mpif.h'\nend\n");
    for flags in ["-std=f95", "-std=f2008 -Wall -Werror", "-freal-4-real-8", "-fdefault-real-8 -fdefault-double-8"] {
        rig.run(&format!("mpifort {flags} -c plain.f90")).lines();
    }
}
