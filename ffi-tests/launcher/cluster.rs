//! Jobs on the private hosts of `tests/cluster`, with real ssh and UCX.

use crate::rig::{Outcome, PAIR, Rig};

/// Runs a script on the first of two hosts, if hosts can be made here.
fn on_two_hosts(rig: &Rig, script: &str) -> Option<Outcome> {
    rig.write("script", &format!("#!/bin/bash\nset -e\n{script}\n"));
    let outcome = rig.run(&format!("{}/tests/cluster 2 ./script", env!("CARGO_MANIFEST_DIR")));
    if outcome.status == 77 {
        eprint!("{}", outcome.errors);
        return None;
    }
    Some(outcome)
}

#[test]
fn every_launcher_spans_hosts() {
    let rig = Rig::with_rank();
    for launcher in ["mpiexec -H", "mpiexec.mpich -n 2 -hosts", "mpiexec.openmpi --allow-run-as-root -n 2 -H"] {
        let script = format!("{launcher} node1,node2 sh -c 'uname -n; exec ./rank'");
        let Some(outcome) = on_two_hosts(&rig, &script) else { return };
        assert_eq!(outcome.lines(), format!("{PAIR}|node1|node2"), "{launcher}");
    }
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides() {
    let rig = Rig::new();
    // The lock is free again once the far rank is dead.
    rig.write("cut", "#!/bin/sh\n[ $(uname -n) = node2 ] && ip link set eth0 down\nsleep 200");
    let script = "TERCET_NODE_TIMEOUT=8 mpiexec -H node1,node2 flock -s lock ./cut || flock -w 30 lock echo gone";
    let Some(outcome) = on_two_hosts(&rig, script) else { return };
    assert!(outcome.lines() == "gone" && outcome.errors.contains("node2 has not answered for 8 s"), "{outcome:?}");
}
