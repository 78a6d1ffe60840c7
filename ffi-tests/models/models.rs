//! Runs the engine's own rings, fastboxes, eager cells and doorbells under loom, through every interleaving and reordering.
#![allow(dead_code)]

#[path = "../../src/transport/shm/doorbell.rs"]
mod doorbell;
#[path = "../../src/transport/shm/eager_cells.rs"]
mod eager_cells;
#[path = "../../src/transport/shm/fastbox.rs"]
mod fastbox;
#[path = "../../src/transport/packet.rs"]
mod packet;
mod protocols;
#[path = "../../src/transport/shm/ring.rs"]
mod ring;
#[path = "../../src/transport/shm/send_pool.rs"]
mod send_pool;
#[path = "../../src/transport/shm/slot.rs"]
mod slot;

mod transport {
    pub(crate) use crate::packet;
}

mod primitives {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicU32, AtomicU64};
}

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use doorbell::Doorbell;
use eager_cells::{EagerCells, Ledger};
use fastbox::{Fastbox, Turns};
use loom::sync::atomic::{AtomicBool, fence};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;
use packet::Label;
use primitives::*;
use ring::{Reader, Ring, Writer};
use slot::Slot;
use tercet::{platform, sync};

fn check(preemptions: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// A control block's doorbell and futex. A lost wake-up leaves a thread asleep, which loom reports as a deadlock.
struct ControlBlock {
    doorbell: Doorbell,
    kernel: Mutex<()>,
    sleepers: Condvar,
}

impl ControlBlock {
    fn new() -> Arc<Self> {
        Arc::new(Self { doorbell: Doorbell(AtomicU32::new(0)), kernel: Mutex::new(()), sleepers: Condvar::new() })
    }

    fn wake(&self) {
        fence(SeqCst);
        if self.doorbell.ring() {
            let _kernel = self.kernel.lock().unwrap();
            self.sleepers.notify_all();
        }
    }

    fn wait_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            let armed = self.doorbell.arm();
            fence(SeqCst);
            if let Some(value) = ready() {
                return value;
            }
            let kernel = self.kernel.lock().unwrap();
            if self.doorbell.0.load(Relaxed) == armed {
                drop(self.sleepers.wait(kernel).unwrap());
            }
        }
    }
}

#[test]
fn no_thread_of_a_process_sleeps_through_its_news() {
    check(2, || {
        let (control, news) = (ControlBlock::new(), Arc::new([AtomicBool::new(false), AtomicBool::new(false)]));
        let sleepers = [0, 1].map(|number| {
            let (control, news) = (control.clone(), news.clone());
            thread::spawn(move || control.wait_until(|| news[number].load(Acquire).then_some(())))
        });
        for flag in &*news {
            flag.store(true, Release);
            control.wake();
        }
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}

fn empty_slot() -> Slot {
    Slot { sequence: AtomicU32::new(0), contents: UnsafeCell::new(Default::default()) }
}

/// A ring of two slots.
struct RingMemory {
    slots: [Slot; 2],
    credit: AtomicU64,
    data: [u8; 256],
}

impl RingMemory {
    fn new() -> Self {
        Self { slots: [empty_slot(), empty_slot()], credit: AtomicU64::new(0), data: [0; 256] }
    }

    fn ring(&mut self) -> Ring {
        Ring {
            credit: NonNull::from(&self.credit),
            slots: NonNull::from(&self.slots).cast(),
            slot_count: 2,
            data: NonNull::from(&mut self.data).cast(),
            data_bytes: 256,
            profile: platform::cpu_profile::CpuProfile::Amd,
            fastbox: None,
            cells: None,
            pool: None,
        }
    }
}

fn try_send(writer: &mut Writer, tag: i32, length: usize) -> Option<()> {
    // SAFETY: the ring has room for `length`.
    let fill = |to: *mut u8| unsafe { to.write_bytes(tag as u8, length) };
    writer.try_write(Label { tag, ..Label::default() }, &[7], length, fill).then_some(())
}

/// Returns whether the writer was given room.
fn receive(control: &ControlBlock, reader: &mut Reader, tag: i32, length: usize) -> bool {
    let packet = control.wait_until(|| reader.peek());
    assert_eq!((packet.label.tag, packet.words(), packet.bytes()), (tag, [7], &vec![tag as u8; length][..]));
    reader.consume(packet)
}

/// Three packets through two slots, so that one is reused, with both sides sleeping when they must wait.
#[test]
fn packets_arrive_whole_and_in_order_through_a_full_ring() {
    const LENGTHS: [usize; 3] = [8, 64, 33];
    check(3, || {
        let mut memory = RingMemory::new();
        let ring = memory.ring();
        // SAFETY: the ring's memory outlives the join below, and has one end of each kind.
        let (mut writer, mut reader) = unsafe { (Writer::new(ring, Default::default()), Reader::new(ring)) };
        let (writers_door, readers_door) = (ControlBlock::new(), ControlBlock::new());
        let controls = (writers_door.clone(), readers_door.clone());
        let sender = thread::spawn(move || {
            for (tag, length) in (0..).zip(LENGTHS) {
                controls.0.wait_until(|| try_send(&mut writer, tag, length));
                controls.1.wake();
            }
        });
        for (tag, length) in (0..).zip(LENGTHS) {
            if receive(&readers_door, &mut reader, tag, length) {
                writers_door.wake();
            }
        }
        sender.join().unwrap();
    });
}

/// One side reads on one thread and writes on another; the other side answers. Any packet may take the fastbox.
#[test]
fn the_fastbox_and_the_eager_cells_keep_the_order() {
    const LENGTHS: [usize; 2] = [8, 64];
    check(2, || {
        let (mut memories, mut cargo) = ([RingMemory::new(), RingMemory::new()], vec![0u8; EagerCells::BYTES]);
        let (rings, cargo) = (memories.each_mut().map(RingMemory::ring), NonNull::from(&mut cargo[..]).cast());
        let (lines, sides) = ([(); 2].map(|()| empty_slot()), [(); 2].map(|()| (Turns::default(), Ledger::default())));
        // SAFETY: all memory outlives the joins below, and each ring has one end of each kind.
        let [(mut writer, mut reader), (mut far_writer, mut far_reader)] = [0, 1].map(|side| unsafe {
            let fastbox = Some(Fastbox::new(lines.each_ref(), &sides[side].0, side == 1));
            let mut cells = Some(EagerCells::new(cargo, &sides[side].1, side == 1));
            cells.iter_mut().for_each(|cells| cells.allow(true));
            let end = |ring| Ring { fastbox, cells, ..ring };
            (Writer::new(end(rings[side]), Default::default()), Reader::new(end(rings[1 - side])))
        });
        let (near_door, far_door) = (ControlBlock::new(), ControlBlock::new());
        let (controls, control) = ((near_door.clone(), far_door.clone()), far_door.clone());
        let sender = thread::spawn(move || {
            for (tag, length) in (0..).zip(LENGTHS) {
                try_send(&mut writer, tag, length).expect("two packets fit");
                control.wake();
            }
        });
        let answerer = thread::spawn(move || {
            for (tag, length) in (0..).zip(LENGTHS) {
                receive(&controls.1, &mut far_reader, tag, length);
                try_send(&mut far_writer, tag, length).expect("two packets fit");
                controls.0.wake();
            }
        });
        (0..).zip(LENGTHS).for_each(|(tag, length)| _ = receive(&near_door, &mut reader, tag, length));
        [sender, answerer].into_iter().for_each(|thread| thread.join().unwrap());
        assert!(!reader.has_packet());
    });
}
