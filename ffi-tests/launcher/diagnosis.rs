//! Crash reports, sanitizers and debuggers.

use tercet::platform::signals;

use crate::rig::{HYDRA, Outcome, Rig};

const SOURCE: &str = include_str!("programs/dies.c");

/// The place of the line with this comment.
fn at(mark: &str) -> String {
    format!("dies.c:{}", SOURCE.lines().position(|line| line.ends_with(&format!("/* {mark} */"))).unwrap() + 1)
}

fn rig_with(flags: &str) -> Rig {
    let rig = Rig::new();
    rig.run(&format!("mpicc -Wall -Wextra -Werror -g {flags} $SOURCES/dies.c -o dies")).lines();
    rig
}

/// Each part is there once.
#[track_caller]
fn assert_says(outcome: &Outcome, parts: &[&str]) {
    let said = format!("{}{}", outcome.out, outcome.errors);
    assert!(parts.iter().all(|part| said.matches(part).count() == 1), "expected {parts:#?} in:\n{said}");
}

#[test]
fn a_death_is_shown_with_its_stack_once_for_all_ranks() {
    let rig = rig_with("");
    let [store, null, heap, error, buffer] = ["store", "null", "heap", "error", "buffer"].map(at);
    for (how, status, parts) in [
        ("null", 139, [": SIGSEGV", &format!("in store at {store}"), &format!("in main at {null}")]),
        ("heap", 134, [": SIGABRT", "abort", &format!("in main at {heap}")]),
        ("error", 2, [": aborted\n", "in MPI_Send\n", &format!("in main at {error}")]),
        ("buffer", 139, ["in MPI_Allreduce\n", "recvbuf is not valid memory", &format!("in main at {buffer}")]),
    ] {
        let outcome = rig.run(&format!("mpiexec -n 4 ./dies {how}"));
        assert_says(&outcome, &[parts[0], parts[2]]);
        outcome.failed(status, parts[1]);
    }
    rig.run("ulimit -s 1024; mpiexec -n 2 ./dies recursion").failed(139, &format!("in descend at {}", at("descend")));
    assert!(!rig.run("mpiexec -n 2 ./dies right").lines().contains("dies.c"));
}

#[test]
fn a_crash_is_shown_under_any_launcher_or_none() {
    let rig = rig_with("");
    for job in ["./dies alone".into(), format!("{HYDRA} -n 2 ./dies null")] {
        assert_says(&rig.run(&job), &[": SIGSEGV", &format!("in store at {}", at("store"))]);
    }
}

#[test]
fn the_programs_own_handler_stays() {
    rig_with("").run("mpiexec -n 2 ./dies handler").failed_in_one_line(41, "exited with status 41");
}

#[test]
fn findings_outlive_a_crash() {
    let finding = format!("MPI_Bcast at {} does not fit variable \"data\"", at("finding"));
    assert_says(&rig_with("").run("mpiexec --check -n 3 ./dies finding"), &[&finding]);
}

#[test]
fn lines_come_from_a_separate_debug_file_of_the_same_build() {
    let rig = rig_with("-Wl,--build-id");
    rig.run(
        "mkdir .debug; objcopy --only-keep-debug dies .debug/lines; objcopy -S --add-gnu-debuglink=.debug/lines dies",
    )
    .lines();
    assert_says(&rig.run("mpiexec --check -n 2 ./dies finding"), &[&at("store"), "variable \"data\""]);
    rig.run("mpicc -g -O1 -Wl,--build-id $SOURCES/dies.c -o .debug/lines").lines();
    assert!(!rig.run("mpiexec -n 2 ./dies null").errors.contains("dies.c"));
}

#[test]
fn the_address_sanitizer_sees_through_receives() {
    let rig = rig_with("-fsanitize=address");
    for (how, kind) in [("overrun", "heap-buffer-overflow"), ("early", "use-after-poison")] {
        let errors = rig.run(&format!("mpiexec -n 2 ./dies {how}")).errors;
        let innermost = errors.lines().find(|line| line.contains("#0 ")).unwrap_or_default();
        assert!(errors.contains(kind) && innermost.ends_with(&at(how)), "{errors}");
    }
    assert_eq!(rig.run("mpiexec -n 2 ./dies right").errors, "");
}

#[test]
fn valgrind_sees_through_receives() {
    let rig = rig_with("");
    let run = |flags: &str, how: &str| {
        rig.run(&format!("mpiexec {flags} -n 2 valgrind -q --num-callers=50 ./dies {how}")).errors
    };
    for (how, kind) in [("overrun", "Unaddressable byte"), ("early", "Invalid read")] {
        let errors = run("", how);
        assert!(errors.contains(kind) && errors.contains(&at(how)), "{errors}");
    }
    assert_eq!(run("--check", "right"), "tercet: check: found nothing wrong\n");
}

#[test]
fn a_running_jobs_stacks_are_merged() {
    let rig = rig_with("");
    let (mut job, mpiexec, _) = rig.start("mpiexec -n 4 ./dies compute", 3);
    let stacks = rig.run(&format!("tercet status --stacks {mpiexec}"));
    signals::send(mpiexec, libc::SIGTERM);
    job.wait().unwrap();
    assert!(stacks.out.contains(&format!("compute at {}", at("compute"))), "{stacks:#?}");
    assert_says(&stacks, &["ranks 1-3:\n    main at dies.c", "rank 0:\n    main at dies.c"]);
}

#[test]
fn one_rank_runs_under_gdb() {
    let rig = rig_with("");
    let session = rig.run("printf 'run\\nup\\nprint rank\\n' | mpiexec --debug 1 -n 2 ./dies null");
    assert_says(&session, &["received signal SIGSEGV", &at("null"), "$1 = 1"]);
    rig.run("mpiexec --debug 2 -n 2 ./dies null").failed_in_one_line(2, "--debug names rank 2");
}

#[test]
fn a_parallel_debugger_finds_the_ranks_before_they_leave_mpi_init() {
    let rig = rig_with("");
    let script = "set language c
        break MPIR_Breakpoint
        starti
        set var *(int *)&MPIR_being_debugged = 1
        continue
        set $second = *(char ***)&MPIR_proctable + 3
        printf \"%d ranks in state %d run %s\\n\", *(int *)&MPIR_proctable_size, *(int *)&MPIR_debug_state, $second[1]
        eval \"shell grep -az ^PMI_RANK= /proc/%d/environ\", *(int *)($second + 2)
        continue\n";
    rig.write("script", script);
    let session = rig.run("gdb -batch -x script --args mpiexec -n 2 ./dies right");
    assert_says(&session, &["2 ranks in state 1 run /", "/dies\n", "PMI_RANK=1", "exited normally"]);
}
