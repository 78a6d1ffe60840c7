//! What one rank measures. Times are nanoseconds since its recording began.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::timeline::{self, Timeline};
use crate::comm::Communicator;
use crate::group::Peer;
use crate::os::process;
use crate::watch::codec::coded;

/// Beyond this many ranks, neighbours share a row and a column.
pub const MOST_LANES: u32 = 64;
const MOST_COMMUNICATORS: usize = 64;
const SPANS_OF_A_JOB: usize = 100_000;
const LEAST_SPANS_OF_A_RANK: usize = 64;

coded! {
    #[derive(Clone, Default)]
    pub struct Tally {
        pub name: String,
        pub calls: u64,
        pub time: u64,
        pub bytes: u64,
    }
}

coded! {
    pub struct Span {
        /// A place in `functions`.
        pub function: u64,
        pub thread: u64,
        pub start: u64,
        pub length: u64,
        pub bytes: u64,
    }
}

coded! {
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
}

pub struct Recorder {
    record: Record,
    began: u64,
    ranks: u32,
    /// From a name's address and length, which is quicker than its letters, to its tally and kind.
    functions: FxHashMap<(usize, usize), (usize, usize)>,
    /// From recent contexts to their tallies.
    contexts: FxHashMap<u64, usize>,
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
    pub fn new(ranks: u32, now: u64) -> Self {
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
        Self { record, began: now, ranks, functions: FxHashMap::default(), contexts: FxHashMap::default() }
    }

    pub fn call(&mut self, name: &str, time: Range<u64>, bytes: u64) {
        let record = &mut self.record;
        let look_up = || (place_of(&mut record.functions, name), timeline::kind_of(name));
        let (function, kind) = *self.functions.entry((name.as_ptr() as usize, name.len())).or_insert_with(look_up);
        let (start, length) = (time.start.saturating_sub(self.began), time.end - time.start);
        record.functions[function].add(1, length, bytes);
        record.timeline.add(kind, start..start + length);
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

    pub fn finish(self, now: u64) -> Record {
        Record { length: now - self.began, ..self.record }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::codec::Codec;

    #[test]
    fn a_long_job_keeps_exact_totals_and_its_longest_calls_in_bounded_room() {
        let (mut recorder, mut now) = (Recorder::new(1000, 0), 0);
        for call in 0..200_000 {
            let length = if call % 10_000 == 0 { 1_000_000 } else { 100 + call % 900 };
            recorder.call("MPI_Send", now..now + length, 8);
            recorder.traffic(None, Some(Peer(999)), 8);
            now += length;
        }
        let bytes = recorder.finish(now).to_bytes();
        let record = Record::from_bytes(&bytes).unwrap();
        assert!(bytes.len() < 32 << 10 && record.spans.iter().filter(|span| span.length == 1_000_000).count() == 20);
        assert_eq!((record.functions[0].calls, record.functions[0].time), (200_000, now));
        assert_eq!((record.sent[63], record.sizes[4]), (1_600_000, 200_000));
    }
}
