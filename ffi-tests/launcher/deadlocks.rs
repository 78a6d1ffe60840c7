use crate::rig::Rig;

const DEADLOCK: i32 = 125;

fn rig() -> Rig {
    let rig = Rig::new();
    rig.run("mpicc -g -Wall -Wextra -Werror -pthread $SOURCES/stuck.c -o stuck").lines();
    rig
}

fn line_of_the_receive() -> usize {
    1 + include_str!("programs/stuck.c").lines().position(|line| line.contains("/* the receive */")).unwrap()
}

/// Each case takes seconds of sleep, so they run side by side.
fn at_once<T: Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| cases.iter().for_each(|case| _ = scope.spawn(|| check(case))));
}

#[test]
fn a_deadlock_is_described_and_explained() {
    let rig = rig();
    let receive = format!(
        "ranks 0-5: in MPI_Recv at stuck.c:{}, waiting for a message from its own rank + 1 with tag 1 on communicator \"rows\"",
        line_of_the_receive()
    );
    let cases = [
        (6, "receives", receive.as_str(), "6 ranks wait for each other in a cycle: 0 -> 1 -> 2 -> 3 -> ... -> 0"),
        (1, "receives", "rank 0: in MPI_Recv", "rank 0 waits for itself"),
        (2, "sends", "sending to rank 0 with tag 3 on MPI_COMM_WORLD", "cycle: 0 -> 1 -> 0"),
        (2, "tag", "rank 1: in MPI_Probe", "rank 1 waits for a message with tag 7, but the one from rank 0 has tag 8"),
        (2, "communicator", "rank 0: in MPI_Finalize", "but the one from rank 0 is on communicator \"rows\""),
        (4, "barrier", "ranks 0-1,3: in MPI_Barrier", "rank 2 has not joined MPI_Barrier on MPI_COMM_WORLD"),
        (2, "finalized", "rank 0: in MPI_Wait at", "rank 1 is already in MPI_Finalize, but is awaited by rank 0"),
        (2, "locks", "waiting to lock rank 1 of window \"table\"", "cycle: 0 -> 1 -> 0"),
        (2, "threads", "from rank 0 with tag 2", "cycle: 0 -> 1 -> 0"),
    ];
    at_once(&cases, |(ranks, way, snapshot, cause)| {
        let outcome = rig.run(&format!("mpiexec -n {ranks} ./stuck {way}"));
        outcome.failed(DEADLOCK, snapshot);
        outcome.failed(DEADLOCK, cause);
    });
}

#[test]
fn a_slow_program_is_left_alone() {
    let rig = rig();
    at_once(&["sleeping", "polling", "turns", "slow-thread"], |way| {
        let outcome = rig.run(&format!("mpiexec -n 2 ./stuck {way}"));
        assert!(outcome.status == 0 && outcome.errors.is_empty(), "{way}: {outcome:#?}");
    });
}

#[test]
fn a_job_that_a_handler_may_wake_is_described_but_not_ended() {
    rig().run("mpiexec -n 2 ./stuck timer").failed(0, "only a signal or timer can change that; rank 0 (stuck) has");
}

#[test]
fn containers_change_no_verdict() {
    let rig = rig();
    if rig.run("unshare --pid --fork --mount-proc true").status != 0 {
        return eprintln!("skipped: no PID namespace can be made");
    }
    rig.write("no-proc", "#!/bin/sh\nmount -t tmpfs none /proc && exec \"$@\"");
    let cases = [
        ("--pid --fork --kill-child --mount-proc ./stuck slow-thread", 0),
        ("--pid --fork --kill-child ./stuck slow-thread", 0),
        ("--pid --fork --kill-child ./stuck threads", DEADLOCK),
        ("--mount ./no-proc ./stuck slow-thread", 0),
    ];
    at_once(&cases, |(way, status)| rig.run(&format!("mpiexec -n 2 unshare {way}")).failed(*status, ""));
}

#[test]
fn a_deadlock_can_be_left_for_a_debugger() {
    let outcome = rig().run(
        "strip -g stuck; TERCET_END_DEADLOCKS=off mpiexec -n 2 ./stuck receives 2> log &
         until grep -q debugger log; do sleep 0.2; done; tercet status $!; kill $!; wait; cat log >&2",
    );
    assert!(outcome.out.contains("rank 1: in MPI_Recv at receive in stuck+0x"), "{outcome:#?}");
    assert!(outcome.errors.contains("process ids of rank 0: "), "{outcome:#?}");
}

#[test]
fn a_stripped_function_is_not_given_its_neighbours_name() {
    let outcome = Rig::new().run("mpicc -s -rdynamic -pthread $SOURCES/stuck.c -o stuck; mpiexec ./stuck receives");
    outcome.failed(DEADLOCK, "in MPI_Recv at stuck+0x");
}

#[test]
fn status_and_the_time_limit_show_who_waits() {
    let rig = rig();
    let outcome = rig.run(
        "mpiexec -n 3 ./stuck paused & until tercet status $! | grep -B1 'ranks 1-2: in'; do sleep 0.2; done; kill $!; wait",
    );
    assert!(outcome.out.starts_with("  rank 0: running\n  ranks 1-2: in MPI_Recv at stuck.c:"), "{outcome:#?}");
    rig.run("mpiexec --timeout 5 -n 2 ./stuck paused").failed(124, "rank 1: in MPI_Recv");
    rig.run("tercet status $$").failed_in_one_line(2, "is not the process id of an mpiexec of yours");
}
