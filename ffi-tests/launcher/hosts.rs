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

pub const MPIEXEC: &str = "mpiexec -launcher-exec ./shell";

pub fn with_shell(rig: Rig) -> Rig {
    rig.write("shell", SHELL);
    rig
}

#[test]
fn a_deadlock_is_found_across_hosts() {
    let rig = with_shell(Rig::new());
    let outcome = rig
        .run(&format!("mpicc -pthread $SOURCES/stuck.c -o stuck; TERCET_LAUNCH_FANOUT=1 {MPIEXEC} -H a,b ./stuck tag"));
    outcome.failed(125, "rank 1 waits for a message with tag 7, but the one from rank 0 has tag 8");
}

#[test]
fn proxies_form_a_tree_unless_only_mpiexec_may_log_in() {
    let rig = with_shell(Rig::with_rank());
    let depth =
        "if [ $1 = e ] && [ \"$HOSTNAME\" = b ]; then exit 255; fi; echo $HOSTNAME-$1 >>logins; exec ./shell \"$@\"";
    rig.write("counted", &format!("#!/bin/sh\n{depth}\n"));
    let job = "HOSTNAME=root TERCET_LAUNCH_FANOUT=2 mpiexec -launcher-exec ./counted -H a,b,c,d,e,f,g";
    assert_eq!(rig.run(&format!("{job} ./rank | wc -l; cat logins")).lines(), "7|a-c|a-d|b-f|c-g|root-a|root-b|root-e");
    let data = "head -c 3000000 /dev/urandom >data; TERCET_LAUNCH_FANOUT=1";
    rig.run(&format!("{data} {MPIEXEC} -H a,b,c --stdin 2 cat <data | cmp - data")).lines();
    rig.run(&format!("TERCET_LAUNCH_FANOUT=1 {MPIEXEC} -H a,down,c ./rank")).failed(1, "cannot start on down");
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
    crash.failed(139, "rank 1 (rank on a) was killed by signal 11");
    crash.failed(139, "in fail_as_told");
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

#[test]
fn each_launchers_conventions_place_the_ranks() {
    let rig = with_shell(Rig::new());
    rig.write("where", "#!/bin/sh\necho $PMI_RANK $HOSTNAME$FLAVOUR");
    rig.write("hosts", "a slots=1\nb slots=2\n");
    rig.write("grid", "a 1 all.q@a UNDEFINED\nb 2 all.q@b 0,1:0,2\n");
    rig.write("ranks", "\u{feff}rank 2=b slot=0\r\nrank 0=a slot=0\r\n\r\nrank 1=+n1 slot=0:*\r\n");
    rig.write("tune", "-x FLAVOUR=1 --mca plm_rsh_agent ./shell\norte_default_hostfile = hosts\n");
    rig.write("blaunch", SHELL);
    rig.write("qrsh", "#!/bin/sh\n[ \"$1 $2\" = '-inherit -V' ] && shift 2 && exec ./shell \"$@\"");
    rig.write(
        "pbs_tmrsh",
        "#!/bin/sh\nhost=$1; shift; exec env -i PBS_JOBCOOKIE=$PBS_JOBCOOKIE HOSTNAME=$host \"$@\" <&-",
    );
    rig.write("nodes", "a\nb\nb\n");
    for (line, expected) in [
        ("PATH=$PWD:$PATH PBS_JOBCOOKIE=0F1E2D PBS_NODEFILE=nodes mpiexec", "0 a|1 b|2 b"),
        ("PATH=$PWD:$PATH LSB_JOBID=1 LSB_MCPU_HOSTS='a 1 b 2' mpiexec", "0 a|1 b|2 b"),
        ("PATH=$PWD:$PATH PE_HOSTFILE=grid mpiexec", "0 a|1 b|2 b"),
        ("OMPI_MCA_orte_default_hostfile=hosts OMPI_MCA_plm_rsh_agent='./shell : rsh' mpiexec", "0 a|1 b|2 b"),
        ("mpiexec --tune tune", "0 a1|1 b1|2 b1"),
        ("mpiexec -launcher-exec ./shell -f hosts --rankfile ranks", "0 a|1 b|2 b"),
        ("mpiexec -launcher-exec ./shell -H b -f hosts --mca mca_base_env_list 'A;FLAVOUR=2'", "0 b2|1 b2"),
        ("mpiexec -launcher-exec env --mca plm_rsh_args './shell' -H a", "0 a"),
    ] {
        assert_eq!(rig.run(&format!("{line} ./where")).lines(), expected, "{line}");
    }
    rig.run("mpiexec -f hosts -H c true").failed_in_one_line(2, "c is not in the host file");
}

#[test]
fn several_ranks_each_read_the_whole_input() {
    let rig = with_shell(Rig::new());
    let counts = |ranks| rig.run(&format!("seq 50000 | {MPIEXEC} -H localhost:2,b:2 -l -s {ranks} wc -l")).lines();
    assert_eq!(counts("all"), "[0] 50000|[1] 50000|[2] 50000|[3] 50000");
    assert_eq!(counts("1-2"), "[0] 0|[1] 50000|[2] 50000|[3] 0");
    assert_eq!(rig.run(&format!("yes | {MPIEXEC} -H localhost,b -s all head -n 1")).lines(), "y|y");
}

#[test]
fn a_schedulers_warning_to_another_host_reaches_every_rank_and_spares_the_job() {
    let rig = with_shell(Rig::new());
    let rank = "sh -c 'trap \"echo saved; exit\" USR1; echo $$; while sleep 0.05; do :; done'";
    let (job, _, pids) = rig.start(&format!("{MPIEXEC} -H localhost,b {rank}"), 2);
    let there = format!("$(grep -l HOSTNAME=b /proc/{{{},{}}}/environ | cut -d/ -f3)", pids[0], pids[1]);
    rig.run(&format!("kill -USR1 $(cat proxy.b) {there}")).lines();
    let ended = job.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stdout == b"saved\nsaved\n", "{ended:?}");
}

#[test]
fn spawns_ports_and_names_reach_across_hosts() {
    let script = "mpicc -Wall -Wextra -Werror $SOURCES/scattered.c -o scattered
        mpiexec -x FLAVOUR=named -H node1 ./scattered node2
        mpiexec -x FLAVOUR=dealt -H node2,node1 -n 1 ./scattered";
    if let Some(outcome) = Rig::new().on_two_hosts(script) {
        assert_eq!(outcome.lines(), "node1 dealt|node2 dealt|node2 named|node2 named");
    }
}

#[test]
fn a_bare_host_has_a_slot_for_each_core_where_open_mpi_is_meant() {
    let rig = with_shell(Rig::new());
    rig.write("hosts", "a\nb\nb\n");
    let ranks = |flags: &str| rig.run(&format!("{MPIEXEC} {flags} echo | wc -l")).lines().parse::<usize>().unwrap();
    let cores = ranks("--map-by ppr:1:core");
    let counts = ["--hostfile", "--default-hostfile", "--abi openmpi -hostfile", "-hostfile", "--abi openmpi -f"];
    assert_eq!(counts.map(|flags| ranks(&format!("{flags} hosts"))), [cores + 2, cores + 2, cores + 2, 3, 3]);
}
