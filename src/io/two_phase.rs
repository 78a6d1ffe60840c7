//! Collective access to interleaved data.
//!
//! The file is cut into windows, dealt out to aggregators in turn. In each cycle every aggregator serves one window:
//! the processes tell it their strips there and exchange the data with it, and it makes a few large system calls.

use std::ops::Range;

use super::coverage::Coverage;
use super::driver::Storage;
use super::options::Direction;
use super::plan::Plan;
use super::staging::Stage;
use super::view::Region;
use crate::coll::{Alltoall, Blocks, Team, plain};
use crate::datatype::{Buffer, Strip};
use crate::ensure;
use crate::error::Result;

/// The strips within an aggregator's window, encoded, and the part of the access that they stand for.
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

/// # Safety
/// The parts lie within the memory at `start`, which outlasts the blocks.
unsafe fn blocks(start: *mut u8, parts: impl Iterator<Item = Range<usize>>) -> Blocks {
    // SAFETY: the caller's promise.
    Blocks::Listed(parts.map(|part| unsafe { Buffer::of_bytes(start.wrapping_add(part.start), part.len()) }).collect())
}

/// One process's part in a planned access.
pub(super) struct Exchange<'a> {
    pub plan: Plan<'a>,
    pub team: &'a Team,
    pub storage: &'a Storage,
    pub region: &'a Region,
    pub data: &'a Buffer,
}

impl Exchange<'_> {
    /// Takes part in every cycle even after its file has failed, so that none hangs.
    pub async fn run(&self, direction: Direction) -> Result<usize> {
        let (mut outcome, mut total) = (Ok(()), 0);
        for windows in self.plan.cycles() {
            let (messages, parts): (_, Vec<_>) = windows.iter().map(|window| describe(self.region, window)).unzip();
            let messages = plain::alltoall_bytes(self.team.begin(), messages).await?;
            let (mut strips, mut ends) = (Vec::new(), vec![0]);
            for message in messages {
                let theirs: Vec<Strip> = postcard::from_bytes(&message).unwrap_or_default();
                ends.push(ends[ends.len() - 1] + theirs.iter().map(Strip::size).sum::<usize>());
                strips.extend(theirs);
            }
            // A cycle's windows follow each other, and so do the parts.
            let bytes: usize = parts.iter().map(Range::len).sum();
            let first = parts.iter().map(|part| part.end).max().unwrap_or(0) - bytes;
            let mut packed = Stage::new(if self.data.contiguous().is_some() { 0 } else { bytes })?;
            let (mut served, window) = (Stage::new(ends[ends.len() - 1])?, &windows[self.team.rank() as usize]);
            match direction {
                Direction::Write => self.data.pack_into(first, &mut packed),
                Direction::Read => outcome = outcome.and_then(|()| self.read_window(window, &strips, &mut served)),
            }
            // SAFETY: the parts lie within the data, or within its packed copy from `first` on, and the ends within
            // what is served. All stay until the exchange is over.
            let (own, others) = unsafe {
                let start = self.data.contiguous().unwrap_or(packed.as_mut_ptr().wrapping_sub(first));
                (blocks(start, parts.into_iter()), blocks(served.as_mut_ptr(), ends.windows(2).map(|it| it[0]..it[1])))
            };
            let (send, receive) = if direction == Direction::Write { (own, others) } else { (others, own) };
            self.team.begin().run(&Alltoall { send: Some(send), receive }).await?;
            match direction {
                Direction::Write => outcome = outcome.and_then(|()| self.write_window(window, &strips, &served)),
                Direction::Read => self.data.unpack_from(first, &packed),
            }
            total += bytes;
        }
        outcome.map(|()| total)
    }

    /// Writes only the bytes that were sent, so that it needs neither to read nor to lock the file.
    fn write_window(&self, window: &Range<usize>, strips: &[Strip], mut data: &[u8]) -> Result<()> {
        if strips.is_empty() {
            return Ok(());
        }
        let (mut buffer, mut coverage) = (Stage::new(window.len())?, Coverage::new(window.len()));
        for strip in strips {
            strip.scatter(data, &mut buffer);
            data = &data[strip.size()..];
            strip.offsets().for_each(|start| coverage.mark(start as usize..start as usize + strip.bytes));
        }
        let mut filled = 0;
        for range in coverage.ranges() {
            if range.start > filled {
                buffer.copy_within(range.clone(), filled);
            }
            filled += range.len();
        }
        let run = |run: Range<usize>| Strip {
            offset: (window.start + run.start) as isize,
            bytes: run.len(),
            stride: 0,
            count: 1,
        };
        self.storage.write(|add| coverage.ranges().map(run).for_each(add), &buffer, true)
    }

    fn read_window(&self, window: &Range<usize>, strips: &[Strip], mut into: &mut [u8]) -> Result<()> {
        if strips.is_empty() {
            return Ok(());
        }
        let mut buffer = Stage::new(window.len())?;
        let found = self.storage.disk.read_at(window.start, &mut buffer)?;
        ensure!(found == window.len(), Io, "{:?} became shorter while it was read", self.storage.disk.path());
        for strip in strips {
            strip.gather(&buffer, into);
            into = &mut into[strip.size()..];
        }
        Ok(())
    }
}
