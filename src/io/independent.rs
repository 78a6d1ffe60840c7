//! One process's reads and writes, in as few system calls as is safe.

use std::slice;

use super::driver::Storage;
use super::group::each_group;
use super::options::Direction;
use super::staging::Stage;
use super::view::Region;
use crate::datatype::{Buffer, Strip};
use crate::error::Result;

/// Scattered memory goes through a buffer of this size, and so do runs that are read together.
const STAGE: usize = 1 << 20;

/// Names the strips of `bytes` of the region, from `first` on.
fn strips(region: &Region, first: usize, bytes: usize) -> impl FnOnce(&mut dyn FnMut(Strip)) {
    move |add| region.layout.each_strip(region.packed.start + first..region.packed.start + first + bytes, add)
}

/// Reads the region's bytes from `first` on, and returns how many came before the end of the file.
fn read_runs(Storage { disk, driver }: &Storage, region: &Region, first: usize, into: &mut [u8]) -> Result<usize> {
    let mut done = 0;
    each_group(driver.readable_gap(), STAGE, strips(region, first, into.len()), |group| {
        let span = &group.span;
        if group.has_gaps() {
            let mut sieve = Stage::new(span.len())?;
            let found = disk.read_at(span.start, &mut sieve)?;
            let from = region.packed.start + first + done;
            let present = region.within(from..from + group.packed.len(), &(span.start..span.start + found));
            region.layout.each_strip(present, |mut strip| {
                strip.offset -= span.start as isize;
                strip.gather(&sieve, &mut into[done..]);
                done += strip.size();
            });
        } else {
            done += disk.read_at(span.start, &mut into[group.packed.clone()])?;
        }
        Ok(done == group.packed.end)
    })?;
    Ok(done)
}

/// Returns how many bytes came before the end of the file. After a read, the rest of `data` is as it was. It
/// `is_contended` if other processes are known to access the file too.
pub(super) fn transfer(
    storage: &Storage, direction: Direction, region: &Region, data: &Buffer, is_contended: bool,
) -> Result<usize> {
    let bytes = region.packed.len().min(data.bytes());
    let write =
        |first, data: &[u8]| storage.write(strips(region, first, data.len()), data, is_contended).map(|()| data.len());
    if let Some(address) = data.contiguous().filter(|_| bytes > 0) {
        // SAFETY: the data is one run of at least this size, which the program leaves alone during the access.
        return unsafe {
            match direction {
                Direction::Read => read_runs(storage, region, 0, slice::from_raw_parts_mut(address, bytes)),
                Direction::Write => write(0, slice::from_raw_parts(address, bytes)),
            }
        };
    }
    for first in (0..bytes).step_by(STAGE) {
        let mut stage = Stage::new(STAGE.min(bytes - first))?;
        let moved = if direction == Direction::Read {
            read_runs(storage, region, first, &mut stage).inspect(|&found| data.unpack_from(first, &stage[..found]))?
        } else {
            data.pack_into(first, &mut stage);
            write(first, &stage)?
        };
        if moved < stage.len() {
            return Ok(first + moved);
        }
    }
    Ok(bytes)
}
