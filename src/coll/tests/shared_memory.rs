//! The shared-memory module: its results, and how far its data travels on a large node.

use std::collections::BTreeSet;

use super::model::{Case, Kind};
use super::vectors::{Operation, Spacing, Vector};
use super::{bits, in_shm, mismatches, random_nodes, round, team};
use crate::coll::modules::{LOCALITY, TALLY};
use crate::coll::tuning::{CALLS_BEFORE_SHM, NONBLOCKING_LANES, SEGMENT, SHM_DEPTH, SHM_RADIX};
use crate::coll::*;
use crate::p2p::Endpoint;
use crate::progress::until;
use crate::simulator;
use crate::sync::Shared;

/// Each kind follows itself for longer than a rank may run ahead.
async fn match_the_model(endpoint: Shared<Endpoint>, ranks: u32, seed: u64, cases: &[Case]) {
    let (team, me) = (team(&endpoint, ranks, seed % 3 == 1), endpoint.me().0 as u16);
    LOCALITY.set(Some(if seed.is_multiple_of(2) { [me / 12, me / 12, me / 3] } else { [me % 2, me % 2, me % 4] }));
    for case in cases {
        case.check(&team, me.into()).await;
    }
    assert!(endpoint.peers().spans_nodes() || !TALLY.take().0.is_empty());
}

fn cases(ranks: u32, seed: u64) -> Vec<Case> {
    let (mut random, repeats) = (fastrand::Rng::with_seed(seed), if ranks < 9 { 2 * SHM_DEPTH } else { 2 });
    let kinds = Kind::ALL.into_iter().flat_map(|kind| std::iter::repeat_n(kind, repeats));
    kinds.map(|kind| Case::random(kind, ranks, ranks, &mut random)).collect()
}

#[test]
fn one_node_matches_the_model() {
    for (seed, ranks) in (0..).zip([2, 2, 2, 3, 4, 7, 14, 17, 22, 37]) {
        let cases = &cases(ranks, seed);
        simulator::run(ranks, seed, |endpoint| in_shm(match_the_model(endpoint, ranks, seed, cases)));
    }
}

/// A pair's boxes change hands in some of these calls and not in others, and only some ranks' blocks fit them.
#[test]
fn calls_that_share_the_boxes_match_the_model_in_any_order() {
    use Kind::*;
    for (seed, ranks) in (0..).zip([3, 3, 5, 8, 18]) {
        let (mut random, kinds) = (fastrand::Rng::with_seed(seed), [Alltoall, ReduceScatter, Allreduce, Reduce]);
        let case = |_| Case::random(kinds[random.usize(..kinds.len())], ranks, ranks, &mut random);
        let cases = &Vec::from_iter((0..600 / ranks).map(case));
        simulator::run(ranks, seed, |endpoint| in_shm(match_the_model(endpoint, ranks, seed, cases)));
    }
}

#[test]
fn several_nodes_match_the_model() {
    for (seed, ranks) in (0..).zip([4, 6, 11, 26]) {
        let (nodes, cases) = (random_nodes(ranks, seed), &cases(ranks, seed));
        simulator::run_on(nodes, ranks, seed, |endpoint| in_shm(match_the_model(endpoint, ranks, seed, cases)));
    }
}

#[test]
fn no_locality_changes_a_bit() {
    for ranks in [2, 6, 13, 29] {
        simulator::run(ranks, 0, |endpoint: Shared<Endpoint>| {
            in_shm(async move {
                LOCALITY.set(Some([endpoint.me().0 as u16 / 10, 0, endpoint.me().0 as u16 / 5]));
                let team = team(&endpoint, ranks, false);
                for count in [1, 7, 100, 1100] {
                    bits::check(&team, count).await;
                }
            })
        });
    }
}

#[test]
fn lengths_that_differ_fail_somewhere() {
    for (seed, ranks) in [(0, 2), (1, 2), (2, 2), (4, 3), (9, 5), (8, 6), (10, 18)] {
        let program = |endpoint| in_shm(mismatches::miscount(endpoint, ranks, ranks, seed));
        mismatches::require_errors(simulator::run(ranks, seed, program), seed);
        let outcomes = simulator::run_on(random_nodes(ranks, seed), ranks, seed, program);
        mismatches::require_errors(outcomes.into_iter().map(|(outcomes, _)| outcomes).collect(), seed);
    }
}

/// Many are pending at once while the memory is mapped, and each root runs ahead.
#[test]
fn nonblocking_calls_take_turns() {
    simulator::run(3, 1, |endpoint: Shared<Endpoint>| async move {
        let (team, calls) = (team(&endpoint, 3, false), (CALLS_BEFORE_SHM + 20) * NONBLOCKING_LANES as u64);
        let me = u64::from(team.rank());
        let vectors = Vec::from_iter((0..calls).map(|call| Vector::new(vec![3 * call + me], Spacing::Dense)));
        let start = |(call, vector): (u32, &Vector)| {
            team.start(Broadcast { data: vector.buffer(), root: Root::of(call / 50 % 3, team.rank()) })
        };
        for task in Vec::from_iter((0..).zip(&vectors).map(start)) {
            until(|| task.outcome()).await.into_result().unwrap();
        }
        assert!((0..).zip(&vectors).all(|(call, vector)| vector.holds(vec![3 * call + call / 50 % 3])));
        assert!(!TALLY.take().0.is_empty());
    });
}

const RANKS_PER_CACHE: u32 = 8;
/// Stands for 1 MiB, at the scale of the tests.
const LONG: usize = 2 * SEGMENT;

/// Whose slots each rank waits for in a call, and the bytes that it publishes.
type Tallies = Vec<(BTreeSet<u32>, usize)>;

/// Of a short barrier, broadcast, reduce, allreduce and allgather, and a long broadcast.
fn on_two_sockets(ranks: u32) -> [Tallies; 6] {
    async fn tally(team: &Team, call: impl Collective) -> (BTreeSet<u32>, usize) {
        round(team).run(&Barrier).await.unwrap();
        TALLY.take();
        round(team).run(&call).await.unwrap();
        TALLY.take()
    }
    let program = async |endpoint: Shared<Endpoint>| {
        let (team, me, op) = (team(&endpoint, ranks, false), endpoint.me().0, || Operation::Sum.reduction());
        LOCALITY.set(Some([me / (ranks / 2), me / (ranks / 2), me / RANKS_PER_CACHE].map(|number| number as u16)));
        let filled = |words: usize| Vector::new(vec![me.into(); words], Spacing::Dense);
        let (one, sum, all, long) = (filled(1), filled(1), filled(ranks as usize), filled(LONG / 8));
        let (operands, root) = (Operands { input: one.buffer(), output: sum.buffer() }, Root::of(0, me));
        let tallies = [
            tally(&team, Barrier).await,
            tally(&team, Broadcast { data: sum.buffer(), root }).await,
            tally(&team, Reduce { operands: operands.clone(), op: op(), root }).await,
            tally(&team, Allreduce { operands, op: op() }).await,
            tally(&team, Allgather { send: None, receive: Blocks::Even { all: all.buffer(), count: 1 } }).await,
            tally(&team, Broadcast { data: long.buffer(), root }).await,
        ];
        assert!(sum.holds(vec![(0..ranks.into()).sum()]) && all.holds((0..ranks.into()).collect()));
        assert!(long.holds(vec![0; LONG / 8]));
        tallies
    };
    let tallies = simulator::run(ranks, 0, |endpoint| in_shm(program(endpoint)));
    std::array::from_fn(|call| tallies.iter().map(|own| own[call].clone()).collect())
}

/// Prints a table of `docs/performance.md`.
#[test]
fn flags_cross_each_cache_and_socket_once() {
    for ranks in [64, 128, 256] {
        let [short @ .., long] = on_two_sockets(ranks);
        let mut row = format!("| {ranks} |");
        for tallies in &short {
            let crossing = |domain: u32| {
                let reads =
                    (0..).zip(tallies).flat_map(|(reader, it)| it.0.iter().map(move |&writer| (reader, writer)));
                reads.filter(|(reader, writer)| reader / domain != writer / domain).count() as u32
            };
            let busiest = tallies.iter().map(|it| it.0.len()).max().unwrap() as u32;
            let (caches, sockets) = (crossing(RANKS_PER_CACHE), crossing(ranks / 2));
            assert!(busiest < RANKS_PER_CACHE + SHM_RADIX && caches <= 2 * ranks / RANKS_PER_CACHE && sockets <= 2);
            row += &format!(" {busiest} / {caches} / {sockets} |");
        }
        let written = long.iter().map(|it| it.1).sum::<usize>() as f64 / LONG as f64;
        println!("{row} {written:.1} |");
        assert_eq!(written, 1.0);
    }
}
