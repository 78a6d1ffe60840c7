//! Runs the engine's own `ring.rs` and `bell.rs` under loom, through every interleaving and reordering.

#[path = "../../src/link/bell.rs"]
#[allow(dead_code)]
mod bell;
#[path = "../../src/link/ring.rs"]
#[allow(dead_code)]
mod ring;

mod primitives {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicU32, AtomicU64};
}

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use bell::Bell;
use loom::sync::atomic::{AtomicBool, fence};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;
use primitives::*;
use ring::{Label, Reader, Ring, Slot, Writer};

fn check(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// A door's bell and futex. A lost wake-up leaves a thread asleep, which loom reports as a deadlock.
struct Door {
    bell: Bell,
    kernel: Mutex<()>,
    sleepers: Condvar,
}

impl Door {
    fn new() -> Arc<Self> {
        Arc::new(Self { bell: Bell(AtomicU32::new(0)), kernel: Mutex::new(()), sleepers: Condvar::new() })
    }

    fn wake(&self) {
        fence(SeqCst);
        if self.bell.ring() {
            let _kernel = self.kernel.lock().unwrap();
            self.sleepers.notify_all();
        }
    }

    fn wait_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            let armed = self.bell.arm();
            fence(SeqCst);
            if let Some(value) = ready() {
                return value;
            }
            let kernel = self.kernel.lock().unwrap();
            if self.bell.0.load(Relaxed) == armed {
                drop(self.sleepers.wait(kernel).unwrap());
            }
        }
    }
}

#[test]
fn no_thread_of_a_process_sleeps_through_its_news() {
    check(2, || {
        let (door, news) = (Door::new(), Arc::new([AtomicBool::new(false), AtomicBool::new(false)]));
        let sleepers = [0, 1].map(|number| {
            let (door, news) = (door.clone(), news.clone());
            thread::spawn(move || door.wait_until(|| news[number].load(Acquire).then_some(())))
        });
        for flag in &*news {
            flag.store(true, Release);
            door.wake();
        }
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}

/// Three packets through two slots, so that one is reused, with both sides sleeping when they must wait.
#[test]
fn packets_arrive_whole_and_in_order_through_a_full_ring() {
    const LENGTHS: [usize; 3] = [8, 64, 33];
    check(3, || {
        let mut slots =
            [(); 2].map(|()| Slot { sequence: AtomicU32::new(0), contents: UnsafeCell::new(Default::default()) });
        let (credit, mut data) = (AtomicU64::new(0), [0u8; 256]);
        let (slots, data) = (NonNull::from(&mut slots).cast(), NonNull::from(&mut data).cast());
        let ring = Ring { credit: NonNull::from(&credit), slots, slot_count: 2, data, data_bytes: 256 };
        // SAFETY: the ring's memory outlives the join below, and has one end of each kind.
        let (mut writer, mut reader) = unsafe { (Writer::new(ring, Default::default()), Reader::new(ring)) };
        let (writers_door, readers_door) = (Door::new(), Door::new());
        let doors = (writers_door.clone(), readers_door.clone());
        let sender = thread::spawn(move || {
            for (tag, length) in (0..).zip(LENGTHS) {
                // SAFETY: the ring has room for `length`.
                let fill = |to: *mut u8| unsafe { to.write_bytes(tag as u8, length) };
                doors.0.wait_until(|| {
                    writer.try_write(Label { tag, ..Label::default() }, &[7], length, fill).then_some(())
                });
                doors.1.wake();
            }
        });
        for (tag, length) in (0..).zip(LENGTHS) {
            let packet = readers_door.wait_until(|| reader.peek());
            assert_eq!((packet.label.tag, packet.words(), packet.bytes()), (tag, [7], &vec![tag as u8; length][..]));
            if reader.consume(packet) {
                writers_door.wake();
            }
        }
        sender.join().unwrap();
    });
}
