//! The fault-tolerant mode.

use crate::hosts::{MPIEXEC, with_shell};
use crate::rig::Rig;

fn rig() -> Rig {
    let rig = Rig::new();
    rig.run("mpicc -Wall -Wextra -Werror $SOURCES/survives.c -o survives").lines();
    rig
}

#[test]
fn survivors_hear_of_a_death_and_the_user_reads_one_line() {
    let rig = rig();
    for (command, complaint) in [
        ("--with-ft ulfm ./survives wait 1", "rank 1 (survives) was killed by signal 9 (Killed); the others go on"),
        ("-disable-auto-cleanup ./survives test 1", "rank 1 (survives) was killed by signal 9"),
        ("--mca mpi_ft_enable true ./survives late 1", "rank 1 (survives) was killed by signal 9"),
        ("--with-ft=ulfm ./survives early 1", "rank 1 (survives) exited with status 3;"),
        ("--with-ft ulfm ./survives exit 1", "exited with status 0 without calling MPI_Finalize;"),
        ("--with-ft ulfm sh -c './survives exit 1; sleep 0.5'", "rank 1 (sh) ended without calling MPI_Finalize;"),
        ("--with-ft ulfm -launcher fork -H a ./survives wait 1", "rank 1 (survives on a) was killed by signal 9"),
    ] {
        let outcome = rig.run(&format!("mpiexec --timeout 60 -n 3 {command}"));
        outcome.failed_in_one_line(0, complaint);
        assert_eq!(outcome.lines(), "0|2");
    }
}

#[test]
fn the_status_is_the_survivors() {
    let rig = rig();
    let run = |words: &str| rig.run(&format!("mpiexec --timeout 60 --with-ft ulfm -n 2 {words}"));
    run("./survives status 0").failed(5, "rank 1 (survives) exited with status 5");
    run("./survives wait 0 1").failed(137, "no rank has survived");
    run("./survives abort 1").failed(7, "rank 1 (survives) aborted the job");
    run("./survives deadlock 1").failed(125, "deadlock");
    run("-launcher fork -H a,b ./survives deadlock 1").failed(125, "deadlock");
    run("--with-ft no ./survives wait 1").failed(137, "rank 1 (survives) was killed");
}

#[test]
fn a_dead_rank_does_not_come_back() {
    let outcome = rig().run("mpiexec --timeout 60 --with-ft ulfm -n 2 sh -c './survives wait 1; ./survives wait 1'");
    outcome.failed(0, "the others have gone on without it");
    assert_eq!(outcome.lines(), "0|0");
}

#[test]
fn a_lost_host_is_the_death_of_its_ranks() {
    let outcome =
        rig().run("mpiexec --timeout 60 --with-ft ulfm -launcher fork -H localhost,a:2,b ./survives proxy 1 2");
    outcome.failed_in_one_line(0, "lost the connection to a; the others go on without ranks 1-2");
    assert_eq!(outcome.lines(), "0|3");
}

#[test]
fn the_hosts_below_a_lost_one_go_on() {
    let rig = with_shell(rig());
    for (fanout, victims, survivors) in [(2, "0", "1|2|3|4|5|6"), (1, "1 2 5", "0|3|4|6")] {
        let job = format!("TERCET_LAUNCH_FANOUT={fanout} {MPIEXEC} --timeout 60 --with-ft ulfm -H a,b,c,d,e,f,g");
        assert_eq!(rig.run(&format!("{job} ./survives proxy {victims}")).lines(), survivors);
    }
    // No output is lost or repeated with the host that carried it.
    let ranks = "sh -c 'sleep 0.3; kill -9 $PPID' : seq 2000000";
    let job = format!("TERCET_LAUNCH_FANOUT=1 {MPIEXEC} --timeout 60 --with-ft ulfm -H a,b {ranks}");
    rig.run(&format!("{job} | (sleep 0.3; cmp - <(seq 2000000))")).failed(0, "the others go on without rank 0");
}

#[test]
fn a_spawn_does_not_wait_for_a_dead_child() {
    let rig = rig();
    for hosts in ["", "-launcher fork -H a,b,c"] {
        let outcome = rig.run(&format!("mpiexec --timeout 60 --with-ft ulfm {hosts} -n 2 ./survives spawn"));
        outcome.failed(0, "rank 0 of spawned job 1");
        assert_eq!(outcome.lines(), "refused|refused");
    }
}
