//! Accumulating by the network's own atomics. Those are not atomic with a CPU's, so in a window that uses them every
//! origin does, for every operation on aligned integers of 64 bits, and also on its own node.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::IntoBytes;

use super::region::Region;
use crate::datatype::{Buffer, Kind};
use crate::ensure;
use crate::error::Result;
use crate::op::Builtin;
use crate::rma::action::{Action, Operation};
use crate::transport::{Access, Atomic, KeyState, Ticket};

const WORD: usize = size_of::<u64>();

/// Whether the target is made of such integers, if its addresses are `shift` below its owner's.
pub fn is_words(target: &Buffer, shift: usize) -> bool {
    target
        .datatype()
        .basic()
        .is_some_and(|element| matches!(element.kind(), Kind::Integer(_)) && element.size() == WORD)
        && target.runs(0).all(|(start, bytes)| ((start as usize).wrapping_add(shift) | bytes).is_multiple_of(WORD))
}

/// Returns false, having done nothing, if the owner could not register its memory: then no origin uses the network's
/// atomics on it. `base` is where the region starts in the target's addresses.
///
/// # Safety
/// As for `RmaBackend::execute`, and the target [`is_words`].
pub async unsafe fn update_words(
    region: &Region, Operation { action, operand, result, .. }: Operation<'_>, (target, base): (&Buffer, usize),
    bytes: usize,
) -> Result<bool> {
    let key = region.await_key().await?;
    ensure!(key != Some(KeyState::Unusable), Other, "the network does not take the key to the target's memory");
    if key != Some(KeyState::Usable) {
        return Ok(false);
    }
    let words = target
        .runs(0)
        .flat_map(|(start, bytes)| ((start as usize).wrapping_sub(base)..).step_by(WORD).take(bytes / WORD));
    for (done, offset) in (0..bytes).step_by(WORD).zip(words) {
        let (mut values, ratio) = ([0u64; 2], action.operand_ratio());
        if ratio > 0 {
            operand.pack_into(done * ratio, values[..ratio].as_mut_bytes());
        }
        let post = |atomic, [operand, expected]: [u64; 2]| {
            let ticket = Arc::new(Ticket { operand: operand.into(), expected: expected.into(), ..Ticket::default() });
            let access = [Access::Atomic { atomic, offset }].into_iter();
            // SAFETY: the key is usable, and the caller vouches for the target.
            (unsafe { region.post(access, ticket.clone(), Some(offset..offset + WORD)) }, ticket)
        };
        let fetch = async |atomic, values| {
            let (position, ticket) = post(atomic, values);
            region.reach(position).await.map(|()| ticket.before.load(Relaxed))
        };
        // Sums that fetch nothing may pass each other, and everything else has ended before the next begins.
        if matches!(action, Action::Combine(Builtin::Sum, _)) && result.is_none() {
            region.space().await?;
            post(Atomic::Add, values);
            continue;
        }
        region.drain_ordered().await?;
        let before = match action {
            Action::Keep | Action::Combine(Builtin::Sum, _) => fetch(Atomic::Add, values).await?,
            Action::Replace => fetch(Atomic::Swap, values).await?,
            Action::ReplaceIfEqual => fetch(Atomic::CompareSwap, values).await?,
            Action::Combine(..) => {
                let mut guess = 0;
                loop {
                    let mut new = guess;
                    // SAFETY: both are one element.
                    unsafe { action.apply(values.as_ptr().cast(), (&raw mut new).cast(), WORD) };
                    let held = fetch(Atomic::CompareSwap, [new, guess]).await?;
                    if std::mem::replace(&mut guess, held) == held {
                        break held;
                    }
                }
            }
        };
        result.inspect(|result| result.unpack_from(done, before.as_bytes()));
    }
    Ok(true)
}
