//! What one rank measures. Times are nanoseconds since its recording began.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::sampling::{self, CALLS_BEFORE_SAMPLING, Slot};
use super::timeline::{self, Timeline};
use crate::comm::Communicator;
use crate::group::Peer;
use crate::platform::{clock, process};
use crate::tool::state;

/// Beyond this many ranks, neighbours share a row and a column.
pub const MOST_LANES: u32 = 64;
const MOST_COMMUNICATORS: usize = 64;
const SPANS_OF_A_JOB: usize = 20_000;
const LEAST_SPANS_OF_A_RANK: usize = 64;
const LONGEST_QUICK_CALL: u64 = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub name: String,
    pub calls: u64,
    pub time: u64,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Span {
    /// A place in `functions`.
    pub function: u64,
    pub thread: u64,
    pub start: u64,
    pub length: u64,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub host: String,
    pub length: u64,
    pub functions: Vec<Tally>,
    pub communicators: Vec<Tally>,
    /// The bytes sent to each lane.
    pub sent: Vec<u64>,
    /// The messages whose size needs 0, 1, 2, ... bits.
    pub sizes: Vec<u64>,
    pub timeline: Timeline,
    /// Every call that took at least `shortest_span`.
    pub spans: Vec<Span>,
    pub shortest_span: u64,
}

pub struct Recorder {
    record: Record,
    began: u64,
    ranks: u32,
    is_on_one_node: bool,
    /// What reading the clock adds to a timed call.
    clock_cost: u64,
    /// By a name's address and length, which is quicker than its letters.
    functions: FxHashMap<(usize, usize), Function>,
    /// From recent contexts to their tallies.
    contexts: FxHashMap<u64, usize>,
}

struct Function {
    tally: usize,
    kind: usize,
    may_be_sampled: bool,
    sampled: Option<&'static Slot>,
}

/// In nanoseconds.
pub fn now() -> u64 {
    clock::now().as_nanos() as u64
}

pub fn lane_of(rank: u32, ranks: u32) -> usize {
    (u64::from(rank) * u64::from(ranks.min(MOST_LANES)) / u64::from(ranks)) as usize
}

impl Tally {
    pub fn add(&mut self, calls: u64, time: u64, bytes: u64) {
        (self.calls, self.time, self.bytes) = (self.calls + calls, self.time + time, self.bytes + bytes);
    }
}

/// The place of the tally with this name, which is added if it is new.
pub fn place_of(tallies: &mut Vec<Tally>, name: &str) -> usize {
    tallies.iter().position(|tally| tally.name == name).unwrap_or_else(|| {
        tallies.push(Tally { name: name.into(), ..Tally::default() });
        tallies.len() - 1
    })
}

impl Recorder {
    pub fn new(ranks: u32, is_on_one_node: bool, now: u64) -> Self {
        let record = Record {
            host: process::host_name(),
            length: 0,
            functions: Vec::new(),
            communicators: Vec::new(),
            sent: vec![0; ranks.min(MOST_LANES) as usize],
            sizes: vec![0; u64::BITS as usize + 1],
            timeline: Timeline::new(),
            spans: Vec::new(),
            shortest_span: 0,
        };
        let clock_cost = (0..16).map(|_| self::now()).map(|before| self::now() - before).min().unwrap_or(0);
        let (functions, contexts) = Default::default();
        Self { record, began: now, ranks, is_on_one_node, clock_cost, functions, contexts }
    }

    pub fn call(&mut self, name: &str, time: Range<u64>, bytes: u64) {
        let record = &mut self.record;
        let entry = self.functions.entry((name.as_ptr() as usize, name.len())).or_insert_with(|| Function {
            tally: place_of(&mut record.functions, name),
            kind: timeline::kind_of(name),
            may_be_sampled: sampling::cannot_wait(name, self.is_on_one_node) && !state::checks(),
            sampled: None,
        });
        let (function, start, length) = (entry.tally, time.start.saturating_sub(self.began), time.end - time.start);
        let tally = &mut record.functions[function];
        let untimed = entry.sampled.map_or(0, Slot::take_untimed);
        // A sample that lost its core must not stand for hundreds of calls.
        let estimate = untimed * length.saturating_sub(self.clock_cost).min(LONGEST_QUICK_CALL);
        tally.add(1 + untimed, length + estimate, bytes);
        record.timeline.add(entry.kind, start.saturating_sub(estimate)..start + length);
        if entry.may_be_sampled && tally.calls >= CALLS_BEFORE_SAMPLING && tally.time / tally.calls < LONGEST_QUICK_CALL
        {
            (entry.may_be_sampled, entry.sampled) = (false, sampling::claim(name));
        }
        if length >= record.shortest_span {
            let thread = process::thread_id() as u64;
            record.spans.push(Span { function: function as u64, thread, start, length, bytes });
            while record.spans.len() > LEAST_SPANS_OF_A_RANK.max(SPANS_OF_A_JOB / self.ranks as usize) {
                record.shortest_span = (record.shortest_span * 2).max(256);
                record.spans.retain(|span| span.length >= record.shortest_span);
            }
        }
    }

    pub fn traffic(&mut self, comm: Option<&Communicator>, target: Option<Peer>, bytes: u64) {
        let record = &mut self.record;
        if let Some(Peer(rank)) = target {
            record.sizes[(u64::BITS - bytes.leading_zeros()) as usize] += 1;
            // Processes of other jobs are numbered after this one's.
            if rank < self.ranks {
                record.sent[lane_of(rank, self.ranks)] += bytes;
            }
        }
        let Some(comm) = comm else { return };
        if self.contexts.len() > MOST_COMMUNICATORS {
            self.contexts.clear();
        }
        let place = *self.contexts.entry(comm.channel().id().0).or_insert_with(|| {
            let (name, tallies) = (comm.name(), &mut record.communicators);
            let has_room = tallies.len() < MOST_COMMUNICATORS || tallies.iter().any(|tally| tally.name == name);
            place_of(tallies, if has_room && !name.is_empty() { &name } else { "(others)" })
        });
        record.communicators[place].add(1, 0, bytes);
    }

    pub fn finish(mut self, now: u64) -> Record {
        for function in self.functions.values() {
            self.record.functions[function.tally].calls += function.sampled.map_or(0, Slot::take_untimed);
        }
        Record { length: now - self.began, ..self.record }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_job_keeps_exact_totals_and_its_longest_calls_in_bounded_memory() {
        let (mut recorder, mut now) = (Recorder::new(1000, true, 0), 0);
        for call in 0..200_000 {
            let length = if call % 10_000 == 0 { 1_000_000 } else { 100 + call % 900 };
            recorder.call("MPI_Send", now..now + length, 8);
            recorder.traffic(None, Some(Peer(999)), 8);
            now += length;
        }
        let bytes = postcard::to_allocvec(&recorder.finish(now)).unwrap();
        let record: Record = postcard::from_bytes(&bytes).unwrap();
        assert!(bytes.len() < 32 << 10 && record.spans.iter().filter(|span| span.length == 1_000_000).count() == 20);
        assert_eq!((record.functions[0].calls, record.functions[0].time), (200_000, now));
        assert_eq!((record.sent[63], record.sizes[4]), (1_600_000, 200_000));
    }

    #[test]
    fn a_sampled_function_is_counted_exactly() {
        let (mut recorder, name, mut timed) = (Recorder::new(2, true, 0), "MPI_Type_size", 0);
        for call in 0..100_000 {
            if !sampling::count_untimed(name) {
                recorder.call(name, 1000 * call..1000 * call + 500, 0);
                timed += 1;
            }
        }
        let tally = &recorder.finish(1 << 30).functions[0];
        assert!(timed < 11_000 && tally.calls == 100_000 && (35_000_000..=50_000_000).contains(&tally.time));
    }
}
