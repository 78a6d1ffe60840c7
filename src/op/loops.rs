//! The element-wise loop, compiled once for each instruction set.
//!
//! Every element gets one operation of its own, never fused or reordered, so all versions give the same bits.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use super::element::Operator;

/// `out[i] = left[i] op right[i]` for `count` elements, at any alignment. `out` is one of the inputs or apart from
/// both. MPI_REPLACE gives `left`, and MPI_NO_OP gives `right`.
pub type Kernel = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Instructions {
    /// Processors older than VBMI2 lower their clock for a millisecond after any 512-bit instruction, which costs
    /// the program more than the wider loop saves.
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if !std::is_x86_feature_detected!("avx512vbmi2") {
            return Self::widest().min(Self::Avx2);
        }
        Self::widest()
    }

    pub fn widest() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::is_x86_feature_detected as has;
            if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                return Self::Avx512;
            }
            if has!("avx2") {
                return Self::Avx2;
            }
        }
        Self::Portable
    }

    /// The kernel may be called only on a processor that has these instructions.
    #[inline]
    pub fn kernel<T: Copy, O: Operator<T>>(self) -> Kernel {
        // No processor has vector arithmetic for wider elements, but for pairs of doubles.
        if const { align_of::<T>() > 8 } {
            return one_by_one::<T, O>;
        }
        match self {
            Self::Portable => in_blocks::<T, O>,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => avx2::<T, O>,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => avx512::<T, O>,
        }
    }
}

#[inline(always)]
unsafe fn one_by_one<T: Copy, O: Operator<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..count {
        // SAFETY: a kernel's caller gives `count` elements at each address.
        unsafe {
            out.add(index)
                .write_unaligned(O::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned()));
        }
    }
}

/// Each block is computed in registers and then stored. Writing to `out` directly would make the compiler fall back to
/// scalar code whenever `out` is one of the inputs.
#[inline(always)]
unsafe fn in_blocks<T: Copy, O: Operator<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    const BLOCK: usize = 128;
    if count == 1 {
        // SAFETY: the contract is the same.
        return unsafe { one_by_one::<T, O>(left, right, out, 1) };
    }
    let per_block = BLOCK / size_of::<T>();
    let whole = count / per_block * BLOCK;
    let mut at = 0;
    // SAFETY: the blocks and the rest together are the caller's `count` elements.
    unsafe {
        while at < whole {
            let mut block = MaybeUninit::<[u8; BLOCK]>::uninit();
            one_by_one::<T, O>(left.add(at), right.add(at), block.as_mut_ptr().cast(), per_block);
            std::ptr::copy_nonoverlapping(block.as_ptr().cast(), out.add(at), BLOCK);
            at += BLOCK;
            // Keeps the compiler from vectorising across blocks as well, which it does with slow gathers.
            compiler_fence(Ordering::SeqCst);
        }
        one_by_one::<T, O>(left.add(at), right.add(at), out.add(at), count % per_block);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Copy, O: Operator<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the contract is the same.
    unsafe { in_blocks::<T, O>(left, right, out, count) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn avx512<T: Copy, O: Operator<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    // SAFETY: the contract is the same.
    unsafe { in_blocks::<T, O>(left, right, out, count) }
}
