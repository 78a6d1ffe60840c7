//! Binaries built by Debian's MPICH and Open MPI.

use crate::rig::{FAMILIES, HYDRA, OPEN_MPI, PAIR, Rig};

/// Link flags that pin the family's own library with a DT_RPATH.
const PINNED: &str = "-Wl,--disable-new-dtags,-rpath,/usr/lib/$(cc -print-multiarch)";

fn built_by(family: &str) -> Rig {
    let rig = Rig::new();
    rig.run(&format!("mpicc.{family} $SOURCES/rank.c -o plain && mpicc.{family} $SOURCES/rank.c -o pinned {PINNED}"))
        .lines();
    rig
}

#[test]
fn binaries_run_on_tercet_wherever_their_dependency_hides() {
    for family in FAMILIES {
        let rig = built_by(family);
        rig.write("main.c", "int inner(int, char **); int main(int n, char **words) { return inner(n, words); }");
        rig.run(&format!(
            "mpicc.{family} -shared -fPIC -Dmain=inner $SOURCES/rank.c -o libinner.so {PINNED} && \
             cc main.c -L. -linner -Wl,-rpath,'$ORIGIN' -o indirect"
        ))
        .lines();
        rig.write("script", "#!/bin/sh\n\"$(dirname \"$0\")/pinned\" \"$@\"\n");
        rig.write("resetting", "#!/bin/sh\nexport LD_LIBRARY_PATH=/opt\n./plain\n");
        rig.write("hiding", "#!/bin/sh\n./$(echo dennip | rev)\n");
        let told = format!("--abi {family} ./hiding");
        for command in ["./plain", "./pinned", "./indirect", "./script", "./resetting", "env A=1 ./pinned", &told] {
            assert_eq!(rig.run(&format!("mpiexec -n 2 {command}")).lines(), PAIR, "{family}: {command}");
        }
        let spaced = "cp -a \"$P\" 'a b' && 'a b/bin/mpiexec' -n 2 ./pinned";
        assert_eq!(rig.run(spaced).lines(), PAIR, "{family}");
    }
}

#[test]
fn a_rank_on_another_mpi_is_reported() {
    for (family, complaint) in [("mpich", "give --abi mpich"), ("openmpi", "give --abi openmpi")] {
        let rig = built_by(family);
        rig.write("hiding", "#!/bin/sh\nunset LD_AUDIT\n./$(echo dennip | rev) system 'sleep 0.5'\n");
        rig.run("OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self mpiexec -n 2 ./hiding").failed(1, complaint);
    }
}

#[test]
fn job_scripts_change_by_one_variable_or_one_line() {
    for (family, launcher, set) in [("mpich", HYDRA, "-genv"), ("openmpi", OPEN_MPI, "-x")] {
        let rig = built_by(family);
        for line in [
            format!("{launcher} -n 2 {set} LD_PRELOAD=$P/lib/libtercet-{family}.so ./plain"),
            format!("eval \"$(tercet env)\"; {launcher} -n 2 ./plain"),
            format!("eval \"$(tercet env --abi {family})\"; {launcher} -n 2 ./pinned"),
        ] {
            assert_eq!(rig.run(&line).lines(), PAIR, "{line}");
        }
        let other = FAMILIES.into_iter().find(|&other| other != family).unwrap();
        let cure = format!("preload libtercet-{family}.so instead");
        rig.run(&format!("LD_PRELOAD=$P/lib/libtercet-{other}.so ./plain")).refused(&cure);
    }
}

#[test]
fn profiling_tools_see_what_they_saw_on_their_own_mpi() {
    for family in FAMILIES {
        let rig = built_by(family);
        rig.run(&format!(
            "mpicc.{family} -shared -fPIC $SOURCES/tool.c -o libtool.so {PINNED} && \
             mpicc.{family} $SOURCES/rank.c -o linked $PWD/libtool.so {PINNED} && \
             mpif90.{family} $SOURCES/reduce.f90 -o fortran"
        ))
        .lines();
        let seen = "|tool saw MPI_Allreduce".repeat(2);
        for command in ["./linked", "-x LD_PRELOAD=$PWD/libtool.so ./plain", "-x LD_PRELOAD=$PWD/libtool.so ./pinned"] {
            assert_eq!(
                rig.run(&format!("mpiexec -n 2 {command}")).lines(),
                format!("{PAIR}{seen}"),
                "{family}: {command}"
            );
        }
        // Open MPI's Fortran layer calls PMPI_ names, and MPICH's the MPI_ ones.
        let expected = format!("ranks: 2|ranks: 2{}", if family == "mpich" { &seen } else { "" });
        assert_eq!(rig.run("mpiexec -n 2 -x LD_PRELOAD=$PWD/libtool.so ./fortran").lines(), expected);
    }
}

#[test]
fn three_abis_share_a_job() {
    let rig = Rig::new();
    rig.run("for cc in mpicc mpicc.mpich mpicc.openmpi; do $cc $SOURCES/exchange.c -o by-$cc || exit; done").lines();
    let outcome = rig.run("mpiexec ./by-mpicc : ./by-mpicc.mpich : ./by-mpicc.openmpi");
    assert_eq!(outcome.lines(), "0 of 3 exchanged|1 of 3 exchanged|2 of 3 exchanged");
}

#[test]
fn python_modules_run_on_tercet() {
    for family in FAMILIES {
        let rig = Rig::new();
        let module = "$PWD/mpi4py/MPI.cpython.so";
        rig.run(&format!("mkdir mpi4py; mpicc.{family} -shared -fPIC $SOURCES/rank.c -o {module} {PINNED}")).lines();
        rig.write("load.py", "import ctypes\nctypes.CDLL('mpi4py/MPI.cpython.so').main(0, None)\n");
        assert_eq!(rig.run("PYTHONPATH=$PWD mpiexec -n 2 python3 load.py").lines(), PAIR, "{family}");
    }
}

#[test]
fn an_interpreter_gets_tercet_however_it_loads_an_mpi() {
    for (family, library) in [("mpich", "libmpich.so.12"), ("openmpi", "libmpi.so.40")] {
        let rig = Rig::new();
        rig.run(&format!("mpicc.{family} -shared -fPIC $SOURCES/rank.c -o module.so {PINNED}")).lines();
        rig.write(
            "load.py",
            "import ctypes, os\nctypes.CDLL(os.environ['FIRST'])\nctypes.CDLL('./module.so').main(0, None)",
        );
        for first in ["libm.so.6", &format!("/usr/lib/$(cc -print-multiarch)/{library}")] {
            assert_eq!(rig.run(&format!("FIRST={first} mpiexec -n 2 python3 load.py")).lines(), PAIR, "{first}");
        }
    }
}

#[test]
fn a_program_with_much_static_thread_local_storage_starts() {
    let rig = Rig::new();
    rig.write("large.c", "__thread char bytes[1 << 16];\nint main(void) { return bytes[1]; }");
    rig.run("cc -shared -fPIC -ftls-model=initial-exec large.c -o large.so && cc $PWD/large.so -o large").lines();
    rig.run("mpiexec ./large && mpiexec env ./large").lines();
}

#[test]
fn the_cxx_bindings_work() {
    for (family, level) in FAMILIES.into_iter().flat_map(|family| [(family, 0), (family, 2)]) {
        let line = format!("mpicxx.{family} -w -O{level} $SOURCES/bindings.cpp -o bindings && mpiexec -n 2 ./bindings");
        assert_eq!(Rig::new().run(&line).lines(), "done|done", "{line}");
    }
}
