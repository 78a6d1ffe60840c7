//! Whether a ring's two ends share a cache. If not, long payloads travel faster through memory than from core to core.
//!
//! It is measured, since ranks may be unbound, and a virtual machine's host moves their cores unseen.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crossbeam_utils::CachePadded;

use crate::platform::cpu_profile::{CpuProfile, is_read_from_afar};

/// A shorter payload does not repay the wait for its stores to reach memory.
const SHORTEST: usize = 4096;
/// The reader measures once in so many bytes of long payloads.
const BYTES_PER_SAMPLE: u32 = 256 << 10;
/// The verdict changes once so many more samples speak against it than for it.
const DOUBTS: u8 = 3;

/// What both ends see. The verdict only chooses between ways to copy, so it may change at any time.
#[repr(C)]
pub struct Distance {
    /// The writer changes it with each long payload, so that the reader has to fetch it from there.
    probe: CachePadded<AtomicU32>,
    is_far: AtomicBool,
}

/// The reader's own. Oversubscribed ranks keep none: they change cores all the time, and read long after the writing.
#[derive(Default)]
pub struct Samples {
    bytes: u32,
    doubts: u8,
}

#[inline(always)]
fn matters(length: usize) -> bool {
    length >= SHORTEST && CpuProfile::this().bypasses_far_caches()
}

impl Distance {
    /// Whether a payload of `length` goes past the caches.
    #[inline(always)]
    pub fn is_far(&self, length: usize) -> bool {
        matters(length) && self.is_far.load(Relaxed)
    }

    /// The same for the writer, who is about to send it.
    #[inline(always)]
    pub fn note_writing(&self, length: usize) -> bool {
        matters(length) && (self.probe.store(0, Relaxed), self.is_far.load(Relaxed)).1
    }

    #[inline(always)]
    pub fn note_read(&self, length: usize, samples: &mut Option<Samples>) {
        if matters(length)
            && let Some(samples) = samples
        {
            samples.bytes += length as u32;
            if samples.bytes >= BYTES_PER_SAMPLE {
                self.weigh(is_read_from_afar(&self.probe), samples);
            }
        }
    }

    fn weigh(&self, seems_far: bool, Samples { bytes, doubts }: &mut Samples) {
        *doubts = if seems_far == self.is_far.load(Relaxed) { doubts.saturating_sub(1) } else { *doubts + 1 };
        *bytes = 0;
        if *doubts == DOUBTS {
            *doubts = 0;
            self.is_far.store(seems_far, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_follows_a_move_but_no_stray_sample() {
        let (distance, mut samples) =
            (Distance { probe: Default::default(), is_far: false.into() }, Samples::default());
        let mut verdict = |seen| {
            distance.weigh(seen == 'f', &mut samples);
            if distance.is_far.load(Relaxed) { 'F' } else { 'N' }
        };
        assert_eq!("nfnffnnffnffnfnnn".chars().map(&mut verdict).collect::<String>(), "NNNNNNNNNNNFFFFFN");
    }
}
