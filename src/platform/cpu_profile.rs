//! How cache lines best travel between cores, which differs from one kind of processor to the next.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

pub const LINE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CpuProfile {
    /// With AVX2. A writer gets a line back several times faster from a reader that has written to it too.
    Amd,
    /// Zen 5 and later. The same, but `rep movsb` overwrites a line without getting it back at all.
    RecentAmd,
    /// Sapphire Rapids and later. Even a read takes a changed line away from its core, and `rep movsb` is quick.
    RecentXeon,
    Other,
}

impl CpuProfile {
    #[inline(always)]
    pub fn this() -> Self {
        static THIS: LazyLock<CpuProfile> = LazyLock::new(CpuProfile::identify);
        *THIS
    }

    /// A forced profile still needs AVX2. Its other instructions are hints, which any such processor accepts.
    fn identify() -> Self {
        #[cfg(target_arch = "x86_64")]
        if std::is_x86_feature_detected!("avx2") {
            use std::arch::x86_64::{__cpuid, __cpuid_count};
            const CLDEMOTE: u32 = 1 << 25;
            const ZEN_5: u32 = 26;
            let family = || (__cpuid(1).eax >> 8 & 0xf) + (__cpuid(1).eax >> 20 & 0xff);
            match (crate::config::CPU_PROFILE.choice(), &__cpuid(0).ebx.to_le_bytes()) {
                ("auto", b"Auth") if family() >= ZEN_5 => return Self::RecentAmd,
                ("zen5", _) => return Self::RecentAmd,
                ("amd" | "amd-far", _) | ("auto", b"Auth") => return Self::Amd,
                ("xeon", _) => return Self::RecentXeon,
                ("auto", b"Genu") if __cpuid_count(7, 0).ecx & CLDEMOTE != 0 => return Self::RecentXeon,
                _ => {}
            }
        }
        Self::Other
    }

    #[inline(always)]
    pub fn is_amd(self) -> bool {
        matches!(self, Self::Amd | Self::RecentAmd)
    }

    /// Whether readers write to the lines that they are done with.
    #[inline(always)]
    pub fn marks_cache_lines(self) -> bool {
        self.is_amd()
    }

    /// Whether so many bytes are copied by `rep movsb`, whose reader need leave no marks.
    #[inline(always)]
    pub fn overwrites(self, bytes: usize) -> bool {
        self == Self::RecentAmd && (4 << 10..=64 << 10).contains(&bytes)
    }

    /// Whether long payloads for a core that shares no cache are written straight to memory.
    #[inline(always)]
    pub fn bypasses_far_caches(self) -> bool {
        self == Self::Amd
    }

    /// From this length on, the C library's `rep movsb` moves lines between caches faster than a loop does.
    #[inline(always)]
    pub fn long_copy(self) -> usize {
        match self {
            Self::RecentXeon => 8 << 10,
            _ if self.prefers_loops() => 256 << 10,
            _ => 32 << 10,
        }
    }

    /// Whether a long copy gains by asking for a ring's lines early, and by running in two streams: each a tenth on
    /// Zen 3, between cores that share no cache. Zen 4, which has AVX-512, stays with `rep movsb`.
    #[inline]
    pub fn prefers_loops(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self == Self::Amd && !std::is_x86_feature_detected!("avx512f");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// From this length on, two cores that each have the kernel copy a share beat two that stream through a ring.
    pub fn long_message(self) -> usize {
        if self == Self::RecentXeon { 1 << 20 } else { usize::MAX }
    }

    /// Moves a line that was just written to the shared cache. Its reader finds it sooner there, and a look for the
    /// answer no longer takes it from the core that is answering.
    #[inline(always)]
    pub fn hand_over<T>(self, line: *const T) {
        #[cfg(target_arch = "x86_64")]
        if self == Self::RecentXeon {
            // SAFETY: a hint, which changes no data and never faults.
            unsafe { std::arch::asm!("cldemote [{}]", in(reg) line, options(nostack, preserves_flags)) }
        }
        let _ = line;
    }

    /// The same for a payload, unless it is so long that this would hold the writer up.
    #[inline(always)]
    pub fn hand_over_payload(self, start: *const u8, bytes: usize) {
        if self == Self::RecentXeon && bytes <= 2 << 10 {
            (0..bytes).step_by(LINE).for_each(|at| self.hand_over(start.wrapping_add(at)));
        }
    }

    /// Which of some lines, each touched by `read`, this core gets back soonest once it is handed over. The shared
    /// cache is spread over several dies, and a message through another die's share takes a third longer.
    pub fn nearest<T>(self, lines: &[T], read: impl Fn(&T)) -> usize {
        let trip = |line: &T| {
            read(line);
            self.hand_over(line);
            (0..8).for_each(|_| std::hint::spin_loop());
            let began = Instant::now();
            read(line);
            began.elapsed()
        };
        let median_trip = |&index: &usize| {
            let mut turns: [_; 5] = std::array::from_fn(|_| trip(&lines[index]));
            *turns.select_nth_unstable(2).1
        };
        if self == Self::RecentXeon { (0..lines.len()).min_by_key(median_trip).unwrap_or(0) } else { 0 }
    }

    /// How often a loop watches one line and nothing else: longer than its trip from the farthest core takes.
    #[inline(always)]
    pub fn undivided_looks(self) -> u32 {
        if self == Self::RecentXeon { 512 } else { 2048 }
    }

    /// For such a loop.
    #[inline(always)]
    pub fn between_looks(self) {
        if self == Self::RecentXeon {
            std::hint::spin_loop();
        }
    }
}

/// Whether a line that another core has just written takes as long to read as one from another L3 cache does.
#[inline(never)]
pub fn is_read_from_afar(line: &AtomicU32) -> bool {
    /// On AMD's processors it takes about 25 ns within one, and 100 or more between two. The counter runs at 2 to 4 GHz.
    const FAR_TICKS: u64 = 150;
    let now = || {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every such processor has both.
        return unsafe {
            use std::arch::x86_64::{_mm_lfence, _rdtsc};
            (_mm_lfence(), _rdtsc(), _mm_lfence()).1
        };
        #[cfg(not(target_arch = "x86_64"))]
        0
    };
    // The second read finds it here, and so shows what the timing itself costs.
    let [first, second] = [(); 2].map(|()| {
        let began: u64 = now();
        std::hint::black_box(line.load(Relaxed));
        now().wrapping_sub(began)
    });
    first.saturating_sub(second) > FAR_TICKS || crate::config::CPU_PROFILE.choice() == "amd-far"
}

/// Asks for a line that will soon be read.
#[inline(always)]
pub fn prefetch<T>(line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch(line.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = line;
}

/// Asks for a line that will soon be written.
#[inline(always)]
pub fn claim<T>(line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and a processor without this one skips it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags));
    }
    let _ = line;
}

/// Lets some tens of nanoseconds go by. No answer comes sooner, and a look meanwhile would take the line back from the
/// core that is answering.
#[inline(always)]
pub fn allow_for_answer() {
    // Otherwise the pauses overlap the end of the send, and are over a few nanoseconds too soon.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has it.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    (0..2).for_each(|_| std::hint::spin_loop());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_xeon_looks_for_the_quickest_line() {
        let read = |&delay: &u64| std::thread::sleep(std::time::Duration::from_millis(delay));
        assert_eq!(CpuProfile::RecentXeon.nearest(&[20, 0, 20], read), 1);
        assert_eq!(CpuProfile::Amd.nearest(&[20, 0, 20], read), 0);
    }
}
