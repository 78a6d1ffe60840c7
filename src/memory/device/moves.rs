//! Copying, packing and combining on a device. The public functions return once their work is done.

use std::ops::Range;

use super::context::{CHUNK, Context, TABLE_BYTES, or_exit, within};
use super::discovery::find;
use super::driver::Allocation;
use super::kernels::{Arithmetic, Element, MOVE_ROWS, THREADS, combiner};
use crate::error::Result;

/// Enough to fill any GPU; each thread then takes several words.
const MOST_BLOCKS: usize = 1024;
/// From this length on, the copy engine is as quick as a kernel, and leaves the program its cores.
const LONG_RUN: usize = 64 << 10;

/// `count` runs of `bytes` each, `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: usize,
    pub bytes: usize,
    pub count: usize,
    pub stride: isize,
}

/// An entry of the table that the kernel reads.
#[derive(Clone, Copy)]
#[repr(C)]
struct Move {
    to: usize,
    from: usize,
    to_stride: isize,
    from_stride: isize,
    bytes: usize,
    count: usize,
}

/// Gives the rows of a range of the packed form, in order.
pub type Walk<'a> = &'a dyn Fn(Range<usize>, &mut dyn FnMut(Rows));

/// Data of which some lies in `allocation`. Whoever makes one vouches for its rows.
pub struct Scattered<'a> {
    pub(super) allocation: Allocation,
    walk: Walk<'a>,
    is_one_run: bool,
}

impl<'a> Scattered<'a> {
    /// # Safety
    /// The rows must stay accessible for as long as they are used.
    pub unsafe fn new(allocation: Allocation, is_one_run: bool, walk: Walk<'a>) -> Self {
        Self { allocation, walk, is_one_run }
    }

    /// Copies a range of the packed form to `packed`, or else from there, which may be in any kind of memory.
    ///
    /// # Safety
    /// `packed` is accessible for the range's length.
    pub unsafe fn transfer(&self, packs: bool, range: Range<usize>, packed: usize) {
        let home = if self.is_one_run { None } else { find(packed) };
        // SAFETY: the caller's promise, and each part fits the pinned chunk.
        or_exit(within(&self.allocation, |context| unsafe {
            if self.is_one_run || home.as_ref().is_some_and(|home| context.owns(home)) {
                return self.enqueue(context, packs, range, packed).and_then(|()| context.wait());
            }
            let chunk = context.pinned.range.start;
            for start in range.clone().step_by(CHUNK) {
                let (part, there) = (start..range.end.min(start + CHUNK), packed + (start - range.start));
                if !packs {
                    context.stage(chunk, there, part.len(), home.is_none())?;
                }
                self.enqueue(context, packs, part.clone(), chunk)?;
                if packs {
                    context.stage(there, chunk, part.len(), home.is_none())?;
                }
            }
            context.wait()
        }));
    }

    /// # Safety
    /// `packed` is accessible until the stream is idle, and to kernels too unless the data is one run.
    pub(super) unsafe fn enqueue(
        &self, context: &mut Context, packs: bool, range: Range<usize>, mut packed: usize,
    ) -> Result<()> {
        let (mut batch, mut outcome) = (Vec::new(), Ok(()));
        (self.walk)(range, &mut |Rows { address, bytes, count, stride }| {
            let last = address.wrapping_add_signed(stride.wrapping_mul(count as isize - 1));
            let Range { start, end } = self.allocation.range;
            // With absolute addresses, a datatype may also reach into other kinds of memory.
            let is_inside = start <= address.min(last) && address.max(last) + bytes <= end;
            let mut ends = [(address, stride), (packed, bytes as isize)];
            ends.rotate_left(packs.into());
            let [(to, to_stride), (from, from_stride)] = ends;
            let rows = Move { to, from, to_stride, from_stride, bytes, count };
            packed += bytes * count;
            if !self.is_one_run && is_inside && bytes < LONG_RUN && context.module().is_some() {
                batch.push(rows);
            } else if outcome.is_ok() {
                outcome = (0..count as isize).try_for_each(|row| {
                    let (to, from) =
                        (to.wrapping_add_signed(row * to_stride), from.wrapping_add_signed(row * from_stride));
                    // SAFETY: the promises of the caller and the constructor.
                    unsafe { context.copy(to, from, bytes) }
                });
            }
        });
        // SAFETY: as above.
        outcome.and_then(|()| batch.chunks(Context::MOVES).try_for_each(|moves| unsafe { context.launch_moves(moves) }))
    }
}

impl Context {
    const MOVES: usize = TABLE_BYTES / size_of::<Move>();

    unsafe fn copy(&mut self, to: usize, from: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.driver.copy(to, from, bytes, self.stream) }
    }

    /// Copies to or from a pinned chunk, after all that is in the stream.
    unsafe fn stage(&mut self, to: usize, from: usize, bytes: usize, is_within_host: bool) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            match is_within_host {
                true => self.wait().map(|()| (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes)),
                false => self.copy(to, from, bytes),
            }
        }
    }

    unsafe fn launch_moves(&mut self, moves: &[Move]) -> Result<()> {
        if self.table_used + moves.len() > Self::MOVES {
            self.wait()?;
        }
        let table = self.pinned.range.start + 2 * CHUNK + self.table_used * size_of::<Move>();
        self.table_used += moves.len();
        let longest = moves.iter().map(|rows| rows.bytes * rows.count).max().unwrap_or(0);
        let blocks = [longest.div_ceil(8 * THREADS).min(MOST_BLOCKS.div_ceil(moves.len())), moves.len()];
        let module = self.module().expect("only then are moves batched");
        // SAFETY: no kernel still reads that part of the table, and the caller vouches for the rows.
        unsafe {
            (table as *mut Move).copy_from_nonoverlapping(moves.as_ptr(), moves.len());
            self.driver.launch(module, MOVE_ROWS, blocks.map(|count| count as u32), &[table], self.stream)
        }
    }
}

/// Copies runs, each given as (to, from, bytes), between the host and the memory in or near `allocation`.
///
/// # Safety
/// All are accessible.
pub unsafe fn copy(allocation: &Allocation, runs: impl IntoIterator<Item = (usize, usize, usize)>) {
    or_exit(within(allocation, |context| {
        // SAFETY: the caller's promise.
        runs.into_iter().try_for_each(|(to, from, bytes)| unsafe { context.copy(to, from, bytes) })?;
        context.wait()
    }));
}

/// `out = left op right`, by a kernel. Returns false, having done nothing, unless `out` is on a device that has one.
///
/// # Safety
/// Each is a run of `bytes`, in any kind of memory, and the arithmetic applies to the element.
pub unsafe fn combine(
    arithmetic: Arithmetic, element: Element, operands: [usize; 2], out: usize, bytes: usize,
) -> bool {
    let is_aligned = |address: usize| address.is_multiple_of(element.size());
    let Some(allocation) = find(out).filter(|_| is_aligned(out)) else { return false };
    let homes = operands.map(find);
    // SAFETY: the caller's promise, and each part fits its pinned chunk, which the stream uses in order.
    or_exit(within(&allocation, |context| unsafe {
        let Some(module) = context.module() else { return Ok(false) };
        let is_here =
            [0, 1].map(|side| is_aligned(operands[side]) && homes[side].as_ref().is_some_and(|it| context.owns(it)));
        let (step, name) = (if is_here == [true; 2] { bytes.max(1) } else { CHUNK }, combiner(arithmetic, element));
        for start in (0..bytes).step_by(step) {
            let length = step.min(bytes - start);
            let mut with = [operands[0] + start, operands[1] + start, out + start, length];
            for side in (0..2).filter(|&side| !is_here[side]) {
                let chunk = context.pinned.range.start + side * CHUNK;
                context.stage(chunk, std::mem::replace(&mut with[side], chunk), length, homes[side].is_none())?;
            }
            let blocks = length.div_ceil(element.size() * THREADS).min(MOST_BLOCKS) as u32;
            context.driver.launch(module, &name, [blocks, 1], &with, context.stream)?;
        }
        context.wait().map(|()| true)
    }))
}
