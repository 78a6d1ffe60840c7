use crate::rig::{HYDRA, OPEN_MPI, PAIR, Rig};

#[test]
fn ranks_find_each_other_under_every_launcher() {
    let rig = Rig::with_rank();
    assert_eq!(rig.run("./rank").lines(), "0 of 1 on Tercet");
    for launcher in ["mpiexec", HYDRA, OPEN_MPI] {
        assert_eq!(rig.run(&format!("{launcher} -n 2 ./rank fork")).lines(), PAIR, "{launcher}");
    }
    assert_eq!(rig.run("mpiexec -n 2 ./rank closed").lines(), PAIR);
    assert_eq!(rig.run("mpiexec -n 2 sh -c './rank && ./rank' | sort | uniq -d").lines(), PAIR);
}

#[test]
fn a_ranks_children_are_not_ranks() {
    let rig = Rig::with_rank();
    for launcher in ["mpiexec", HYDRA, OPEN_MPI] {
        let with_child =
            |child: &str| rig.run(&format!("{launcher} -n 2 ./rank system '{child} >inner' && sort inner >&2"));
        for (child, inner) in
            [("./rank", "0 of 1 on Tercet\n"), ("mpiexec -n 2 ./rank", "0 of 2 on Tercet\n1 of 2 on Tercet\n")]
        {
            let outcome = with_child(child);
            assert_eq!((&*outcome.lines(), &*outcome.errors), (PAIR, inner), "{launcher}");
        }
    }
    for inner in [HYDRA, OPEN_MPI] {
        assert_eq!(
            rig.run(&format!("mpiexec env -u LD_LIBRARY_PATH -u OMPI_UNIVERSE_SIZE {inner} -n 2 ./rank")).lines(),
            PAIR,
            "{inner}"
        );
    }
}

#[test]
fn spawning_works_under_every_launcher_and_none() {
    let rig = Rig::with_rank();
    let children = "0 of 3 on Tercet|1 of 3 on Tercet|2 of 3 on Tercet";
    assert_eq!(rig.run("./rank spawn").lines(), format!("0 of 1 on Tercet|{children}"));
    for launcher in ["mpiexec", HYDRA, OPEN_MPI] {
        let outcome = rig.run(&format!("{launcher} -n 2 ./rank spawn >all && grep 'of 3' all"));
        assert_eq!(outcome.lines(), children, "{launcher}");
    }
}

#[test]
fn many_ranks_fit_a_low_limit_on_files() {
    let rig = Rig::with_rank();
    assert_eq!(rig.run("ulimit -n 1024; mpiexec -n 300 ./rank >all && sort -u all | grep -c 'of 300'").lines(), "300");
    assert_eq!(rig.run("ulimit -Sn 64; mpiexec -n 40 sh -c 'ulimit -n' | uniq").lines(), "64");
}

#[test]
fn a_launcher_that_offers_nothing_is_refused() {
    let rig = Rig::with_rank();
    rig.run("SLURM_STEP_NUM_TASKS=4 ./rank").refused("(SLURM_STEP_NUM_TASKS is 4), but offers neither");
    assert_eq!(rig.run("SLURM_STEP_NUM_TASKS=4 TERCET_ALONE=on ./rank").lines(), "0 of 1 on Tercet");
    for (line, complaint) in [
        (format!("{HYDRA} -n 2 ./rank closed"), "offers neither an open PMI_FD nor PMIx"),
        (format!("{OPEN_MPI} -n 2 -x TERCET_PMIX_LIBRARY=absent.so ./rank"), "the launcher offers only PMIx"),
    ] {
        rig.run(&line).refused(complaint);
    }
}

#[test]
fn ranks_need_no_access_to_each_others_processes() {
    if tercet::platform::process::user() != 0 {
        return eprintln!("skipped: namespaces need root");
    }
    let rig = Rig::new();
    rig.run("mpicc -Wall -Wextra -Werror $SOURCES/contained.c -o job && install -m 111 job closed").lines();
    // Without randomised addresses, a rank that mistook itself for its peer would find everything where it looks.
    for launcher in ["mpiexec", HYDRA] {
        for rank in [
            "unshare --user --map-root-user ./job",
            "setarch -R unshare --pid --fork --kill-child --mount-proc ./job",
            "setpriv --bounding-set=-all --inh-caps=-all ./closed",
        ] {
            assert_eq!(rig.run(&format!("{launcher} -n 2 {rank}")).lines(), "0 wrong|0 wrong", "{launcher} {rank}");
        }
    }
}

#[test]
fn another_user_cannot_join() {
    if tercet::platform::process::user() != 0 {
        return eprintln!("skipped: changing user needs root");
    }
    Rig::with_rank().run("mpiexec -n 2 ./rank stranger").refused("mpiexec belongs to another user");
}

#[test]
fn no_launcher_leaves_heap_behind() {
    let rig = Rig::with_rank();
    let valgrind = "valgrind -q --leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=all --error-exitcode=9";
    for launcher in ["mpiexec", HYDRA] {
        assert_eq!(rig.run(&format!("{launcher} -n 2 {valgrind} ./rank")).lines(), PAIR, "{launcher}");
    }
}
