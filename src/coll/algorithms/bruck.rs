//! Bruck's allgather.

use std::ops::Range;

use crate::coll::prelude::*;

/// Each step doubles the run of blocks that a rank holds, from its own onwards. A run that wraps round goes as two
/// messages, which saves rotating the result. It is among `count` ranks, of which this one has `place`.
pub(super) async fn bruck(
    sched: &Schedule<'_>, place: u32, count: u32, rank_at: impl Fn(u32) -> Rank, run: impl Fn(Range<u32>) -> Buffer,
) {
    let mut requests = RequestSet::default();
    let mut held = 1;
    while held < count {
        let (to, from, length) = ((place + count - held) % count, (place + held) % count, held.min(count - held));
        let parts = |first: u32| {
            let both = [first..count.min(first + length), 0..(first + length).saturating_sub(count)];
            both.into_iter().filter(|places| !places.is_empty())
        };
        parts(place).for_each(|places| requests.send(sched, &run(places), rank_at(to)));
        parts(from).for_each(|places| requests.receive(sched, &run(places), rank_at(from)));
        requests.wait_all(sched).await;
        held *= 2;
    }
}
