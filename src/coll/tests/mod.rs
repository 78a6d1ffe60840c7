//! Every collective against a naive model, on simulated ranks.

mod bits;
mod clusters;
mod large_nodes;
mod mismatches;
mod model;
mod plain_data;
mod shared_memory;
mod vectors;

use std::cell::RefCell;
use std::collections::BTreeMap;

pub(super) use bits::in_the_one_order;
use model::{Case, Kind};

use super::{Broadcast, Root, Round, Team, select};
use crate::error::Class;
use crate::group::Group;
use crate::p2p::{Channel, ContextId, Endpoint};
use crate::simulator;
use crate::sync::Shared;
use vectors::{Spacing, Vector};

/// The team of the ranks below `split` or of those from there on, joined to the other group unless that is empty.
fn team(endpoint: &Shared<Endpoint>, split: u32, oversubscribed: bool) -> Team {
    let (world, me) = (endpoint.world(), endpoint.me());
    let lower = me.0 < split;
    let side = |lower: bool| Group::from_peers(world.iter().filter(|peer| (peer.0 < split) == lower).collect());
    let rank = side(lower).rank_of(me).unwrap();
    let mut team = Team::new(Channel::open(endpoint, ContextId::of(("side", lower)), rank, side(lower)));
    if split < world.size() {
        team = Team::between(Channel::open(endpoint, ContextId::of("across"), rank, side(!lower)), team);
    }
    // One rank's opinion has to do for all.
    team.propose(|traits| traits.oversubscribed = oversubscribed && me.0 == world.size() / 2);
    team
}

thread_local! {
    /// While this simulated rank is [`in_shm`], the round whose memory serves all calls on each team.
    static ROUNDS: RefCell<Option<BTreeMap<u64, Round>>> = const { RefCell::new(None) };
}

fn round(team: &Team) -> Round {
    ROUNDS.with_borrow_mut(|rounds| {
        let Some(rounds) = rounds else { return team.begin() };
        let id = team.channel().id();
        team.begin().in_shm_of(rounds.entry(id.0).or_insert_with(|| team.reserve()))
    })
}

/// Has the `program`'s collectives run in shared memory from the first.
async fn in_shm<T>(program: impl Future<Output = T>) -> T {
    ROUNDS.set(Some(BTreeMap::new()));
    (program.await, ROUNDS.take()).0
}

/// Every value of the setting that forces one algorithm.
fn each_forced() -> impl Iterator<Item = (String, u32)> {
    let entries =
        |(operation, rows): (_, Vec<(String, _)>)| rows.into_iter().map(move |row| format!("{operation}={}", row.0));
    select::rows().into_iter().flat_map(entries).map(|entry| (entry.clone(), select::parse(&entry).unwrap()))
}

/// The ranks of a job on nodes of random sizes, which are interleaved for even seeds.
fn random_nodes(ranks: u32, seed: u64) -> crate::boot::Nodes {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut hosts: Vec<_> = (0..ranks).map(|_| random.u32(..=ranks.isqrt())).collect();
    if seed % 2 == 1 {
        hosts.sort_unstable();
    }
    crate::boot::Nodes::new(hosts)
}

fn check(cases: &[Case], ranks: u32, split: u32, oversubscribed: bool, seed: u64) {
    simulator::run(ranks, seed, |endpoint: Shared<Endpoint>| async move {
        let team = team(&endpoint, split, oversubscribed);
        for case in cases {
            case.check(&team, endpoint.me().0).await;
        }
    });
}

/// Large teams take a part of the kinds each, so that a debug build stays quick.
fn check_sizes(sizes: impl Iterator<Item = u32>, two_groups: bool) {
    for (seed, ranks) in (0..).zip(sizes) {
        let mut random = fastrand::Rng::with_seed(seed);
        let split = if two_groups { random.u32(1..ranks) } else { ranks };
        let stride = 1 + ranks as usize / 12;
        let kinds = Kind::ALL.into_iter().filter(|kind| !two_groups || kind.works_between_groups());
        let kinds = kinds.skip(ranks as usize % stride).step_by(stride);
        let cases: Vec<_> = kinds.map(|kind| Case::random(kind, ranks, split, &mut random)).collect();
        check(&cases, ranks, split, random.u8(..3) == 0, seed);
    }
}

#[test]
fn small_teams_match_the_model() {
    check_sizes((1..=11).cycle().take(66), false);
}

#[test]
fn large_teams_match_the_model() {
    check_sizes(12..=70, false);
}

/// These have algorithms that only a narrow range of lengths and sizes reaches.
#[test]
fn many_lengths_match_the_model() {
    let mut random = fastrand::Rng::with_seed(7);
    for (kind, ranks, calls) in [(Kind::Allreduce, 13, 40), (Kind::Alltoall, 2, 200), (Kind::Allgather, 32, 8)] {
        let cases: Vec<_> = (0..calls).map(|_| Case::random(kind, ranks, ranks, &mut random)).collect();
        check(&cases, ranks, ranks, false, 0);
    }
}

#[test]
fn two_groups_match_the_model() {
    check_sizes((2..=12).cycle().take(44).chain([21, 37, 70]), true);
}

#[test]
fn a_broadcast_of_the_wrong_length_fails_below_the_fault_and_leaves_the_team_usable() {
    for (length, class) in [(2, Class::Truncate), (4, Class::NotSame)] {
        let outcomes = simulator::run(9, 1, |endpoint: Shared<Endpoint>| async move {
            let team = team(&endpoint, 9, false);
            let root = if team.rank() == 0 { Root::Here } else { Root::At(0) };
            let vector = Vector::new(vec![7; if team.rank() == 4 { length } else { 3 }], Spacing::Dense);
            let outcome = team.begin().run(&Broadcast { data: vector.buffer(), root }).await;
            assert_eq!(super::plain::max(team.begin(), [team.rank().into()]).await.unwrap(), [8]);
            outcome.err().map(|error| error.class())
        });
        let below = Some(Class::NotSame);
        assert_eq!(outcomes, [None, None, None, None, Some(class), below, below, below, None]);
    }
}

#[test]
fn every_forced_algorithm_matches_the_model() {
    for (seed, (entry, forced)) in (0..).zip(each_forced()) {
        let name = entry.split('=').next().unwrap().replace('_', "").replace("bcast", "broadcast");
        let kinds = Kind::ALL.into_iter().filter(|kind| format!("{kind:?}").replace("Exs", "s").to_lowercase() == name);
        for (ranks, oversubscribed) in [(2, false), (3, true), (6, false), (7, true), (11, false)] {
            let mut random = fastrand::Rng::with_seed(seed << 8 | u64::from(ranks));
            let cases = &Vec::from_iter(
                kinds.clone().cycle().take(5).map(|kind| Case::random(kind, ranks, ranks, &mut random)),
            );
            simulator::run(ranks, seed, |endpoint: Shared<Endpoint>| async move {
                let team = team(&endpoint, ranks, oversubscribed);
                team.propose(|traits| traits.forced = forced);
                for case in cases {
                    case.check(&team, endpoint.me().0).await;
                }
                super::barrier(team.begin()).await.unwrap();
            });
        }
    }
}

#[test]
fn ranks_whose_settings_differ_use_the_defaults() {
    let forced = Vec::from_iter(each_forced().map(|(_, forced)| forced));
    let mut random = fastrand::Rng::with_seed(1);
    let (forced, cases) = (&forced, &Kind::ALL.map(|kind| Case::random(kind, 22, 22, &mut random)));
    simulator::run(22, 0, |endpoint: Shared<Endpoint>| async move {
        let (team, me) = (team(&endpoint, 22, false), endpoint.me().0);
        team.propose(|traits| (traits.forced, traits.ucc) = (forced[me as usize % forced.len()], me.is_multiple_of(2)));
        for case in cases {
            case.check(&team, me).await;
        }
    });
    assert!(["allreduce", "allreduce=ring", "sum=tree"].iter().all(|list| select::parse(list).is_err()));
}

/// Each is pending while the tags come round several times, and the ranks go through them in different orders.
#[test]
fn rounds_never_share_a_tag() {
    simulator::run(3, 2, |endpoint: Shared<Endpoint>| async move {
        let team = team(&endpoint, 3, false);
        let root = Root::of(0, team.rank());
        let vectors = Vec::from_iter(
            (0..40).map(|value| Vector::new(vec![value + 100 * u64::from(team.rank())], Spacing::Dense)),
        );
        let mut rounds = Vec::from_iter(vectors.iter().map(|vector| (team.reserve(), vector.buffer())));
        fastrand::Rng::with_seed(team.rank().into()).shuffle(&mut rounds);
        for task in Vec::from_iter(rounds.into_iter().map(|(round, data)| round.start(None, Broadcast { data, root })))
        {
            crate::progress::until(|| task.outcome()).await.into_result().unwrap();
        }
        assert!((0..).zip(&vectors).all(|(value, vector)| vector.holds(vec![value])));
    });
}
