//! Tests of the files that the model checker compiles too, and so cannot hold their own.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::control_block::{ControlBlock, Fields};
use super::eager_cells::{EagerCells, LARGEST_IN_CELLS, Ledger};
use super::fastbox::{Fastbox, Turns, sequence};
use super::ring::{Position, Reader, Ring, Writer};
use super::send_pool::{LARGEST_BLOCK, Loan, SendPool};
use super::slot::Slot;
use crate::platform::cpu_profile::CpuProfile;
use crate::sync::Shared;
use crate::transport::Label;

#[test]
fn a_cell_fits_its_payload_and_has_one_owner() {
    let (mut memory, ledgers) = (vec![0u8; EagerCells::BYTES], [Ledger::default(), Ledger::default()]);
    let start = NonNull::from(&mut memory[..]).cast();
    // SAFETY: the memory and the ledgers outlive both.
    let mut sides = [0, 1].map(|side| unsafe { EagerCells::new(start, &ledgers[side], side == 1) });
    sides.iter_mut().for_each(|side| side.allow(true));
    let (mut random, mut under_way) = (fastrand::Rng::with_seed(1), Vec::<(usize, u8, usize)>::new());
    for _ in 0..20_000 {
        let (side, longest) = (random.usize(..2), LARGEST_IN_CELLS >> random.u32(..9));
        let length = random.usize(1..=longest);
        if let Some(cell) = sides[side].find(length) {
            let offset = |cell| sides[side].address(cell).addr() - start.addr().get();
            let is_apart = |&(_, other, bytes): &_| {
                offset(other) + bytes <= offset(cell) || offset(cell) + length <= offset(other)
            };
            assert!(offset(cell) + length <= EagerCells::BYTES && under_way.iter().all(is_apart));
            sides[side].load(cell, length);
            under_way.push((side, cell, length));
        } else if !under_way.is_empty() {
            let (sender, cell, length) = under_way.swap_remove(random.usize(..under_way.len()));
            sides[1 - sender].unload(cell, length);
        }
    }
    assert_eq!(sides[0].find(LARGEST_IN_CELLS + 1), None);
}

#[test]
fn a_block_fits_its_payload_and_no_peer_waits_for_another() {
    let memory = memmap2::MmapRaw::from(memmap2::MmapMut::map_anon(SendPool::BYTES).unwrap());
    // SAFETY: the memory is fresh, and outlives them.
    let pool = |peer| unsafe { SendPool::new(NonNull::new(memory.as_mut_ptr()).unwrap(), peer) };
    let (mut random, mut lent, mut answers) = (fastrand::Rng::with_seed(3), Vec::<(u32, u8, usize)>::new(), [0; 3]);
    for _ in 0..20_000 {
        let (peer, longest) = (random.u32(..6), LARGEST_BLOCK >> random.u32(..6));
        let (length, offset) =
            (random.usize(1..=longest), |block| pool(0).address(block).addr() - memory.as_ptr().addr());
        match pool(peer).lend(length) {
            Loan::Block(block) => {
                let is_apart = |&(_, other, bytes): &_| {
                    offset(other) + bytes <= offset(block) || offset(block) + length <= offset(other)
                };
                assert!(offset(block) + length <= SendPool::BYTES && lent.iter().all(is_apart));
                lent.push((peer, block, length));
                answers[0] += 1;
                continue;
            }
            Loan::Later => (assert!(lent.iter().any(|it| it.0 == peer && it.2 > 4096)), answers[1] += 1).1,
            Loan::Refused => answers[2] += 1,
        }
        let (peer, block, length) = lent.swap_remove(random.usize(..lent.len()));
        assert_eq!(pool(peer).give_back(block), length > 4096);
    }
    assert!(answers.iter().all(|&count| count > 100), "{answers:?}");
    assert_eq!((0..20).filter(|peer| pool(peer % 10).admit_as_busy()).count(), 16);
}

/// Packets in both directions, by ring and by fastbox, while every count wraps.
#[test]
fn order_survives_the_wrap_of_every_count() {
    const START: u64 = (u32::MAX as u64 - 4095) << 32 | (u32::MAX as u64 - 7);
    // SAFETY: a slot is valid whatever its bytes.
    let (slots, fastbox): ([[Slot; 8]; 2], [Slot; 2]) = unsafe { std::mem::zeroed() };
    // As after many laps: each slot holds the number of its last packet.
    (0..16).for_each(|at| slots[at / 8][at % 8].sequence.store(sequence(u32::MAX - 15 + at as u32 % 8, 0), Relaxed));
    let late = || AtomicU32::new(u32::MAX - 15);
    let (mut data, credits, turns) =
        ([[0u8; 1024]; 2], [START; 2].map(AtomicU64::new), [(); 2].map(|()| Turns { written: late(), read: late() }));
    let data = data.each_mut().map(|data| NonNull::from(data).cast());
    // SAFETY: all memory outlives the ends, and each ring has one of each kind.
    let mut ends = [0, 1].map(|side| unsafe {
        let ring = |of: usize| Ring {
            credit: NonNull::from(&credits[of]),
            slots: NonNull::from(&slots[of]).cast(),
            slot_count: 8,
            data: data[of],
            data_bytes: 1024,
            profile: CpuProfile::Other,
            fastbox: Some(Fastbox::new(fastbox.each_ref(), &turns[side], side == 1)),
            cells: None,
            pool: None,
        };
        (Writer::new(ring(side), Position::from_bits(START)), Reader::new(ring(1 - side)), 0, 0)
    });
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        let (writer, reader, written, read) = &mut ends[random.usize(..2)];
        let length = |tag: i32| tag as usize * 37 % 200;
        if random.bool() {
            // SAFETY: there is space for that length.
            let fill = |to: *mut u8| unsafe { to.write_bytes(*written as u8, length(*written)) };
            *written +=
                i32::from(writer.try_write(Label { tag: *written, ..Label::default() }, &[], length(*written), fill));
        } else if let Some(packet) = reader.peek() {
            assert_eq!((packet.label.tag, packet.bytes()), (*read, &vec![*read as u8; length(*read)][..]));
            reader.consume(packet);
            *read += 1;
        }
    }
    assert!(ends.iter().all(|(.., read)| *read > 500));
}

#[test]
fn a_rank_is_attentive_while_it_waits_polls_or_asks_the_same() {
    let blocks = Shared::new(memmap2::MmapRaw::from(memmap2::MmapMut::map_anon(2 * size_of::<Fields>()).unwrap()));
    let [asker, owner] = [0, 1].map(|rank| ControlBlock::new(&blocks, rank));
    owner.note_polling();
    assert!(!owner.is_attentive(&asker, 1 << 20));
    // Its own question shows as that of another rank would.
    assert!(owner.is_attentive(&owner, 0));
    owner.set_waiting(true);
    assert!(owner.is_attentive(&asker, 0));
}
