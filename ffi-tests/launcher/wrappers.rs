use crate::rig::{PAIR, Rig};

#[test]
fn queries_and_overrides_of_both_families_work() {
    let rig = Rig::new();
    let shown = |line: &str| rig.run(&format!("{line} | sed \"s,$P,P,g\"")).lines();
    let link = "-LP/lib -Wl,-rpath,P/lib -Wl,--enable-new-dtags -lmpi_abi";
    assert_eq!(shown("mpicc -cc=tcc -show a.c"), format!("tcc -IP/include a.c {link}"));
    assert_eq!(shown("OMPI_CXX='ccache g++' mpicxx --showme -c 'a b.cc'"), "ccache g++ -IP/include -c \"a b.cc\"");
    assert_eq!(shown("MPICH_FC=flang mpif90 -compile-info"), "flang -IP/include");
    assert_eq!(shown("mpifort --showme:link"), link);
    assert_eq!(shown("mpicc -showme:incdirs"), "P/include");
    rig.run("mpicc -v").lines();
    rig.run("TERCET_CC=absent mpicc a.c").failed_in_one_line(127, "cannot run absent");
}

#[test]
fn build_systems_find_a_moved_tree_with_a_space() {
    let rig = Rig::new();
    rig.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.13)\nproject(p C)\nfind_package(MPI REQUIRED)\n\
         add_executable(rank $ENV{SOURCES}/rank.c)\ntarget_link_libraries(rank MPI::MPI_C)\n",
    );
    rig.write("main.c", "#include \"programs/rank.c\"\n");
    rig.write(
        "meson.build",
        "project('p', 'c')\nmpi = dependency('mpi', language: 'c', method: 'config-tool')\n\
         executable('rank', 'main.c', dependencies: mpi)\n",
    );
    rig.run("cp -a \"$P\" 'moved tree' && ln -s \"$SOURCES\" programs").lines();
    for (build, program) in [
        ("mpicc main.c -o rank", "./rank"),
        ("eval \"$(mpicc -show main.c -o shown)\"", "./shown"),
        ("cmake -B cmake && cmake --build cmake", "cmake/rank"),
        ("meson setup meson && meson compile -C meson", "meson/rank"),
    ] {
        let line =
            format!("PATH=\"$PWD/moved tree/bin:$PATH\"; ({build}) >&2 && {program} >&2 && mpiexec -n 2 {program}");
        assert_eq!(rig.run(&line).lines(), PAIR, "{build}");
        assert!(rig.run(&format!("ldd {program}")).out.contains("moved tree/lib/libmpi_abi.so.1"), "{build}");
    }
}
