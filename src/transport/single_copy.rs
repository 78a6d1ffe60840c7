//! Large messages go straight from one process's memory to another's, with both cores copying.
//!
//! The receiver takes chunks from the front and the sender, if it is around, from the back.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::Door;
use crate::platform::cross_memory::{self, range};

/// Below this, a second system call costs more than it saves.
const SMALLEST_CHUNK: usize = 32 << 10;
/// Small enough that the quicker core takes more of them.
const LARGEST_CHUNK: usize = 256 << 10;
const CHUNK_BITS: u32 = 22;
const CHUNK_MASK: u64 = (1 << CHUNK_BITS) - 1;

/// Where a receiver and one sender at a time share out the chunks.
#[repr(C)]
pub(super) struct Desk {
    /// The copy's serial number, the first chunk left, and the chunk after the last one left.
    unclaimed: AtomicU64,
    helped: AtomicU64,
    help_failed: AtomicBool,
    busy: AtomicBool,
}

/// A copy that the receiver has begun, as it describes it to the sender.
#[derive(Clone, Copy)]
pub struct SharedCopy {
    pub serial: u64,
    pub from: usize,
    pub to: usize,
    pub bytes: usize,
}

impl SharedCopy {
    fn chunk_bytes(&self) -> usize {
        self.bytes.div_ceil(2).next_multiple_of(4096).clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
    }

    /// Its offset and length.
    fn chunk(&self, number: u64) -> (usize, usize) {
        let offset = number as usize * self.chunk_bytes();
        (offset, self.chunk_bytes().min(self.bytes - offset))
    }

    fn claim(&self, desk: &Desk, from_front: bool) -> Option<u64> {
        let ends = |word: u64| (word >> CHUNK_BITS & CHUNK_MASK, word & CHUNK_MASK);
        let before = desk.unclaimed.fetch_update(AcqRel, Acquire, |word| {
            let is_open = word >> (2 * CHUNK_BITS) == self.serial && ends(word).0 < ends(word).1;
            is_open.then(|| if from_front { word + (1 << CHUNK_BITS) } else { word - 1 })
        });
        before.ok().map(|word| if from_front { ends(word).0 } else { ends(word).1 - 1 })
    }
}

impl Door {
    /// Whether the kernel lets this process into the owner's memory; `None` while the owner is away.
    pub fn allows_single_copy(&self, job: u64) -> Option<bool> {
        self.is_present().then(|| {
            let (probe, mut seen) = (self.front().probe.load(Relaxed) as usize, !job);
            let (mut local, mut remote) = ([range(&raw mut seen as usize, 8)], [range(probe, 8)]);
            // SAFETY: `seen` is writable.
            probe != 0 && unsafe { cross_memory::read(self.pid(), &mut local, &mut remote) }.is_ok() && seen == job
        })
    }

    /// On the receiver's own door: has `read` copy pieces by offset and length, after telling `invite` how the sender can
    /// help.
    ///
    /// # Safety
    /// `to` must be writable for `bytes`.
    pub unsafe fn pull(
        &self, from: usize, to: usize, bytes: usize, read: impl Fn(usize, usize) -> io::Result<()>,
        invite: Option<impl FnOnce(SharedCopy)>,
    ) -> io::Result<()> {
        let desk = &self.front().desk;
        let Some(invite) = invite.filter(|_| bytes > SMALLEST_CHUNK && !desk.busy.swap(true, Acquire)) else {
            return read(0, bytes);
        };
        let serial = ((desk.unclaimed.load(Relaxed) >> (2 * CHUNK_BITS)) + 1) % (1 << (64 - 2 * CHUNK_BITS));
        let copy = SharedCopy { serial, from, to, bytes };
        let mut others = bytes.div_ceil(copy.chunk_bytes()) as u64;
        desk.helped.store(0, Relaxed);
        desk.unclaimed.store(serial << (2 * CHUNK_BITS) | others, Release);
        invite(copy);
        let mut result = Ok(());
        while let Some(chunk) = copy.claim(desk, true) {
            let (offset, length) = copy.chunk(chunk);
            result = result.and_then(|()| read(offset, length));
            others -= 1;
        }
        let backoff = crossbeam_utils::Backoff::new();
        while desk.helped.load(Acquire) < others {
            backoff.snooze();
        }
        let help_failed = desk.help_failed.swap(false, Relaxed);
        desk.busy.store(false, Release);
        if help_failed { read(0, bytes) } else { result }
    }

    /// On the receiver's door: writes chunks of `copy` for as long as any are left.
    pub fn push(&self, copy: SharedCopy) {
        let desk = &self.front().desk;
        while let Some(chunk) = copy.claim(desk, false) {
            let (offset, length) = copy.chunk(chunk);
            let [mut from, mut to] = [copy.from, copy.to].map(|start| [range(start + offset, length)]);
            // SAFETY: the receiver offered this range, and waits for every claimed chunk.
            if unsafe { cross_memory::write(self.pid(), &mut from, &mut to) }.is_err() {
                desk.help_failed.store(true, Relaxed);
            }
            desk.helped.fetch_add(1, Release);
        }
    }
}
