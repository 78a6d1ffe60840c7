//! The part of the segment that every peer may look at.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, compiler_fence, fence};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use memmap2::MmapRaw;

use super::doorbell::Doorbell;
use super::pair_segment::PAIRS_PER_RANK;
use super::single_copy::{CopyShare, SharedCopy};
use crate::boot::deaths::Alarm;
use crate::platform::cross_memory::{self, range};
use crate::platform::{futex, process};
use crate::progress::Idleness;
use crate::sync::Shared;

pub(super) const MAX_RINGS: usize = 63 * 64;
/// The bit of `summary` that stands for no rings: mpiexec has news of deaths.
const DEATHS: u64 = 1 << 63;
pub const VERDICTS: usize = 512;

/// All zeroes at first, so peers may use it before its owner has started.
#[repr(C)]
pub(super) struct Fields {
    doorbell: Doorbell,
    /// The owner begins each sleep with a short one and a second look, so those who wake it need no fence.
    has_own_core: AtomicBool,
    present: AtomicBool,
    pid: AtomicU32,
    pid_namespace: AtomicU64,
    /// Where the owner keeps its job's id, for peers to try cross-memory attach on; zero if it is off.
    probe: AtomicU64,
    attention: CachePadded<Attention>,
    /// The owner has polled in vain since anyone last asked.
    polling: CachePadded<AtomicBool>,
    /// The owner had a last look for work after arming its doorbell, and has no other thread at work.
    stuck: AtomicBool,
    /// A bit for each word of `news` that may have one set.
    summary: CachePadded<AtomicU64>,
    /// A bit for each ring that wants a look.
    news: [AtomicU64; MAX_RINGS / 64],
    claimed: [AtomicU64; MAX_RINGS / 64],
    /// The higher rank that shares each pair segment; zero while it is vacant.
    guests: [AtomicU32; PAIRS_PER_RANK],
    share: CachePadded<CopyShare>,
    /// Where the owner's sends are either matched or cancelled.
    verdicts: [AtomicU64; VERDICTS],
}

/// Whether the owner will answer at once.
#[repr(C)]
struct Attention {
    /// It is in a wait.
    waiting: AtomicBool,
    /// Changes while it polls.
    heartbeat: AtomicU32,
}

/// A process's [`Fields`], mapped here.
#[derive(Clone)]
pub struct ControlBlock {
    fields: NonNull<Fields>,
    _mapping: Shared<MmapRaw>,
}

// SAFETY: a `Fields` is all atomics, and the mapping keeps it alive.
unsafe impl Send for ControlBlock {}
// SAFETY: as above.
unsafe impl Sync for ControlBlock {}

impl ControlBlock {
    #[inline(always)]
    pub(super) fn new(blocks: &Shared<MmapRaw>, rank: u32) -> Self {
        assert!((rank as usize + 1) * size_of::<Fields>() <= blocks.len());
        let fields = NonNull::new(blocks.as_mut_ptr().cast::<Fields>().wrapping_add(rank as usize)).expect("a mapping");
        Self { fields, _mapping: blocks.clone() }
    }

    #[inline(always)]
    fn fields(&self) -> &Fields {
        // SAFETY: within the mapping, and valid whatever its bytes.
        unsafe { self.fields.as_ref() }
    }

    /// Zero until the owner has started, and in another PID namespace, where its id would name the wrong process.
    pub fn pid(&self) -> u32 {
        let pid = self.fields().pid.load(Acquire);
        if self.fields().pid_namespace.load(Relaxed) == process::pid_namespace() { pid } else { 0 }
    }

    pub fn has_started(&self) -> bool {
        self.fields().pid.load(Acquire) != 0
    }

    /// Whether the owner's engine is running.
    pub fn is_present(&self) -> bool {
        self.fields().present.load(Acquire)
    }

    pub fn is_asleep(&self) -> bool {
        self.fields().doorbell.is_armed()
    }

    /// That of the least idle owner. One may wake another while they are looked at in turn, so no doorbell may ring.
    pub fn least_idle(blocks: &[Self]) -> Idleness {
        let rings = || blocks.iter().map(|block| u64::from(block.fields().doorbell.0.load(Acquire))).sum::<u64>();
        let (before, least) = (rings(), blocks.iter().map(Self::idleness).min().unwrap_or(Idleness::Stuck));
        fence(Acquire);
        if least == Idleness::Stuck && rings() != before { Idleness::Busy } else { least }
    }

    fn idleness(&self) -> Idleness {
        let fields = self.fields();
        if (self.is_asleep() && fields.stuck.load(Relaxed)) || (self.has_started() && !self.is_present()) {
            Idleness::Stuck
        } else if fields.polling.swap(false, Relaxed) {
            Idleness::Polling
        } else {
            Idleness::Busy
        }
    }

    #[inline(always)]
    pub fn is_oversubscribed(&self) -> bool {
        !self.fields().has_own_core.load(Relaxed)
    }

    /// Whether the owner is in a wait, and awake.
    pub fn is_spinning(&self) -> bool {
        self.fields().attention.waiting.load(Relaxed) && !self.is_asleep()
    }

    /// Gives the owner a while to be seen polling inside MPI: a microsecond, and about a fifth of what the kernel would
    /// take to copy `bytes`. In an exchange the owner asks the same of the `asker`.
    pub fn is_attentive(&self, asker: &Self, bytes: usize) -> bool {
        let looks = (32 + bytes / 1024).min(1024);
        let Attention { waiting, heartbeat } = &*self.fields().attention;
        let first = heartbeat.load(Relaxed);
        (0..looks).any(|_| {
            waiting.load(Relaxed) || {
                asker.beat();
                std::hint::spin_loop();
                heartbeat.load(Relaxed) != first
            }
        })
    }

    /// Call after writing anything that the owner may be waiting for.
    #[inline(always)]
    pub fn wake(&self) {
        let fields = self.fields();
        if fields.has_own_core.load(Relaxed) {
            compiler_fence(SeqCst);
        } else {
            fence(SeqCst);
        }
        if fields.doorbell.ring() {
            futex::wake_all(&fields.doorbell.0);
        }
    }

    #[inline(always)]
    pub fn verdict(&self, number: usize) -> &AtomicU64 {
        &self.fields().verdicts[number]
    }

    #[inline]
    pub(super) fn notify(&self, ring: usize) {
        self.fields().news[ring / 64].fetch_or(1 << (ring % 64), AcqRel);
        self.fields().summary.fetch_or(1 << (ring / 64), AcqRel);
    }

    /// The pair segment that the owner shares with a higher rank, now and for good, unless all are taken.
    pub(super) fn claim_pair(&self, guest: u32) -> Option<usize> {
        let is_ours = |holder: &AtomicU32| {
            holder.compare_exchange(0, guest, Relaxed, Relaxed).err().is_none_or(|holder| holder == guest)
        };
        self.fields().guests.iter().position(is_ours)
    }

    pub(super) fn claim_ring(&self, rings: usize) -> Option<usize> {
        let first_free = |(number, word): (usize, &AtomicU64)| {
            let before = word.fetch_update(AcqRel, Acquire, |bits| (bits != u64::MAX).then(|| bits | (bits + 1)));
            before.ok().map(|bits| 64 * number + bits.trailing_ones() as usize)
        };
        self.fields().claimed.iter().enumerate().find_map(first_free).filter(|&ring| ring < rings)
    }
}

/// Single copies.
impl ControlBlock {
    /// Whether the kernel lets this process into the owner's memory; `None` while the owner is away.
    pub fn allows_single_copy(&self, job: u64) -> Option<bool> {
        self.is_present().then(|| {
            let (probe, mut seen) = (self.fields().probe.load(Relaxed) as usize, !job);
            let (mut local, mut remote) = ([range(&raw mut seen as usize, 8)], [range(probe, 8)]);
            // SAFETY: `seen` is writable.
            probe != 0 && unsafe { cross_memory::read(self.pid(), &mut local, &mut remote) }.is_ok() && seen == job
        })
    }

    /// On the receiver's own control block.
    pub fn copy_share(&self) -> &CopyShare {
        &self.fields().share
    }

    /// On the receiver's control block: helps with `copy`.
    pub fn push(&self, copy: SharedCopy) {
        self.fields().share.help(copy, |offset, length| {
            let [mut from, mut to] = [copy.from, copy.to].map(|start| [range(start + offset, length)]);
            // SAFETY: the receiver offered this range, and waits until the help has ended.
            unsafe { cross_memory::write(self.pid(), &mut from, &mut to) }
        });
    }
}

/// For the owner alone.
impl ControlBlock {
    pub(super) fn attach(&self, has_own_core: bool, probe: u64) {
        let fields = self.fields();
        fields.has_own_core.store(has_own_core, Relaxed);
        fields.probe.store(probe, Relaxed);
        fields.pid_namespace.store(process::pid_namespace(), Relaxed);
        fields.pid.store(std::process::id(), Release);
        fields.present.store(true, Release);
    }

    #[inline(always)]
    pub fn set_waiting(&self, waiting: bool) {
        if self.fields().attention.waiting.load(Relaxed) != waiting {
            self.fields().attention.waiting.store(waiting, Relaxed);
        }
    }

    #[inline(always)]
    pub fn note_polling(&self) {
        self.fields().polling.store(true, Relaxed);
        self.beat();
    }

    #[inline(always)]
    fn beat(&self) {
        let heartbeat = &self.fields().attention.heartbeat;
        heartbeat.store(heartbeat.load(Relaxed).wrapping_add(1), Relaxed);
    }

    pub fn set_stuck(&self, stuck: bool) {
        self.fields().stuck.store(stuck, Relaxed);
    }

    /// Also for whoever learns of the owner's death.
    pub fn detach(&self) {
        self.fields().present.store(false, Release);
    }

    pub(super) fn release_ring(&self, ring: usize) {
        self.fields().claimed[ring / 64].fetch_and(!(1 << (ring % 64)), AcqRel);
    }

    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.fields().summary.load(Relaxed) != 0
    }

    /// Names each ring that was notified for since the last call.
    pub fn take_news(&self, mut visit: impl FnMut(usize)) {
        for word in set_bits(self.fields().summary.fetch_and(DEATHS, AcqRel) & !DEATHS) {
            set_bits(self.fields().news[word].swap(0, AcqRel)).for_each(|bit| visit(64 * word + bit));
        }
    }

    /// How mpiexec finds this block, which is that of `rank`.
    pub fn alarm(&self, rank: u32) -> Alarm {
        let at = |field: usize| (rank as usize * size_of::<Fields>() + field) as u64;
        Alarm { flags: at(offset_of!(Fields, summary)), flag: DEATHS, doorbell: at(offset_of!(Fields, doorbell)) }
    }

    pub fn raise_alarm(&self) {
        self.fields().summary.fetch_or(DEATHS, AcqRel);
        self.wake();
    }

    /// Whether the alarm was raised since the last call.
    pub fn take_alarm(&self) -> bool {
        let summary = &self.fields().summary;
        summary.load(Relaxed) & DEATHS != 0 && summary.fetch_and(!DEATHS, AcqRel) & DEATHS != 0
    }

    /// The first half of going to sleep: look for work once more, then pass the result to [`ControlBlock::sleep`].
    pub fn arm(&self) -> u32 {
        let armed = self.fields().doorbell.arm();
        fence(SeqCst);
        armed
    }

    /// Returns whether all of `limit` went by without a ring.
    pub fn sleep(&self, armed: u32, limit: Duration) -> bool {
        futex::wait(&self.fields().doorbell.0, armed, Some(limit)) && self.fields().doorbell.0.load(Acquire) == armed
    }

    /// Spares the next sender a system call.
    pub fn disarm(&self) {
        if self.fields().doorbell.ring() && crate::sync::concurrent() {
            futex::wake_all(&self.fields().doorbell.0);
        }
    }
}

fn set_bits(bits: u64) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
    rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
}
