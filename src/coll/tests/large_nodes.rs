//! What the busiest rank sends in a collective on nodes with many cores.

use super::team;
use super::vectors::{Operation, Spacing, Vector};
use crate::boot::Nodes;
use crate::coll::tuning::{ALLGATHER_BRUCK_BLOCK, SEGMENT};
use crate::coll::*;
use crate::p2p::Endpoint;
use crate::simulator::Simulation;
use crate::sync::Shared;
use crate::transport::Traffic;
use crate::transport::sim::Topology;

/// Stands for 1 MiB, at the scale of the tests.
const LONG: usize = 2 * SEGMENT;

/// What this rank sends in `call`, once its connections are open.
async fn traffic_of(team: &Team, call: impl Collective) -> Traffic {
    let sent = || team.endpoint().transports().running_network().unwrap().traffic();
    let round = team.begin();
    round.run(&call).await.unwrap();
    let before = sent();
    round.run(&call).await.unwrap();
    let Traffic { packets, bytes, remote_packets, .. } = sent();
    Traffic {
        packets: packets - before.packets,
        bytes: bytes - before.bytes,
        remote_packets: remote_packets - before.remote_packets,
        ..Traffic::default()
    }
}

/// Each rank's traffic in a long broadcast from rank 0, reduce to the last rank and allreduce, and a short allgather.
fn on_two_sockets(ranks: u32, ranks_per_node: u32) -> [Vec<Traffic>; 4] {
    let nodes = Nodes::new((0..ranks).map(|rank| rank / ranks_per_node));
    let topology = Some(Topology { ranks_per_socket: ranks_per_node / 2, ..Topology::of(nodes) });
    let program = async |team: Team| {
        let (me, op) = (team.rank(), || Operation::Sum.reduction());
        let filled = |value: u32, bytes: usize| Vector::new(vec![value.into(); bytes / 8], Spacing::Dense);
        let all_are = |vector: &Vector, value: u32| vector.holds(vec![value.into(); LONG / 8]);
        let (input, output) = (filled(me, LONG), filled(me + 7, LONG));
        let broadcast = traffic_of(&team, Broadcast { data: output.buffer(), root: Root::of(0, me) }).await;
        assert!(all_are(&output, 7));
        let (operands, sum) = (Operands { input: input.buffer(), output: output.buffer() }, (0..ranks).sum());
        let root = Root::of(ranks - 1, me);
        let reduce = traffic_of(&team, Reduce { operands: operands.clone(), op: op(), root }).await;
        assert!(all_are(&output, if root == Root::Here { sum } else { 7 }));
        let allreduce = traffic_of(&team, Allreduce { operands, op: op() }).await;
        assert!(all_are(&output, sum));
        let (all, count) = (filled(me, ranks as usize * ALLGATHER_BRUCK_BLOCK), ALLGATHER_BRUCK_BLOCK / 8);
        let receive = Blocks::Even { all: all.buffer(), count };
        let allgather = traffic_of(&team, Allgather { send: None, receive }).await;
        assert!(all.holds((0..ranks.into()).flat_map(|rank| vec![rank; count]).collect()));
        [broadcast, reduce, allreduce, allgather]
    };
    let reports = Simulation { ranks, topology, ..Simulation::default() }
        .run(|engine| engine.endpoint.block_on(program(team(&engine.endpoint, ranks, false))));
    std::array::from_fn(|call| reports.iter().flatten().map(|report| report.result[call]).collect())
}

/// In lengths of the vector.
fn busiest(traffic: &[Traffic]) -> f64 {
    traffic.iter().map(|rank| rank.bytes).max().unwrap() as f64 / LONG as f64
}

/// Prints a table of `docs/performance.md`.
#[test]
fn no_rank_sends_much_more_than_the_data() {
    for (ranks, ranks_per_node) in [(64, 64), (128, 128), (256, 256), (128, 64), (96, 48)] {
        let [broadcast, reduce, allreduce, allgather] = on_two_sockets(ranks, ranks_per_node);
        let (root, any, allreduce) = (busiest(&broadcast[..1]), busiest(&broadcast), busiest(&allreduce));
        let reduce: u64 = reduce.iter().map(|rank| rank.packets).sum();
        let allgather = allgather.iter().map(|rank| rank.packets).max().unwrap();
        let nodes = ranks / ranks_per_node;
        println!("| {nodes} × {ranks_per_node} | {root:.1} | {any:.1} | {allreduce:.1} | {reduce} | {allgather} |");
        let steps = u64::from(ranks.ilog2());
        assert!(reduce < 5 * steps * u64::from(ranks));
        if nodes == 1 {
            assert!(root <= 2.0 && any <= 2.0 && allgather <= 2 * steps);
        }
        assert!(allreduce <= if ranks.is_power_of_two() { 3.0 } else { 4.0 });
    }
}

#[test]
fn an_all_to_all_crosses_the_network_once_for_each_node_and_receiver() {
    const COUNT: usize = 20;
    for (seed, ranks) in [(0, 25), (1, 30), (3, 48)] {
        let nodes = super::random_nodes(ranks, seed);
        let hosts = std::collections::BTreeSet::from_iter((0..ranks).map(|rank| nodes.of(rank))).len() as u64;
        let outcomes = crate::simulator::run_on(nodes, ranks, seed, |endpoint: Shared<Endpoint>| async move {
            let (team, me) = (team(&endpoint, ranks, false), u64::from(endpoint.me().0));
            let words = |word: &dyn Fn(u64) -> u64| (0..ranks.into()).flat_map(|rank| [word(rank); COUNT]).collect();
            let mut packets = [0; 2];
            // Blocks of one word take the steps that verify the longer ones.
            for (packets, count) in packets.iter_mut().zip([1, COUNT]) {
                let input = Vector::new(words(&|to| me << 8 | to), Spacing::Gapped);
                let output = Vector::new(words(&|_| 0), Spacing::Dense);
                let [send, receive] = [&input, &output].map(|all| Blocks::Even { all: all.buffer(), count });
                *packets = traffic_of(&team, Alltoall { send: Some(send), receive }).await.remote_packets;
                assert!(count == 1 || output.holds(words(&|from| from << 8 | me)));
            }
            packets[1] as i64 - packets[0] as i64
        });
        let packets: i64 = outcomes.iter().map(|(packets, _)| packets).sum();
        assert!(packets as u64 <= u64::from(ranks) * (hosts + 1), "{packets} packets on {hosts} nodes");
    }
}
