use super::team;
use crate::coll::{barrier, plain};
use crate::p2p::Endpoint;
use crate::simulator;
use crate::sync::{Counter, Shared};

#[test]
fn plain_data_arrives() {
    for ranks in [1, 2, 5, 11] {
        simulator::run(ranks, 3, |endpoint: Shared<Endpoint>| async move {
            let team = team(&endpoint, ranks, false);
            let (me, last) = (team.rank(), ranks - 1);
            let text = |from: u32, to: u32| vec![from as u8; (from + 2 * to) as usize];
            assert_eq!(plain::broadcast(team.begin(), me, last).await.unwrap(), last);
            assert_eq!(plain::broadcast_bytes(team.begin(), text(me, 1), last).await.unwrap(), text(last, 1));
            assert_eq!(plain::allgather(team.begin(), me).await.unwrap(), Vec::from_iter(0..ranks));
            let gathered = plain::allgather_bytes(team.begin(), text(me, 0)).await.unwrap();
            assert_eq!(gathered, Vec::from_iter((0..ranks).map(|from| text(from, 0))));
            let swapped = plain::alltoall_bytes(team.begin(), (0..ranks).map(|to| text(me, to)).collect()).await;
            assert_eq!(swapped.unwrap(), Vec::from_iter((0..ranks).map(|from| text(from, me))));
            let (me, last) = (i64::from(me), i64::from(last));
            assert_eq!(plain::max(team.begin(), [me, -me]).await.unwrap(), [last, 0]);
            assert_eq!(plain::min(team.begin(), [me, -me]).await.unwrap(), [0, -last]);
            assert_eq!(plain::exclusive_sum(team.begin(), 3).await.unwrap(), 3 * me);
        });
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    for (ranks, split, oversubscribed) in [(2, 2, false), (7, 7, false), (7, 7, true), (70, 70, true), (9, 3, false)] {
        let entered = &Counter::default();
        simulator::run(ranks, 5, |endpoint: Shared<Endpoint>| async move {
            let team = team(&endpoint, split, oversubscribed);
            for turn in 1..=4 {
                entered.add(1);
                barrier(team.begin()).await.unwrap();
                assert!(entered.get() >= turn * u64::from(ranks));
            }
        });
    }
}
