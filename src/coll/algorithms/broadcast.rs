use std::ops::Range;

use super::Flat;
use super::bruck::bruck;
use super::scratch::{Piece, Slots};
use super::segments::{part, segments, share};
use super::tree::Tree;
use crate::coll::prelude::*;
use crate::coll::select::{self, BroadcastBy};

impl Flat for Broadcast {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        let data = &self.data;
        let root = match (self.root, sched.is_inter()) {
            (Root::Beside, _) => return Ok(()),
            (root, false) => root.rank(sched.rank),
            (Root::Here, true) => {
                sched.finish(sched.send(data, 0)).await;
                return Ok(());
            }
            (Root::At(root), true) => {
                if sched.rank == 0 {
                    sched.receive_whole(data, root).await;
                }
                0
            }
        };
        let local = sched.local();
        match select::bcast(&local, self) {
            _ if local.size == 2 => local.hand_over(data, root, 1 - root).await,
            BroadcastBy::Scatter if local.size > 2 => return Box::pin(scattered(&local, root, data)).await,
            BroadcastBy::Pipeline => return Box::pin(pipelined(&local, Tree::new(&local, root), data)).await,
            _ => down_tree(&local, Tree::new(&local, root), data).await,
        }
        Ok(())
    }
}

pub async fn down_tree(sched: &Schedule<'_>, tree: Tree, data: &Buffer) {
    if let Some(parent) = tree.parent {
        sched.receive_whole(data, parent).await;
    }
    let mut sends = RequestSet::default();
    tree.children().for_each(|child| sends.add(sched.send(data, child)));
    sends.wait_all(sched).await;
}

/// Keeps all levels of the tree busy: a rank receives one segment while its children take the one before.
async fn pipelined(sched: &Schedule<'_>, tree: Tree, data: &Buffer) -> Result<()> {
    let mut scratch = Slots::new(sched);
    if data.contiguous().is_none() {
        scratch.reserve(SEGMENT, 2)?;
    }
    let mut sends = RequestSet::default();
    for (index, range) in segments(data.bytes(), SEGMENT).enumerate() {
        let piece = Piece::of(data, range, &scratch, index % 2);
        match tree.parent {
            Some(parent) => sched.receive_whole(&piece.bytes, parent).await,
            None => piece.load(),
        }
        sends.wait_all(sched).await;
        tree.children().for_each(|child| sends.add(sched.send(&piece.bytes, child)));
        if tree.parent.is_some() {
            piece.store();
        }
    }
    sends.wait_all(sched).await;
    Ok(())
}

/// The root scatters each segment among the other ranks, which gather it from each other. So the root sends the data
/// once, and no rank much more.
async fn scattered(sched: &Schedule<'_>, root: Rank, data: &Buffer) -> Result<()> {
    const LENGTH: usize = 2 * SEGMENT;
    let mut scratch = Slots::new(sched);
    scratch.reserve(LENGTH.min(data.bytes()), usize::from(data.contiguous().is_none()))?;
    let (others, rank_at) = (sched.size - 1, |place: u32| place + u32::from(place >= root));
    let place = (sched.rank != root).then(|| sched.rank - u32::from(sched.rank > root));
    for range in segments(data.bytes(), LENGTH) {
        let piece = Piece::of(data, range, &scratch, 0);
        let start = |place| share(&(0..piece.bytes.count()), place, others).start;
        let run = |places: Range<u32>| part(&piece.bytes, &(start(places.start)..start(places.end)));
        // Down a binomial tree, where the root stands before the first place and hands out all of them.
        let (mut sends, mut holder, mut held) = (RequestSet::default(), None, 0..others);
        if place.is_none() {
            piece.load();
        }
        while held.len() > usize::from(holder.is_some()) {
            let middle = held.start + held.len() as u32 / 2;
            if place == holder {
                sends.send(sched, &run(middle..held.end), rank_at(middle));
            } else if place == Some(middle) {
                sched.receive_whole(&run(middle..held.end), holder.map_or(root, rank_at)).await;
            }
            (holder, held) =
                if place >= Some(middle) { (Some(middle), middle..held.end) } else { (holder, held.start..middle) };
        }
        sends.wait_all(sched).await;
        if let Some(place) = place {
            bruck(sched, place, others, rank_at, run).await;
            piece.store();
        }
    }
    Ok(())
}
