//! What `mpiexec --check` says of each mistake.

use tercet_abi::Abi;
use tercet_ffi_tests::{Ending, Program, mpicc, mpiexec};

const SOURCE: &str = include_str!("../programs/mistakes.c");

fn check_on(abi: Abi, mistake: &str) -> Ending {
    let program = Program::build(mpicc(abi).arg("-g"), "mistakes.c", SOURCE);
    Ending::of(mpiexec(3).arg("--check").arg(program.path()).arg(mistake))
}

fn check(mistake: &str) -> Ending {
    check_on(Abi::Standard, mistake)
}

/// The place of the line with this comment.
fn at(mark: &str) -> String {
    format!("mistakes.c:{}", SOURCE.lines().position(|line| line.ends_with(&format!("/* {mark} */"))).unwrap() + 1)
}

/// The job ended well, with exactly these findings.
fn assert_findings(ending: &Ending, expected: &[String]) {
    let found: Vec<_> = ending.stderr.lines().filter_map(|line| line.strip_prefix("tercet: check: ")).collect();
    let all_found = found.len() == expected.len() && expected.iter().all(|line| found.contains(&line.as_str()));
    assert!(ending.status == 0 && all_found, "expected {expected:#?}, status {}:\n{}", ending.status, ending.stderr);
}

#[test]
fn a_correct_program_gets_no_finding() {
    assert_findings(&check("none"), &["found nothing wrong".into()]);
}

#[test]
fn each_mistake_is_found_at_its_line_and_its_twin_is_not() {
    const TWINS: &str = include_str!("../programs/twins.c");
    let build = |flag| Program::build(mpicc(Abi::Standard).args(["-g", "-pthread", flag]), "twins.c", TWINS);
    let [plain, optimised] = ["-O0", "-O2"].map(build);
    for program in [&plain, &optimised] {
        assert_findings(&Ending::of(mpiexec(3).arg("--check").arg(program.path())), &["found nothing wrong".into()]);
    }
    let Ending { stderr, .. } = Ending::of(mpiexec(3).arg("--check").arg(plain.path()).arg("wrong"));
    let found: Vec<_> = stderr.lines().filter(|line| line.starts_with("tercet: check: ")).collect();
    let marked = TWINS.lines().zip(1..).filter_map(|(line, number)| Some((line.split_once("; /* ")?.1, number)));
    let expected: Vec<_> = marked.map(|(text, number)| (text.trim_end_matches(" */"), number)).collect();
    let is_as = |finding: &str, &(text, number): &(&str, u32)| {
        finding.contains(text) && finding.split([' ', ',']).any(|word| word == format!("twins.c:{number}"))
    };
    let missed: Vec<_> = expected.iter().filter(|it| !found.iter().any(|finding| is_as(finding, it))).collect();
    let surplus: Vec<_> = found.iter().filter(|finding| !expected.iter().any(|it| is_as(finding, it))).collect();
    assert!(missed.is_empty() && surplus.is_empty(), "missed {missed:#?}, and found {surplus:#?} in:\n{stderr}");
}

#[test]
fn collectives_out_of_step_end_the_job() {
    for (mistake, parts) in [
        ("order", [format!("rank 1 calls MPI_Barrier at {}", at("barrier")), format!("root 0 at {}", at("bcast"))]),
        ("skipped", ["rank 2 calls MPI_Finalize".into(), "calls MPI_Bcast".into()]),
        ("constructor", [format!("rank 1 calls MPI_Comm_split at {}", at("split")), "calls MPI_Comm_dup".into()]),
        ("window", [format!("rank 1 calls MPI_Win_free at {}", at("free")), "calls MPI_Win_fence".into()]),
        ("file", [format!("rank 1 calls MPI_File_open at {}", at("open")), "calls MPI_Barrier".into()]),
        ("root", ["rank 2 calls MPI_Ireduce with root 1".into(), "with root 0".into()]),
    ] {
        let Ending { status, stderr } = check(mistake);
        assert!(status == 1 && parts.iter().all(|part| stderr.contains(part)), "{mistake}: {status}: {stderr}");
    }
}

#[test]
fn operations_sizes_and_types_are_compared() {
    let ending = check("operands");
    let (op, bcast, gather) = (at("op"), at("type of bcast"), at("gather"));
    assert_findings(
        &ending,
        &[
            format!("the ranks give MPI_Allreduce different operations, at {op} (2 times, on ranks 0-1)"),
            format!("the ranks give MPI_Bcast different sizes or types, at {bcast} (2 times, on ranks 0, 2)"),
            format!("MPI_Gatherv expects other sizes or types than it is sent, at {gather} (once, on rank 0)"),
        ],
    );
    assert!(ending.stderr.contains("rank 1 sends 1 MPI_INT, but rank 0 expects 2 MPI_INT"), "{}", ending.stderr);
}

#[test]
fn messages_are_followed_in_every_abi() {
    let [ints, floats, lost, changed] = ["ints", "floats", "lost", "changed"].map(at);
    for abi in Abi::ALL {
        assert_findings(
            &check_on(abi, "messages"),
            &[
                format!(
                    "MPI_Send at {ints} sends MPI_INT, but MPI_Recv at {floats} receives it as MPI_FLOAT (5 times, on rank 1)"
                ),
                format!("a message of MPI_Send at {lost} was never received (once, on rank 0)"),
                format!(
                    "the send buffer of MPI_Isend at {changed} changed before the operation was complete (once, on rank 2)"
                ),
            ],
        );
    }
}

#[test]
fn loads_and_stores_are_seen_where_there_are_watchpoints() {
    let ending = check("touches");
    if ending.stderr.contains("no watchpoints") {
        return eprintln!("skipped: the kernel gives no watchpoints");
    }
    let [receive, early, put, load, store, fence] = ["receive", "early", "put", "load", "store", "fence"].map(at);
    assert_findings(
        &ending,
        &[
            format!(
                "the receive buffer of MPI_Irecv at {receive} is used at {early} before the operation is complete (once, on rank 0)"
            ),
            format!("MPI_Put at {put} conflicts with a load at {load} in one epoch (once, on rank 1)"),
            format!("MPI_Put at {put} conflicts with a store at {store} in one epoch (once, on rank 2)"),
            format!("MPI_Win_fence at {fence} asserts MPI_MODE_NOSTORE after a store at {store} (once, on rank 2)"),
        ],
    );
}

#[test]
fn leaks_are_counted_by_line() {
    assert_findings(
        &check("leaks"),
        &[
            format!(
                "not freed before MPI_Finalize: datatype made by MPI_Type_contiguous at {} (15 times, on ranks 0-2)",
                at("type")
            ),
            format!(
                "not freed before MPI_Finalize: communicator made by MPI_Comm_dup at {} (3 times, on ranks 0-2)",
                at("comm")
            ),
            format!(
                "the request of MPI_Irecv at {} is freed, and nothing tells that the receive is complete (once, on rank 1)",
                at("freed")
            ),
        ],
    );
}
