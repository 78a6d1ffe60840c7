//! A ring of orders in shared memory. One origin at a time fills it, and whoever holds the server's lock works
//! through it in order, so an order that its target ignores can be taken back without a race.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::order::Order;
use crate::platform::futex;
use crate::rma::spin::{Apart, SpinGuard, SpinLock};
use crate::transport::Processor;

pub const TRAYS: usize = 8;

#[repr(C, align(128))]
struct Tray {
    /// Hands the order to the server (set with release) and back to the origin (cleared with release).
    pending: AtomicBool,
    order: UnsafeCell<Order>,
}

impl Tray {
    #[inline]
    fn pass(&self, is_pending: bool) {
        self.pending.store(is_pending, Release);
        Processor::this().hand_over(self);
    }
}

#[repr(C)]
struct Cursor {
    lock: SpinLock,
    next: AtomicUsize,
}

#[repr(C)]
pub struct Desk {
    origin: Apart<Cursor>,
    server: Apart<Cursor>,
    bell: Apart<AtomicU32>,
    trays: [Tray; TRAYS],
}

// SAFETY: an order belongs to the holder of the origin's lock, or while pending to the holder of the server's.
unsafe impl Sync for Desk {}

impl Desk {
    /// Touches only what has to start as zero, so that unused pages cost nothing.
    ///
    /// # Safety
    /// `desk` must be writable and not in use.
    pub unsafe fn clear(desk: *mut Desk) {
        // SAFETY: the caller's promise.
        unsafe {
            desk.cast::<u8>().write_bytes(0, std::mem::offset_of!(Desk, trays));
            (0..TRAYS).for_each(|index| (*desk).trays[index].pending = AtomicBool::new(false));
        }
    }

    #[inline]
    fn next_to_serve(&self) -> &Tray {
        &self.trays[self.server.next.load(Relaxed) % TRAYS]
    }

    #[inline]
    pub fn has_orders(&self) -> bool {
        self.next_to_serve().pending.load(Acquire)
    }

    /// Gives at most `limit` orders to `carry_out`, unless somebody else is serving. One for which that returns false is
    /// left for another server. Returns whether any was served.
    pub fn serve(&self, limit: usize, mut carry_out: impl FnMut(&mut Order) -> bool) -> bool {
        let Some(_guard) = self.server.lock.try_lock() else { return false };
        let mut served = 0;
        while served < limit && self.has_orders() {
            let tray = self.next_to_serve();
            // SAFETY: the order is pending, and this is the only server.
            if !carry_out(unsafe { &mut *tray.order.get() }) {
                break;
            }
            self.server.next.store(self.server.next.load(Relaxed).wrapping_add(1), Relaxed);
            tray.pass(false);
            served += 1;
        }
        served > 0
    }

    pub fn ring(&self) {
        self.bell.fetch_add(1, SeqCst);
        futex::wake_all(&self.bell);
    }

    /// Sleeps until the bell rings, unless `busy` finds a reason not to.
    pub fn doze(&self, busy: impl FnOnce() -> bool) {
        let rings = self.bell.load(SeqCst);
        if !busy() {
            futex::wait(&self.bell, rings, None);
        }
    }

    pub fn visit(&self, meanwhile: impl Fn()) -> Visit<'_> {
        let guard = self.origin.lock.lock(meanwhile);
        Visit { desk: self, collected: self.origin.next.load(Relaxed), out: 0, _guard: guard }
    }
}

/// One origin's turn at a desk. It has to collect all that it places.
pub struct Visit<'a> {
    desk: &'a Desk,
    collected: usize,
    out: usize,
    _guard: SpinGuard<'a>,
}

impl Visit<'_> {
    /// How many orders were placed and not yet collected.
    pub fn out(&self) -> usize {
        self.out
    }

    #[inline]
    pub fn place(&mut self, fill: impl FnOnce(&mut Order)) {
        assert!(self.out < TRAYS);
        let tray = &self.desk.trays[self.collected.wrapping_add(self.out) % TRAYS];
        // SAFETY: the tray is not pending, and this is the only origin.
        fill(unsafe { &mut *tray.order.get() });
        tray.pass(true);
        self.out += 1;
    }

    /// The oldest order that is out, once it has been served.
    #[inline]
    pub fn collect(&mut self) -> Option<&mut Order> {
        let tray = &self.desk.trays[self.collected % TRAYS];
        if self.out == 0 || tray.pending.load(Acquire) {
            return None;
        }
        (self.collected, self.out) = (self.collected.wrapping_add(1), self.out - 1);
        self.desk.origin.next.store(self.collected, Relaxed);
        // SAFETY: as in `place`.
        Some(unsafe { &mut *tray.order.get() })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;
    use crate::rma::action::Action;

    #[test]
    fn racing_servers_serve_each_order_once_and_in_turn() {
        const ORDERS: usize = 3000;
        // SAFETY: zeroed memory is an empty desk.
        let desk = unsafe { Box::<Desk>::new_zeroed().assume_init() };
        [&desk.origin, &desk.server].iter().for_each(|cursor| cursor.next.store(usize::MAX - ORDERS / 2, Relaxed));
        let (served, finished) = (AtomicU64::new(0), AtomicBool::new(false));
        let stamp = |order: &mut Order| {
            // SAFETY: the reply has room for the eight bytes that the order was aimed at.
            unsafe { order.reply().cast::<u64>().write(served.fetch_add(1, Relaxed)) };
            true
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !finished.load(Relaxed) {
                    desk.serve(usize::MAX, stamp);
                    std::thread::yield_now();
                }
            });
            let (mut random, mut visit) = (fastrand::Rng::with_seed(5), desk.visit(|| ()));
            let mut stamps = Vec::new();
            while stamps.len() < ORDERS {
                match random.u8(..4) {
                    0 if visit.out() < TRAYS => visit.place(|order| _ = order.aim(Action::Keep, true, 8, |_| (0, 8))),
                    1 => _ = desk.serve(1, stamp),
                    2 => assert!(!desk.serve(1, |_| false)),
                    // SAFETY: a server wrote the reply.
                    _ => stamps.extend(visit.collect().map(|order| unsafe { order.reply().cast::<u64>().read() })),
                }
            }
            finished.store(true, Relaxed);
            assert!(stamps.into_iter().eq(0..ORDERS as u64));
        });
    }
}
