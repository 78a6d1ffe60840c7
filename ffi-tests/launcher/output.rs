use crate::rig::Rig;

#[test]
fn lines_stay_whole_however_slow_or_long() {
    let rig = Rig::new();
    let slow = "mpiexec -n 3 -l sh -c 'printf a; sleep 0.2; printf $PMI_RANK; echo z' 2>&1";
    assert_eq!(rig.run(slow).lines(), "[0] a0z|[1] a1z|[2] a2z");
    let long =
        rig.run("mpiexec -n 3 sh -c 'for i in 1 2; do head -c 300000 /dev/zero | tr \"\\0\" $PMI_RANK; echo; done'");
    let expected = ["0", "0", "1", "1", "2", "2"].map(|digit| digit.repeat(300_000)).join("|");
    assert!(long.lines() == expected);
    assert_eq!(rig.run("mpiexec -n 2 printf a").out, "a\na");
}

#[test]
fn one_rank_reads_the_input_and_bytes_pass_unchanged() {
    let rig = Rig::new();
    assert_eq!(rig.run("echo in | mpiexec -n 3 -l cat").lines(), "[0] in");
    assert_eq!(rig.run("echo in | mpiexec -n 3 --stdin 2 --tag-output cat").lines(), "[1,2]<stdout>:in");
    rig.run("head -c 3000000 /dev/urandom >data; mpiexec -n 2 cat <data | (sleep 0.2; cmp - data)").lines();
}

#[test]
fn a_prompt_shows_before_its_answer() {
    let dialogue = "coproc mpiexec -n 2 sh -c '[ $PMI_RANK = 1 ] || { printf \"name?\"; read n; echo $n; }'; \
        exec 8<&${COPROC[0]}; read -r -N 5 prompt <&8; echo me >&${COPROC[1]}; read -r answer <&8; echo $prompt$answer";
    assert_eq!(Rig::new().run(dialogue).lines(), "name?me");
}

#[test]
fn output_goes_to_files() {
    let rig = Rig::new();
    rig.write("both", "#!/bin/sh\necho out$PMI_RANK; echo err >&2");
    assert_eq!(
        rig.run("mpiexec -n 2 -outfile-pattern o.%r -errfile-pattern e ./both; cat o.1 e").out,
        "out1\nerr\nerr\n"
    );
    assert_eq!(rig.run("mpiexec -n 2 --output-filename d ./both; cat d/1/rank.1/*").lines(), "err|out0|out1|out1");
    assert_eq!(rig.run("mpiexec --merge-stderr-to-stdout ./both").out, "out0\nerr\n");
}

#[test]
fn a_reader_that_leaves_stalls_or_fails_is_survived() {
    let rig = Rig::new();
    assert_eq!(rig.run("mpiexec -n 2 yes | head -n 1").lines(), "y");
    let stalled = "mpiexec --timeout 0.3 sh -c 'trap \"touch ended; exit\" TERM; yes & wait' | \
        (until [ -e ended ]; do sleep 0.05; done; tail -c 2 >/dev/null)";
    assert!(rig.run(stalled).errors.contains("time limit"));
    rig.run("mpiexec echo a >/dev/full").failed_in_one_line(1, "some output was lost");
}

#[test]
fn a_progress_bar_holds_up_no_other_rank() {
    let rig = Rig::new();
    for step in ["\\r50%%", "."] {
        let bar = format!("sh -c 'until grep -qs line out; do printf \"{step}\"; sleep 0.07; done'");
        rig.run(&format!("mpiexec --timeout 4 {bar} : sh -c 'sleep 0.3; echo line' >out")).lines();
    }
}
