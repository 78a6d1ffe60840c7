//! Fortran code that is built or loaded in other ways than `c-tests/run` has.

use crate::rig::Rig;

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
