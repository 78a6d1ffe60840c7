//! A ring of commands in shared memory. One origin at a time fills it, and whoever holds the server's lock works
//! through it in order, so a command that its target ignores can be taken back without a race.
//!
//! An origin collects its commands, except for those that it *posts*. Any process can serve those.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crossbeam_utils::CachePadded;

use super::command::Command;
use crate::platform::cpu_profile::CpuProfile;
use crate::platform::futex;
use crate::rma::spin::{SpinGuard, SpinLock};

pub const ENTRIES: usize = 8;

#[repr(C, align(128))]
struct Entry {
    /// Hands the command to the server (set with release) and back to the origin (cleared with release).
    pending: AtomicBool,
    command: UnsafeCell<Command>,
}

impl Entry {
    #[inline]
    fn pass(&self, is_pending: bool) {
        self.pending.store(is_pending, Release);
        CpuProfile::this().hand_over(self);
    }
}

#[repr(C)]
struct Cursor {
    lock: SpinLock,
    /// The origin's is that of the first command which is neither collected nor posted.
    next: AtomicUsize,
    /// The origin's is set until all that it has placed is collected.
    is_in_use: AtomicBool,
}

#[repr(C)]
pub struct CommandQueue {
    origin: CachePadded<Cursor>,
    server: CachePadded<Cursor>,
    doorbell: CachePadded<AtomicU32>,
    entries: [Entry; ENTRIES],
}

// SAFETY: a command belongs to the holder of the origin's lock, or while pending to the holder of the server's.
unsafe impl Sync for CommandQueue {}

impl CommandQueue {
    /// Touches only what has to start as zero, so that unused pages cost nothing.
    ///
    /// # Safety
    /// `queue` must be writable and not in use.
    pub unsafe fn reset(queue: *mut CommandQueue) {
        // SAFETY: the caller's promise.
        unsafe {
            queue.cast::<u8>().write_bytes(0, std::mem::offset_of!(CommandQueue, entries));
            (0..ENTRIES).for_each(|index| (*queue).entries[index].pending = AtomicBool::new(false));
        }
    }

    #[inline]
    fn next_to_serve(&self) -> &Entry {
        &self.entries[self.server.next.load(Relaxed) % ENTRIES]
    }

    #[inline]
    pub fn has_commands(&self) -> bool {
        self.next_to_serve().pending.load(Acquire)
    }

    /// Gives at most `limit` commands to `execute`, unless somebody else is serving. One for which that returns false is
    /// left for another server. Returns whether any was served.
    pub fn serve(&self, limit: usize, execute: impl FnMut(&mut Command) -> bool) -> bool {
        self.server.lock.try_lock().is_some_and(|guard| self.serve_under(guard, limit, execute))
    }

    #[inline(always)]
    fn serve_under(&self, _guard: SpinGuard, limit: usize, mut execute: impl FnMut(&mut Command) -> bool) -> bool {
        let mut served = 0;
        while served < limit && self.has_commands() {
            let entry = self.next_to_serve();
            // SAFETY: the command is pending, and this is the only server.
            if !execute(unsafe { &mut *entry.command.get() }) {
                break;
            }
            self.server.next.store(self.server.next.load(Relaxed).wrapping_add(1), Release);
            entry.pass(false);
            served += 1;
        }
        served > 0
    }

    /// Whether all that was placed before has been served. Unlike a poll, it is not misled by a server at work.
    #[inline]
    pub fn is_drained(&self) -> bool {
        let before = self.server.next.load(Acquire);
        !self.entries[before % ENTRIES].pending.load(Acquire) && self.server.next.load(Acquire) == before
    }

    /// As [`CommandQueue::serve`] for all that was placed before, but it waits for another server.
    pub fn drain(&self, execute: impl FnMut(&mut Command) -> bool) {
        if !self.is_drained() {
            self.serve_under(self.server.lock.lock(|| ()), ENTRIES, execute);
        }
    }

    /// How many wait to be served. They come before any others.
    fn posted(&self) -> usize {
        self.origin.next.load(Relaxed).wrapping_sub(self.server.next.load(Relaxed)).cast_signed().max(0) as usize
    }

    pub fn wake_helper(&self) {
        self.doorbell.fetch_add(1, SeqCst);
        futex::wake_all(&self.doorbell);
    }

    /// Sleeps until the doorbell rings, unless `busy` finds a reason not to.
    pub fn sleep(&self, busy: impl FnOnce() -> bool) {
        let rings = self.doorbell.load(SeqCst);
        if !busy() {
            futex::wait(&self.doorbell, rings, None);
        }
    }

    #[inline(always)]
    pub fn producer(&self, meanwhile: impl Fn()) -> Producer<'_> {
        let guard = self.origin.lock.lock(&meanwhile);
        if self.origin.is_in_use.load(Relaxed) {
            self.drop_commands(meanwhile);
        }
        self.origin.is_in_use.store(true, Relaxed);
        Producer { queue: self, collected: self.origin.next.load(Relaxed), out: 0, _guard: guard }
    }

    /// Those of an origin that was killed in its turn.
    #[cold]
    fn drop_commands(&self, meanwhile: impl Fn()) {
        let _guard = self.server.lock.lock(meanwhile);
        let (first, posted) = (self.server.next.load(Relaxed), self.posted());
        (posted..ENTRIES).for_each(|at| self.entries[first.wrapping_add(at) % ENTRIES].pending.store(false, Relaxed));
        self.origin.next.store(first.wrapping_add(posted), Relaxed);
    }
}

/// One origin's turn at a queue. It has to collect or post all that it places, unless the target has died.
pub struct Producer<'a> {
    queue: &'a CommandQueue,
    collected: usize,
    out: usize,
    _guard: SpinGuard<'a>,
}

impl Drop for Producer<'_> {
    #[inline]
    fn drop(&mut self) {
        self.queue.origin.is_in_use.store(self.out > 0, Relaxed);
    }
}

impl Producer<'_> {
    #[inline]
    fn next_to_fill(&self) -> &Entry {
        &self.queue.entries[self.collected.wrapping_add(self.out) % ENTRIES]
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.out < ENTRIES && !self.next_to_fill().pending.load(Acquire)
    }

    #[inline]
    pub fn place(&mut self, fill: impl FnOnce(&mut Command)) {
        assert!(self.has_room());
        let entry = self.next_to_fill();
        // SAFETY: the entry is not pending, and this is the only origin.
        fill(unsafe { &mut *entry.command.get() });
        entry.pass(true);
        self.out += 1;
    }

    /// Gives up the commands that are out, which must hold all their data and fetch nothing.
    #[inline]
    pub fn post(&mut self) {
        self.collected = self.collected.wrapping_add(std::mem::take(&mut self.out));
        self.queue.origin.next.store(self.collected, Relaxed);
    }

    /// As [`CommandQueue::drain`] for the posted commands alone.
    pub fn drain_posted(&self, mut execute: impl FnMut(&mut Command)) {
        if !self.queue.is_drained() {
            let guard = self.queue.server.lock.lock(|| ());
            self.queue.serve_under(guard, self.queue.posted(), |command| (execute(command), true).1);
        }
    }

    #[inline]
    pub fn has_reply(&self) -> bool {
        self.out > 0 && !self.queue.entries[self.collected % ENTRIES].pending.load(Acquire)
    }

    /// The oldest command that is out, once it has been served.
    #[inline]
    pub fn collect(&mut self) -> Option<&mut Command> {
        let entry = &self.queue.entries[self.collected % ENTRIES];
        if !self.has_reply() {
            return None;
        }
        (self.collected, self.out) = (self.collected.wrapping_add(1), self.out - 1);
        self.queue.origin.next.store(self.collected, Relaxed);
        // SAFETY: as in `place`.
        Some(unsafe { &mut *entry.command.get() })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;
    use crate::rma::action::Action;

    #[test]
    fn racing_servers_serve_each_command_once_and_in_turn() {
        const COMMANDS: usize = 3000;
        // SAFETY: zeroed memory is an empty queue.
        let queue = unsafe { Box::<CommandQueue>::new_zeroed().assume_init() };
        [&queue.origin, &queue.server].iter().for_each(|cursor| cursor.next.store(usize::MAX - COMMANDS / 2, Relaxed));
        let (served, finished) = (AtomicU64::new(0), AtomicBool::new(false));
        let stamp = |command: &mut Command| {
            // SAFETY: the reply has room for the eight bytes that the command covers.
            unsafe { command.reply().cast::<u64>().write(served.fetch_add(1, Relaxed)) };
            true
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !finished.load(Relaxed) {
                    queue.serve(usize::MAX, stamp);
                    std::thread::yield_now();
                }
            });
            let (mut random, mut producer) = (fastrand::Rng::with_seed(5), queue.producer(|| ()));
            let mut stamps = Vec::new();
            while stamps.len() < COMMANDS {
                match random.u8(..4) {
                    0 if producer.has_room() => {
                        producer.place(|command| _ = command.fill(Action::Keep, true, 8, |_| (0, 8)))
                    }
                    1 => _ = queue.serve(1, stamp),
                    2 => assert!(!queue.serve(1, |_| false)),
                    // SAFETY: a server wrote the reply.
                    _ => stamps.extend(producer.collect().map(|done| unsafe { done.reply().cast::<u64>().read() })),
                }
            }
            finished.store(true, Relaxed);
            assert!(stamps.into_iter().eq(0..COMMANDS as u64));
        });
    }

    #[test]
    fn posted_commands_outlast_an_origin_that_is_killed_and_come_first() {
        for (served_before, expected) in [(0, &[1, 2, 5][..]), (1, &[2, 5]), (3, &[5])] {
            // SAFETY: zeroed memory is an empty queue.
            let queue = unsafe { Box::<CommandQueue>::new_zeroed().assume_init() };
            let place = |producer: &mut Producer, bytes| {
                producer.place(|command| _ = command.fill(Action::Replace, false, bytes, |_| (0, bytes)))
            };
            let mut killed = queue.producer(|| ());
            [1, 2].into_iter().for_each(|bytes| place(&mut killed, bytes));
            killed.post();
            [3, 4].into_iter().for_each(|bytes| place(&mut killed, bytes));
            drop(killed);
            queue.serve(served_before, |_| true);
            let (mut next, mut served) = (queue.producer(|| ()), Vec::new());
            place(&mut next, 5);
            next.drain_posted(|command| served.push(command.bytes()));
            assert!(!next.has_reply());
            queue.drain(|command| (served.push(command.bytes()), true).1);
            assert!(next.collect().is_some() && served == expected, "{served:?}");
        }
    }
}
