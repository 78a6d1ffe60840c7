//! Whole engines: their time, the failure of a peer, and flow control over long waits.

use super::*;
use crate::coll::Barrier;
use crate::datatype::{Buffer, Predefined};
use crate::error::Class;
use crate::p2p::{Mode, Pattern};
use crate::rma::{Flavor, LockKind, Memory, TargetBuffer, Window};
use crate::transport::sim::DETECTION;

pub(super) fn on_nodes(ranks: u32, ranks_per_node: u32) -> Simulation {
    let topology = Topology::of(Nodes::new((0..ranks).map(|rank| rank / ranks_per_node)));
    Simulation { ranks, topology: Some(topology), ..Simulation::default() }
}

pub(super) fn buffer(bytes: &mut [u8]) -> Buffer {
    // SAFETY: every test waits for its transfers before it drops their memory.
    unsafe { Buffer::of_bytes(bytes.as_mut_ptr(), bytes.len()) }
}

fn compute(seconds: u64) {
    compute_until(crate::platform::clock::now() + Duration::from_secs(seconds));
}

pub(super) fn compute_until(end: Duration) {
    let thread = virtual_time::current().unwrap();
    while thread.now() < end {
        thread.sleep(None, end - thread.now());
    }
}

#[test]
fn a_message_takes_the_latency_of_its_level() {
    let simulation = Simulation {
        topology: Some(Topology { ranks_per_cache: 2, ranks_per_socket: 3, ..on_nodes(5, 4).topology.unwrap() }),
        ..on_nodes(5, 4)
    };
    let costs = simulation.topology.as_ref().unwrap().costs;
    for (to, cost) in (1..).zip(costs) {
        let reports = simulation.run(|engine| {
            let (channel, nothing) = (engine.world.channel(), buffer(&mut []));
            let other = if channel.rank() == 0 { to } else { 0 };
            for round in (0..1000).filter(|_| [0, to].contains(&channel.rank())) {
                if (round % 2 == 0) == (other == 0) {
                    channel.receive(&nothing, Pattern::exact(other, 0)).into_result().unwrap();
                } else {
                    channel.send(&nothing, other, 0, Mode::Standard).unwrap();
                }
            }
        });
        let each = reports[0].as_ref().unwrap().time / 1000;
        assert!(
            cost.latency + cost.gap <= each && each <= cost.latency * 5 / 4 + 2 * cost.gap,
            "{each:?} to rank {to}"
        );
    }
}

#[test]
fn a_barrier_takes_logarithmic_time() {
    let time = |ranks| {
        let reports = on_nodes(ranks, 1).run(|engine| (0..10).for_each(|_| engine.world.team().run(&Barrier).unwrap()));
        reports.into_iter().flatten().map(|report| report.time).max().unwrap()
    };
    assert!(time(256) < 3 * time(16));
}

#[test]
fn a_failure_ends_all_that_waits_for_the_peer_and_nothing_else() {
    const DEATH: Duration = Duration::from_secs(1);
    for seed in 0..6 {
        let reports = Simulation { seed, deaths: vec![(2, DEATH)], ..on_nodes(3, 1) }.run(|engine| {
            let (channel, endpoint, rank) = (engine.world.channel(), &engine.endpoint, engine.world.channel().rank());
            let mut memory = [1, 1, 1 << 20, 1 << 20].map(|bytes| vec![rank as u8; bytes]);
            let [short, other, long, longer] = memory.each_mut().map(|bytes| buffer(bytes));
            if rank == 2 {
                (0..2).for_each(|from| _ = channel.receive(&other, Pattern::exact(from, 0)));
                (0..2).for_each(|to| _ = [&short, &long].map(|data| channel.start_send(data, to, 1, Mode::Standard)));
                compute(2);
            }
            channel.send(&short, 2, 0, Mode::Standard).unwrap();
            channel.wait_for_message(Pattern::exact(2, 1), || channel.peek(Pattern::exact(2, 1))).unwrap();
            let doomed = [
                channel.start_send(&longer, 2, 2, Mode::Standard),
                channel.start_receive(&other, Pattern::exact(2, 2)),
            ];
            let mut outcomes: Vec<_> =
                doomed.iter().map(|transfer| endpoint.wait(transfer).into_result().map(drop)).collect();
            // What had arrived whole can still be received.
            channel.receive(&short, Pattern::exact(2, 1)).into_result().unwrap();
            outcomes.push(channel.receive(&long, Pattern::exact(2, 1)).into_result().map(drop));
            outcomes.push(channel.receive(&long, Pattern::exact(2, 1)).into_result().map(drop));
            outcomes.push(channel.send(&short, 2, 0, Mode::Standard));
            outcomes.push(channel.wait_for_message(Pattern::exact(2, 3), || None));
            assert!(outcomes.iter().all(|it| it.as_ref().is_err_and(|error| error.class() == Class::ProcFailed)));
            channel.send(&short, 1 - rank, 4, Mode::Standard).unwrap();
            channel.receive(&other, Pattern::exact(1 - rank, 4)).into_result().unwrap();
            memory[1][0]
        });
        assert!(reports[2].is_none());
        assert!(reports.iter().flatten().all(|it| it.result == 2 && (DEATH..DEATH + 2 * DETECTION).contains(&it.time)));
    }
}

const NOTES: usize = 4000;
const NOTE_BYTES: usize = 4000;

fn flood(engine: &Engine) {
    let mut note = [0; NOTE_BYTES];
    (0..NOTES).for_each(|_| engine.world.channel().send(&buffer(&mut note), 0, 0, Mode::Standard).unwrap());
}

/// Receives so many floods, and returns how much of them was waiting.
fn drain(engine: &Engine, floods: usize) -> u64 {
    let (waiting, mut note) = (engine.endpoint.gauges().unexpected_bytes, [0; NOTE_BYTES]);
    (0..floods * NOTES)
        .for_each(|_| _ = engine.world.channel().receive(&buffer(&mut note), Pattern::new(None, Some(0))));
    waiting
}

#[test]
fn the_budget_holds_for_many_senders_while_a_rank_computes() {
    for simulation in [Simulation { ranks: 6, ..Simulation::default() }, on_nodes(12, 1)] {
        let reports = simulation.run(|engine| {
            let (channel, nothing) = (engine.world.channel(), buffer(&mut []));
            match channel.rank() {
                0 => _ = channel.receive(&nothing, Pattern::new(None, Some(1))),
                1 => (compute(50), channel.send(&nothing, 0, 1, Mode::Standard).unwrap()).1,
                _ => flood(engine),
            }
            (channel.rank() == 0).then(|| drain(engine, simulation.ranks as usize - 2))
        });
        let (budget, waiting) = (crate::config::UNEXPECTED_BUDGET.get(), reports[0].as_ref().unwrap().result.unwrap());
        assert!((budget..budget * 2).contains(&waiting), "{waiting}");
    }
}

#[test]
fn a_program_that_relies_on_buffering_ends_even_if_it_polls() {
    for (polls, limit) in [(false, Duration::from_millis(100)), (true, Duration::from_secs(7))] {
        let reports = on_nodes(2, 1).run(|engine| {
            let (channel, last) = (engine.world.channel(), Pattern::new(None, Some(1)));
            if channel.rank() == 1 {
                flood(engine);
                return channel.send(&buffer(&mut []), 0, 1, Mode::Standard).unwrap();
            }
            while polls && engine.endpoint.poll(|| channel.peek(last)).is_none() {
                virtual_time::current().unwrap().sleep(None, Duration::from_millis(1));
            }
            channel.receive(&buffer(&mut []), last).into_result().unwrap();
            assert!(drain(engine, 1) > (NOTES * NOTE_BYTES) as u64);
        });
        let time = reports[0].as_ref().unwrap().time;
        assert!(time < limit, "{time:?}");
    }
}

/// Runs `body` with a window of eight bytes on each of two nodes, and a get from rank 1 that is flushed.
fn with_window<T: Send>(
    simulation: Simulation, body: impl Fn(&Engine, &Window, &dyn Fn() -> crate::error::Result<()>) -> T + Sync,
) -> T {
    let mut reports = simulation.run(|engine| {
        let mut memory = [[engine.world.team().rank() as u8; 8]; 2];
        let own = Memory { flavor: Flavor::Create, base: memory[0].as_mut_ptr() as usize, bytes: 8, disp_unit: 1 };
        // SAFETY: the window drops before the memory.
        let window = unsafe { Window::create(&engine.one_sided, &engine.world, own, &Default::default()) }.unwrap();
        let result = buffer(&mut memory[1]);
        let at =
            TargetBuffer { rank: 1, displacement: 0, count: 8, datatype: Predefined::Byte.into(), has_request: false };
        let get = || window.get(&result, at.clone()).and_then(|()| window.flush(Some(1), false));
        body(engine, &window, &|| get().inspect(|()| assert_eq!(result.to_vec(), [1; 8])))
    });
    reports.swap_remove(0).unwrap().result
}

#[test]
fn a_flush_or_a_lock_on_a_failed_peer_ends_with_its_error() {
    // The last get goes by active messages, or by RDMA once the key has come.
    for earlier_gets in [0, 2] {
        let simulation = Simulation { deaths: vec![(1, Duration::from_secs(1))], seed: 0, ..on_nodes(2, 1) };
        let classes = with_window(simulation, |_, window, get| {
            window.lock(1, None).unwrap();
            (0..earlier_gets).for_each(|_| get().unwrap());
            window.take_leave().unwrap();
            compute(2);
            let flushed = get();
            _ = window.unlock(1);
            [flushed, window.lock(1, Some(LockKind::Exclusive))].map(|outcome| outcome.unwrap_err().class())
        });
        assert_eq!(classes, [Class::ProcFailed; 2]);
    }
}

#[test]
fn a_window_sends_nothing_to_lock_all_or_to_get_with_a_key() {
    let packets = with_window(Simulation { seed: 0, ..on_nodes(2, 1) }, |engine, window, get| {
        let sent = || engine.endpoint.transports().network().unwrap().traffic().packets;
        let during = |step: &dyn Fn()| (sent(), step(), sent());
        let locking = during(&|| window.lock_all(false).unwrap());
        (0..2).for_each(|_| get().unwrap());
        let getting = during(&|| get().unwrap());
        window.unlock_all().and(window.take_leave()).unwrap();
        [locking, getting].map(|(before, (), after)| after - before)
    });
    assert_eq!(packets, [0, 0]);
}
