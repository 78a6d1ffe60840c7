//! One process's reads and writes, in as few system calls as is safe.

use std::ops::Range;
use std::slice;

use super::driver::Storage;
use super::options::Direction;
use super::view::Region;
use crate::datatype::{Buffer, Cursor};
use crate::error;
use crate::error::Result;

/// Scattered memory goes through a buffer of this size, and so do runs that are read together.
const STAGE: usize = 1 << 20;

pub(super) fn zeroed(bytes: usize) -> Result<Vec<u8>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(bytes).map_err(|_| error!(NoMem, "no memory for a file buffer of {bytes} bytes"))?;
    buffer.resize(bytes, 0);
    Ok(buffer)
}

/// Takes the runs that follow one another with at most `gap` bytes between them. Returns their span and data bytes.
#[inline]
fn next_group(runs: &mut Cursor, gap: usize) -> Option<(Range<usize>, usize)> {
    let (start, mut bytes) = runs.next()?;
    let mut span = start as usize..start as usize + bytes;
    while let Some((offset, length)) = runs.peek() {
        let end = offset as usize + length;
        if (offset as usize).wrapping_sub(span.end) > gap || gap > 0 && end - span.start > STAGE {
            break;
        }
        runs.advance(length);
        (span.end, bytes) = (end, bytes + length);
    }
    Some((span, bytes))
}

fn write_runs(storage: &Storage, region: &Region, first: usize, data: &[u8]) -> Result<usize> {
    let (mut runs, mut rest) = (region.runs(first..first + data.len()), data);
    let joined = std::iter::from_fn(|| next_group(&mut runs, 0));
    storage.write_runs(joined.map_while(|(span, bytes)| Some((span.start, rest.split_off(..bytes)?))))?;
    Ok(data.len())
}

/// Reads the region's bytes from `first` on, and returns how many came before the end of the file.
fn read_runs(Storage { disk, driver }: &Storage, region: &Region, first: usize, into: &mut [u8]) -> Result<usize> {
    let mut runs = region.runs(first..first + into.len());
    let (mut done, mut sieve) = (0, Vec::new());
    while let Some((span, bytes)) = next_group(&mut runs, driver.readable_gap()) {
        let end = done + bytes;
        if bytes == span.len() {
            done += disk.read_at(span.start, &mut into[done..end])?;
        } else {
            sieve.resize(span.len(), 0);
            let found = disk.read_at(span.start, &mut sieve)?;
            let from = region.packed.start + first + done;
            let present = region.within(from..from + bytes, &(span.start..span.start + found));
            region.layout.each_strip(present, |mut strip| {
                strip.offset -= span.start as isize;
                strip.gather(&sieve, &mut into[done..]);
                done += strip.size();
            });
        }
        if done < end {
            break;
        }
    }
    Ok(done)
}

/// Returns how many bytes came before the end of the file. After a read, the rest of `data` is as it was.
pub(super) fn transfer(storage: &Storage, direction: Direction, region: &Region, data: &Buffer) -> Result<usize> {
    let bytes = region.packed.len().min(data.bytes());
    if let Some(address) = data.contiguous().filter(|_| bytes > 0) {
        // SAFETY: the data is one run of at least this size, which the program leaves alone during the access.
        return unsafe {
            match direction {
                Direction::Read => read_runs(storage, region, 0, slice::from_raw_parts_mut(address, bytes)),
                Direction::Write => write_runs(storage, region, 0, slice::from_raw_parts(address, bytes)),
            }
        };
    }
    let mut stage = zeroed(bytes.min(STAGE))?;
    for first in (0..bytes).step_by(STAGE) {
        stage.truncate(bytes - first);
        let moved = if direction == Direction::Read {
            read_runs(storage, region, first, &mut stage).inspect(|&found| data.unpack_from(first, &stage[..found]))?
        } else {
            data.pack_into(first, &mut stage);
            write_runs(storage, region, first, &stage)?
        };
        if moved < stage.len() {
            return Ok(first + moved);
        }
    }
    Ok(bytes)
}
