use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::pool::IDLE_BUDGET;
use super::*;
use crate::error::Class;
use crate::platform::memory_file::MemoryFile;

pub fn heap() -> Heap {
    node(1).1.remove(0)
}

fn node(ranks: usize) -> (Arc<MemoryFile>, Vec<Heap>) {
    let file = Arc::new(MemoryFile::create(c"test").unwrap());
    (file.clone(), (0..ranks).map(|_| Heap::new(file.clone(), 100, ranks)).collect())
}

fn memory<'a>(address: usize, bytes: usize) -> &'a mut [u8] {
    // SAFETY: the tests pass live blocks and views, and hold one slice at a time.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) }
}

#[test]
fn random_blocks_are_aligned_disjoint_and_visible() {
    let ((file, heaps), mut random) = (node(3), fastrand::Rng::with_seed(7));
    let mut live: Vec<(Block, usize, u8)> = Vec::new();
    for _ in 0..2000 {
        if live.len() < 40 && random.bool() {
            let (scale, alignment) = (1 << random.u32(..21), 1 << random.u32(..16));
            let (bytes, mark) = (random.usize(..scale), random.u8(..));
            let block = heaps[random.usize(..3)].allocate(bytes, alignment).unwrap();
            assert_eq!(block.address() % alignment.max(64), 0);
            memory(block.address(), bytes).fill(mark);
            live.push((block, bytes, mark));
        } else if !live.is_empty() {
            let (block, bytes, mark) = live.swap_remove(random.usize(..live.len()));
            let view = heaps[0].view(0, block.place(), || Ok(file.clone())).unwrap();
            assert!(*memory(view.address(), bytes) == *vec![mark; bytes]);
        }
    }
    assert!(heaps[0].kind_of(&raw const live as usize, 1).place().is_none());
}

#[test]
fn bursts_are_given_back_and_reuse_the_file() {
    let (file, heaps) = node(1);
    let burst = || {
        let blocks: Vec<_> = (0..400).map(|_| heaps[0].allocate(64 << 10, 1).unwrap()).collect();
        blocks.iter().for_each(|block| memory(block.address(), 64 << 10).fill(1));
        drop(blocks);
        file.as_file().metadata().unwrap()
    };
    let first = burst();
    assert!(first.blocks() * 512 <= IDLE_BUDGET as u64 + (64 << 10));
    assert_eq!(burst().len(), first.len());
}

#[test]
fn a_large_block_is_kept_only_if_little_of_it_was_touched() {
    const BYTES: usize = 6 * IDLE_BUDGET;
    let (file, heaps) = node(1);
    for (touched, is_kept) in [(0, true), (20_000, true), (BYTES / 2, false), (BYTES - 1, false)] {
        let block = heaps[0].allocate(BYTES, 1).unwrap();
        let address = block.address();
        memory(address, BYTES)[touched] = 1;
        drop(block);
        assert_eq!(heaps[0].kind_of(address, 1).place().is_some(), is_kept);
    }
    assert!(file.as_file().metadata().unwrap().blocks() * 512 <= IDLE_BUDGET as u64);
}

#[test]
fn too_much_is_an_error() {
    for bytes in [1 << 50, usize::MAX] {
        assert_eq!(heap().allocate(bytes, 1 << 20).err().unwrap().class(), Class::NoMem);
    }
}

#[test]
fn allocations_outlive_their_heap() {
    let (heap, allocations) = (heap(), Allocations::new());
    let [returned, kept] = [100, 5000].map(|bytes| allocations.insert(heap.allocate(bytes, 1).unwrap()));
    memory(kept, 5000).fill(9);
    drop(heap);
    allocations.free(returned).unwrap();
    assert_eq!(allocations.free(returned).unwrap_err().class(), Class::Base);
    allocations.abandon();
    assert_eq!(memory(kept, 5000), [9; 5000]);
}
