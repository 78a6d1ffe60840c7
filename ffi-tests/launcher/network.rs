//! The link between nodes, on the private hosts of `c-tests/hosts/cluster`.

use crate::rig::{Outcome, Rig};

/// With `./across` built.
fn on_two_hosts(script: &str) -> Option<Outcome> {
    let rig = Rig::new();
    rig.run("mpicc -Wall -Wextra -Werror $SOURCES/across.c -o across").lines();
    rig.on_two_hosts(script)
}

/// UCX warns on standard output.
#[track_caller]
fn passes_in_silence(script: &str) {
    if let Some(outcome) = on_two_hosts(script) {
        assert_eq!((outcome.lines().as_str(), outcome.errors.as_str()), ("", ""));
    }
}

#[test]
fn finalizing_straight_after_a_collective_is_clean() {
    passes_in_silence("for seed in $(seq 12); do mpiexec -n 4 ./across finish $seed; done");
}

#[test]
fn messages_move_while_their_sender_is_outside_mpi() {
    passes_in_silence("mpiexec -n 2 ./across overlap");
}

#[test]
fn a_closed_stream_does_not_become_a_connection() {
    passes_in_silence("mpiexec -n 2 ./across closed");
}

#[test]
fn a_late_rank_is_waited_for_asleep() {
    passes_in_silence("TERCET_LINK_TIMEOUT=3 mpiexec -n 3 ./across late 7");
}

#[test]
fn windows_and_communicators_come_and_go_in_flat_memory() {
    passes_in_silence("mpiexec -n 2 ./across cycle 2000");
}

#[test]
fn what_finalize_leaves_does_not_depend_on_what_was_unfreed() {
    let script = "export GLIBC_TUNABLES=glibc.malloc.tcache_count=0
        for rounds in 1 64; do mpiexec -n 2 ./across leftovers $rounds; done";
    let Some(outcome) = on_two_hosts(script) else {
        return;
    };
    let figures: Vec<i64> = outcome.lines().split([' ', '|']).map(|figure| figure.parse().unwrap()).collect();
    let (one, other) = figures.split_at(3);
    assert!((one[0] - other[0]).abs() < 16 << 10 && one[1..] == other[1..], "{outcome:#?}");
}

/// Only the interface that UCX uses is cut, so mpiexec's own connection sees nothing wrong.
#[test]
fn a_cut_link_ends_the_job_and_names_the_node() {
    let script = "ip link add fast type veth peer name fast netns node2
        ip address add 198.51.100.1/24 dev fast; ip link set fast up
        ssh node2 'ip address add 198.51.100.2/24 dev fast; ip link set fast up'
        is_up='grep -q up /sys/class/net/fast/operstate'
        until $is_up && ssh node2 $is_up; do sleep 0.1; done
        UCX_NET_DEVICES=fast TERCET_LINK_TIMEOUT=3 mpiexec -n 2 ./across cut";
    if let Some(outcome) = on_two_hosts(script) {
        assert!(outcome.status == 1 && outcome.errors.contains("lost rank "), "{outcome:#?}");
        assert!(["rank 1 on node2", "rank 0 on node1"].iter().any(|who| outcome.errors.contains(who)), "{outcome:#?}");
    }
}

#[test]
fn without_a_network_library_the_job_is_told_what_to_install() {
    let script = "TERCET_UCX_LIBRARY=libabsent.so TERCET_OFI_LIBRARY=libabsent.so mpiexec -n 2 ./across finish";
    if let Some(outcome) = on_two_hosts(script) {
        assert!(outcome.errors.contains("Debian: libfabric1"), "{outcome:#?}");
        outcome.refused("Debian: libucx0");
    }
}

#[test]
fn without_ucx_libfabric_moves_messages_while_their_sender_is_outside_mpi() {
    passes_in_silence("TERCET_UCX_LIBRARY=libabsent.so mpiexec -n 2 ./across overlap");
}

#[test]
fn ranks_on_different_networks_are_told_so() {
    let script = "mpiexec -n 1 env TERCET_NETWORK=ucx ./across finish : -n 1 env TERCET_NETWORK=ofi ./across finish";
    if let Some(outcome) = on_two_hosts(script) {
        assert!(outcome.status != 0 && outcome.errors.contains("set TERCET_NETWORK"), "{outcome:#?}");
    }
}
