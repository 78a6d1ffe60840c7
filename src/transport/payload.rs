//! Reading a payload out of memory that its writer will use again.
//!
//! On AMD's processors the reader leaves a mark in each line, which speeds its way back.
// The tuned copies are for x86-64.
#![cfg_attr(not(target_arch = "x86_64"), allow(unused))]

use std::marker::PhantomData;
use std::sync::LazyLock;

use super::Packet;
use super::copy::copy_bytes;
use crate::platform::cpu_profile::{CpuProfile, LINE};

/// From this length on, a message is written straight to memory: it would not stay in the cache, which other ranks share.
static OUTGROWS_CACHE: LazyLock<usize> = LazyLock::new(|| {
    if CpuProfile::this() == CpuProfile::Other {
        return usize::MAX;
    }
    // SAFETY: it takes no pointer.
    let cache = unsafe { libc::sysconf(libc::_SC_LEVEL3_CACHE_SIZE) };
    usize::try_from(cache / 4).unwrap_or(0).clamp(SHORTEST_OUTGROWING, 4 * SHORTEST_OUTGROWING)
});
const SHORTEST_OUTGROWING: usize = 4 << 20;

/// Bytes that are read once.
pub struct Payload<'a> {
    start: *const u8,
    length: usize,
    wants_marks: bool,
    _memory: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Payload<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), length: bytes.len(), wants_marks: false, _memory: PhantomData }
    }
}

impl Packet {
    /// To be taken once, and before the packet is consumed.
    #[inline(always)]
    pub fn payload(&mut self) -> Payload<'_> {
        let is_fetched_back = self.is_in_ring && !CpuProfile::this().overwrites(self.length);
        // SAFETY: the packet is the reader's until it is consumed.
        unsafe { Payload::new(self.payload, self.length, is_fetched_back) }
    }
}

impl Payload<'_> {
    /// # Safety
    /// The bytes stay readable, and if they are `reused` by another core, may be overwritten once they are read.
    #[inline(always)]
    pub unsafe fn new(start: *const u8, length: usize, reused: bool) -> Self {
        Self { start, length, wants_marks: reused && CpuProfile::this().marks_cache_lines(), _memory: PhantomData }
    }

    #[inline(always)]
    pub fn length(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the constructor's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    /// Ends the reading.
    #[inline(always)]
    pub fn spend(self) {
        if self.wants_marks {
            // SAFETY: the constructor's promise.
            (0..self.length).step_by(LINE).for_each(|at| unsafe { self.start.add(at).cast_mut().write_volatile(0) });
        }
    }

    /// Copies the first `bytes`, which are a part of a message of `total`, and ends the reading.
    ///
    /// # Safety
    /// It has that many, and `to` has room for them.
    #[inline(always)]
    pub unsafe fn spend_into(self, to: *mut u8, bytes: usize, total: usize) {
        // SAFETY: the promises of the caller and the constructor; only processors with AVX2 like marks or bypass the cache.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if total > SHORTEST_OUTGROWING && total >= *OUTGROWS_CACHE {
                let mark = |line: *const u8| line.cast_mut().write_volatile(0);
                return super::copy::stream(self.start, to, bytes, |line| _ = self.wants_marks.then(|| mark(line)));
            } else if self.wants_marks {
                return copy_and_mark(self.start.cast_mut(), to, bytes);
            }
            copy_bytes(self.start, to, bytes);
        }
    }
}

/// One pass is a tenth faster than two.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_and_mark(from: *mut u8, to: *mut u8, bytes: usize) {
    type CacheLine = std::mem::MaybeUninit<[std::arch::x86_64::__m256i; 2]>;
    let whole = bytes / LINE * LINE;
    // SAFETY: every access lies within the caller's ranges.
    unsafe {
        crate::platform::bulk::each_line(0..whole, true, |at| {
            to.add(at).cast::<CacheLine>().write_unaligned(from.add(at).cast::<CacheLine>().read_unaligned());
            from.add(at).write_volatile(0);
        });
        if whole < bytes {
            copy_bytes(from.add(whole), to.add(whole), bytes - whole);
            from.add(whole).write_volatile(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spending_copies_exactly_and_touches_nothing_beyond() {
        let cases = [(41, 41), (64, 64), (65, 65), (4096, 4096), (5000, 4999), (5000, 100), (5000, 0)];
        for ((length, bytes), total) in cases.into_iter().flat_map(|case| [(case, 5000), (case, 1 << 30)]) {
            let original: Vec<u8> = (0..6000).map(|at| (at % 251 + 1) as u8).collect();
            let (mut source, mut target) = (original.clone(), vec![0; 6000]);
            // SAFETY: both vectors are long enough.
            unsafe {
                Payload::new(source.as_mut_ptr(), length, true).spend_into(target[1..].as_mut_ptr(), bytes, total)
            };
            assert_eq!(target[1..=bytes], original[..bytes]);
            assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), bytes);
            assert_eq!(source[length..], original[length..]);
        }
    }
}
