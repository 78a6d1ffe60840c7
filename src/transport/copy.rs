//! Copying into and out of lines that another core owns.
// The tuned copies are for x86-64.
#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

use std::mem::MaybeUninit;

use crate::datatype::Buffer;
#[cfg(target_arch = "x86_64")]
use crate::platform::bulk::copy_cache_lines;
use crate::platform::bulk::{self, suits_string_copy};
use crate::platform::cpu_profile::{CpuProfile, LINE};

/// From this length on, a copy may ask for its target's lines ahead of time.
pub const SHORTEST_CLAIMED: usize = 32 << 10;

/// As [`Buffer::pack`].
///
/// # Safety
/// As there.
#[inline(always)]
pub unsafe fn pack(data: &Buffer, offset: usize, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match data.contiguous() {
            Some(start) if bytes <= LINE => copy_short(start.wrapping_add(offset), to, bytes),
            Some(start) => copy_longer(start.add(offset), to, bytes),
            None => data.pack(offset, to, bytes),
        }
    }
}

/// As [`pack`], into lines that their last reader may still hold.
///
/// # Safety
/// As there.
#[inline(always)]
pub unsafe fn pack_over(data: &Buffer, offset: usize, to: *mut u8, bytes: usize) {
    let is_direct = || data.contiguous().is_some_and(|start| suits_string_copy(start.wrapping_add(offset), to));
    // SAFETY: the caller's promise.
    unsafe {
        if bytes > LINE && CpuProfile::this().overwrites(bytes) && !is_direct() && !data.is_on_device() {
            pack_staged(data, offset, to, bytes, copy_bytes)
        } else if let Some(start) = data.contiguous().filter(|_| bytes >= SHORTEST_CLAIMED) {
            copy_longer_in(start.add(offset), to, bytes)
        } else {
            pack(data, offset, to, bytes)
        }
    }
}

/// As [`pack`], straight to memory.
///
/// # Safety
/// As there, on a processor with AVX2.
#[inline(never)]
pub unsafe fn pack_past_caches(data: &Buffer, offset: usize, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let copy = |from, to, bytes| stream(from, to, bytes, |_| ());
        #[cfg(not(target_arch = "x86_64"))]
        let copy = |from, to, bytes| copy_bytes(from, to, bytes);
        match data.contiguous() {
            Some(start) => copy(start.add(offset).cast_const(), to, bytes),
            None => pack_staged(data, offset, to, bytes, copy),
        }
    }
}

/// Writes past the cache, which saves reading the lines that are about to be overwritten. It calls `after_line` with the
/// source of each whole one.
///
/// # Safety
/// As for [`copy_bytes`], on a processor with AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
pub unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize, after_line: impl Fn(*const u8)) {
    use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
    let first = to.align_offset(LINE).min(bytes);
    let end = first + (bytes - first) / LINE * LINE;
    // SAFETY: every access lies within the caller's ranges, the streamed ones are aligned, and the fence orders them.
    unsafe {
        copy_bytes(from, to, first);
        for at in (first..end).step_by(LINE) {
            for half in [at, at + LINE / 2] {
                _mm256_stream_si256(to.add(half).cast(), _mm256_loadu_si256(from.add(half).cast()));
            }
            after_line(from.add(at));
        }
        copy_bytes(from.add(end), to.add(end), bytes - end);
        _mm_sfence();
    }
}

/// Ordinary stores would fetch each line first, which takes three times as long as a copy by way of the stack.
#[inline(never)]
unsafe fn pack_staged(
    data: &Buffer, offset: usize, to: *mut u8, bytes: usize, copy: unsafe fn(*const u8, *mut u8, usize),
) {
    const STAGE: usize = 16 << 10;
    let mut space = [MaybeUninit::<u8>::uninit(); STAGE + LINE];
    let stage = space.as_mut_ptr().cast::<u8>();
    // Whole lines away from the target, so that it suits.
    let stage = stage.wrapping_add(to.addr().wrapping_sub(stage.addr()) % LINE);
    let step = bytes.div_ceil(bytes.div_ceil(STAGE)).next_multiple_of(LINE);
    for at in (0..bytes).step_by(step) {
        let length = step.min(bytes - at);
        // SAFETY: the caller's promise, and the stage holds a step.
        unsafe {
            pack(data, offset + at, stage, length);
            copy(stage, to.add(at), length);
        }
    }
}

/// As [`Buffer::unpack`].
///
/// # Safety
/// As there.
#[inline(always)]
pub unsafe fn unpack(data: &Buffer, offset: usize, from: *const u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match data.contiguous() {
            Some(start) => copy_bytes(from, start.wrapping_add(offset), bytes),
            None => data.unpack(offset, from, bytes),
        }
    }
}

/// `memcpy`, without the call for the commonest small sizes, and suited to a ring for long ones.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, except that anything goes for no bytes.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            ..=LINE => copy_short(from, to, bytes),
            _ => copy_longer(from, to, bytes),
        }
    }
}

/// The same without any call, for at most 64 bytes.
///
/// # Safety
/// As for [`copy_bytes`].
#[inline(always)]
pub unsafe fn copy_short(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            8..=16 => both_ends::<u64>(from, to, bytes),
            4..8 => both_ends::<u32>(from, to, bytes),
            17..=32 => both_ends::<[u8; 16]>(from, to, bytes),
            33.. => both_ends::<[u8; 32]>(from, to, bytes),
            2..4 => both_ends::<u16>(from, to, bytes),
            1 => both_ends::<u8>(from, to, bytes),
            0 => {}
        }
    }
}

#[inline(always)]
unsafe fn both_ends<T>(from: *const u8, to: *mut u8, bytes: usize) {
    for offset in [0, bytes - size_of::<T>()] {
        // SAFETY: the caller has at least one `T` of bytes.
        unsafe {
            to.add(offset)
                .cast::<MaybeUninit<T>>()
                .write_unaligned(from.add(offset).cast::<MaybeUninit<T>>().read_unaligned())
        };
    }
}

/// Into lines that their last reader holds.
#[inline]
unsafe fn copy_longer_in(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if bytes >= SHORTEST_CLAIMED && CpuProfile::this().prefers_loops() {
        // SAFETY: the caller's promise, on a processor with AVX2.
        return unsafe { copy_cache_lines::<{ 24 * LINE }>(from, to, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { copy_longer(from, to, bytes) }
}

#[inline]
unsafe fn copy_longer(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if CpuProfile::this().overwrites(bytes) && suits_string_copy(from, to) {
        // SAFETY: the caller's promise. Whether the C library would choose this instruction depends on its version.
        return unsafe {
            std::arch::asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") bytes => _,
                options(nostack, preserves_flags))
        };
    }
    // The C library would use `rep movsb`, which is slow to start and while lines change hands between caches.
    #[cfg(target_arch = "x86_64")]
    if bytes >= 2 << 10 && bytes < CpuProfile::this().long_copy() && std::is_x86_feature_detected!("avx2") {
        // SAFETY: the caller's promise, on a processor with AVX2.
        return unsafe { copy_cache_lines::<0>(from, to, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { bulk::copy(from, to, bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_staged_copy_is_exact() {
        let mut source: Vec<u8> = (0..70_000).map(|at| (at % 251 + 1) as u8).collect();
        for (bytes, shift) in [(4096, 0), (16_384, 1), (16_385, 16), (49_152, 63), (65_536, 0)] {
            let mut target = vec![0; bytes + LINE];
            // SAFETY: both vectors are long enough, and outlive the buffer.
            unsafe {
                let data = Buffer::of_bytes(source.as_mut_ptr(), source.len());
                pack_staged(&data, 100, target.as_mut_ptr().add(shift), bytes, copy_bytes);
            }
            assert_eq!(target[shift..shift + bytes], source[100..100 + bytes]);
            assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), bytes);
        }
    }

    #[test]
    fn every_length_and_alignment_copies_exactly() {
        let source: Vec<u8> = (0..33_000).map(|at| (at % 251 + 1) as u8).collect();
        for bytes in (0..70).chain(2040..2200).chain([4096, 32_767, 32_768, 32_801]) {
            for shift in [0, 1, 31, 63] {
                for copy in [copy_bytes, copy_longer_in] {
                    let mut target = vec![0; bytes + 2 * LINE];
                    // SAFETY: both vectors are long enough.
                    unsafe { copy(source.as_ptr(), target.as_mut_ptr().add(shift), bytes) };
                    assert_eq!(target[shift..shift + bytes], source[..bytes]);
                    assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), bytes);
                }
            }
        }
    }
}
