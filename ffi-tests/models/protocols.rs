//! The locks and hand-overs of windows, single copies and collectives. Data is in loom's cells, which report any access
//! that the protocol leaves unordered.
// Copied code has lost its comments.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use loom::cell::Cell;
use loom::hint::spin_loop;
use loom::sync::atomic::{AtomicU8, fence};
use serde::{Deserialize, Serialize};
use tercet::group::Rank;

use crate::check;

/// Loom's atomic, with a method replaced where loom allows more than the language does.
macro_rules! atomic {
    ($name:ident($value:ty), $method:item) => {
        #[derive(Default)]
        struct $name(loom::sync::atomic::$name);

        impl $name {
            $method
        }

        impl From<$value> for $name {
            fn from(value: $value) -> Self {
                Self(value.into())
            }
        }

        impl std::ops::Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
    // Loom takes SeqCst for AcqRel, except in a fence.
    ($name:ident($value:ty)) => {
        atomic!($name($value), fn fetch_add(&self, amount: $value, order: Ordering) -> $value {
            let before = self.0.fetch_add(amount, order);
            (order == SeqCst).then(|| fence(SeqCst));
            before
        });
    };
}

// Loom does not order a store with another thread's swap, so that a lock would never be seen open.
atomic!(
    AtomicBool(bool),
    fn store(&self, value: bool, order: Ordering) {
        self.0.swap(value, order);
    }
);
atomic!(
    AtomicUsize(usize),
    fn store(&self, value: usize, order: Ordering) {
        self.0.swap(value, order);
    }
);
atomic!(AtomicU32(u32));
atomic!(AtomicU64(u64));

macro_rules! protocol {
    ($name:literal) => {
        include!(concat!(env!("OUT_DIR"), "/", $name, ".rs"));
    };
}

// Nobody dies here.
static HOLDER: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
const STANDSTILL: Duration = Duration::MAX;
// In the model each spin lets the holder run, so no waiter would get as far as the queue.
const SPINS_BEFORE_QUEUING: [u32; 0] = [];

fn is_dead(_: usize) -> bool {
    false
}

protocol!("spin");
protocol!("ticket_lock");

/// Runs `process` as numbers 0 to `count - 1`, on one shared value.
fn in_parallel<T: 'static>(count: u32, shared: T, process: fn(&T, Rank)) -> std::rc::Rc<T> {
    let shared = std::rc::Rc::new(shared);
    let start = |number| {
        let shared = shared.clone();
        loom::thread::spawn(move || process(&shared, number))
    };
    let others: Vec<_> = (1..count).map(start).collect();
    process(&shared, 0);
    others.into_iter().for_each(|other| other.join().unwrap());
    shared
}

fn spin_until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    loop {
        match ready() {
            Some(value) => return value,
            None => spin_loop(),
        }
    }
}

#[test]
fn atomic_operations_on_overlapping_zones_exclude_each_other() {
    check(3, || {
        let shared = in_parallel(2, (<[SpinLock; 2]>::default(), Cell::new(0)), |(zones, sum), rank| {
            let _alone = SpinLock::lock_all(&zones[rank as usize..], || ());
            sum.set(sum.get() + 1);
        });
        assert_eq!(shared.1.get(), 2);
    });
}

#[test]
fn a_reader_without_the_lock_never_accepts_half_a_change() {
    check(3, || {
        in_parallel(2, <(SpinLock, [AtomicU32; 2])>::default(), |(lock, words), rank| {
            let mut seen = [0; 2];
            if rank == 1 {
                let _alone = lock.lock(|| ());
                words.iter().for_each(|word| word.store(1, Relaxed));
            } else if SpinLock::stay_open(std::slice::from_ref(lock), || {
                seen = words.each_ref().map(|it| it.load(Relaxed))
            }) {
                assert_eq!(seen[0], seen[1]);
            }
        });
    });
}

mod control {
    use super::*;

    protocol!("control");

    #[derive(Default)]
    struct Header {
        epoch_lock: EpochLock,
        signals: Signals,
    }

    struct Control(Header, [Slot; 2]);

    impl Control {
        fn new() -> Self {
            let slot = |()| Slot { ticket: 0.into(), awaits: 0.into(), has_posted: false.into() };
            Self(Header::default(), [(); 2].map(slot))
        }

        fn header(&self) -> &Header {
            &self.0
        }

        fn slots(&self) -> &[Slot] {
            &self.1
        }
    }

    /// A waiter looks again only when it is notified, so a lost notification spins for ever.
    #[test]
    fn a_windows_lock_orders_its_holders_and_forgets_no_waiter() {
        check(3, || {
            let notified = [(); 2].map(|()| AtomicBool::default());
            in_parallel(2, (Control::new(), notified, Cell::new(0)), |(control, notified, data), rank| {
                let kind = if rank == 0 { LockKind::Exclusive } else { LockKind::Shared };
                if !control.handle(Signal::Lock(kind, rank)) {
                    spin_until(|| notified[rank as usize].load(Acquire).then_some(()));
                    assert!(control.handle(Signal::Claim(rank)));
                }
                if rank == 0 {
                    data.set(1)
                } else {
                    assert!(data.get() <= 1)
                }
                control.unlock(kind, |waiter| notified[waiter as usize].store(true, Release));
            });
        });
    }

    #[test]
    fn post_and_complete_enclose_an_origins_accesses() {
        check(3, || {
            in_parallel(2, (Control::new(), Cell::new(0)), |(control, data), rank| {
                if rank == 0 {
                    data.set(1);
                    control.handle(Signal::Post(0));
                    spin_until(|| (control.completions() == 1).then_some(()));
                    assert_eq!(data.get(), 2);
                } else {
                    spin_until(|| control.take_post(0).then_some(()));
                    data.set(data.get() + 1);
                    control.handle(Signal::Complete);
                }
            });
        });
    }
}

// With one entry, the second command already reuses it.
#[allow(clippy::modulo_one)]
mod queue {
    use std::cell::UnsafeCell;

    use tercet::platform::cpu_profile::CpuProfile;

    use super::*;

    const ENTRIES: usize = 2;
    type CachePadded<T> = T;
    type Command = Cell<u32>;

    protocol!("queue");

    fn queue() -> CommandQueue {
        let cursor = || Cursor { lock: SpinLock::default(), next: 0.into(), is_in_use: false.into() };
        let entries = std::array::from_fn(|_| Entry { pending: false.into(), command: Cell::new(0).into() });
        CommandQueue { origin: cursor(), server: cursor(), doorbell: 0.into(), entries }
    }

    #[test]
    fn a_command_is_served_once_by_its_target_or_its_origin() {
        check(3, || {
            in_parallel(2, queue(), |queue, rank| {
                let serve = || queue.serve(1, |command| (command.set(command.get() + 1), true).1);
                if rank == 1 {
                    serve();
                    return;
                }
                let mut producer = queue.producer(|| ());
                for number in [10, 20, 30] {
                    producer.place(|command| command.set(number));
                    assert_eq!(spin_until(|| (serve(), producer.collect().map(|done| done.get())).1), number + 1);
                }
            });
        });
    }

    #[test]
    fn posted_commands_are_done_after_a_drain_whoever_serves_them() {
        check(3, || {
            let queue = queue();
            let mut producer = queue.producer(|| ());
            [10, 20].into_iter().for_each(|number| producer.place(|command| command.set(number)));
            producer.post();
            drop(producer);
            in_parallel(2, (queue, Cell::new(0)), |(queue, memory), rank| {
                let put = |command: &mut Command| memory.set(memory.get() + command.get());
                match rank {
                    0 => queue.drain(|command| (put(command), true).1),
                    _ => queue.producer(|| ()).drain_posted(put),
                }
                assert_eq!(memory.get(), 30);
            });
        });
    }
}

mod single_copy {
    use std::io;

    use super::*;

    mod crossbeam_utils {
        pub struct Backoff;

        impl Backoff {
            pub fn new() -> Self {
                Self
            }

            pub fn is_completed(&self) -> bool {
                false
            }

            pub fn snooze(&self) {
                loom::hint::spin_loop();
            }
        }
    }

    protocol!("single_copy");

    #[test]
    fn each_chunk_is_copied_once_and_before_the_receive_ends() {
        check(3, || {
            let share =
                CopyShare { unclaimed: 0.into(), invitation: 0.into(), invitations: 0.into(), busy: false.into() };
            in_parallel(2, (share, [(); 2].map(|()| Cell::new(0))), |(share, chunks), rank| {
                let copy = |offset: usize, _| {
                    let chunk = &chunks[offset / SMALLEST_CHUNK];
                    chunk.set(chunk.get() + 1);
                    Ok(())
                };
                if rank == 1 {
                    return share.help(SharedCopy { serial: 1, from: 0, to: 0, bytes: 2 * SMALLEST_CHUNK }, copy);
                }
                for round in 1..=2 {
                    // SAFETY: nobody writes through the addresses.
                    unsafe { share.pull(0, 0, 2 * SMALLEST_CHUNK, copy, Some(drop), || false) }.unwrap();
                    assert!(chunks.iter().all(|chunk| chunk.get() == round));
                }
            });
        });
    }
}

mod news {
    use super::*;

    #[derive(Default)]
    struct ControlBlock {
        summary: AtomicU64,
        news: [AtomicU64; 1],
    }

    impl ControlBlock {
        fn fields(&self) -> &Self {
            self
        }
    }

    protocol!("news");

    #[test]
    fn no_rings_news_is_lost_while_anothers_is_taken() {
        check(3, || {
            let shared = (ControlBlock::default(), [(); 3].map(|()| Cell::new(0)));
            let shared = in_parallel(3, shared, |(block, rings), rank| {
                if rank == 0 {
                    return block.take_news(|ring| rings[ring].set(rings[ring].get() + 1));
                }
                rings[rank as usize].set(1);
                block.notify(rank as usize);
            });
            let (block, rings) = &*shared;
            block.take_news(|ring| rings[ring].set(rings[ring].get() + 1));
            assert_eq!([rings[1].get(), rings[2].get()], [2, 2]);
        });
    }
}

mod slots {
    use super::*;

    protocol!("slot");

    /// The exchange of a team of two, far enough to use a row again.
    #[test]
    fn a_collectives_rows_are_not_written_while_they_are_read() {
        check(3, || {
            let rows = [(); 4].map(|()| (AtomicU64::from(1), Cell::new(0)));
            in_parallel(2, rows, |rows, rank| {
                for epoch in 1..4 {
                    let [own, other] = [rank, 1 - rank].map(|rank| &rows[epoch as usize % 2 * 2 + rank as usize]);
                    let slot = |head| Slot { head, epoch, inline_start: 0, inline_bytes: 0, outer_start: 0 };
                    own.1.set(epoch);
                    slot(&own.0).publish(8);
                    assert_eq!((spin_until(|| slot(&other.0).published()), other.1.get()), (8, epoch));
                }
            });
        });
    }
}
