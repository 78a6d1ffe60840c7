//! Collective access to interleaved data.
//!
//! The file is cut into windows, dealt out to aggregators in turn. In each cycle every aggregator serves one window:
//! the processes tell it their strips there, with the data if they write, and it makes a few large system calls.

use std::ops::Range;

use super::coverage::Coverage;
use super::independent::zeroed;
use super::options::Hints;
use super::view::{Outline, Region};
use crate::coll::{Team, plain};
use crate::datatype::{Buffer, Strip};
use crate::ensure;
use crate::error::Result;
use crate::platform::disk_file::DiskFile;

/// Runs of this size are written or read about as fast on their own.
const LONG_RUN: usize = 16 << 10;
/// An access this many times smaller than its span would spend its time on empty windows.
const SPARSE: usize = 64;

/// What all processes derive alike from each other's outlines.
#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    span: Range<usize>,
    window: usize,
    aggregators: usize,
    ranks: usize,
}

impl Plan {
    /// `None` if each process does better on its own. No byte from `limit` on is touched.
    pub fn new(outlines: impl ExactSizeIterator<Item = Outline>, hints: Hints, limit: usize) -> Option<Self> {
        let ranks = outlines.len();
        let mut busy: Vec<Outline> = outlines.filter(|outline| outline.bytes > 0).collect();
        busy.sort_by_key(|outline| outline.start);
        let span = busy.first()?.start..busy.iter().map(|outline| outline.end).max()?;
        let total = |amount: fn(&Outline) -> usize| busy.iter().map(amount).fold(0, usize::saturating_add);
        let (bytes, runs) = (total(|outline| outline.bytes), total(|outline| outline.runs));
        let interleaved = busy.windows(2).any(|pair| pair[1].start < pair[0].end);
        let pays = interleaved && runs > busy.len() && bytes / runs < LONG_RUN;
        let possible = busy.iter().all(|outline| outline.ascending) && span.len() / SPARSE <= bytes;
        let (window, aggregators) = (hints.buffer_size, hints.aggregators);
        let plan = Self { span: span.start..span.end.min(limit), window, aggregators, ranks };
        (possible && hints.buffering.unwrap_or(pays)).then_some(plan)
    }

    /// For each cycle, the window that each rank serves. Windows start at multiples of their size.
    fn cycles(&self) -> impl Iterator<Item = Vec<Range<usize>>> {
        let numbers = self.span.start / self.window..self.span.end.div_ceil(self.window);
        numbers.step_by(self.aggregators).map(|first| {
            let mut windows = vec![0..0; self.ranks];
            for aggregator in 0..self.aggregators {
                let start = (first + aggregator) * self.window;
                windows[aggregator * self.ranks / self.aggregators] =
                    start.max(self.span.start).min(self.span.end)..(start + self.window).min(self.span.end);
            }
            windows
        })
    }
}

/// A message to an aggregator is the strips within its window, and for a write their data. Returns the message without
/// data, and the part of the access that it stands for.
fn describe(region: &Region, window: &Range<usize>) -> (Vec<u8>, Range<usize>) {
    let packed = if window.is_empty() { 0..0 } else { region.within(region.packed.clone(), window) };
    if packed.is_empty() {
        return (Vec::new(), 0..0);
    }
    let (mut strips, origin) = (Vec::new(), window.start as isize);
    region.layout.each_strip(packed.clone(), |strip| strips.push(Strip { offset: strip.offset - origin, ..strip }));
    let message = postcard::to_allocvec(&strips).expect("numbers have an encoding");
    (message, packed.start - region.packed.start..packed.end - region.packed.start)
}

/// The strips of a message, and its data. An empty message has neither.
fn parse(message: &[u8]) -> (Vec<Strip>, &[u8]) {
    postcard::take_from_bytes(message).unwrap_or_default()
}

/// One process's part in a planned access. It takes part in every cycle even after a failure, so that none hangs.
pub(super) struct Exchange<'a> {
    pub plan: Plan,
    pub team: &'a Team,
    pub disk: &'a DiskFile,
    pub region: &'a Region,
    pub data: &'a Buffer,
}

impl Exchange<'_> {
    pub async fn write(&self) -> Result<usize> {
        let (mut outcome, mut buffer) = (Ok(()), Vec::new());
        for windows in self.plan.cycles() {
            let message = |window| {
                let (mut message, part) = describe(self.region, window);
                let data_at = message.len();
                message.resize(data_at + part.len(), 0);
                self.data.pack_into(part.start, &mut message[data_at..]);
                message
            };
            let messages = windows.iter().map(message).collect();
            let messages = plain::alltoall_bytes(self.team.begin(), messages).await?;
            let window = &windows[self.team.rank() as usize];
            outcome = outcome.and_then(|()| self.write_window(window, &messages, &mut buffer));
        }
        outcome.map(|()| self.region.packed.len())
    }

    /// Writes only the bytes that were sent, so that it needs neither to read nor to lock the file.
    fn write_window(&self, window: &Range<usize>, messages: &[Vec<u8>], buffer: &mut Vec<u8>) -> Result<()> {
        if buffer.len() < window.len() {
            *buffer = zeroed(window.len())?;
        }
        let mut coverage = Coverage::new(window.len());
        for message in messages {
            let (strips, mut data) = parse(message);
            for strip in strips {
                strip.scatter(data, buffer);
                data = &data[strip.size()..];
                for start in (0..strip.count).map(|run| strip.offset as usize + run * strip.stride as usize) {
                    coverage.mark(start..start + strip.bytes);
                }
            }
        }
        coverage.ranges().try_for_each(|range| self.disk.write_at(window.start + range.start, &buffer[range]))
    }

    pub async fn read(&self) -> Result<usize> {
        let (mut outcome, mut buffer, mut total) = (Ok(()), Vec::new(), 0);
        for windows in self.plan.cycles() {
            let (requests, parts): (Vec<_>, Vec<_>) =
                windows.iter().map(|window| describe(self.region, window)).unzip();
            let requests = plain::alltoall_bytes(self.team.begin(), requests).await?;
            let replies = self.read_window(&windows[self.team.rank() as usize], &requests, &mut buffer);
            let replies = replies.unwrap_or_else(|error| {
                outcome = Err(error);
                vec![Vec::new(); requests.len()]
            });
            for (reply, part) in plain::alltoall_bytes(self.team.begin(), replies).await?.iter().zip(parts) {
                self.data.unpack_from(part.start, reply);
                total += reply.len();
            }
        }
        outcome.map(|()| total)
    }

    fn read_window(&self, window: &Range<usize>, requests: &[Vec<u8>], buffer: &mut Vec<u8>) -> Result<Vec<Vec<u8>>> {
        if buffer.len() < window.len() {
            *buffer = zeroed(window.len())?;
        }
        if requests.iter().any(|request| !request.is_empty()) {
            let found = self.disk.read_at(window.start, &mut buffer[..window.len()])?;
            ensure!(found == window.len(), Io, "{:?} became shorter while it was read", self.disk.path());
        }
        let reply = |request: &Vec<u8>| {
            let (strips, _) = parse(request);
            let (mut reply, mut filled) = (zeroed(strips.iter().map(Strip::size).sum())?, 0);
            for strip in strips {
                strip.gather(buffer, &mut reply[filled..]);
                filled += strip.size();
            }
            Ok(reply)
        };
        requests.iter().map(reply).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(outlines: [(usize, usize, usize); 2]) -> Option<Plan> {
        let outline = |(start, end, runs)| Outline { start, end, bytes: 1 << 20, runs, ascending: true };
        Plan::new(outlines.map(outline).into_iter(), Hints::new(2), usize::MAX)
    }

    #[test]
    fn only_dense_interleaved_short_runs_are_aggregated() {
        const MIB: usize = 1 << 20;
        let interleaved = plan([(8, 2 * MIB, 1000), (16, 2 * MIB + 8, 1000)]).unwrap();
        let last = 2 * MIB + 8;
        assert_eq!(interleaved.cycles().collect::<Vec<_>>(), [[8..MIB, MIB..2 * MIB], [2 * MIB..last, last..last]]);
        assert_eq!(plan([(0, 2 * MIB, 1000), (2 * MIB, 4 * MIB, 1000)]), None);
        assert_eq!(plan([(0, 2 * MIB, 4), (16, 2 * MIB, 4)]), None);
        assert_eq!(plan([(0, MIB * MIB, 1000), (16, MIB * MIB, 1000)]), None);
    }
}
