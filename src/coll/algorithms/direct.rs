//! Reductions in which each rank combines one slice, straight from all the others.

use super::fold::{self, fold};
use super::rooted::start_with_others;
use super::scratch::Slots;
use super::segments::{part, segments, share, slice_length};
use crate::coll::prelude::*;

/// A reduce-scatter, and a gather to `root` or else an allgather, for one segment after another.
pub async fn reduce(sched: &Schedule<'_>, op: &Reduction, operands: &Operands, root: Option<Rank>) -> Result<()> {
    let (Operands { input, output }, relay_to) = (operands, root.filter(|&root| root != sched.rank));
    let length = slice_length(input, sched.size).min(input.count().div_ceil(sched.size as usize));
    let (mut scratch, mut requests, kept) = (Slots::new(sched), RequestSet::default(), usize::from(relay_to.is_some()));
    scratch
        .reserve_like(&input.elements(0, length), kept + fold::slots_to_fold(sched.size - 1, operands.is_in_place()))?;
    for range in segments(input.count(), length * sched.size as usize) {
        let slice = |vector: &Buffer, rank: Rank| part(vector, &share(&range, rank, sched.size));
        let result = if kept > 0 { scratch.like(0, &slice(input, sched.rank)) } else { slice(output, sched.rank) };
        own_slice(sched, op, |rank| slice(input, rank), &result, &scratch, kept).await;
        match (root, relay_to) {
            (_, Some(root)) => requests.send(sched, &result, root),
            (Some(_), _) => {
                start_with_others(sched, &mut requests, |rank| slice(output, rank), RequestSet::receive).await
            }
            (None, _) => (1..sched.size).for_each(|distance| {
                requests.send(sched, &result, sched.ahead(distance));
                requests.receive(sched, &slice(output, sched.behind(distance)), sched.behind(distance));
            }),
        }
        requests.wait_all(sched).await;
    }
    Ok(())
}

/// Each rank sends every other its slice, and reduces its own into `out`. Empty slices are left out once
/// they are known to be empty at both ends.
pub async fn own_slice(
    sched: &Schedule<'_>, op: &Reduction, slice: impl Fn(Rank) -> Buffer, out: &Buffer, scratch: &Slots<'_>,
    kept: usize,
) {
    let mut sends = RequestSet::default();
    let counts = |slice: &Buffer| slice.bytes() > 0 || !sched.is_verified();
    for to in (1..sched.size).map(|distance| sched.ahead(distance)) {
        Some(slice(to)).filter(counts).inspect(|slice| sends.send(sched, slice, to));
    }
    if counts(out) {
        fold(sched, op, 0..sched.size, &slice(sched.rank), out, scratch, kept).await;
    }
    sends.wait_all(sched).await;
}
