//! The part of a mailbox that every peer may look at.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, compiler_fence, fence};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use memmap2::MmapRaw;

use super::bell::Bell;
use super::pairs::BERTHS_PER_RANK;
use super::single_copy::Desk;
use crate::platform::{futex, process};
use crate::progress::Idleness;
use crate::sync::Shared;

pub(super) const MAX_RINGS: usize = 64 * 64;

/// All zeroes at first, so peers may use it before its owner has started.
#[repr(C)]
pub(super) struct Front {
    bell: Bell,
    /// The owner fences on everyone's behalf before it sleeps.
    fences_for_others: AtomicBool,
    present: AtomicBool,
    pid: AtomicU32,
    pid_namespace: AtomicU64,
    /// Where the owner keeps its job's id, for peers to try cross-memory attach on; zero if it is off.
    pub(super) probe: AtomicU64,
    /// The owner is in a wait, and so will answer at once.
    waiting: CachePadded<AtomicBool>,
    /// The owner has polled in vain since anyone last asked.
    polling: CachePadded<AtomicBool>,
    /// While the owner sleeps, another of its threads may be at work.
    busy: AtomicBool,
    /// A bit for each word of `news` that may have one set.
    summary: CachePadded<AtomicU64>,
    /// A bit for each ring that wants a look.
    news: [AtomicU64; MAX_RINGS / 64],
    claimed: [AtomicU64; MAX_RINGS / 64],
    /// The higher rank that shares each berth; zero while it is vacant.
    guests: [AtomicU32; BERTHS_PER_RANK],
    pub(super) desk: CachePadded<Desk>,
}

/// A process's [`Front`], mapped here.
#[derive(Clone)]
pub struct Door {
    front: NonNull<Front>,
    /// Whether a sleeper's fence reaches this process.
    remote_fences: bool,
    _mapping: Shared<MmapRaw>,
}

// SAFETY: a `Front` is all atomics, and the mapping keeps it alive.
unsafe impl Send for Door {}
// SAFETY: as above.
unsafe impl Sync for Door {}

impl Door {
    pub(super) fn new(fronts: &Shared<MmapRaw>, rank: u32, remote_fences: bool) -> Self {
        assert!((rank as usize + 1) * size_of::<Front>() <= fronts.len());
        let front = NonNull::new(fronts.as_mut_ptr().cast::<Front>().wrapping_add(rank as usize)).expect("a mapping");
        Self { front, remote_fences, _mapping: fronts.clone() }
    }

    #[inline(always)]
    pub(super) fn front(&self) -> &Front {
        // SAFETY: within the mapping, and valid whatever its bytes.
        unsafe { self.front.as_ref() }
    }

    /// Zero until the owner has started, and in another PID namespace, where its id would name the wrong process.
    pub fn pid(&self) -> u32 {
        let pid = self.front().pid.load(Acquire);
        if self.front().pid_namespace.load(Relaxed) == process::pid_namespace() { pid } else { 0 }
    }

    /// Whether the owner's engine is running.
    pub fn is_present(&self) -> bool {
        self.front().present.load(Acquire)
    }

    pub fn is_asleep(&self) -> bool {
        self.front().bell.is_armed()
    }

    pub fn idleness(&self) -> Idleness {
        let front = self.front();
        if (self.is_asleep() && !front.busy.load(Relaxed)) || (front.pid.load(Acquire) != 0 && !self.is_present()) {
            Idleness::Stuck
        } else if front.polling.swap(false, Relaxed) {
            Idleness::Polling
        } else {
            Idleness::Busy
        }
    }

    /// Whether the owner is in a wait, and awake.
    pub fn is_spinning(&self) -> bool {
        self.front().waiting.load(Relaxed) && !self.is_asleep()
    }

    /// Gives the owner a microsecond or two to be seen polling inside MPI.
    pub fn is_attentive(&self) -> bool {
        const LOOKS: u32 = 32;
        let is_waiting = |_| self.front().waiting.load(Relaxed) || (std::hint::spin_loop(), false).1;
        (0..LOOKS).any(is_waiting)
    }

    /// Call after writing anything that the owner may be waiting for.
    #[inline(always)]
    pub fn wake(&self) {
        let front = self.front();
        if self.remote_fences && front.fences_for_others.load(Relaxed) {
            compiler_fence(SeqCst);
        } else {
            fence(SeqCst);
        }
        if front.bell.ring() {
            futex::wake_all(&front.bell.0);
        }
    }

    #[inline]
    pub(super) fn knock(&self, ring: usize) {
        self.front().news[ring / 64].fetch_or(1 << (ring % 64), AcqRel);
        self.front().summary.fetch_or(1 << (ring / 64), AcqRel);
    }

    /// The berth that the owner shares with a higher rank, now and for good, unless all are taken.
    pub(super) fn claim_berth(&self, guest: u32) -> Option<usize> {
        let is_ours = |holder: &AtomicU32| {
            holder.compare_exchange(0, guest, Relaxed, Relaxed).err().is_none_or(|holder| holder == guest)
        };
        self.front().guests.iter().position(is_ours)
    }

    pub(super) fn claim_ring(&self, rings: usize) -> Option<usize> {
        let first_free = |(number, word): (usize, &AtomicU64)| {
            let before = word.fetch_update(AcqRel, Acquire, |bits| (bits != u64::MAX).then(|| bits | (bits + 1)));
            before.ok().map(|bits| 64 * number + bits.trailing_ones() as usize)
        };
        self.front().claimed.iter().enumerate().find_map(first_free).filter(|&ring| ring < rings)
    }
}

/// For the owner alone.
impl Door {
    pub(super) fn move_in(&self, fences_for_others: bool, probe: u64) {
        let front = self.front();
        front.fences_for_others.store(fences_for_others, Relaxed);
        front.probe.store(probe, Relaxed);
        front.pid_namespace.store(process::pid_namespace(), Relaxed);
        front.pid.store(std::process::id(), Release);
        front.present.store(true, Release);
    }

    #[inline(always)]
    pub fn set_waiting(&self, waiting: bool) {
        if self.front().waiting.load(Relaxed) != waiting {
            self.front().waiting.store(waiting, Relaxed);
        }
    }

    #[inline(always)]
    pub fn note_polling(&self) {
        self.front().polling.store(true, Relaxed);
    }

    pub fn set_busy(&self, busy: bool) {
        self.front().busy.store(busy, Relaxed);
    }

    pub(super) fn move_out(&self) {
        self.front().present.store(false, Release);
    }

    pub(super) fn release_ring(&self, ring: usize) {
        self.front().claimed[ring / 64].fetch_and(!(1 << (ring % 64)), AcqRel);
    }

    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.front().summary.load(Relaxed) != 0
    }

    /// Names each ring that was knocked for since the last call.
    pub fn take_news(&self, mut visit: impl FnMut(usize)) {
        for word in set_bits(self.front().summary.swap(0, AcqRel)) {
            set_bits(self.front().news[word].swap(0, AcqRel)).for_each(|bit| visit(64 * word + bit));
        }
    }

    /// The first half of going to sleep: look for work once more, then pass the result to [`Door::sleep`].
    pub fn arm(&self) -> u32 {
        let front = self.front();
        let armed = front.bell.arm();
        if front.fences_for_others.load(Relaxed) && !futex::fence_everyone() {
            front.fences_for_others.store(false, Relaxed);
        }
        fence(SeqCst);
        armed
    }

    /// Returns whether all of `limit` went by without a ring.
    pub fn sleep(&self, armed: u32, limit: Duration) -> bool {
        futex::wait(&self.front().bell.0, armed, Some(limit)) && self.front().bell.0.load(Acquire) == armed
    }

    /// Spares the next sender a system call.
    pub fn disarm(&self) {
        if self.front().bell.ring() && crate::sync::concurrent() {
            futex::wake_all(&self.front().bell.0);
        }
    }
}

fn set_bits(bits: u64) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
    rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
}
