//! A whole job in one thread, for tests, with ranks taking turns in a seeded order.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsFd;

use super::{Carried, ContextId, Endpoint};
use crate::boot::Nodes;
use crate::platform::children::FileLimit;
use crate::platform::memory_file::MemoryFile;
use crate::progress::poll_once;
use crate::sync::Shared;
use crate::transport::network::simulated::Fabric;
use crate::transport::{Address, Traffic};

/// After this many rounds in which nothing moved, the job is taken to be deadlocked.
const PATIENCE: u32 = 2000;

/// Runs `program` once for each rank, on one node with real rings, and returns the results in rank order.
/// Odd seeds make the job oversubscribed, by turns very and a little.
///
/// # Panics
/// If the job deadlocks, or cannot get its memory.
pub fn run<T, F: Future<Output = T>>(ranks: u32, seed: u64, program: impl FnMut(Shared<Endpoint>) -> F) -> Vec<T> {
    let endpoints = start(&Nodes::default(), ranks, seed);
    let results = take_turns(&endpoints, seed, program);
    while endpoints.iter().filter(|endpoint| endpoint.progress()).count() > 0 {}
    endpoints.iter().for_each(|endpoint| drop(endpoint.stop()));
    results
}

/// The same on several nodes, and with what each rank sent. All packets go by a network that delays and reorders
/// them, those within a node too, since thousands of ranks would need more rings than one process can map.
pub fn run_on<T, F: Future<Output = T>>(
    nodes: Nodes, ranks: u32, seed: u64, program: impl FnMut(Shared<Endpoint>) -> F,
) -> Vec<(T, Traffic)> {
    FileLimit::lift();
    let (endpoints, fabric) = (start(&nodes, ranks, seed), Fabric::new(ranks, seed));
    let networks: Vec<_> = endpoints.iter().map(|endpoint| fabric.join(endpoint.mailbox.address())).collect();
    endpoints.iter().zip(&networks).for_each(|(endpoint, network)| endpoint.adopt(network.clone()));
    let results = take_turns(&endpoints, seed, program);
    let settle = || while endpoints.iter().filter(|endpoint| endpoint.progress()).count() > 0 || !fabric.is_quiet() {};
    settle();
    // Stopping would wait for these, and nobody else runs meanwhile.
    networks.iter().for_each(|network| network.ask_for_receipts(true));
    settle();
    endpoints.iter().for_each(|endpoint| drop(endpoint.stop()));
    results.into_iter().zip(networks.iter().map(|network| network.traffic())).collect()
}

fn start(nodes: &Nodes, ranks: u32, seed: u64) -> Vec<Shared<Endpoint>> {
    let file = MemoryFile::create(c"tercet-simulated").expect("memory for the job");
    let address = Address { job: RandomState::new().hash_one(seed), job_size: ranks, ..Address::default() };
    let ranks_per_core = [1, 8, 1, 2][seed as usize % 4];
    let start_rank = |rank| {
        let file = MemoryFile::duplicate(file.as_fd()).expect("a descriptor for each rank");
        Endpoint::start(address.sibling(rank, nodes), nodes.clone(), file, ranks_per_core, &mut Carried::default())
    };
    (0..ranks).map(|rank| start_rank(rank).expect("a mailbox for each rank")).collect()
}

fn take_turns<T, F: Future<Output = T>>(
    endpoints: &[Shared<Endpoint>], seed: u64, mut program: impl FnMut(Shared<Endpoint>) -> F,
) -> Vec<T> {
    let mut programs: Vec<_> = endpoints.iter().map(|endpoint| (Box::pin(program(endpoint.clone())), None)).collect();
    let (ranks, mut dice, mut idle_rounds) = (endpoints.len(), ContextId::of(seed).0 | 1, 0);
    while programs.iter().any(|(_, result)| result.is_none()) {
        idle_rounds += 1;
        assert!(idle_rounds < PATIENCE, "the simulated job of {ranks} ranks with seed {seed} is deadlocked");
        for (endpoint, (program, result)) in endpoints.iter().zip(&mut programs) {
            dice = dice.wrapping_mul(6364136223846793005).wrapping_add(1);
            if dice >> 62 == 0 {
                continue;
            }
            if endpoint.progress() {
                idle_rounds = 0;
            }
            if result.is_none() {
                *result = poll_once(program.as_mut());
            }
        }
    }
    programs.into_iter().filter_map(|(_, result)| result).collect()
}
