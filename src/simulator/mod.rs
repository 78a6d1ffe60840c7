//! Whole jobs in one process, for tests: an [`Engine`] and a thread for each rank, on a virtual clock.

mod failures;
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::boot::control::Place;
use crate::boot::{Job, Nodes, new_segment};
use crate::engine::{Carried, Engine};
use crate::group::Peer;
use crate::p2p::Endpoint;
use crate::peers::Peers;
use crate::platform::children::FileLimit;
use crate::platform::{process, virtual_time};
use crate::progress::Service;
use crate::sync::Shared;
use crate::transport::Traffic;
use crate::transport::sim::{Fabric, Topology};

#[derive(Clone, Default)]
pub struct Simulation {
    pub ranks: u32,
    /// Odd ones make the job oversubscribed, by turns very and a little.
    pub seed: u64,
    /// With one, all packets go by the simulated transport, since thousands of ranks would need more rings than a
    /// process can map. Without, the ranks share real rings on one node.
    pub topology: Option<Topology>,
    pub deaths: Vec<(u32, Duration)>,
    pub is_fault_tolerant: bool,
}

/// Tells a rank of deaths, as mpiexec would.
struct Launcher(Shared<Endpoint>);

impl Service for Launcher {
    fn poll(&self) -> bool {
        let deaths = virtual_time::current().map(|thread| thread.take_deaths()).unwrap_or_default();
        deaths.iter().for_each(|&rank| self.0.fail(Peer(rank as u32)));
        !deaths.is_empty()
    }
}

/// Counts a rank as stopped, even one that is killed, and frees what refers back to its endpoint.
struct Running<'a>(&'a AtomicUsize, Shared<Endpoint>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
        self.1.tasks.abandon();
        self.1.services.remove_all();
    }
}

/// Of one rank's program, without the end of MPI.
pub struct Report<T> {
    pub result: T,
    pub time: Duration,
    pub traffic: Traffic,
}

impl Simulation {
    /// In rank order, with nothing for the ranks that were killed.
    ///
    /// # Panics
    /// If a rank does, or the job deadlocks.
    pub fn run<T: Send>(&self, program: impl Fn(&Engine) -> T + Sync) -> Vec<Option<Report<T>>> {
        FileLimit::lift();
        let topology = self.topology.clone().unwrap_or_else(|| Topology::of(Nodes::default()));
        let ranks_per_core = [1, 8, 1, 2][self.seed as usize % 4];
        let place = Place {
            id: process::random(),
            size: self.ranks,
            ranks_per_core,
            nodes: topology.nodes.clone(),
            is_fault_tolerant: self.is_fault_tolerant,
            ..Place::default()
        };
        let (fabric, segment) = (Fabric::new(self.ranks, topology, &self.deaths, self.seed), new_segment().unwrap());
        let join = |rank| {
            let job = Arc::new(Job::simulated(Place { rank, ..place.clone() }, &segment));
            (self.topology.as_ref().map(|_| fabric.join(Peers::of(&job).own())), job)
        };
        let (members, stopped): (Vec<_>, _) = ((0..self.ranks).map(join).collect(), AtomicUsize::new(0));
        fabric.clock.run(|rank| {
            let ((network, job), mut carried) = (&members[rank], Carried::default());
            carried.transports.network = network.clone();
            let engine = Engine::start(job.clone(), &mut carried).unwrap();
            let running = Running(&stopped, engine.endpoint.clone());
            if self.is_fault_tolerant || !self.deaths.is_empty() {
                engine.endpoint.services.add(Arc::new(Launcher(engine.endpoint.clone())));
            }
            let result = program(&engine);
            let traffic = network.as_ref().map(|network| network.traffic()).unwrap_or_default();
            let report = Report { result, time: fabric.clock.now(), traffic };
            engine.end_scope(None).unwrap();
            let _carried = engine.stop();
            drop(running);
            // In the stead of the progress thread, which answers until the process exits.
            while let Some(network) = network.as_ref().filter(|_| stopped.load(Relaxed) < members.len()) {
                network.poll(|_, _| ());
                virtual_time::current().unwrap().sleep(None, Duration::from_secs(1));
            }
            report
        })
    }

    fn run_future<T: Send, F: Future<Output = T>>(
        &self, program: impl Fn(Shared<Endpoint>) -> F + Sync,
    ) -> Vec<Report<T>> {
        self.run(|engine| engine.endpoint.block_on(program(engine.endpoint.clone()))).into_iter().flatten().collect()
    }
}

/// Runs a future for each rank on one node, and returns the results in rank order.
pub fn run<T: Send, F: Future<Output = T>>(
    ranks: u32, seed: u64, program: impl Fn(Shared<Endpoint>) -> F + Sync,
) -> Vec<T> {
    Simulation { ranks, seed, ..Simulation::default() }.run_future(program).into_iter().map(|it| it.result).collect()
}

/// The same on several nodes, and with what each rank sent.
pub fn run_on<T: Send, F: Future<Output = T>>(
    nodes: Nodes, ranks: u32, seed: u64, program: impl Fn(Shared<Endpoint>) -> F + Sync,
) -> Vec<(T, Traffic)> {
    let simulation = Simulation { ranks, seed, topology: Some(Topology::of(nodes)), ..Simulation::default() };
    simulation.run_future(program).into_iter().map(|it| (it.result, it.traffic)).collect()
}
