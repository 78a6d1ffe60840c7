use super::blocks::{Blocks, segments};
use super::pairwise;
use super::room::{Piece, Room};
use super::team::Collective;
use super::tuning::{ALLTOALL_BRUCK_BLOCK, ALLTOALL_BRUCK_RANKS, SEGMENT, WINDOW};
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;

pub struct Alltoall {
    /// `None` if each block is replaced in place.
    pub send: Option<Blocks>,
    pub receive: Blocks,
}

impl Collective for Alltoall {
    #[inline]
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        if wire.size >= ALLTOALL_BRUCK_RANKS && !wire.team.is_inter() && matches!(self.receive, Blocks::Even { .. }) {
            let block = self.receive.get(0).bytes();
            if (1..=ALLTOALL_BRUCK_BLOCK).contains(&block) {
                return bruck(wire, self.send.as_ref().unwrap_or(&self.receive), &self.receive, block).await;
            }
        }
        let Some(send) = &self.send else { return in_place(wire, &self.receive).await };
        let copy_own = || {
            if !wire.team.is_inter() {
                wire.copy(&send.get(wire.rank), &self.receive.get(wire.rank));
            }
        };
        pairwise::exchange(wire, send, &self.receive, copy_own).await;
        Ok(())
    }
}

/// A block that has to go `distance` ranks ahead makes one hop for each bit of that number.
async fn bruck(wire: &Wire<'_>, send: &Blocks, receive: &Blocks, block: usize) -> Result<()> {
    let bytes = wire.size as usize * block;
    let mut room = Room::new(wire);
    room.reserve(bytes, 3)?;
    let [held, leaving, coming] = [0, 1, 2].map(|slot| room.packed(slot, bytes));
    let blocks = |of: &Buffer, first: u32, count: u32| of.elements(first as usize * block, count as usize * block);
    (0..wire.size).for_each(|distance| wire.copy(&send.get(wire.ahead(distance)), &blocks(&held, distance, 1)));
    let mut hop = 1;
    while hop < wire.size {
        // The distances with this bit form runs: each one's place among the held blocks and in the message.
        let runs = (hop..wire.size).step_by(2 * hop as usize).map(|first| (first, (first - hop) / 2));
        let mut moved = 0;
        for (first, place) in runs.clone() {
            let count = hop.min(wire.size - first);
            blocks(&leaving, place, count).copy_from(&blocks(&held, first, count));
            moved += count;
        }
        wire.exchange(&blocks(&leaving, 0, moved), wire.ahead(hop), &blocks(&coming, 0, moved), wire.behind(hop)).await;
        for (first, place) in runs {
            let count = hop.min(wire.size - first);
            blocks(&held, first, count).copy_from(&blocks(&coming, place, count));
        }
        hop *= 2;
    }
    for distance in 0..wire.size {
        receive.get(wire.behind(distance)).copy_from(&blocks(&held, distance, 1));
    }
    Ok(())
}

/// At each step, the pairs whose ranks add up to it swap their blocks. Copies of as many blocks as fit a segment
/// are under way together.
async fn in_place(wire: &Wire<'_>, blocks: &Blocks) -> Result<()> {
    let capacity = blocks.bytes(wire.size).min(SEGMENT);
    let mut room = Room::new(wire);
    room.reserve(capacity, if capacity < SEGMENT { 1 } else { 2 })?;
    let (copies, mut used) = (room.packed(0, capacity), 0);
    let mut flight = Flight::default();
    for partner in (0..wire.size).map(|step| (step + wire.size - wire.rank) % wire.size) {
        let block = blocks.get(partner);
        if partner == wire.rank {
            continue;
        }
        if used + block.bytes() > capacity || flight.len() >= WINDOW {
            flight.land(wire).await;
            used = 0;
        }
        if block.bytes() <= capacity {
            let copy = copies.elements(used, block.bytes());
            used += copy.copy_from(&block);
            flight.send_unless_empty(wire, &copy, partner);
            flight.receive_unless_empty(wire, &block, partner);
            continue;
        }
        for range in segments(block.bytes(), SEGMENT) {
            let (old, new) = (Piece::staged(&block, range.clone(), &room, 0), Piece::of(&block, range, &room, 1));
            old.load();
            wire.exchange(&old.bytes, partner, &new.bytes, partner).await;
            new.store();
        }
    }
    flight.land(wire).await;
    Ok(())
}
