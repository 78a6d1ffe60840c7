//! Every collective against a naive model, on simulated ranks.

mod clusters;
mod model;
mod plain_data;
mod vectors;

use model::{Case, Kind};

use super::{Broadcast, Root, Team};
use crate::error::Class;
use crate::group::Group;
use crate::p2p::{Channel, ContextId, Endpoint, simulated};
use crate::sync::Shared;
use vectors::{Spacing, Vector};

/// The team of the ranks below `split` or of those from there on, joined to the other group unless that is empty.
fn team(endpoint: &Shared<Endpoint>, split: u32, oversubscribed: bool) -> Team {
    let (world, me) = (endpoint.world(), endpoint.me());
    let lower = me.0 < split;
    let side = |lower: bool| Group::from_peers(world.iter().filter(|peer| (peer.0 < split) == lower).collect());
    let rank = side(lower).rank_of(me).unwrap();
    let local =
        Team::of(Channel::open(endpoint, ContextId::of(("side", lower)), rank, side(lower)), None, oversubscribed);
    if split == world.size() {
        return local;
    }
    Team::between(Channel::open(endpoint, ContextId::of("across"), rank, side(!lower)), local)
}

fn check(cases: &[Case], ranks: u32, split: u32, oversubscribed: bool, seed: u64) {
    simulated::run(ranks, seed, |endpoint: Shared<Endpoint>| async move {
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
        let outcomes = simulated::run(9, 1, |endpoint: Shared<Endpoint>| async move {
            let team = team(&endpoint, 9, false);
            let root = if team.rank() == 0 { Root::Here } else { Root::At(0) };
            let vector = Vector::new(vec![7; if team.rank() == 4 { length } else { 3 }], Spacing::Dense);
            let outcome = team.begin().run(&Broadcast { data: vector.buffer(), root }).await;
            assert_eq!(super::plain::sum(team.begin(), [1]).await.unwrap(), [9]);
            outcome.err().map(|error| error.class())
        });
        let below = Some(Class::NotSame);
        assert_eq!(outcomes, [None, None, None, None, Some(class), below, below, below, None]);
    }
}
