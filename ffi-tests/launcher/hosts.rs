//! Jobs on several hosts. A script stands in for ssh, so every host is really this one.

use tercet::platform::signals;

use crate::rig::{Rig, assert_all_end};

/// Like ssh: a login that chatters, with another directory and environment, that runs one line of shell. Hosts named
/// `down` and `mute` refuse and hang. The proxy's id goes to a file.
const SHELL: &str = r#"#!/bin/sh
host=$1; shift
[ $host = down ] && { echo "no route" >&2; exit 255; }
[ $host = mute ] && exec sleep 100
echo Welcome to $host
file=$PWD/proxy.$host
cd /
exec 9<&0
env -i PATH=/usr/bin:/bin HOSTNAME=$host setsid sh -c "echo \$\$ >'$file'; exec $*" <&9 &
exec <&- >&- 9<&-
wait
"#;

const MPIEXEC: &str = "mpiexec -launcher-exec ./shell";

fn with_shell(rig: Rig) -> Rig {
    rig.write("shell", SHELL);
    rig
}

#[test]
fn a_deadlock_is_found_across_hosts() {
    let rig = with_shell(Rig::new());
    let outcome = rig.run(&format!("mpicc -pthread $SOURCES/stuck.c -o stuck; {MPIEXEC} -H a,b ./stuck tag"));
    outcome.failed(125, "rank 1 waits for a message with tag 7, but the one from rank 0 has tag 8");
}

#[test]
fn a_job_on_two_hosts_spawns() {
    let rig = with_shell(Rig::new());
    rig.run(&format!("mpicc $SOURCES/../../../c-tests/spawn.c -o spawn; {MPIEXEC} -H a,b ./spawn")).lines();
}

#[test]
fn arguments_variables_and_the_directory_arrive_as_they_were() {
    let rig = with_shell(Rig::new());
    rig.write("show", "#!/bin/sh\necho \"$PMI_RANK $HOSTNAME $MPI_LOCALRANKID/$MPI_LOCALNRANKS $A $(cat here) $1\"");
    rig.write("hosts", "a:2\r\nb\r\n");
    let line = "echo found >here; cp -a \"$P\" 'a tree'; A='$x y' TERCET_HOSTFILE=hosts TERCET_REMOTE_SHELL=./shell \
        'a tree/bin/mpiexec' -n 4 ./show \"it's  \\\"so\\\"\"";
    let expected = ["0 a 0/3", "1 a 1/3", "2 b 0/1", "3 a 2/3"].map(|who| format!("{who} $x y found it's  \"so\""));
    assert_eq!(rig.run(line).lines(), expected.join("|"));
}

#[test]
fn streams_cross_hosts_whole_and_unchanged() {
    let rig = with_shell(Rig::new());
    rig.run(&format!(
        "head -c 5000000 /dev/urandom >data; {MPIEXEC} -H a,localhost cat <data | (sleep 1.5; cmp - data)"
    ))
    .lines();
    let slow = format!("{MPIEXEC} -H a,b -prepend-pattern %h%r: sh -c 'printf x; sleep 0.2; echo y'");
    assert_eq!(rig.run(&slow).lines(), "a0:xy|b1:xy");
    assert_eq!(rig.run(&format!("{MPIEXEC} -H a,b yes | head -n 1")).lines(), "y");
}

#[test]
fn a_job_on_another_host_runs_spawns_and_fails_as_here() {
    let rig = with_shell(Rig::with_rank());
    assert_eq!(rig.run(&format!("{MPIEXEC} -H a:2 ./rank spawn >all && grep -c Tercet all")).lines(), "5");
    let nested = rig.run(&format!(
        "{MPIEXEC} -H a:2 sh -c './rank system ./rank && ./rank' >all && cut -c3-6 all | sort | uniq -c"
    ));
    assert_eq!(nested.lines().replace(' ', ""), "1of1|4of2");
    let crash = rig.run(&format!("{MPIEXEC} -H a:2 ./rank crash"));
    crash.failed_in_one_line(139, "rank 1 (rank on a) was killed by signal 11");
    assert_eq!(crash.out, "last words\n");
    rig.run(&format!("{MPIEXEC} -H a,b ./absent")).failed_in_one_line(127, ": cannot run ./absent");
}

#[test]
fn an_unreachable_host_is_named() {
    let rig = with_shell(Rig::new());
    rig.run(&format!("{MPIEXEC} -H a,down sleep 200")).failed(1, "down: no route\nmpiexec: cannot start on down");
    let mute = rig.run(&format!("TERCET_NODE_TIMEOUT=1 {MPIEXEC} -H localhost,mute sleep 200"));
    mute.failed_in_one_line(1, "mute has not answered for 1 s");
}

#[test]
fn losing_either_end_leaves_nothing_on_any_host() {
    let rig = with_shell(Rig::new());
    for (victim, signal, complaint) in [
        ("proxy", libc::SIGKILL, "lost the connection to b"),
        ("proxy", libc::SIGSTOP, "b has not answered for 3 s"),
        ("mpiexec", libc::SIGTERM, "ended by signal 15"),
        ("mpiexec", libc::SIGKILL, ""),
        ("mpiexec", libc::SIGSTOP, ""),
    ] {
        let line = format!("env TERCET_NODE_TIMEOUT=3 {MPIEXEC} -H a,b sh -c 'sleep 200 & echo $!; wait'");
        let (job, mpiexec, pids) = rig.start(&line, 2);
        let pid = if victim == "proxy" { rig.run("cat proxy.b").lines().parse().unwrap() } else { mpiexec };
        signals::send(pid, signal);
        if (victim, signal) == ("mpiexec", libc::SIGSTOP) {
            assert_all_end(&pids);
            signals::send(pid, libc::SIGCONT);
        }
        let ended = job.wait_with_output().unwrap();
        assert!(!ended.status.success() && String::from_utf8_lossy(&ended.stderr).contains(complaint), "{ended:?}");
        if (victim, signal) == ("proxy", libc::SIGSTOP) {
            signals::send(pid, libc::SIGCONT);
        }
        assert_all_end(&pids);
    }
}

#[test]
fn a_suspended_job_stops_everywhere_and_outlasts_the_timeout() {
    let rig = with_shell(Rig::new());
    let line =
        format!("env TERCET_NODE_TIMEOUT=2 {MPIEXEC} -H localhost,b sh -c 'echo $$; until [ -e on ]; do :; done'");
    let (mut job, mpiexec, pids) = rig.start(&line, 2);
    signals::send(mpiexec, libc::SIGTSTP);
    let states = rig.run(&format!("sleep 4; cut -d' ' -f3 /proc/{{{mpiexec},{},{}}}/stat; touch on", pids[0], pids[1]));
    signals::send(mpiexec, libc::SIGCONT);
    assert!(job.wait().unwrap().success() && states.lines() == "T|T|T", "{states:?}");
}
