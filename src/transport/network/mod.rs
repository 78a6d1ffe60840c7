//! Moves packets between nodes, in order and with flow control, over a carrier that promises neither.
//!
//! It uses the standard library's locks, since its keeper thread runs at every thread level. It outlives engines:
//! a launcher hands out a process's card only once.

mod arrivals;
pub(super) mod carrier;
mod ends;
mod exchange;
pub(super) mod frame;
mod keeper;
mod line;
pub mod simulated;
mod station;
#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use carrier::Carrier;
pub use ends::{Inlet, Outlet};
use exchange::{Exchange, Landing};
pub use frame::LARGEST_POST;
use frame::{Card, Question, Sort};
use keeper::Keeper;
use line::Phase;
pub use line::{Line, Traffic};
use station::Station;

use super::{Address, Door, ucx};
use crate::boot::Job;
use crate::error::{Error, Result};
use crate::platform::process;
use crate::progress::Idleness;
use crate::{ensure, error};

/// How long an exiting process waits for the others to close their ends.
const FAREWELL: Duration = Duration::from_secs(2);

/// The launcher's part.
trait Directory: Send + Sync {
    fn look_up(&self, rank: u32) -> Result<Vec<u8>>;
    fn abort(&self, why: &str) -> !;
}

impl Directory for Job {
    fn look_up(&self, rank: u32) -> Result<Vec<u8>> {
        Job::look_up(self, rank)
    }

    fn abort(&self, why: &str) -> ! {
        Job::abort(self, 1, why)
    }
}

/// Acts on posted messages as they arrive, even while the program computes.
pub trait Handler: Send + Sync {
    /// Runs on any thread, with the network locked: it may use only `post`, and nothing of [`crate::sync`].
    fn handle(&self, from: Line, message: &[u8], post: &mut Post);
}

/// Queues messages for other processes' handlers. Those on one line are handled in order, and before later packets.
pub struct Post<'a>(&'a mut Exchange);

impl Post<'_> {
    /// Sends the `length` bytes, at most [`LARGEST_POST`], all of which `fill` must write.
    pub fn send_with(&mut self, to: Line, length: usize, fill: impl FnOnce(&mut [MaybeUninit<u8>])) {
        assert!(length <= LARGEST_POST);
        self.0.append(to, Sort::Post, &[], length, fill);
    }

    /// Sends the parts as one message.
    pub fn send(&mut self, to: Line, parts: &[&[u8]]) {
        self.send_with(to, parts.iter().map(|part| part.len()).sum(), |mut rest| {
            for part in parts {
                rest.split_off_mut(..part.len()).expect("the lengths were added up").write_copy_of_slice(part);
            }
        });
    }
}

/// A read of another process's memory that is under way.
pub struct Fetch(Arc<AtomicUsize>);

impl Fetch {
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire) == 0
    }
}

/// Fields drop in order, so the launcher's connection outlasts the carrier.
pub struct Network {
    station: Arc<Mutex<Station>>,
    keeper: Option<Keeper>,
    directory: Arc<dyn Directory>,
    /// Held from a question to the launcher to its answer.
    asking: Mutex<()>,
    pid: u32,
}

impl Network {
    /// Starts UCX and the keeper. If the job spans nodes, tells the launcher how to reach this process.
    pub fn start(address: Address, job: &Arc<Job>) -> Result<Arc<Self>> {
        crate::platform::standard_streams::avoid_from_now_on();
        let mut network = Self::new(address, Box::new(ucx::Worker::start()?), job.clone());
        let keeper = Keeper::start(network.station.clone(), job.clone());
        network.keeper = Some(keeper.map_err(|cause| Error::from_os("start the network's thread", &cause))?);
        if job.nodes().are_several() {
            job.publish(&network.card())?;
        }
        Ok(Arc::new(network))
    }

    fn new(address: Address, carrier: Box<dyn Carrier>, directory: Arc<dyn Directory>) -> Self {
        let card = Card { key: process::random(), host: process::host_name(), carrier: carrier.address() };
        let station = Station { exchange: Exchange::new(address, card), carrier, visits: 0, is_kept: false };
        Self {
            station: Arc::new(station.into()),
            keeper: None,
            directory,
            asking: Mutex::new(()),
            pid: std::process::id(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Station> {
        self.station.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For every call that may leave the carrier with work.
    fn visit(&self) -> MutexGuard<'_, Station> {
        self.note_visit(self.lock())
    }

    fn note_visit<'a>(&self, mut station: MutexGuard<'a, Station>) -> MutexGuard<'a, Station> {
        station.visits += 1;
        if std::mem::take(&mut station.is_kept) {
            self.keeper.as_ref().inspect(|keeper| keeper.summon());
        }
        station
    }

    /// Names the door to ring while an engine runs, or none when it has stopped.
    pub fn attend(&self, door: Option<Door>) {
        let exchange = &mut self.lock().exchange;
        (exchange.landings, exchange.spare) = Default::default();
        exchange.door = door;
    }

    /// A simulated network carries all packets, those within a node too.
    pub fn is_simulated(&self) -> bool {
        self.keeper.is_none()
    }

    /// What another process needs to reach this one.
    pub fn card(&self) -> Vec<u8> {
        self.lock().exchange.card.to_bytes()
    }

    pub fn card_at(&self, line: Line) -> Vec<u8> {
        self.lock().exchange.at(line).other.as_ref().map(|(_, card)| card.to_bytes()).unwrap_or_default()
    }

    pub fn introduce(&self, address: &Address, card: &[u8]) -> Result<Line> {
        let card = Card::from_bytes(card).ok_or_else(|| error!(Other, "a peer's network address is damaged"))?;
        Ok(self.lock().exchange.introduce(*address, card))
    }

    fn known_line(&self, address: &Address) -> Option<Line> {
        self.lock().exchange.by_address.get(address).copied()
    }

    /// Asks the launcher about a rank of this job that was not met before, and may wait for it to start.
    pub fn line_to(&self, address: &Address) -> Result<Line> {
        if let Some(line) = self.known_line(address) {
            return Ok(line);
        }
        let is_sibling = address.job == self.lock().exchange.address.job;
        ensure!(is_sibling, Other, "rank {} of another job is on another node, at an unknown address", address.rank);
        let _turn = self.asking.lock().unwrap_or_else(PoisonError::into_inner);
        self.introduce(address, &self.directory.look_up(address.rank)?)
    }

    /// One turn. Names each line whose inlet needs a refill, and returns whether anything has happened
    /// since the last one, or `None` if another thread is at it.
    pub fn poll(&self, mut has_packets: impl FnMut(Line, &Address)) -> Option<bool> {
        let mut station = self.note_visit(self.station.try_lock().ok()?);
        station.turn();
        let exchange = &mut station.exchange;
        for line in exchange.news.drain(..) {
            exchange.lines[line.0 as usize].other.as_ref().inspect(|(address, _)| has_packets(line, address));
        }
        Some(std::mem::take(&mut exchange.is_stirred))
    }

    /// Call before sleeping at the door.
    pub fn hand_over(&self) {
        self.keeper.as_ref().inspect(|keeper| keeper.hand_over());
    }

    pub fn serve(&self, handler: Option<Arc<dyn Handler>>) {
        self.lock().exchange.handler = handler;
    }

    /// What `write` posts leaves at the next turn or flush, or else within a millisecond.
    pub fn post<T>(&self, write: impl FnOnce(&mut Post) -> T) -> T {
        let mut station = self.visit();
        let result = write(&mut Post(&mut station.exchange));
        station.dispatch();
        result
    }

    pub fn flush(&self) {
        self.visit().flush();
    }

    /// Whether more posts would only pile up in memory.
    pub fn is_congested(&self, line: Line) -> bool {
        self.lock().is_congested(line)
    }

    /// Reads the other process's memory, once it has handled earlier posts.
    ///
    /// # Safety
    /// Until the fetch is done, `from` must be readable there and `to` writable here, for `bytes`.
    pub unsafe fn fetch(&self, line: Line, from: usize, to: *mut u8, bytes: usize) -> Fetch {
        let missing = Arc::new(AtomicUsize::new(bytes));
        if bytes > 0 {
            let mut station = self.visit();
            let exchange = &mut station.exchange;
            exchange.fetches += 1;
            exchange.landings.insert(exchange.fetches, Landing { to: to as usize, bytes, missing: missing.clone() });
            exchange.say(line, Sort::Fetch, &[exchange.fetches, from as u64, bytes as u64]);
            station.flush();
        }
        Fetch(missing)
    }

    /// Asks who was sent anything to confirm its arrival. The `last` time, tells all that this process may exit.
    pub fn ask_for_receipts(&self, last: bool) {
        let mut station = self.visit();
        let exchange = &mut station.exchange;
        for line in exchange.live_lines() {
            if std::mem::take(&mut exchange.at(line).wants_receipt) || (last && !exchange.at(line).had_last_word) {
                exchange.at(line).had_last_word = last;
                exchange.at(line).receipts_due += 1;
                exchange.ask(line, if last { Question::LastReceipt } else { Question::Receipt });
            }
        }
        station.flush();
    }

    pub fn has_receipts(&self) -> bool {
        self.lock().exchange.lines.iter().all(|state| state.receipts_due == 0)
    }

    /// Whether the process is known to have exited, or to be out of reach.
    pub fn is_gone(&self, address: &Address) -> bool {
        self.known_line(address).is_some_and(|line| self.lock().exchange.at(line).has_ended())
    }

    /// Whether the process is known to have stopped its engine.
    pub fn is_resting(&self, address: &Address) -> bool {
        self.known_line(address).is_some_and(|line| self.lock().exchange.at(line).is_resting)
    }

    /// That of the least idle of `awaited` and everyone in touch with this process, when last asked. Asks again.
    pub fn idleness(&self, awaited: Option<Line>) -> Idleness {
        let mut station = self.visit();
        let exchange = &mut station.exchange;
        let mut lines = exchange.live_lines();
        lines.extend(awaited.filter(|&line| !lines.contains(&line) && !exchange.at(line).has_ended()));
        if lines.iter().any(|&line| exchange.at(line).is_asked && exchange.at(line).sleeps.is_none()) {
            return Idleness::Busy;
        }
        let answers = lines.iter().map(|&line| exchange.at(line).sleeps.take().unwrap_or(Idleness::Busy));
        let least = answers.min().unwrap_or(Idleness::Stuck);
        for line in lines {
            exchange.at(line).is_asked = least != Idleness::Stuck;
            if least != Idleness::Stuck {
                exchange.ask(line, Question::Asleep);
            }
        }
        station.flush();
        least
    }

    /// Packets sent less packets read, wrapping: over all processes, the sum is what is on its way.
    /// `None` while this one awaits an answer that the network gives by itself.
    pub fn balance(&self) -> Option<u64> {
        let exchange = &self.lock().exchange;
        let is_settled = exchange.landings.is_empty() && exchange.lines.iter().all(|state| state.receipts_due == 0);
        let balances = exchange.lines.iter().map(|state| state.packets.wrapping_sub(state.packets_read));
        is_settled.then(|| balances.fold(0, u64::wrapping_add))
    }

    pub fn traffic(&self) -> Traffic {
        let exchange = &self.lock().exchange;
        let mut sum = Traffic::default();
        for state in exchange.lines.iter().filter(|state| state.phase != Phase::Unopened) {
            let is_remote = state.other.as_ref().is_some_and(|(other, _)| other.node != exchange.address.node);
            sum.packets += state.packets;
            sum.bytes += state.payload_bytes;
            sum.lines += 1;
            if is_remote {
                sum.remote_packets += state.packets;
                sum.remote_bytes += state.payload_bytes;
                sum.remote_lines += 1;
            }
        }
        sum
    }
}

impl Drop for Network {
    /// Both ends of each line close it while both carriers still run.
    fn drop(&mut self) {
        let Some(keeper) = self.keeper.take() else { return };
        if self.pid != std::process::id() {
            // A forked child has no keeper, and the connections are its parent's.
            return std::mem::forget((keeper, self.station.clone()));
        }
        keeper.dismiss();
        let mut station = self.lock();
        let lines = station.exchange.live_lines();
        lines.iter().for_each(|&line| station.exchange.leave(line));
        let began = Instant::now();
        while began.elapsed() < FAREWELL {
            if !station.turn() {
                if station.carrier.is_idle() && lines.iter().all(|&line| station.exchange.at(line).has_ended()) {
                    break;
                }
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }
}
