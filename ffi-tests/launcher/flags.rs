use crate::rig::Rig;

#[test]
fn programs_get_their_ranks_variables_and_directories() {
    let rig = Rig::new();
    rig.write("show", "#!/bin/sh\necho $PMI_RANK/$OMPI_COMM_WORLD_SIZE $A $B ${PWD##*-} \"$@\"");
    let line = "mkdir in-here; B=b mpiexec -genv A a --mca x y -n 2 -wdir in-here ./show 'x  y' : \
        -env A=z -envnone -wdir / show -n";
    assert_eq!(rig.run(line).lines(), "0/3 a b here x  y|1/3 a b here x  y|2/3 z / -n");
    rig.write("apps", "# two programs\r\n-np 2 -x A=1 -wdir / \\\r\n  show 'a b'\r\n\r\n-wdir / show\r\n");
    assert_eq!(rig.run("mpiexec -configfile apps").lines(), "0/3 1 / a b|1/3 1 / a b|2/3 /");
}

#[test]
fn hosts_slots_give_the_count() {
    let rig = Rig::new();
    rig.write("hosts", "\u{feff}# ours\r\nlocalhost slots=2\r\n\r\n\t127.0.0.1:1\r\n");
    for flags in ["-f hosts", "--hostfile hosts", "-H $(uname -n):3", "-hosts localhost -ppn 3", "--map-by ppr:3:node"]
    {
        assert_eq!(rig.run(&format!("mpiexec {flags} printenv PMI_SIZE")).lines(), "3|3|3", "{flags}");
    }
}

#[test]
fn bad_input_gets_one_line_and_starts_nothing() {
    let rig = Rig::new();
    rig.write("hosts", "localhost\nlocalhost:2 slots=3\n");
    rig.write("orphan", "#!/no/such/shell\n");
    for (line, status, complaint) in [
        ("mpiexec --oversubscibe echo", 2, "unknown flag --oversubscibe; did you mean --oversubscribe?"),
        ("mpiexec echo : absent", 127, "cannot run absent: no such program"),
        ("touch plain; mpiexec ./plain", 126, "not executable"),
        ("mpiexec -n 3 ./orphan", 126, "its interpreter or loader is missing"),
        ("mpiexec -wdir absent echo", 2, "there is no directory"),
        ("mpiexec -H localhost:many echo", 2, "\"many\" is not a slot count"),
        ("mpiexec -f hosts echo", 2, "hosts: line 2: localhost has both 2 and 3 slots"),
        ("mpiexec --cpu-set 8000 echo", 2, "CPU 8000 is not among the allowed"),
        ("mpiexec --abi lam echo", 2, "\"lam\" is none of standard, mpich, openmpi"),
        ("ulimit -n 100; mpiexec -n 50 echo", 2, "the hard limit is 100"),
    ] {
        let outcome = rig.run(line);
        outcome.failed_in_one_line(status, complaint);
        assert_eq!(outcome.out, "");
    }
}

#[test]
fn ranks_are_bound_unless_they_outnumber_cpus() {
    let (rig, cpus) = (Rig::new(), tercet::platform::cpus::allowed(0).len());
    let counts = |flags: String| rig.run(&format!("mpiexec {flags} env -u OMP_NUM_THREADS nproc | uniq")).lines();
    assert_eq!(counts(format!("-n {cpus}")), "1");
    assert_eq!(counts("-n 1 --bind-to hwthread".into()), "1");
    for flags in ["-n 1".into(), format!("-n {}", cpus + 1), format!("-n {cpus} -bind-to none")] {
        assert_eq!(counts(flags), cpus.to_string());
    }
}

#[test]
fn time_limits_end_even_ranks_that_ignore_sigterm() {
    let rig = Rig::new();
    rig.run("mpiexec --timeout 0.2 -n 2 sleep 100").failed_in_one_line(124, "time limit of 0.2 s");
    let stubborn = "TERCET_KILL_SECONDS=0 MPIEXEC_TIMEOUT=1 mpiexec sh -c 'trap \"\" TERM; sleep 200'";
    rig.run(stubborn).failed_in_one_line(124, "time limit of 1 s");
}

#[test]
fn every_program_has_help_and_a_version() {
    let rig = Rig::new();
    for program in ["mpiexec", "mpirun", "mpicc", "mpicxx", "mpifort", "tercet"] {
        assert!(rig.run(&format!("{program} --help")).lines().contains("Usage: "), "{program}");
        assert!(rig.run(&format!("{program} --version")).lines().contains(env!("CARGO_PKG_VERSION")), "{program}");
    }
    let info = rig.run("TERCET_EAGER_LIMIT=1K TERCET_SINGLECOPY=off tercet info");
    assert!(
        info.lines().contains("TERCET_EAGER_LIMIT=1K  (default") && info.errors.contains("mean TERCET_SINGLE_COPY")
    );
    assert!(info.out.contains("UCX, between nodes: found"), "{info:#?}");
    assert!(rig.run("TERCET_UCX_LIBRARY=libabsent.so tercet info").out.contains("UCX, between nodes: not found"));
}
