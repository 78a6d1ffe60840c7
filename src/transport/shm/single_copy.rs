//! Large messages go straight from one process's memory to another's, with both cores copying.
//!
//! The receiver takes chunks from the front and the sender, if it is around, from the back.

use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Below this, a second system call costs more than it saves.
const SMALLEST_CHUNK: usize = 32 << 10;
/// Small enough that the quicker core takes more of them.
const LARGEST_CHUNK: usize = 256 << 10;
/// The states of an invitation besides its serial number, which never gets that high.
const CLOSED: u64 = 0;
const ACCEPTED: u64 = u64::MAX;
const FAILED: u64 = u64::MAX - 1;

/// Where a receiver and one sender at a time share out the chunks.
#[repr(C)]
pub struct CopyShare {
    /// The first chunk left, above the chunk after the last one left.
    unclaimed: AtomicU64,
    /// A sender may read its invitation long after the copy has ended, so it claims chunks only once it has won this.
    invitation: AtomicU64,
    invitations: AtomicU64,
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
}

impl CopyShare {
    fn claim(&self, from_front: bool) -> Option<u64> {
        let ends = |word: u64| (word >> 32, word & u64::from(u32::MAX));
        let before = self.unclaimed.fetch_update(AcqRel, Acquire, |word| {
            (ends(word).0 < ends(word).1).then(|| if from_front { word + (1 << 32) } else { word - 1 })
        });
        before.ok().map(|word| if from_front { ends(word).0 } else { ends(word).1 - 1 })
    }

    /// For the receiver: has `read` copy pieces by offset and length, after telling `invite` how the sender can help.
    ///
    /// # Safety
    /// `to` must be writable for `bytes`.
    pub unsafe fn pull(
        &self, from: usize, to: usize, bytes: usize, read: impl Fn(usize, usize) -> io::Result<()>,
        invite: Option<impl FnOnce(SharedCopy)>, is_sender_dead: impl Fn() -> bool,
    ) -> io::Result<()> {
        let Some(invite) = invite.filter(|_| bytes > SMALLEST_CHUNK && !self.busy.swap(true, Acquire)) else {
            return read(0, bytes);
        };
        let copy = SharedCopy { serial: self.invitations.load(Relaxed) + 1, from, to, bytes };
        self.invitations.store(copy.serial, Relaxed);
        self.unclaimed.store(bytes.div_ceil(copy.chunk_bytes()) as u64, Relaxed);
        self.invitation.store(copy.serial, Release);
        invite(copy);
        let mut result = Ok(());
        while let Some((offset, length)) = self.claim(true).map(|chunk| copy.chunk(chunk)) {
            result = result.and_then(|()| read(offset, length));
        }
        let backoff = crossbeam_utils::Backoff::new();
        let help = loop {
            match self.invitation.fetch_update(AcqRel, Acquire, |state| (state != ACCEPTED).then_some(CLOSED)) {
                Ok(state) => break state,
                Err(_) if backoff.is_completed() && is_sender_dead() => self.invitation.store(FAILED, Relaxed),
                Err(_) => backoff.snooze(),
            }
        };
        self.busy.store(false, Release);
        if help == FAILED { read(0, bytes) } else { result }
    }

    /// For the sender: has `write` copy pieces for as long as any are left, unless the copy has ended.
    pub(super) fn help(&self, copy: SharedCopy, write: impl Fn(usize, usize) -> io::Result<()>) {
        if self.invitation.compare_exchange(copy.serial, ACCEPTED, Acquire, Relaxed).is_ok() {
            let mut pieces = std::iter::from_fn(|| self.claim(false)).map(|chunk| copy.chunk(chunk));
            let result = pieces.try_for_each(|(offset, length)| write(offset, length));
            self.invitation.store(if result.is_ok() { CLOSED } else { FAILED }, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_late_sender_takes_no_part_in_a_later_copy() {
        const BYTES: usize = 4 * LARGEST_CHUNK;
        for between in [0, (1 << 20) - 1, (1 << 32) - 1] {
            let [unclaimed, invitation, invitations] = [0; 3].map(AtomicU64::new);
            let (share, late) = (CopyShare { unclaimed, invitation, invitations, busy: false.into() }, Cell::new(None));
            // SAFETY: no sender writes anything here.
            unsafe { share.pull(0, 0, BYTES, |_, _| Ok(()), Some(|copy| late.set(Some(copy))), || false) }.unwrap();
            share.invitations.fetch_add(between, Relaxed);
            let helped = Cell::new(0);
            let invite = |copy| {
                share.help(late.get().unwrap(), |_, _| panic!("an old invitation was accepted"));
                share.help(copy, |_, length| (helped.set(helped.get() + length), Ok(())).1);
            };
            // SAFETY: as above.
            unsafe {
                share.pull(0, 0, BYTES, |_, _| panic!("the sender has copied everything"), Some(invite), || false)
            }
            .unwrap();
            assert_eq!(helped.get(), BYTES);
        }
    }
}
