use tercet::platform::signals;

use crate::rig::{HYDRA, OPEN_MPI, Rig, assert_all_end};

#[test]
fn the_rank_at_fault_is_named_after_its_last_output() {
    let rig = Rig::with_rank();
    for (command, status, complaint) in [
        ("./rank crash", 139, "rank 2 (rank) was killed by signal 11"),
        ("./rank abort 3", 3, "rank 2 (rank) aborted the job with status 3"),
        ("./rank abort 256", 1, "rank 2 (rank) aborted the job with status 1"),
        ("./rank exit", 1, "rank 2 (rank) exited with status 0 without calling MPI_Finalize"),
        ("sh -c './rank exit; sleep 200'", 1, "rank 2 (sh) ended without calling MPI_Finalize"),
    ] {
        let outcome = rig.run(&format!("mpiexec -n 3 {command}"));
        outcome.failed(status, complaint);
        assert_eq!(outcome.out, "last words\n");
    }
    rig.run("mpiexec -n 2 ./rank : true")
        .failed_in_one_line(1, "rank 2 (true) exited with status 0 without calling MPI_Init");
    let finalized = rig.run("mpiexec -n 3 ./rank status");
    finalized.failed_in_one_line(1, "rank 1 (rank) exited with status 1");
    assert_eq!(finalized.out.lines().count(), 3);
}

#[test]
fn no_process_outlives_mpiexec() {
    let rig = Rig::with_rank();
    let wrapped = "sh -c 'setsid sleep 200 & echo $!; timeout 200 ./rank wait; :'";
    for signal in [libc::SIGKILL, libc::SIGTERM, libc::SIGHUP] {
        for (command, count) in [("./rank wait", 2), (wrapped, 4)] {
            let (mut job, mpiexec, pids) = rig.start(&format!("mpiexec -n 2 {command}"), count);
            signals::send(mpiexec, signal);
            assert!(!job.wait().unwrap().success());
            assert_all_end(&pids);
        }
    }
}

#[test]
fn a_killed_rank_takes_the_others_along() {
    let rig = Rig::with_rank();
    let (job, _, pids) = rig.start("mpiexec -n 3 ./rank wait", 3);
    signals::send(pids[1], libc::SIGKILL);
    assert_eq!(job.wait_with_output().unwrap().status.code(), Some(137));
    assert_all_end(&pids);
}

#[test]
fn user_signals_reach_the_ranks() {
    let rig = Rig::new();
    let line = "mpiexec -n 2 sh -c 'trap \"echo got; exit\" USR1; echo $$; while sleep 0.05; do :; done'";
    let (job, mpiexec, _) = rig.start(line, 2);
    signals::send(mpiexec, libc::SIGUSR1);
    assert_eq!(job.wait_with_output().unwrap().stdout, b"got\ngot\n");
}

#[test]
fn a_spawned_ranks_fault_ends_its_parent() {
    let rig = Rig::with_rank();
    for launcher in ["", "mpiexec -n 2"] {
        let outcome = rig.run(&format!("{launcher} ./rank spawn crash"));
        assert!(outcome.status != 0 && outcome.errors.contains("rank 2 of spawned job"), "{outcome:?}");
    }
}

#[test]
fn other_launchers_learn_of_faults() {
    let rig = Rig::with_rank();
    for launcher in [HYDRA, OPEN_MPI] {
        assert_eq!(rig.run(&format!("{launcher} -n 2 ./rank abort 3")).status, 3, "{launcher}");
        let exit = rig.run(&format!("{launcher} -n 2 ./rank exit"));
        assert!(
            exit.status != 124 && exit.errors.contains("rank 1: exited without calling MPI_Finalize"),
            "{launcher}: {exit:?}"
        );
    }
}

#[test]
fn an_abort_keeps_what_was_buffered() {
    let rig = Rig::new();
    rig.run("gfortran -Wall -Werror -c $SOURCES/log.f90").lines();
    rig.run("mpicxx -Wall -Wextra -Werror -pthread $SOURCES/logs.cpp log.o -lgfortran -o logs").lines();
    for (job, expected) in [
        ("./logs".into(), "3|c|cout|cxx|fortran"),
        ("mpiexec -n 2 ./logs".into(), "3|c|c|cout|cout|cxx|cxx|fortran"),
        ("mpiexec ./logs with-a-negative-count".into(), "2|c|cout|cxx|fortran"),
        (format!("{HYDRA} -n 1 ./logs >log-out"), "3|c|cout|cxx|fortran"),
    ] as [(String, _); _]
    {
        assert_eq!(rig.run(&format!("{job}; echo $?; cat log-*; rm log-*")).lines(), expected, "{job}");
    }
}

#[test]
fn a_rank_that_cannot_start_ends_the_job_under_other_launchers() {
    let rig = Rig::with_rank();
    rig.run("cc -shared -x c /dev/null -o libmpi.so.12").lines();
    for launcher in [HYDRA, OPEN_MPI] {
        let job = format!("{launcher} -n 1 ./rank : -n 1 sh -c 'LD_PRELOAD=./libmpi.so.12 ./rank; sleep 200'");
        let outcome = rig.run(&job);
        assert!(![0, 124].contains(&outcome.status) && outcome.errors.contains("1: MPI cannot start"), "{outcome:?}");
    }
}

#[test]
fn a_parent_outlives_a_spawned_job_that_has_disconnected() {
    let outcome = Rig::with_rank().run("mpiexec ./rank spawn abort-alone 2");
    outcome.failed(3, "rank 2 of spawned job 2 (rank) aborted the job with status 3; that job had disconnected");
    assert_eq!(outcome.out, "0 of 1 on Tercet\n");
}
