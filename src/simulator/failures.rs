//! Random programs that recover from the deaths of random ranks. `FAILURE_SEEDS=0..10000` runs more of them.

use fastrand::Rng;

use super::tests::{buffer, on_nodes};
use super::*;
use crate::coll::{Barrier, Broadcast, Root, plain};
use crate::comm::Communicator;
use crate::error::Result;
use crate::p2p::{Mode, Pattern};

const ROUNDS: u32 = 4;

/// Does one thing, which every rank draws alike, and checks its result unless it fails.
fn step(comm: &Communicator, dice: &mut Rng) -> Result<()> {
    let (endpoint, channel, rank, size) = (comm.endpoint(), comm.channel(), comm.rank(), comm.size());
    let (kind, root, bytes) =
        (dice.u8(..8), dice.u32(..size), [8, 3000, 100_000][dice.usize(..2 + usize::from(size < 40))]);
    let (mut sent, mut received) = (vec![rank as u8; bytes], vec![!0; bytes]);
    match kind {
        0 => comm.run(&Barrier)?,
        1 => assert_eq!(endpoint.block_on(plain::sum(comm.begin(), [1]))?, [i64::from(size)]),
        2 => {
            comm.run(&Broadcast { data: buffer(&mut sent), root: Root::of(root, rank) })?;
            assert!(sent.iter().all(|&byte| byte == root as u8));
        }
        3 if size < 40 => assert!(
            endpoint.block_on(plain::alltoall(comm.begin(), vec![rank; size as usize]))?.into_iter().eq(0..size)
        ),
        4 => {
            let half = endpoint.block_on(comm.split(Some(rank as i32 % 2), 0))?.unwrap();
            assert_eq!(half.size(), (size + 1 - rank % 2) / 2);
        }
        5 => {
            let tasks = [comm.start(Barrier), comm.start(Barrier)];
            let outcomes = tasks.map(|task| endpoint.wait_until(|| task.outcome()).into_result());
            outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        _ => {
            let (from, tag) = ((rank + size - root) % size, dice.i32(0..));
            let mode = if dice.bool() { Mode::Synchronous } else { Mode::Standard };
            let send = channel.start_send(&buffer(&mut sent), (rank + root) % size, tag, mode);
            let outcome = channel.receive(&buffer(&mut received), Pattern::new((kind == 6).then_some(from), Some(tag)));
            // Another rank may be waiting for this one, which is about to give up.
            outcome.error.iter().for_each(|_| channel.revoke());
            outcome.or_failure_of(endpoint.wait(&send)).into_result().inspect_err(|_| channel.revoke())?;
            assert!(received.iter().all(|&byte| byte == from as u8));
        }
    }
    Ok(())
}

/// What was agreed in each round: the bits, whether that was an error, and who was left.
type History = Vec<(u32, bool, Vec<Peer>)>;

/// A victim dies a moment after the start of a random step, agreement or shrink, or of the end of MPI.
fn program(engine: &Engine, seed: u64, victims: &[u32]) -> History {
    let (mut comm, mut history, endpoint) = (engine.world.clone(), History::new(), &engine.endpoint);
    // Victims often choose the same point, so that they die in each other's recovery.
    let mut own = Rng::with_seed(seed << 20 | u64::from(comm.rank()));
    let shared = Rng::with_seed(!seed).u32(..=3 * ROUNDS);
    let fatal = victims.contains(&comm.rank()).then(|| [own.u32(..=3 * ROUNDS), shared + own.u32(..3)][own.usize(..2)]);
    let mut reach = |point| {
        if Some(point) == fatal {
            virtual_time::current().unwrap().die_in(Duration::from_nanos(own.u64(..30_000) >> own.u32(..5)));
        }
    };
    for round in 0..ROUNDS {
        reach(3 * round);
        let mut dice = Rng::with_seed(seed << 8 | u64::from(round));
        // Programs of collectives alone need not revoke, but a rank that skips a message has to.
        let (steps, acknowledges) = (dice.u8(1..3), dice.bool());
        let worked = (0..steps).try_for_each(|_| step(&comm, &mut dice));
        assert!(worked.as_ref().err().is_none_or(|error| error.is_fault()), "seed {seed}: {worked:?}");
        if worked.is_err() && steps > 1 {
            comm.channel().revoke();
        }
        reach(3 * round + 1);
        comm.channel().acknowledge(if acknowledges { usize::MAX } else { 0 });
        let bit = 2 << (comm.rank() % 31);
        let agreed = endpoint.block_on(comm.channel().agree(!bit & !u32::from(worked.is_err()))).unwrap();
        assert_eq!(agreed.bits & bit, 0);
        reach(3 * round + 2);
        if agreed.bits & 1 == 0 || agreed.failed.size() > 0 {
            comm = Shared::new(endpoint.block_on(Communicator::shrink(&comm)).unwrap());
            assert!(agreed.failed.iter().all(|peer| comm.group().rank_of(peer).is_none()));
        }
        history.push((agreed.bits, agreed.acknowledged.is_ok(), comm.group().iter().collect()));
    }
    reach(3 * ROUNDS);
    history
}

fn run_seed(seed: u64, most_ranks: u32) {
    let mut dice = Rng::with_seed(seed);
    // Each doubling of the size is about half as likely, and a few seeds have the most.
    let drawn = 2 + (6.0 / dice.f64().max(1e-4)) as u32 - dice.u32(..7);
    let ranks = most_ranks.min(match seed % 1000 {
        999 => 1024,
        249 | 499 | 749 => 256 + drawn % 128,
        _ => drawn.min(64 + drawn % 32),
    });
    let per_node = dice.u32(1..=ranks);
    let mut victims: Vec<u32> =
        (0..dice.u32(1..=ranks.ilog2() + 1)).map(|_| dice.u32(..ranks) >> dice.u32(..4)).collect();
    if dice.u8(..4) == 0 {
        let node = dice.u32(..ranks) / per_node;
        victims.extend((0..ranks).filter(|rank| rank / per_node == node));
    }
    let mut simulation = Simulation { seed, is_fault_tolerant: true, ..on_nodes(ranks, per_node) };
    simulation.topology.take_if(|_| ranks < 16 && dice.bool());
    let reports = std::panic::catch_unwind(|| simulation.run(|engine| program(engine, seed, &victims)));
    let reports = reports.unwrap_or_else(|_| panic!("seed {seed}, with {ranks} ranks"));
    let first = reports.iter().flatten().next().map(|report| &report.result);
    for (rank, report) in (0..).zip(&reports) {
        assert!(report.is_some() || victims.contains(&rank));
        let is_right = |history: &History| Some(history) == first && history[history.len() - 1].2.contains(&Peer(rank));
        assert!(report.iter().all(|report| is_right(&report.result)), "seed {seed}: rank {rank} disagrees");
    }
}

#[test]
fn survivors_return_and_agree_on_who_is_left() {
    // In 1055, a rank writes to one whose death it has been told of, but has not yet acted on.
    // In 652, a rank's first word to another comes when that one has left MPI.
    let quick = || (0..40).chain([1055]).map(|seed| (seed, 48)).chain([(652, 66)]).for_each(|it| run_seed(it.0, it.1));
    let Ok(seeds) = std::env::var("FAILURE_SEEDS") else { return quick() };
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(|seed| run_seed(seed, 1024));
}

#[test]
fn revoking_and_agreeing_take_logarithmic_time_even_without_the_root() {
    const START: Duration = Duration::from_secs(1);
    let cost = |ranks| {
        let reports = Simulation { deaths: vec![(0, START / 2)], ..on_nodes(ranks, 1) }.run(|engine| {
            let (channel, endpoint) = (engine.world.channel(), &engine.endpoint);
            endpoint.wait_polling(START / 8, || endpoint.peers().has_failures().then_some(()));
            super::tests::compute_until(START);
            if channel.rank() == 5 {
                channel.revoke();
            }
            assert!(channel.receive(&buffer(&mut []), Pattern::exact(5, 0)).error.is_some());
            assert_eq!(endpoint.block_on(channel.agree(1)).unwrap().failed.size(), 1);
        });
        let reports = reports.iter().flatten();
        (reports.clone().map(|it| it.time - START).max().unwrap(), reports.map(|it| it.traffic.packets).max().unwrap())
    };
    let ((short, few), (long, many)) = (cost(16), cost(256));
    assert!(long < 3 * short && many < 3 * few, "{short:?} and {few} packets, {long:?} and {many}");
}

#[test]
fn a_revocation_passes_members_that_have_freed_the_communicator() {
    on_nodes(20, 3).run(|engine| {
        let (copy, rank) = (engine.world.duplicate(), engine.world.rank());
        let kept = [3, 14].contains(&rank).then_some(copy);
        engine.world.run(&Barrier).unwrap();
        if let Some(channel) = kept.as_ref().map(|copy| copy.channel()) {
            (rank == 3).then(|| channel.revoke());
            assert!(channel.receive(&buffer(&mut []), Pattern::exact(0, 0)).error.unwrap().is_fault());
        }
    });
}
