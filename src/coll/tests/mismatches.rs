//! Whatever lengths the ranks give, all of them return, some with an error, and the team stays usable.

use super::model::Kind;
use super::vectors::{Operation, Spacing, Vector};
use super::{each_forced, random_nodes, team};
use crate::coll::tuning::{SEGMENT, SHORT_VECTOR};
use crate::coll::*;
use crate::error::Result;
use crate::p2p::Endpoint;
use crate::simulator;
use crate::sync::Shared;

/// In words: nothing, short ones, and some beyond each threshold.
const COUNTS: [usize; 7] = [0, 1, 2, SHORT_VECTOR / 8 + 3, SEGMENT / 16, SEGMENT / 8 + 5, SEGMENT / 4 + 1];

async fn call(team: &Team, kind: Kind, count: usize, root: Root, (varying, in_place): (bool, bool)) -> Result<()> {
    let ranks = team.size().max(team.addressed_size()) as usize;
    let shares = if team.is_inter() { team.addressed_size() as usize } else { 1 };
    let vectors = [(); 2].map(|()| Vector::new(vec![1; count * ranks * shares], Spacing::Dense));
    let [input, output] = vectors.each_ref().map(|vector| vector.buffer().elements(0, count));
    let [send, receive] = vectors.each_ref().map(|vector| match (Blocks::Even { all: vector.buffer(), count }) {
        even if varying => Blocks::Listed((0..team.addressed_size()).map(|rank| even.get(rank)).collect()),
        even => even,
    });
    let (round, op, even, is_root) = (super::round(team), Operation::Sum.reduction(), !varying, root == Root::Here);
    let own = |block| (root != Root::Beside && !(is_root && team.is_inter())).then_some(block);
    let operands = Operands { input: input.clone(), output: output.clone() };
    match kind {
        Kind::Broadcast => round.run(&Broadcast { data: input, root }).await,
        Kind::Gather => round.run(&Gather { send: own(input), receive: is_root.then_some(receive), root, even }).await,
        Kind::Scatter => round.run(&Scatter { send: is_root.then_some(send), receive: own(output), root, even }).await,
        Kind::Allgather => round.run(&Allgather { send: Some(input), receive }).await,
        Kind::Alltoall => round.run(&Alltoall { send: (!in_place).then_some(send), receive }).await,
        Kind::Reduce => round.run(&Reduce { operands, op, root }).await,
        Kind::Allreduce => round.run(&Allreduce { operands, op }).await,
        Kind::ReduceScatter => {
            let [input, output] = [(0, team.size() as usize), (1, 1)]
                .map(|(at, blocks)| vectors[at].buffer().elements(0, count * shares * blocks));
            round.run(&ReduceScatter { operands: Operands { input, output }, ends: None, op }).await
        }
        _ => round.run(&Scan { operands, op, exclusive: kind == Kind::Exscan }).await,
    }
}

/// Returns whether each call failed at this rank, and whether it has to at some rank.
pub async fn miscount(endpoint: Shared<Endpoint>, ranks: u32, split: u32, seed: u64) -> Vec<(bool, bool)> {
    let (mut random, me, mut outcomes) = (fastrand::Rng::with_seed(seed), endpoint.me().0, Vec::new());
    let forced = each_forced().filter(|_| seed % 4 == 3).filter(|_| random.bool()).map(|(entry, _)| entry);
    let forced = select::parse(&forced.collect::<Vec<_>>().join(",")).unwrap();
    let kinds = Kind::ALL
        .into_iter()
        .filter(|&kind| kind != Kind::Neighbours && (split == ranks || kind.works_between_groups()));
    for kind in kinds {
        let team = team(&endpoint, split, seed.is_multiple_of(3)).copy(kind as u8);
        team.propose(|traits| {
            (traits.forced, traits.oversubscribed, traits.ucc) = (forced, seed.is_multiple_of(3), seed % 7 == 6)
        });
        for _ in 0..3 {
            let mut counts = COUNTS[..if ranks > 12 { 5 } else { 7 }].to_vec();
            random.shuffle(&mut counts);
            // The root is of the upper group, and the odd rank of the lower one.
            let (root, odd) = (random.u32(split % ranks..ranks), random.u32(..split));
            let is_odd = me == odd || me < odd && random.clone().bool();
            let own_root = match (me == root, split < ranks) {
                (false, true) if me >= split => Root::Beside,
                (false, true) => Root::At(root - split),
                _ => Root::of(root, me),
            };
            let forms = (random.bool(), split == ranks && random.bool());
            let outcome = call(&team, kind, counts[usize::from(is_odd)], own_root, forms).await;
            // A block may be shorter than its receiver's buffer, and a prefix of ranks may be all of them.
            let is_lenient = matches!(kind, Kind::Gather | Kind::Scatter) && counts[0] * counts[1] > 0;
            outcomes.push((outcome.is_err(), !is_lenient && (odd + 1 < ranks || !is_odd && odd > 0)));
            call(&team, Kind::Allreduce, 1, own_root, forms).await.unwrap();
        }
    }
    outcomes
}

pub fn require_errors(outcomes: Vec<Vec<(bool, bool)>>, seed: u64) {
    for call in 0..outcomes[0].len() {
        let (failed, must) =
            outcomes.iter().fold((false, false), |all, own| (all.0 | own[call].0, all.1 | own[call].1));
        assert!(failed || !must, "call {call} of {} ranks with seed {seed} failed nowhere", outcomes.len());
    }
}

#[test]
fn on_one_node() {
    for (seed, ranks) in (0..).zip((2..=10).cycle().take(27).chain([24, 33])) {
        require_errors(simulator::run(ranks, seed, |endpoint| miscount(endpoint, ranks, ranks, seed)), seed);
    }
}

#[test]
fn on_several_nodes() {
    for (seed, ranks) in (0..).zip((3..=10).cycle().take(24)) {
        let outcomes = simulator::run_on(random_nodes(ranks, seed), ranks, seed, |endpoint| {
            miscount(endpoint, ranks, ranks, seed)
        });
        require_errors(outcomes.into_iter().map(|(outcomes, _)| outcomes).collect(), seed);
    }
}

#[test]
fn between_two_groups() {
    for (seed, ranks) in (0..).zip((2..=9).cycle().take(16)) {
        let split = 1 + seed as u32 * 5 % (ranks - 1);
        require_errors(simulator::run(ranks, seed, |endpoint| miscount(endpoint, ranks, split, seed)), seed);
    }
}
