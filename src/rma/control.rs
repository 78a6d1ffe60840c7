//! What each member of a window keeps in shared memory for the others.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, IntoBytes};

use super::regions::Directory;
use super::single_word::SingleWord;
use super::spin::{SpinGuard, SpinLock};
use super::ticket_lock::{LockKind, Ticket, TicketLock};
use crate::error::Result;
use crate::group::Rank;
use crate::memory::device::Export;
use crate::memory::{Block, Heap, MemoryKind, Place, View};
use crate::sync::Shared;

/// A member's memory, in its own address space unless stated otherwise.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Extent {
    pub base: usize,
    pub bytes: usize,
    pub disp_unit: usize,
}

/// A member's memory, and the ways to it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Exposure {
    pub extent: Extent,
    pub kind: MemoryKind,
    /// The member's command queue, if others may have to reach host memory.
    pub queue: Option<Place>,
    pub export: Option<Export>,
}

impl Exposure {
    /// An origin that does not map the memory could not change it in one step.
    #[inline]
    fn is_single_word(&self) -> bool {
        self.kind.place().is_some() && SingleWord::holds(self.extent.base, self.extent.bytes)
    }
}

/// What another member, whose rank it names, does to a control block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Signal {
    /// Joins the lock's queue. An origin that does not get the lock has to claim it until it does.
    Lock(LockKind, Rank),
    Claim(Rank),
    /// Says that the owner's turn has come at some lock.
    Notify,
    Post(Rank),
    Complete,
}

impl Signal {
    pub fn asks_for_lock(self) -> bool {
        matches!(self, Self::Lock(..) | Self::Claim(_))
    }
}

/// A member's memory is cut into at most so many equal zones, so that atomic operations on different ones do not wait
/// for each other.
const ZONES: usize = 32;
/// Taking a zone's lock costs about a twentieth of adding so much.
const SMALLEST_ZONE: usize = 16 << 10;

impl Extent {
    /// The logarithm of a zone's size, and how many there are. Attached memory is one zone.
    #[inline]
    fn zones(&self) -> (u32, u32) {
        if self.bytes == 0 {
            return (usize::BITS - 1, 1);
        }
        let shift = self.bytes.div_ceil(ZONES).max(SMALLEST_ZONE).next_power_of_two().ilog2();
        (shift, ((self.bytes - 1) >> shift) as u32 + 1)
    }
}

#[derive(Default)]
#[repr(C)]
struct Header {
    exposure: Exposure,
    /// Of the whole window, in its first member's block.
    marking: AtomicU8,
    epoch_lock: CachePadded<EpochLock>,
    signals: Signals,
    directory: Directory,
}

/// Only origins touch it.
#[derive(Default)]
struct EpochLock {
    lock: TicketLock,
    waiters: AtomicU32,
}

/// What the owner watches.
#[derive(Default)]
struct Signals {
    notifications: AtomicU32,
    /// How many origins have called `MPI_Win_complete`, wrapping.
    completions: AtomicU32,
    /// The owner is in an [`Epoch::Marked`](super::epoch::Epoch::Marked).
    is_marked: AtomicBool,
}

/// Written by one other member each; zeroed memory is an empty one.
#[repr(C)]
struct Slot {
    ticket: AtomicU64,
    awaits: AtomicU8,
    has_posted: AtomicBool,
}

const AWAITS_NOTHING: u8 = 0;
const AWAITS_SHARED: u8 = 1;
const AWAITS_EXCLUSIVE: u8 = 2;

/// A member's control block: a header, a lock for each zone, and a slot for each member.
#[derive(Clone)]
pub struct Control {
    address: usize,
    members: usize,
    zone_shift: u32,
    zones: u32,
    is_single_word: bool,
    _kept: (Option<Shared<Block>>, Option<View>),
}

impl Control {
    #[inline(always)]
    pub fn allocate(heap: &Heap, members: u32, exposure: Exposure) -> Result<(Self, Place)> {
        let ((zone_shift, zones), members) = (exposure.extent.zones(), members as usize);
        let rest = zones as usize * size_of::<SpinLock>() + members * size_of::<Slot>();
        let block = heap.allocate(size_of::<Header>() + rest, align_of::<Header>())?;
        let (address, place) = (block.address(), block.place());
        // SAFETY: the block is that large and aligned, and nobody else knows it yet.
        unsafe {
            (address as *mut Header).write(Header { exposure, ..Header::default() });
            (address as *mut Header).add(1).cast::<u8>().write_bytes(0, rest);
        }
        let (is_single_word, _kept) = (exposure.is_single_word(), (Some(Shared::new(block)), None));
        Ok((Self { address, members, zone_shift, zones, is_single_word, _kept }, place))
    }

    /// # Safety
    /// `view` shows a block from [`Control::allocate`] for `members`, which its owner keeps while the result is used.
    pub unsafe fn of_peer(view: View, members: u32) -> Self {
        // SAFETY: the caller's promise.
        let exposure = &unsafe { &*(view.address() as *const Header) }.exposure;
        let ((zone_shift, zones), is_single_word) = (exposure.extent.zones(), exposure.is_single_word());
        let (address, members) = (view.address(), members as usize);
        Self { address, members, zone_shift, zones, is_single_word, _kept: (None, Some(view)) }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: both constructors see to it.
        unsafe { &*(self.address as *const Header) }
    }

    /// Each is held during every atomic operation that may change its zone.
    #[inline(always)]
    fn all_zones(&self) -> &[SpinLock] {
        const { assert!(align_of::<Header>() >= align_of::<SpinLock>()) };
        // SAFETY: as for the header.
        unsafe {
            std::slice::from_raw_parts((self.address + size_of::<Header>()) as *const SpinLock, self.zones as usize)
        }
    }

    fn slots(&self) -> &[Slot] {
        // SAFETY: as for the header.
        unsafe { std::slice::from_raw_parts(self.all_zones().as_ptr_range().end.cast(), self.members) }
    }

    pub fn members(&self) -> usize {
        self.members
    }

    pub fn exposure(&self) -> &Exposure {
        &self.header().exposure
    }

    #[inline(always)]
    fn zones(&self, offsets: Range<usize>) -> &[SpinLock] {
        let [first, last] = [offsets.start, offsets.end.saturating_sub(1)].map(|offset| offset >> self.zone_shift);
        self.all_zones().get(first..last.max(first) + 1).unwrap_or(self.all_zones())
    }

    /// Where there is one, all atomic operations go through it and not through the zones.
    ///
    /// # Safety
    /// This process has the member's memory at `base`, if it can map that at all.
    #[inline(always)]
    pub unsafe fn single_word(&self, base: usize) -> Option<SingleWord<'_>> {
        // SAFETY: the caller's promise; all mappings start on a page.
        self.all_zones().first().filter(|_| self.is_single_word).map(|queue| unsafe { SingleWord::new(base, queue) })
    }

    /// Keeps other atomic operations off these offsets of the member's memory, and calls `meanwhile` while it waits.
    #[inline(always)]
    pub fn exclude_others(&self, offsets: Range<usize>, meanwhile: impl Fn()) -> SpinGuard<'_> {
        SpinLock::lock_all(self.zones(offsets), meanwhile)
    }

    /// The same, unless that takes a wait.
    #[inline(always)]
    pub fn try_exclude_others(&self, offsets: Range<usize>) -> Option<SpinGuard<'_>> {
        SpinLock::try_lock_all(self.zones(offsets))
    }

    /// Runs `read`, which changes nothing there, and returns whether no atomic operation on these offsets came between.
    #[inline(always)]
    pub fn read_undisturbed(&self, offsets: Range<usize>, read: impl FnOnce()) -> bool {
        SpinLock::stay_open(self.zones(offsets), read)
    }

    pub fn marking(&self) -> &AtomicU8 {
        &self.header().marking
    }

    pub fn is_marked(&self) -> &AtomicBool {
        &self.header().signals.is_marked
    }

    pub fn directory(&self) -> &Directory {
        &self.header().directory
    }

    /// Returns whether the origin has the lock that it asked for.
    pub fn handle(&self, signal: Signal) -> bool {
        match signal {
            Signal::Lock(kind, origin) => return self.queue_for_lock(kind, &self.slots()[origin as usize]),
            Signal::Claim(origin) => return self.claim_lock(&self.slots()[origin as usize]),
            Signal::Notify => _ = self.header().signals.notifications.fetch_add(1, Release),
            Signal::Post(target) => self.slots()[target as usize].has_posted.store(true, SeqCst),
            Signal::Complete => _ = self.header().signals.completions.fetch_add(1, SeqCst),
        }
        false
    }

    fn queue_for_lock(&self, kind: LockKind, own: &Slot) -> bool {
        let ticket = self.header().epoch_lock.lock.request(kind);
        if self.header().epoch_lock.lock.admits(ticket) {
            return true;
        }
        own.ticket.store(ticket.ahead, Relaxed);
        own.awaits.store(if kind == LockKind::Shared { AWAITS_SHARED } else { AWAITS_EXCLUSIVE }, Release);
        // Either `unlock` sees this count, or the claim sees its release.
        self.header().epoch_lock.waiters.fetch_add(1, SeqCst);
        self.claim_lock(own)
    }

    fn claim_lock(&self, own: &Slot) -> bool {
        let admitted = self.has_turn(own);
        if admitted {
            own.awaits.store(AWAITS_NOTHING, Relaxed);
            self.header().epoch_lock.waiters.fetch_sub(1, SeqCst);
        }
        admitted
    }

    fn has_turn(&self, waiter: &Slot) -> bool {
        let kind = match waiter.awaits.load(Acquire) {
            AWAITS_NOTHING => return false,
            AWAITS_SHARED => LockKind::Shared,
            _ => LockKind::Exclusive,
        };
        self.header().epoch_lock.lock.admits(Ticket { kind, ahead: waiter.ticket.load(Relaxed) })
    }

    /// Calls `notify` for those whose turn has come.
    pub fn unlock(&self, kind: LockKind, notify: impl FnMut(Rank)) {
        self.header().epoch_lock.lock.release(kind);
        if self.header().epoch_lock.waiters.load(SeqCst) > 0 {
            (0..).zip(self.slots()).filter(|(_, waiter)| self.has_turn(waiter)).map(|(rank, _)| rank).for_each(notify);
        }
    }

    /// It wraps, so only a change means something.
    pub fn notifications(&self) -> u32 {
        self.header().signals.notifications.load(Acquire)
    }

    /// A target cannot post again before this origin completes, so no announcement is lost.
    pub fn take_post(&self, target: Rank) -> bool {
        let has_posted = &self.slots()[target as usize].has_posted;
        has_posted.load(Acquire).then(|| has_posted.store(false, Relaxed)).is_some()
    }

    pub fn completions(&self) -> u32 {
        self.header().signals.completions.load(Acquire)
    }
}
