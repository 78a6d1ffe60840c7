//! Programs that go on after a death.

use crate::rig::{HOSTS, Rig};

const LAUNCH: &str = "mpiexec --timeout 100 --with-ft ulfm -n 4";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.run("mpicc -g -Wall -Wextra -Werror $SOURCES/recovers.c -o recovers").lines();
    rig
}

#[test]
fn no_call_waits_for_the_dead() {
    let rig = rig();
    for words in
        ["./recovers window", "./recovers requests", "--check ./recovers requests", "--profile ./recovers untidy"]
    {
        assert_eq!(rig.run(&format!("{LAUNCH} {words}")).lines(), "done|done|done", "{words}");
    }
    assert_eq!(rig.run(&format!("{LAUNCH} ./recovers replace")).lines(), "done|done|done|done");
    rig.on_two_hosts(&format!("{LAUNCH} ./recovers window")).inspect(|it| assert_eq!(it.lines(), "done|done|done"));
}

#[test]
fn a_survivor_that_frees_nothing_ends_with_nothing_in_use() {
    let outcome = rig().run(&format!("{LAUNCH} valgrind --leak-check=full --show-leak-kinds=all ./recovers untidy"));
    assert_eq!(outcome.lines(), "done|done|done");
    let count = |words| outcome.errors.matches(words).count();
    assert!(count("in use at exit: 0 bytes") == 3 && count("ERROR SUMMARY: 0 errors") >= 3, "{outcome:#?}");
}

#[test]
fn the_example_recovers() {
    let outcome =
        Rig::new().run(&format!("mpicc {HOSTS}/../../docs/examples/recover.c -o recover && {LAUNCH} ./recover"));
    assert_eq!(outcome.lines(), "3 ranks found 3.14159265");
}

#[test]
fn jobs_on_three_hosts_recover_from_deaths_at_random_moments() {
    let outcome = Rig::new().run(&format!("{HOSTS}/failures $P 1 4"));
    assert!(outcome.status == 77 || outcome.lines().contains("ok   seed"), "{outcome:#?}");
}
