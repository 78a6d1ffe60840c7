//! A whole job in one thread, for tests: real rings, with ranks taking turns in a seeded order.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, AsRawFd};

use super::{Carried, ContextId, Endpoint};
use crate::link::Address;
use crate::os::memory_file::MemoryFile;
use crate::progress::poll_once;
use crate::sync::Shared;

/// After this many rounds in which nothing moved, the job is taken to be deadlocked.
const PATIENCE: u32 = 2000;

/// Runs `program` once for each rank and returns the results in rank order. Odd seeds make the job crowded.
///
/// # Panics
/// If the job deadlocks, or cannot get its memory.
pub fn run<T, F: Future<Output = T>>(ranks: u32, seed: u64, mut program: impl FnMut(Shared<Endpoint>) -> F) -> Vec<T> {
    let file = MemoryFile::create(c"tercet-simulated").expect("memory for the job");
    let job = RandomState::new().hash_one(seed);
    let endpoints: Vec<_> = (0..ranks)
        .map(|rank| {
            let (holder, descriptor) = (std::process::id(), file.as_raw_fd());
            let address = Address { job, rank, job_size: ranks, holder, descriptor, ..Address::default() };
            let file = MemoryFile::duplicate(file.as_fd()).expect("a descriptor for each rank");
            Endpoint::start(address, Default::default(), file, seed % 2 == 1, Carried::default())
                .expect("a mailbox for each rank")
        })
        .collect();
    let mut programs: Vec<_> = endpoints.iter().map(|endpoint| (Box::pin(program(endpoint.clone())), None)).collect();
    let (mut dice, mut idle_rounds) = (ContextId::of(seed).0 | 1, 0);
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
    while endpoints.iter().filter(|endpoint| endpoint.progress()).count() > 0 {}
    endpoints.iter().for_each(|endpoint| drop(endpoint.stop()));
    programs.into_iter().filter_map(|(_, result)| result).collect()
}
