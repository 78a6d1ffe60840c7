//! Jobs on the private hosts of `c-tests/hosts/cluster`, with real ssh and UCX.

use crate::rig::{HOSTS, PAIR, Rig};

#[test]
fn every_launcher_spans_hosts() {
    let rig = Rig::with_rank();
    for launcher in ["mpiexec -H", "mpiexec.mpich -n 2 -hosts", "mpiexec.openmpi --allow-run-as-root -n 2 -H"] {
        let script = format!("{launcher} node1,node2 sh -c 'uname -n; exec ./rank'");
        let Some(outcome) = rig.on_two_hosts(&script) else { return };
        assert_eq!(outcome.lines(), format!("{PAIR}|node1|node2"), "{launcher}");
    }
}

#[test]
fn jobs_start_under_slurm() {
    let rig = Rig::with_rank();
    let launchers = ["srun -N 2 --mpi=pmi2", "srun -N 2 --mpi=pmix", "salloc -Q -N 2 mpiexec -n 2"];
    let jobs = launchers.map(|launcher| format!("echo $({launcher} sh -c 'uname -n; exec ./rank' | sort)"));
    rig.write("jobs", &format!("#!/bin/bash -e\nunset TERCET_HOSTFILE\n{}", jobs.join("\n")));
    let Some(outcome) = rig.on_two_hosts(&format!("'{HOSTS}/slurm' ./jobs")) else { return };
    let each = format!("{PAIR}|node1|node2").replace('|', " ");
    assert_eq!(outcome.lines(), [&*each; 3].join("|"), "{outcome:#?}");
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides() {
    let rig = Rig::new();
    // The lock is free again once the far rank is dead.
    rig.write("cut", "#!/bin/sh\n[ $(uname -n) = node2 ] && ip link set eth0 down\nsleep 200");
    let script = "TERCET_NODE_TIMEOUT=8 mpiexec -H node1,node2 flock -s lock ./cut || flock -w 30 lock echo gone";
    let Some(outcome) = rig.on_two_hosts(script) else { return };
    assert!(outcome.lines() == "gone" && outcome.errors.contains("node2 has not answered for 8 s"), "{outcome:?}");
}

#[test]
fn a_skipped_barrier_is_explained_across_hosts() {
    let rig = Rig::new();
    rig.run("mpicc -g -pthread $SOURCES/stuck.c -o stuck").lines();
    let Some(outcome) = rig.on_two_hosts("mpiexec -n 4 ./stuck barrier") else { return };
    outcome.failed(125, "rank 2 has not joined MPI_Barrier on MPI_COMM_WORLD");
}

#[test]
fn a_fortran_program_is_checked_and_profiled_across_hosts() {
    let rig = Rig::new();
    rig.run("mpifort.openmpi -g $SOURCES/mismatch.f90 -o mismatch").lines();
    let Some(outcome) = rig.on_two_hosts("mpiexec -n 2 --check --profile ./mismatch") else { return };
    outcome.failed(
        0,
        "MPI_Send at mismatch.f90:8 sends MPI_INTEGER, but MPI_Recv at mismatch.f90:9 receives it as MPI_REAL",
    );
    outcome.failed(0, "profile: 2 ranks ran");
}

#[test]
fn a_wrapped_rank_of_srun_admits_its_neighbours_under_yama() {
    let rig = Rig::new();
    rig.run("mpicc -rdynamic $SOURCES/tracer.c -o tracer").lines();
    // Without the capability, root cannot look into slurmstepd any more than a user can.
    let job = "srun -N 1 --mpi=pmix setpriv --bounding-set -sys_ptrace sh -c './tracer; true'";
    let Some(outcome) = rig.on_two_hosts(&format!("'{HOSTS}/slurm' {job}")) else { return };
    assert_eq!(outcome.lines(), "slurmstepd");
}

#[test]
fn separate_jobs_on_two_hosts_connect() {
    let rig = Rig::new();
    rig.run("mpicc -Wall -Wextra -Werror $SOURCES/meet.c -o meet").lines();
    let script = "mpiexec -H node2:2 ./meet server & mpiexec -H node1,node2 ./meet client; wait $!";
    let Some(outcome) = rig.on_two_hosts(script) else { return };
    assert_eq!(outcome.lines(), "client among 4|server among 4");
}
