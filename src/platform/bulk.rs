//! Long copies, without the C library's worst case.
//!
//! For middling lengths it uses `rep movsb`. On a Zen 3 that runs at a tenth of its speed if the target lies just above
//! the source, counted within a page. So it does between any aligned block and a large one from `malloc`.

use super::cpu_profile::{CpuProfile, LINE};

/// The lengths for which the C library may choose that instruction.
const STRING_COPIES: std::ops::RangeInclusive<usize> = 2 << 10..=1 << 20;

/// Payloads that start so far into a page suit both aligned memory and that from `malloc`, in both directions.
pub const SKEW: usize = 4 * LINE;

#[inline(always)]
pub fn suits_string_copy(from: *const u8, to: *mut u8) -> bool {
    !(1..LINE).contains(&(to.addr().wrapping_sub(from.addr()) % 4096))
}

/// # Safety
/// As for `ptr::copy`.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match STRING_COPIES.contains(&bytes) && !suits_string_copy(from, to) {
            true => copy_unsuited(from, to, bytes),
            false => to.copy_from(from, bytes),
        }
    }
}

/// As `Vec::extend_from_slice`.
#[inline]
pub fn extend(vector: &mut Vec<u8>, bytes: &[u8]) {
    vector.reserve(bytes.len());
    // SAFETY: there is space for as many, which are then written.
    unsafe {
        copy(bytes.as_ptr(), vector.as_mut_ptr().add(vector.len()), bytes.len());
        vector.set_len(vector.len() + bytes.len());
    }
}

#[inline(never)]
unsafe fn copy_unsuited(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if CpuProfile::this().is_amd() && to.addr().abs_diff(from.addr()) >= bytes {
        // SAFETY: the caller's promise, the ranges lie apart, and those profiles have AVX2.
        return unsafe { copy_cache_lines::<0>(from, to, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from(from, bytes) }
}

/// Calls `line` with the offset of each whole line in `range`, in two interleaved halves if it `may_split` and that is
/// quicker. The processor then fetches ahead in both.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn each_line(range: std::ops::Range<usize>, may_split: bool, line: impl Fn(usize)) {
    use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
    const SHORTEST_SPLIT: usize = 4096;
    let lines = range.len() / LINE;
    let half =
        if may_split && range.len() >= SHORTEST_SPLIT && CpuProfile::this().prefers_loops() { lines / 2 } else { 0 };
    // The fence keeps the compiler from turning a loop back into a call.
    let visit = |number: usize| (line(range.start + number * LINE), compiler_fence(SeqCst)).0;
    (0..half).for_each(|number| (visit(number), visit(half + number)).0);
    (2 * half..lines).for_each(visit);
}

/// Claims the target's lines `AHEAD` bytes before it writes them.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, with at least a line, on a processor with AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
pub unsafe fn copy_cache_lines<const AHEAD: usize>(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: every line lies within the caller's ranges, which hold at least one.
    unsafe {
        let line = |at: usize| {
            to.add(at)
                .cast::<[std::arch::x86_64::__m256i; 2]>()
                .write_unaligned(from.add(at).cast::<[_; 2]>().read_unaligned())
        };
        let claim = |at: usize| {
            if AHEAD > 0 && at < bytes {
                super::cpu_profile::claim(to.add(at));
            }
        };
        (0..AHEAD).step_by(LINE).for_each(claim);
        line(0);
        // Two streams would be slower with claims.
        each_line(to.align_offset(LINE)..bytes, AHEAD == 0, |at| (claim(at + AHEAD), line(at)).1);
        line(bytes - LINE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_exact_at_any_distance_and_may_overlap() {
        let original: Vec<u8> = (0..40_000).map(|at| (at % 251) as u8).collect();
        for bytes in [0, 100, 2047, 2048, 2049, 4100, 12_345] {
            for (from, to) in [(0, 16), (5, 4096 + 6), (0, 16_384 + 16), (3, 16_384 + 66), (20_480, 63), (9, 20_000)] {
                let (mut copied, mut expected) = (original.clone(), original.clone());
                expected.copy_within(from..from + bytes, to);
                let start = copied.as_mut_ptr();
                // SAFETY: both ranges lie in the vector.
                unsafe { copy(start.add(from), start.add(to), bytes) };
                assert!(copied == expected, "{bytes} bytes from {from} to {to}");
            }
        }
    }
}
