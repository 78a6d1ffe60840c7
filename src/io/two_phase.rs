//! Collective access to interleaved data.
//!
//! The file is cut into windows, dealt out to aggregators in turn. In each cycle every aggregator serves one window:
//! the processes tell it their strips there, with the data if they write, and it makes a few large system calls.

use std::ops::Range;

use super::coverage::Coverage;
use super::driver::Storage;
use super::independent::zeroed;
use super::plan::Plan;
use super::view::Region;
use crate::coll::{Team, plain};
use crate::datatype::{Buffer, Strip};
use crate::ensure;
use crate::error::Result;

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
    pub plan: Plan<'a>,
    pub team: &'a Team,
    pub storage: &'a Storage,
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
        if messages.iter().all(Vec::is_empty) {
            return Ok(());
        }
        if buffer.len() < window.len() {
            *buffer = zeroed(window.len())?;
        }
        let mut coverage = Coverage::new(window.len());
        for message in messages {
            let (strips, mut data) = parse(message);
            for strip in strips {
                strip.scatter(data, buffer);
                data = &data[strip.size()..];
                strip.offsets().for_each(|start| coverage.mark(start as usize..start as usize + strip.bytes));
            }
        }
        self.storage.write_runs(coverage.ranges().map(|range| (window.start + range.start, &buffer[range])))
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
            let found = self.storage.disk.read_at(window.start, &mut buffer[..window.len()])?;
            ensure!(found == window.len(), Io, "{:?} became shorter while it was read", self.storage.disk.path());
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
