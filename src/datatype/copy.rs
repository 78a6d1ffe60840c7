//! The loops that pack and unpack, with short runs moved by a few instructions instead of a call.

use std::ops::ControlFlow;
use std::ptr;

use super::layout::{Layout, Strip, Visitor};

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
            _ => |from, to| ptr::copy_nonoverlapping(from, to, $bytes),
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

impl<const PACK: bool> Mover<PACK> {
    #[inline(always)]
    fn each_run(&mut self, strip: Strip, copy: impl Fn(*const u8, *mut u8)) {
        let (mut scattered, mut packed) = (self.scattered.wrapping_offset(strip.offset), self.packed);
        for _ in 0..strip.count {
            if PACK {
                copy(scattered, packed)
            } else {
                copy(packed, scattered)
            }
            scattered = scattered.wrapping_offset(strip.stride);
            packed = packed.wrapping_add(strip.bytes);
        }
        self.packed = packed;
    }

    #[inline(always)]
    fn move_strip(&mut self, strip: Strip) -> ControlFlow<()> {
        // SAFETY: the walk gives only runs of the layout, and as many bytes as the packed side has.
        unsafe { by_run_length!(strip.bytes, |copy| self.each_run(strip, copy)) };
        ControlFlow::Continue(())
    }
}

impl<const PACK: bool> Visitor for Mover<PACK> {
    #[inline(never)]
    fn strip(&mut self, strip: Strip) -> ControlFlow<()> {
        self.move_strip(strip)
    }

    #[inline(always)]
    fn run(&mut self, offset: isize, bytes: usize) -> ControlFlow<()> {
        self.move_strip(Strip { offset, bytes, count: 1, stride: 0 })
    }
}

/// Packs or unpacks `bytes` of the packed form, from `skip` on.
///
/// # Safety
/// The layout's runs at `scattered`, and `bytes` at `packed`, must be accessible and must not overlap.
pub(super) unsafe fn transfer<const PACK: bool>(
    layout: &Layout, scattered: *mut u8, skip: usize, packed: *mut u8, bytes: usize,
) {
    let _ = layout.walk(0, skip, bytes, &mut Mover::<PACK> { scattered, packed });
}

impl Strip {
    fn assert_inside(&self, scattered: &[u8], packed: &[u8]) {
        // Wide enough that no strip overflows.
        let (first, bytes) = (self.offset as i128, self.bytes as i128);
        let last = first + self.stride as i128 * self.count.saturating_sub(1) as i128;
        assert!(first.min(last) >= 0 && first.max(last) <= scattered.len() as i128 - bytes);
        assert!(self.bytes.checked_mul(self.count).is_some_and(|size| size <= packed.len()));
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
