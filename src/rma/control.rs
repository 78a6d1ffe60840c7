//! What each member of a window keeps in shared memory for the others.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use super::regions::Directory;
use super::spin::{Apart, SpinLock};
use super::ticket_lock::{LockKind, Ticket, TicketLock};
use crate::error::Result;
use crate::group::Rank;
use crate::heap::{Block, Heap, Place, View};

/// A member's memory, in its own address space unless stated otherwise.
#[derive(Clone, Copy, Default)]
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
    /// Nowhere if the memory is private.
    pub memory: Place,
    /// The member whose heap holds the memory, if it is not this one.
    pub holder: Option<Rank>,
    /// Nowhere unless others may have to reach private memory.
    pub desk: Place,
}

#[derive(Default)]
#[repr(C)]
struct Header {
    exposure: Exposure,
    /// Held during every atomic operation on the member's memory.
    atomic: Apart<SpinLock>,
    epochs: Apart<Epochs>,
}

#[derive(Default)]
#[repr(C)]
struct Epochs {
    lock: TicketLock,
    lock_waiters: AtomicU32,
    /// How often a neighbour has passed this member a lock that lies on another node.
    nudges: AtomicU32,
    /// How many origins have called `MPI_Win_complete` since the last exposure epoch ended.
    completions: AtomicU32,
    directory: Directory,
}

/// Written by one other member each; zeroed memory is an empty one.
#[repr(C)]
struct Pigeonhole {
    ticket: AtomicU64,
    awaits: AtomicU8,
    has_posted: AtomicBool,
}

const AWAITS_NOTHING: u8 = 0;
const AWAITS_SHARED: u8 = 1;
const AWAITS_EXCLUSIVE: u8 = 2;

/// A member's control block: a header, then a pigeonhole for each member.
#[derive(Clone)]
pub struct Control {
    address: usize,
    members: usize,
    _view: Option<View>,
}

impl Control {
    pub fn allocate(heap: &Heap, members: u32, exposure: Exposure) -> Result<Block> {
        let pigeonholes = members as usize * size_of::<Pigeonhole>();
        let block = heap.allocate(size_of::<Header>() + pigeonholes, align_of::<Header>())?;
        let header = block.address() as *mut Header;
        // SAFETY: the block is that large and aligned, and nobody else knows it yet.
        unsafe {
            header.write(Header { exposure, ..Header::default() });
            header.add(1).cast::<u8>().write_bytes(0, pigeonholes);
        }
        Ok(block)
    }

    /// # Safety
    /// `address` shows a block from [`Control::allocate`] for `members`, for as long as the result is used.
    pub unsafe fn at(address: usize, members: u32, view: Option<View>) -> Self {
        Self { address, members: members as usize, _view: view }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the promise made to `at`.
        unsafe { &*(self.address as *const Header) }
    }

    fn pigeonholes(&self) -> &[Pigeonhole] {
        // SAFETY: the promise made to `at`.
        unsafe { std::slice::from_raw_parts((self.address + size_of::<Header>()) as *const Pigeonhole, self.members) }
    }

    #[inline]
    pub fn exposure(&self) -> &Exposure {
        &self.header().exposure
    }

    #[inline]
    pub fn extent(&self) -> &Extent {
        &self.exposure().extent
    }

    #[inline]
    pub fn atomic(&self) -> &SpinLock {
        &self.header().atomic
    }

    pub fn directory(&self) -> &Directory {
        &self.header().epochs.directory
    }

    /// Returns whether `origin` has the lock. If not, it has to call [`Control::claim_lock`] until it does.
    pub fn queue_for_lock(&self, kind: LockKind, origin: Rank) -> bool {
        let epochs = &self.header().epochs;
        let ticket = epochs.lock.request(kind);
        if epochs.lock.admits(ticket) {
            return true;
        }
        let own = &self.pigeonholes()[origin as usize];
        own.ticket.store(ticket.ahead, Relaxed);
        own.awaits.store(if kind == LockKind::Shared { AWAITS_SHARED } else { AWAITS_EXCLUSIVE }, Release);
        // Either `unlock` sees this count, or the claim sees its release.
        epochs.lock_waiters.fetch_add(1, SeqCst);
        self.claim_lock(origin)
    }

    pub fn claim_lock(&self, origin: Rank) -> bool {
        let own = &self.pigeonholes()[origin as usize];
        let admitted = self.has_turn(own);
        if admitted {
            own.awaits.store(AWAITS_NOTHING, Relaxed);
            self.header().epochs.lock_waiters.fetch_sub(1, SeqCst);
        }
        admitted
    }

    fn has_turn(&self, waiter: &Pigeonhole) -> bool {
        let kind = match waiter.awaits.load(Acquire) {
            AWAITS_NOTHING => return false,
            AWAITS_SHARED => LockKind::Shared,
            _ => LockKind::Exclusive,
        };
        self.header().epochs.lock.admits(Ticket { kind, ahead: waiter.ticket.load(Relaxed) })
    }

    /// Calls `wake` for those whose turn has come.
    pub fn unlock(&self, kind: LockKind, wake: impl FnMut(Rank)) {
        let epochs = &self.header().epochs;
        epochs.lock.release(kind);
        if epochs.lock_waiters.load(SeqCst) == 0 {
            return;
        }
        (0..).zip(self.pigeonholes()).filter(|(_, waiter)| self.has_turn(waiter)).map(|(rank, _)| rank).for_each(wake);
    }

    pub fn nudge(&self) {
        self.header().epochs.nudges.fetch_add(1, Release);
    }

    pub fn nudges(&self) -> u32 {
        self.header().epochs.nudges.load(Acquire)
    }

    pub fn announce_post(&self, target: Rank) {
        self.pigeonholes()[target as usize].has_posted.store(true, SeqCst);
    }

    /// A target cannot post again before this origin completes, so no announcement is lost.
    pub fn take_post(&self, target: Rank) -> bool {
        let has_posted = &self.pigeonholes()[target as usize].has_posted;
        has_posted.load(Relaxed) && has_posted.swap(false, Acquire)
    }

    pub fn announce_completion(&self) {
        self.header().epochs.completions.fetch_add(1, SeqCst);
    }

    pub fn take_completions(&self, origins: u32) -> bool {
        let completions = &self.header().epochs.completions;
        let all_came = completions.load(Acquire) >= origins;
        if all_came {
            completions.fetch_sub(origins, Relaxed);
        }
        all_came
    }
}
