//! The loops that pack and unpack, with short runs moved by a few instructions instead of a call.

use std::ops::{ControlFlow, Range};
use std::ptr;

use smallvec::SmallVec;

use super::layout::{Layout, Record, Strip, Visitor};
use crate::platform::bulk;

/// Moves `bytes`, which lie between `N` and `2 * N`, as two blocks that may overlap.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: both blocks are inside the caller's ranges.
    unsafe {
        ptr::copy_nonoverlapping(from, to, N);
        if bytes > N {
            ptr::copy_nonoverlapping(from.add(bytes - N), to.add(bytes - N), N);
        }
    }
}

/// Evaluates `$body` with `$copy` bound to the best way of moving runs of `$bytes`.
macro_rules! by_run_length {
    ($bytes:expr, |$copy:ident| $body:expr) => {
        by_run_length!(@ $bytes, $copy, $body;
            1 => |from, to| copy_ends::<1>(from, to, 1),
            4 => |from, to| copy_ends::<4>(from, to, 4),
            8 => |from, to| copy_ends::<8>(from, to, 8),
            16 => |from, to| copy_ends::<16>(from, to, 16),
            2..4 => |from, to| copy_ends::<2>(from, to, $bytes),
            5..8 => |from, to| copy_ends::<4>(from, to, $bytes),
            9..16 => |from, to| copy_ends::<8>(from, to, $bytes),
            17..=32 => |from, to| copy_ends::<16>(from, to, $bytes),
            33..=64 => |from, to| copy_ends::<32>(from, to, $bytes),
            65..=128 => |from, to| copy_ends::<64>(from, to, $bytes),
            _ => |from, to| bulk::copy(from, to, $bytes),
        )
    };
    (@ $bytes:expr, $copy:ident, $body:expr; $($lengths:pat => $way:expr,)*) => {
        match $bytes { $($lengths => { let $copy = $way; $body })* }
    };
}

/// Whoever makes one vouches for the memory of every strip that it is given.
struct Mover<const PACK: bool> {
    scattered: *mut u8,
    packed: *mut u8,
}

/// Records of at most so many runs are moved a field at a time, so that the way to copy is chosen once for many runs.
const MOST_FIELDS: usize = 16;
/// How many records are moved so together: few enough to stay in the cache from one field to the next.
const TILE: usize = 32;
/// Records further apart than this may all fall into a few sets of the cache.
const LONGEST_STRIDE: usize = 1024;

impl<const PACK: bool> Mover<PACK> {
    /// Moves a run of `bytes` at each of `offsets` from `base`. On the packed side they lie `step` apart.
    #[inline(always)]
    fn move_runs(&self, base: isize, offsets: impl Iterator<Item = isize>, bytes: usize, step: usize) {
        let (base, mut packed) = (self.scattered.wrapping_offset(base), self.packed);
        // SAFETY: the walk gives only runs of the layout, and as many bytes as the packed side has.
        unsafe {
            by_run_length!(bytes, |copy| for offset in offsets {
                let scattered = base.wrapping_offset(offset);
                let (from, to): (*const u8, *mut u8) = if PACK { (scattered, packed) } else { (packed, scattered) };
                copy(from, to);
                packed = packed.wrapping_add(step);
            })
        }
    }

    /// Moves `count` records, if they have few fields. `offsets` tells where some of them are.
    #[inline(never)]
    fn move_records<I: Iterator<Item = isize>>(
        &mut self, record: Record, base: isize, count: usize, offsets: impl Fn(Range<usize>) -> I,
    ) -> bool {
        let runs = record.run_count();
        if runs > MOST_FIELDS.min(count) {
            return false;
        }
        let mut fields = SmallVec::<[(isize, usize); MOST_FIELDS]>::new();
        let _ = record.walk(base, &mut |strip: Strip| fields.extend(strip.offsets().map(|at| (at, strip.bytes))));
        let (mut first, tile) = (0, if runs == 1 { count } else { TILE });
        while first < count {
            let tile = first..count.min(first + tile);
            let next = self.packed.wrapping_add(tile.len() * record.bytes);
            for &(field, bytes) in &fields {
                self.move_runs(field, offsets(tile.clone()), bytes, record.bytes);
                self.packed = self.packed.wrapping_add(bytes);
            }
            (first, self.packed) = (tile.end, next);
        }
        true
    }
}

impl<const PACK: bool> Visitor for Mover<PACK> {
    #[inline(never)]
    fn strip(&mut self, strip: Strip) -> ControlFlow<()> {
        self.move_runs(0, strip.offsets(), strip.bytes, strip.bytes);
        self.packed = self.packed.wrapping_add(strip.size());
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn run(&mut self, offset: isize, bytes: usize) -> ControlFlow<()> {
        self.move_runs(offset, std::iter::once(0), bytes, 0);
        self.packed = self.packed.wrapping_add(bytes);
        ControlFlow::Continue(())
    }

    #[inline]
    fn strided(&mut self, record: Record, first: isize, count: usize, stride: isize) -> bool {
        let offsets = |some: Range<usize>| some.map(|index| stride.wrapping_mul(index as isize));
        stride.unsigned_abs() <= LONGEST_STRIDE && self.move_records(record, first, count, offsets)
    }

    #[inline]
    fn listed(&mut self, record: Record, base: isize, offsets: &[isize]) -> bool {
        self.move_records(record, base, offsets.len(), |some| offsets[some].iter().copied())
    }
}

/// Packs or unpacks `bytes` of the packed form, from `skip` on.
///
/// # Safety
/// The layout's runs at `scattered`, and `bytes` at `packed`, must be accessible and must not overlap.
#[inline]
pub(super) unsafe fn transfer<const PACK: bool>(
    layout: &Layout, scattered: *mut u8, skip: usize, packed: *mut u8, bytes: usize,
) {
    let mover = &mut Mover::<PACK> { scattered, packed };
    let _ = match layout.strip().filter(|_| bytes == layout.size()) {
        Some(all) => mover.strip(all),
        None => layout.walk(0, skip, bytes, mover),
    };
}

impl Strip {
    fn assert_inside(&self, scattered: &[u8], packed: &[u8]) {
        // Wide enough that no strip overflows.
        let (first, bytes) = (self.offset as i128, self.bytes as i128);
        let last = first + self.stride as i128 * self.count.saturating_sub(1) as i128;
        assert!(first.min(last) >= 0 && first.max(last) <= scattered.len() as i128 - bytes);
        assert!(self.bytes.checked_mul(self.count).is_some_and(|size| size <= packed.len()));
    }

    /// Packs or unpacks its runs, which count from `scattered`.
    ///
    /// # Safety
    /// As for a layout.
    #[inline(always)]
    pub unsafe fn transfer<const PACK: bool>(self, scattered: *mut u8, packed: *mut u8) {
        let run = scattered.wrapping_offset(self.offset);
        match self.count {
            // SAFETY: the caller's promise.
            1 => unsafe {
                if PACK { bulk::copy(run, packed, self.bytes) } else { bulk::copy(packed, run, self.bytes) }
            },
            _ => _ = Mover::<PACK> { scattered, packed }.strip(self),
        }
    }

    /// Copies its runs of `scattered` to the front of `packed`.
    pub fn gather(self, scattered: &[u8], packed: &mut [u8]) {
        self.assert_inside(scattered, packed);
        let _ = Mover::<true> { scattered: scattered.as_ptr().cast_mut(), packed: packed.as_mut_ptr() }.strip(self);
    }

    /// Copies the front of `packed` to its runs of `scattered`.
    pub fn scatter(self, packed: &[u8], scattered: &mut [u8]) {
        self.assert_inside(scattered, packed);
        let _ = Mover::<false> { scattered: scattered.as_mut_ptr(), packed: packed.as_ptr().cast_mut() }.strip(self);
    }
}
