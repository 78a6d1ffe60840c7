use super::scratch::{Piece, Slots};
use super::segments::segments;
use super::{Flat, pairwise};
use crate::coll::prelude::*;
use crate::coll::select::{self, AlltoallBy};
use crate::p2p::ContextId;

impl Flat for Alltoall {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        if select::alltoall(sched, self) == AlltoallBy::Bruck && self.receive.are_even() {
            return bruck(sched, self.sent(), &self.receive, self.receive.bytes(1)).await;
        }
        let is_sparse = sched.is_verified() && !self.receive.are_even();
        let Some(send) = &self.send else { return in_place(sched, &self.receive, is_sparse).await };
        let copy_own = || {
            if !sched.is_inter() {
                sched.copy(&send.get(sched.rank), &self.receive.get(sched.rank));
            }
        };
        pairwise::exchange(sched, send, &self.receive, is_sparse, copy_own).await;
        Ok(())
    }
}

/// A block that has to go `distance` ranks ahead makes one hop for each bit of that number.
async fn bruck(sched: &Schedule<'_>, send: &Blocks, receive: &Blocks, block: usize) -> Result<()> {
    let bytes = sched.size as usize * block;
    let mut scratch = Slots::new(sched);
    scratch.reserve(bytes, 3)?;
    let [held, leaving, coming] = [0, 1, 2].map(|slot| scratch.packed(slot, bytes));
    let blocks = |of: &Buffer, first: u32, count: u32| of.elements(first as usize * block, count as usize * block);
    (0..sched.size).for_each(|distance| sched.copy(&send.get(sched.ahead(distance)), &blocks(&held, distance, 1)));
    let mut hop = 1;
    while hop < sched.size {
        // The distances with this bit form runs: each one's place among the held blocks and in the message.
        let runs = (hop..sched.size).step_by(2 * hop as usize).map(|first| (first, (first - hop) / 2));
        let mut moved = 0;
        for (first, place) in runs.clone() {
            let count = hop.min(sched.size - first);
            blocks(&leaving, place, count).copy_from(&blocks(&held, first, count));
            moved += count;
        }
        sched
            .exchange(&blocks(&leaving, 0, moved), sched.ahead(hop), &blocks(&coming, 0, moved), sched.behind(hop))
            .await;
        for (first, place) in runs {
            let count = hop.min(sched.size - first);
            blocks(&held, first, count).copy_from(&blocks(&coming, place, count));
        }
        hop *= 2;
    }
    for distance in 0..sched.size {
        receive.get(sched.behind(distance)).copy_from(&blocks(&held, distance, 1));
    }
    Ok(())
}

/// At each step, the pairs whose ranks add up to it swap their blocks. Copies of as many blocks as fit a segment
/// are under way together.
async fn in_place(sched: &Schedule<'_>, blocks: &Blocks, is_sparse: bool) -> Result<()> {
    let capacity = blocks.bytes(sched.size).min(SEGMENT);
    let mut scratch = Slots::new(sched);
    scratch.reserve(capacity, if capacity < SEGMENT { 1 } else { 2 })?;
    let (copies, mut used) = (scratch.packed(0, capacity), 0);
    let mut requests = RequestSet::default();
    for partner in (0..sched.size).map(|step| (step + sched.size - sched.rank) % sched.size) {
        let block = blocks.get(partner);
        if partner == sched.rank || is_sparse && block.bytes() == 0 {
            continue;
        }
        if used + block.bytes() > capacity || requests.len() >= WINDOW {
            requests.wait_all(sched).await;
            used = 0;
        }
        if block.bytes() <= capacity {
            let copy = copies.elements(used, block.bytes());
            used += copy.copy_from(&block);
            requests.send(sched, &copy, partner);
            requests.receive(sched, &block, partner);
        } else if has_as_many(sched, partner, block.bytes()).await {
            for range in segments(block.bytes(), SEGMENT) {
                let (old, new) =
                    (Piece::staged(&block, range.clone(), &scratch, 0), Piece::of(&block, range, &scratch, 1));
                old.load();
                sched.exchange(&old.bytes, partner, &new.bytes, partner).await;
                new.store();
            }
        }
    }
    requests.wait_all(sched).await;
    Ok(())
}

/// Before a swap in segments. A partner that has only one takes this message for its block, and may even return it.
async fn has_as_many(sched: &Schedule<'_>, partner: Rank, bytes: usize) -> bool {
    let mut hashes = [sched.rank, Rank::MAX, partner].map(|from| ContextId::of((bytes, from, sched.tag)).0);
    // SAFETY: the array outlasts the exchange.
    let [own, theirs, _] = hashes.each_mut().map(|hash| unsafe { Buffer::of_bytes((&raw mut *hash).cast(), 8) });
    // Sent even after a failure, so that both come to the same answer.
    let send = sched.channel.send_internal(&own, partner, sched.tag);
    sched.receive_whole(&theirs, partner).await;
    sched.finish(send).await;
    if hashes[1] != hashes[2] {
        sched.note(crate::error!(NotSame, "rank {partner} does not swap this rank's {bytes} bytes"));
    }
    hashes[1] == hashes[2]
}
