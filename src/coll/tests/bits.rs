//! Floating-point sums have the same bits by every algorithm, and short ones on every placement.

use super::{each_forced, random_nodes, team};
use crate::boot::Nodes;
use crate::coll::tuning::PORTABLE_VECTOR;
use crate::coll::*;
use crate::datatype::{Buffer, Predefined};
use crate::op::{Builtin, Reduction};
use crate::p2p::Endpoint;
use crate::simulator;
use crate::sync::Shared;

/// Pairs among the first terms until a power of two is left, and then neighbours again and again.
pub fn in_the_one_order<T: Clone>(mut terms: Vec<T>, combine: impl Fn(&T, &T) -> T) -> T {
    while terms.len() > 1 {
        let pairs = terms.len() - terms.len().next_power_of_two() / 2;
        let joined = terms[..2 * pairs].chunks(2).map(|pair| combine(&pair[0], &pair[1]));
        terms = joined.chain(terms[2 * pairs..].iter().cloned()).collect();
    }
    terms.remove(0)
}

fn operand(rank: u32, index: usize) -> f64 {
    let mut random = fastrand::Rng::with_seed(u64::from(rank) << 32 | index as u64);
    (random.f64() - 0.5) * f64::from(1 << random.u8(..20))
}

pub async fn check(team: &Team, count: usize) {
    let (me, size) = (team.rank(), team.size());
    let sum = |index| in_the_one_order((0..size).map(|rank| operand(rank, index)).collect(), |a, b| a + b);
    let (expected, mut mine) =
        (Vec::from_iter((0..count).map(sum)), Vec::from_iter((0..count).map(|at| operand(me, at))));
    let mut results = [(); 3].map(|()| vec![0.0; count]);
    // SAFETY: the vectors outlast the collectives.
    let view = |values: &mut [f64]| unsafe {
        Buffer::new(values.as_mut_ptr().cast(), values.len(), Predefined::Double.into())
    };
    let op = || Reduction::builtin(Builtin::Sum, &Predefined::Double.into()).unwrap();
    let mut to = |result: &mut [f64]| Operands { input: view(&mut mine), output: view(result) };

    super::round(team).run(&Allreduce { operands: to(&mut results[0]), op: op() }).await.unwrap();
    assert_eq!(results[0], expected, "allreduce on {size} ranks");
    let root = Root::of(count as u32 % size, me);
    super::round(team).run(&Reduce { operands: to(&mut results[1]), op: op(), root }).await.unwrap();
    assert!(root != Root::Here || results[1] == expected, "reduce of {count} on {size} ranks");
    let end = |rank: u32| count * rank as usize / size as usize;
    let (own, ends) = (end(me)..end(me + 1), Some((1..=size).map(end).collect()));
    super::round(team)
        .run(&ReduceScatter { operands: to(&mut results[2][own.clone()]), ends, op: op() })
        .await
        .unwrap();
    assert_eq!(results[2][own.clone()], expected[own], "reduce-scatter on {size} ranks");
}

#[test]
fn no_algorithm_changes_a_bit() {
    let forced = each_forced().filter(|(entry, _)| entry.contains("reduce")).map(|(_, forced)| forced).chain([0]);
    for (seed, forced) in (0..).zip(forced) {
        for ranks in [2, 3, 6, 7, 12, 13 + 3 * seed as u32].into_iter().chain((forced == 0).then_some(70)) {
            simulator::run(ranks, seed, |endpoint: Shared<Endpoint>| async move {
                for oversubscribed in [false, true] {
                    let team = team(&endpoint, ranks, false).copy(oversubscribed);
                    team.propose(|traits| (traits.forced, traits.oversubscribed) = (forced, oversubscribed));
                    check(&team, 3).await;
                    check(&team, if ranks < 13 { 1100 } else { 140 }).await;
                }
            });
        }
    }
}

#[test]
fn no_placement_changes_a_bit_of_a_short_vector() {
    let regular = [(6, 3), (8, 2), (8, 4), (12, 4)].into_iter().flat_map(|(ranks, each)| {
        [Nodes::new((0..ranks).map(|rank| rank / each)), Nodes::new((0..ranks).map(|rank| rank % each))]
            .map(|nodes| (ranks, nodes))
    });
    for (ranks, nodes) in regular.chain((3..=20).map(|ranks| (ranks, random_nodes(ranks, ranks.into())))) {
        simulator::run_on(nodes, ranks, 0, |endpoint: Shared<Endpoint>| async move {
            let team = team(&endpoint, ranks, ranks.is_multiple_of(3));
            check(&team, 1).await;
            check(&team, PORTABLE_VECTOR / 8).await;
        });
    }
}
