//! The protocols, over simulated jobs.

use super::*;
use crate::boot::Nodes;
use crate::datatype::Buffer;
use crate::simulator;
use crate::sync::Shared;

fn world(endpoint: &Shared<Endpoint>) -> Channel {
    Channel::open(endpoint, ContextId::of("test"), endpoint.me().0, endpoint.world())
}

fn buffer(bytes: &mut [u8]) -> Buffer {
    // SAFETY: every test awaits its transfers before it drops their memory.
    unsafe { Buffer::of_bytes(bytes.as_mut_ptr(), bytes.len()) }
}

fn contents(from: u32, number: usize, length: usize) -> Vec<u8> {
    let block: Vec<u8> = (0..251).map(|at| (at + 7 * number + 13 * from as usize) as u8).collect();
    block.repeat(length / 251 + 1)[..length].to_vec()
}

/// Lengths around every change of protocol, between all pairs, on rings of every size and between nodes.
#[test]
fn messages_arrive_whole_and_in_order() {
    const LENGTHS: [usize; 14] = [0, 1, 8, 40, 41, 1000, 4096, 4097, 16_384, 16_385, 30_000, 65_536, 65_537, 300_000];
    let on_one_node = [(1, 1, 40, 0), (1, 2, 300, 2), (1, 2, 300, 3), (1, 5, 20, 4), (1, 40, 1, 5)];
    for (nodes, ranks, messages, seed) in on_one_node.into_iter().chain([(2, 2, 300, 6), (3, 7, 20, 7)]) {
        let length = |from: u32, to: u32, number: usize| {
            LENGTHS[ContextId::of((from, to, number, seed)).0 as usize % LENGTHS.len()]
        };
        let program = |endpoint: Shared<Endpoint>| async move {
            let (channel, me) = (world(&endpoint), endpoint.me().0);
            let all = || (0..ranks).flat_map(|other| (0..messages).map(move |number| (other, number)));
            let mut sends = Vec::new();
            for (to, number) in all() {
                let mut data = contents(me, number, length(me, to, number));
                let mode = if number % 5 == 4 { Mode::Synchronous } else { Mode::Standard };
                sends.push((channel.start_send(&buffer(&mut data), to, number as i32, mode), data));
            }
            for (from, number) in all() {
                let mut data = vec![0; length(from, me, number)];
                let status = channel.start_receive(&buffer(&mut data), Pattern::new(Some(from), None)).await.unwrap();
                assert_eq!((status.tag, status.bytes), (Some(number as i32), data.len()));
                assert!(data == contents(from, number, data.len()));
            }
            for (transfer, _data) in sends {
                transfer.await.unwrap();
            }
            let Gauges { posted_receives, pending_sends, .. } = endpoint.gauges();
            assert_eq!((posted_receives, pending_sends, channel.peek(Pattern::new(None, None))), (0, 0, None));
        };
        if nodes == 1 {
            simulator::run(ranks, seed, program);
        } else {
            simulator::run_on(Nodes::new((0..ranks).map(|rank| rank % nodes)), ranks, seed, program);
        }
    }
}

#[test]
fn connections_open_only_to_the_ranks_that_are_talked_to() {
    const RANKS: u32 = 512;
    let nodes = Nodes::new((0..RANKS).map(|rank| rank / 64));
    let results = simulator::run_on(nodes, RANKS, 0, |endpoint| async move {
        let (channel, me) = (world(&endpoint), endpoint.me().0);
        channel.send_bytes(&me.to_le_bytes(), (me + 1) % RANKS, 0).await.unwrap();
        channel.receive_bytes(None, 0).await.unwrap().0
    });
    for (rank, (received, traffic)) in (0..).zip(results) {
        assert_eq!(received, ((rank + RANKS - 1) % RANKS).to_le_bytes());
        assert!((traffic.packets, traffic.bytes) == (1, 4) && traffic.connections <= 2);
        assert_eq!(traffic.remote_packets, u64::from(rank % 64 == 63));
    }
}
