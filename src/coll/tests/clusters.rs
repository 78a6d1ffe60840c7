//! Collectives on several simulated nodes: their results, and how their traffic grows.

use std::time::Duration;

use super::model::{Case, Kind};
use super::vectors::{Operation, Spacing, Vector};
use super::{random_nodes, team};
use crate::boot::Nodes;
use crate::coll::*;
use crate::comm::Communicator;
use crate::p2p::Endpoint;
use crate::platform::virtual_time;
use crate::simulator;
use crate::sync::Shared;
use crate::transport::Traffic;

#[test]
fn uneven_and_interleaved_placements_match_the_model() {
    for (seed, ranks) in (0..).zip((2..=13u32).cycle().take(48).chain([40])) {
        let mut random = fastrand::Rng::with_seed(seed);
        let split = if seed % 5 == 4 { random.u32(1..ranks) } else { ranks };
        let kinds = Kind::ALL.into_iter().filter(|kind| split == ranks || kind.works_between_groups());
        let cases = &Vec::from_iter(kinds.map(|kind| Case::random(kind, ranks, split, &mut random)));
        simulator::run_on(random_nodes(ranks, seed), ranks, seed, |endpoint: Shared<Endpoint>| async move {
            let team = team(&endpoint, split, false);
            for case in cases {
                case.check(&team, endpoint.me().0).await;
            }
            barrier(team.begin()).await.unwrap();
        });
    }
}

/// In the order of [`run_each`], and whether a rank's data grows with the ranks.
const COLLECTIVES: [(&str, bool); 10] = [
    ("Bcast", false),
    ("Reduce", false),
    ("Allreduce", false),
    ("Scan", false),
    ("Reduce-scatter", true),
    ("Gather", true),
    ("Scatter", true),
    ("Allgather", true),
    ("Alltoall", true),
    ("Barrier", false),
];

/// Every collective once, on one word or one word for each rank. `after` follows each.
async fn run_each(team: &Team, mut after: impl AsyncFnMut()) {
    let (me, size) = (u64::from(team.rank()), u64::from(team.size()));
    let root = if me == size - 1 { Root::Here } else { Root::At(team.size() - 1) };
    let words = |count: u64| Vector::new(vec![me; count as usize], Spacing::Dense);
    let each = |vector: &Vector| Blocks::Even { all: vector.buffer(), count: 1 };
    let (own, all, ranks) = (words(1), words(size), Vec::from_iter(0..size));
    let (op, sum, at_root) = (|| Operation::Sum.reduction(), size * (size - 1) / 2, root == Root::Here);
    macro_rules! run {
        ($collective:expr) => {
            team.begin().run(&$collective).await.unwrap();
            after().await;
        };
    }

    let data = words(1);
    run!(Broadcast { data: data.buffer(), root });
    assert!(data.holds(vec![size - 1]));

    let operands = || Operands { input: own.buffer(), output: data.buffer() };
    run!(Reduce { operands: operands(), op: op(), root });
    assert!(!at_root || data.holds(vec![sum]));
    run!(Allreduce { operands: operands(), op: op() });
    assert!(data.holds(vec![sum]));
    run!(Scan { operands: operands(), op: op(), exclusive: false });
    assert!(data.holds(vec![me * (me + 1) / 2]));
    let operands = Operands { input: all.buffer(), output: data.buffer() };
    run!(ReduceScatter { operands, ends: None, op: op() });
    assert!(data.holds(vec![sum]));

    let blocks = || at_root.then(|| each(&all));
    run!(Gather { send: Some(own.buffer()), receive: blocks(), root, even: true });
    run!(Scatter { send: blocks(), receive: Some(data.buffer()), root, even: true });
    assert!(data.holds(vec![me]));
    run!(Allgather { send: Some(own.buffer()), receive: each(&all) });
    assert!(all.holds(ranks));
    run!(Alltoall { send: None, receive: each(&all) });
    assert!(all.holds(vec![me; size as usize]));
    barrier(team.begin()).await.unwrap();
    after().await;
}

/// Microseconds of the virtual clock from a common start to the last rank's end, once the connections are open.
fn times_of_collectives(nodes: u32, ranks_per_node: u32) -> [f64; 10] {
    const PERIOD: Duration = Duration::from_secs(1);
    let ranks = nodes * ranks_per_node;
    let placement = Nodes::new((0..ranks).map(|rank| rank / ranks_per_node));
    let outcomes = simulator::run_on(placement, ranks, 0, |endpoint: Shared<Endpoint>| async move {
        let (world, clock) = (Communicator::world(&endpoint), virtual_time::current().unwrap());
        let (mut start, mut times) = (Duration::ZERO, Vec::new());
        for _ in 0..2 {
            run_each(world.team(), async || {
                times.push(clock.now() - start);
                barrier(world.team().begin()).await.unwrap();
                start += PERIOD;
                while clock.now() < start {
                    clock.sleep(None, start - clock.now());
                }
            })
            .await;
        }
        times.split_off(COLLECTIVES.len())
    });
    std::array::from_fn(|which| outcomes.iter().map(|(times, _)| times[which]).max().unwrap().as_secs_f64() * 1e6)
}

#[test]
fn four_times_the_nodes_take_a_few_more_steps() {
    let (few, many) = (times_of_collectives(8, 8), times_of_collectives(32, 8));
    for ((name, grows), (few, many)) in COLLECTIVES.into_iter().zip(few.into_iter().zip(many)) {
        assert!(many < if grows { 5.0 } else { 2.5 } * few, "{name}: from {few} to {many} microseconds");
    }
}

/// A whole job: it splits its world by parity, runs every collective on the world and on its half, and ends.
/// Returns the mean and the largest of each of a rank's connections, packets and bytes, to all and to other nodes.
fn traffic_of_job(ranks: u32, nodes: u32) -> [(u64, u64); 6] {
    let placement = Nodes::new((0..ranks).map(|rank| rank / (ranks / nodes)));
    let outcomes = simulator::run_on(placement, ranks, 0, |endpoint: Shared<Endpoint>| async move {
        let world = Communicator::world(&endpoint);
        let half = world.split(Some(world.rank() as i32 % 2), 0).await.unwrap().unwrap();
        run_each(half.team(), async || ()).await;
        run_each(world.team(), async || ()).await;
    });
    let figures =
        |t: &Traffic| [t.connections, t.packets, t.bytes, t.remote_connections, t.remote_packets, t.remote_bytes];
    std::array::from_fn(|figure| {
        let values = outcomes.iter().map(|(_, traffic)| figures(traffic)[figure]);
        (values.clone().sum::<u64>() / u64::from(ranks), values.max().unwrap())
    })
}

#[test]
fn four_times_the_ranks_need_less_than_twice_the_connections() {
    let ([few, .., few_remote, _, _], [many, .., many_remote, _, _]) = (traffic_of_job(64, 8), traffic_of_job(256, 16));
    assert!(many.0 < 2 * few.0 && many_remote.0 < 2 * few_remote.0, "from {few:?} to {many:?}");
    assert!(many.1 < 64, "one rank has {} connections", many.1);
}

/// Prints the tables of `docs/clusters.md`.
#[test]
#[ignore = "takes a release build and 2 GB"]
fn thousands_of_ranks_on_64_nodes() {
    for ranks in [256, 1024, 4096] {
        let figures = traffic_of_job(ranks, 64);
        println!("| {ranks} | {} |", figures.map(|(mean, largest)| format!("{mean} / {largest}")).join(" | "));
        assert!(figures[0].1 < 200);
    }
    let times = [4, 16, 64].map(|nodes| times_of_collectives(nodes, 64));
    for (which, (name, grows)) in COLLECTIVES.into_iter().enumerate() {
        let [small, medium, large] = times.map(|times| times[which]);
        let scale = |ranks: f64| match (name, grows) {
            ("Alltoall", _) => ranks * ranks.log2(),
            (_, true) => ranks,
            _ => ranks.log2(),
        };
        let slope = (large - medium) / (scale(4096.0) - scale(1024.0));
        let [larger, largest] = [1e4, 1e5].map(|ranks| large + slope * (scale(ranks) - scale(4096.0)));
        println!("| {name} | {small:.1} | {medium:.1} | {large:.1} | {larger:.0} | {largest:.0} |");
    }
}
