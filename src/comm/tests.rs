//! Random chains of constructors, on simulated jobs, against a model that lists each communicator's members.

use super::Communicator;
use crate::coll::plain;
use crate::group::{Group, Peer};
use crate::simulator;
use crate::sync::Shared;

async fn check(communicator: &Communicator, expected: &[Peer]) {
    assert!(communicator.group().iter().eq(expected.iter().copied()));
    let me = communicator.endpoint().me();
    assert_eq!(
        plain::allgather(communicator.team().begin(), me.0).await.unwrap(),
        Vec::from_iter(expected.iter().map(|peer| peer.0))
    );
}

/// Makes a communicator in some way, and says which members it has. All members have the same `random`.
async fn derive(parent: &Shared<Communicator>, random: &mut fastrand::Rng) -> (Communicator, Vec<Peer>) {
    let (me, mut members) = (parent.endpoint().me(), parent.group().iter().collect::<Vec<_>>());
    let way = random.u8(..5);
    if way == 0 || members.len() == 1 {
        return (parent.duplicate(), members);
    }
    random.shuffle(&mut members);
    let (low, high) = members.split_at(random.usize(1..members.len()));
    let is_high = high.contains(&me);
    let (ours, theirs) = if is_high { (high, low) } else { (low, high) };
    let group = Group::from_peers(ours.into());
    let side = match way {
        1 => parent.create(&group).await,
        2 => parent.create_group(&group, 0).await,
        _ => parent.split(Some(is_high.into()), group.rank_of(me).unwrap() as i32 - 3).await,
    };
    let side = side.unwrap().unwrap();
    if way < 4 {
        return (side, ours.into());
    }
    let remote_leader = parent.group().rank_of(theirs[0]).unwrap() as i32;
    let inter = side.create_inter(0, || Ok(parent.clone()), remote_leader, 0).await.unwrap();
    assert!(inter.remote_group().unwrap().iter().eq(theirs.iter().copied()));
    (inter.duplicate().merge(is_high).await.unwrap(), members)
}

#[test]
fn constructors_give_the_modelled_members_and_distinct_contexts() {
    for seed in 0..24 {
        simulator::run(1 + seed as u32 % 9, seed, |endpoint| async move {
            let mut made = vec![Shared::new(Communicator::world(&endpoint))];
            for step in 0..12 {
                // Members of one communicator have the same history, so they choose alike.
                let mut random = fastrand::Rng::with_seed(seed << 8 | step);
                let parent = if step % 4 == 0 { &made[0] } else { &made[made.len() - 1] };
                let (child, members) = derive(parent, &mut random).await;
                check(&child, &members).await;
                assert!(made.iter().all(|earlier| earlier.channel().id().0 != child.channel().id().0));
                made.push(Shared::new(child));
            }
        });
    }
}

#[test]
fn no_member_of_a_group_sends_more_than_a_logarithmic_number_of_packets() {
    let busiest = |ranks: u32| {
        let outcomes = simulator::run_on(crate::boot::Nodes::new(0..ranks), ranks, 0, |endpoint| async move {
            let made = Communicator::world(&endpoint).create_group(&endpoint.world(), 0).await.unwrap().unwrap();
            made.team().agree().await.unwrap();
        });
        outcomes.iter().map(|(_, traffic)| traffic.packets).max().unwrap()
    };
    let (few, many) = (busiest(8), busiest(64));
    assert!(many <= 3 * few && many < 64, "from {few} to {many}");
}
