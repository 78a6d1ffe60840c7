//! Tests of the files that the model checker compiles too, and so cannot hold their own.

use std::ptr::NonNull;

use super::pallets::{LARGEST_PALLET, Ledger, Pallets};

#[test]
fn a_pallet_fits_its_payload_and_has_one_owner() {
    let (mut memory, ledgers) = (vec![0u8; Pallets::BYTES], [Ledger::default(), Ledger::default()]);
    let start = NonNull::from(&mut memory[..]).cast();
    // SAFETY: the memory and the ledgers outlive both.
    let sides = [0, 1].map(|side| unsafe { Pallets::new(start, &ledgers[side], side == 1, usize::MAX) });
    let (mut random, mut under_way) = (fastrand::Rng::with_seed(1), Vec::<(usize, u8, usize)>::new());
    for _ in 0..20_000 {
        let (side, longest) = (random.usize(..2), LARGEST_PALLET >> random.u32(..8));
        let length = random.usize(1..=longest);
        if let Some(pallet) = sides[side].find(length) {
            let offset = |pallet| sides[side].address(pallet).addr() - start.addr().get();
            let is_apart = |&(_, other, bytes): &_| {
                offset(other) + bytes <= offset(pallet) || offset(pallet) + length <= offset(other)
            };
            assert!(offset(pallet) + length <= Pallets::BYTES && under_way.iter().all(is_apart));
            sides[side].load(pallet);
            under_way.push((side, pallet, length));
        } else if !under_way.is_empty() {
            let (sender, pallet, _) = under_way.swap_remove(random.usize(..under_way.len()));
            sides[1 - sender].unload(pallet);
        }
    }
    assert_eq!(sides[0].find(LARGEST_PALLET + 1), None);
}
