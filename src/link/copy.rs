//! Copying into and out of lines that another core owns.

use std::mem::MaybeUninit;

use crate::datatype::Buffer;

pub(super) const LINE: usize = 64;
pub(super) const CAN_BYPASS: bool = cfg!(target_arch = "x86_64");

/// How stores reach the reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Cached,
    Bypassing,
}

impl Route {
    pub fn other(self) -> Self {
        if self == Route::Cached { Route::Bypassing } else { Route::Cached }
    }

    /// As [`Buffer::pack`].
    ///
    /// # Safety
    /// As there; to bypass, `to` must start a cache line.
    #[inline(always)]
    pub unsafe fn pack(self, data: &Buffer, offset: usize, to: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, data.contiguous()) {
                #[cfg(target_arch = "x86_64")]
                (Route::Bypassing, _) => pack_past_cache(data, offset, to, bytes),
                (_, Some(start)) => copy_bytes(start.wrapping_add(offset), to, bytes),
                (_, None) => data.pack(offset, to, bytes),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn pack_past_cache(data: &Buffer, offset: usize, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    const BLOCK: usize = 4096;
    // SAFETY: each range lies within the caller's, or the block; the fence orders these stores before later ones.
    unsafe {
        let stream = |from: *const u8, to: *mut u8, bytes: usize| {
            let whole = bytes / LINE * LINE;
            for at in (0..whole).step_by(LINE) {
                let line = from.add(at).cast::<[__m128i; 4]>().read_unaligned();
                (0..4).for_each(|quarter| _mm_stream_si128(to.add(at).cast::<__m128i>().add(quarter), line[quarter]));
            }
            to.add(whole).copy_from_nonoverlapping(from.add(whole), bytes - whole);
        };
        if let Some(start) = data.contiguous() {
            stream(start.add(offset), to, bytes);
        } else {
            let mut block = MaybeUninit::<[u8; BLOCK]>::uninit();
            for done in (0..bytes).step_by(BLOCK) {
                let part = BLOCK.min(bytes - done);
                data.pack(offset + done, block.as_mut_ptr().cast(), part);
                stream(block.as_ptr().cast(), to.add(done), part);
            }
        }
        _mm_sfence();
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
            8..=16 => both_ends::<u64>(from, to, bytes),
            4..8 => both_ends::<u32>(from, to, bytes),
            0 => {}
            _ => copy_longer(from, to, bytes),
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

#[inline]
unsafe fn copy_longer(from: *const u8, to: *mut u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if (2 << 10..32 << 10).contains(&bytes) && *PREFERS_VECTORS {
        // SAFETY: the caller's promise, on a processor with AVX2.
        return unsafe { copy_lines(from, to, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, bytes) }
}

/// The C library would use `rep movsb`. On Intel's processors that is slower while lines change hands between caches,
/// and pays only for the long parts of messages that outgrow them. On AMD's it is the faster.
#[cfg(target_arch = "x86_64")]
static PREFERS_VECTORS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    std::is_x86_feature_detected!("avx2") && std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Genu")
});

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn copy_lines(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: every line lies within the caller's ranges, which hold at least one.
    unsafe {
        let line = |at: usize| {
            to.add(at)
                .cast::<[std::arch::x86_64::__m256i; 2]>()
                .write_unaligned(from.add(at).cast::<[_; 2]>().read_unaligned())
        };
        line(0);
        let mut at = LINE - to.addr() % LINE;
        while at + LINE < bytes {
            line(at);
            // Keeps the compiler from turning the loop back into a call.
            std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
            at += LINE;
        }
        line(bytes - LINE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::{Datatype, Predefined, Recipe};

    #[test]
    fn both_routes_pack_the_same() {
        #[repr(align(64))]
        struct Target([u8; 10_000]);
        let mut source: Vec<u8> = (0..30_000).map(|at| (at % 251 + 1) as u8).collect();
        let spaced = Recipe::Resized { lower_bound: 0, extent: 3, of: Predefined::Byte.into() };
        for datatype in [Predefined::Byte.into(), Datatype::new(spaced).unwrap()] {
            // SAFETY: the source holds that many elements of either type.
            let data = unsafe { Buffer::new(source.as_mut_ptr(), 10_000, datatype) };
            for (route, bytes) in [(Route::Cached, 9001), (Route::Bypassing, 9001), (Route::Bypassing, 4096)] {
                let mut target = Target([0; 10_000]);
                // SAFETY: both are long enough, and the target starts a line.
                unsafe { route.pack(&data, 7, target.0.as_mut_ptr(), bytes) };
                assert_eq!(target.0[..bytes], data.to_vec()[7..7 + bytes]);
                assert_eq!(target.0[bytes], 0);
            }
        }
    }

    #[test]
    fn every_length_and_alignment_copies_exactly() {
        let source: Vec<u8> = (0..5000).map(|at| (at % 251 + 1) as u8).collect();
        for bytes in (0..70).chain(2040..2200).chain([4096]) {
            for shift in [0, 1, 31, 63] {
                let mut target = vec![0; 5000];
                // SAFETY: both vectors are long enough.
                unsafe { copy_bytes(source.as_ptr(), target.as_mut_ptr().add(shift), bytes) };
                assert_eq!(target[shift..shift + bytes], source[..bytes]);
                assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), bytes);
            }
        }
    }
}
