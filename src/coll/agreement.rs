//! How the members of a team come to one view of whatever selects an algorithm.

use super::algorithms::Flat;
use super::prelude::*;
use super::schedule::Traits;
use crate::datatype::Predefined;

/// Combines the ranks' words bit by bit, as one more step of a collective. Between groups, gives the other group's.
pub async fn combine<const N: usize>(sched: &Schedule<'_>, op: Builtin, mut own: [u64; N]) -> Result<[u64; N]> {
    let mut all = [0; N];
    // SAFETY: both arrays outlast the collective.
    let [input, output] =
        [&mut own, &mut all].map(|words| unsafe { Buffer::of_bytes(words.as_mut_ptr().cast(), 8 * N) });
    let op = Reduction::builtin(op, &Predefined::Byte.into())?;
    Allreduce { operands: Operands { input, output }, op }.run(sched).await.map(|()| all)
}

/// No rank returns before all have come. A setting counts only if all have it; one oversubscribed rank counts for all.
pub async fn agree(mut sched: Schedule<'_>, own: Traits) -> Result<Traits> {
    // Up and down a tree, which opens the fewest connections. Two ranks need only one exchange.
    sched.hierarchical = sched.size > 2;
    let flags = u64::from_ne_bytes(
        [own.oversubscribed, !own.ucc, !own.is_serial, false, false, false, false, false].map(u8::from),
    );
    let mut words = [flags, own.forced.into(), (!own.forced).into()];
    // Two groups hear of each other first, and then of themselves.
    for _ in 0..if sched.is_inter() { 2 } else { 1 } {
        let heard = combine(&sched, Builtin::Bor, words).await?;
        words = std::array::from_fn(|at| words[at] | heard[at]);
    }
    let [flags, set, clear] = words;
    let [oversubscribed, lacks_ucc, is_threaded, ..] = flags.to_ne_bytes().map(|flag| flag != 0);
    if own.ucc && lacks_ucc || own.forced != 0 && set & clear != 0 {
        log::warn!("the ranks of a communicator differ in their settings for collectives, so it uses the defaults");
    }
    let forced = if set & clear == 0 && !sched.is_inter() { own.forced } else { 0 };
    Ok(Traits { forced, oversubscribed, ucc: !lacks_ucc && !sched.is_inter(), is_serial: !is_threaded, ..own })
}
