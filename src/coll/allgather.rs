use std::ops::Range;

use super::blocks::{Blocks, part};
use super::broadcast::down_tree;
use super::pairwise;
use super::room::Room;
use super::rooted::start_with_others;
use super::team::Collective;
use super::tree::Tree;
use super::tuning::{ALLGATHER_BRUCK_BLOCK, FEW_RANKS, RING_RANKS};
use super::wire::{Flight, Wire};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::group::Rank;

pub struct Allgather {
    /// `None` if the rank's block is in place.
    pub send: Option<Buffer>,
    pub receive: Blocks,
}

impl Collective for Allgather {
    #[inline]
    async fn run(&self, wire: &Wire<'_>) -> Result<()> {
        if !wire.team.is_inter() && (wire.size > FEW_RANKS || wire.oversubscribed()) {
            match self.receive.bytes(wire.size) {
                0 => return Ok(()),
                total if total / wire.size as usize <= ALLGATHER_BRUCK_BLOCK => return self.short(wire, total).await,
                _ if wire.size >= RING_RANKS && !wire.oversubscribed() => {
                    self.ring(wire).await;
                    return Ok(());
                }
                _ => {}
            }
        }
        let own = Blocks::Same(self.send.clone().unwrap_or_else(|| self.receive.get(wire.rank)));
        pairwise::exchange(wire, &own, &self.receive, || self.place_own(wire)).await;
        Ok(())
    }
}

impl Allgather {
    #[inline]
    fn place_own(&self, wire: &Wire) {
        if let Some(own) = self.send.as_ref().filter(|_| !wire.team.is_inter()) {
            wire.copy(own, &self.receive.get(wire.rank));
        }
    }

    async fn ring(&self, wire: &Wire<'_>) {
        self.place_own(wire);
        for age in 0..wire.size - 1 {
            let (newest, next) = (self.receive.get(wire.behind(age)), self.receive.get(wire.behind(age + 1)));
            wire.exchange(&newest, wire.ahead(1), &next, wire.behind(1)).await;
        }
    }

    /// Short blocks travel several to a message, so scattered ones are packed side by side first.
    async fn short(&self, wire: &Wire<'_>, total: usize) -> Result<()> {
        self.place_own(wire);
        if let Blocks::Even { all, count } = &self.receive {
            spread_runs(wire, |ranks| part(all, &(ranks.start as usize * count..ranks.end as usize * count))).await;
            return Ok(());
        }
        let mut room = Room::new(wire);
        room.reserve(total, 1)?;
        let packed = room.packed(0, total);
        let mut starts = vec![0];
        (0..wire.size).for_each(|rank| starts.push(starts[rank as usize] + self.receive.get(rank).bytes()));
        let run = |ranks: Range<Rank>| part(&packed, &(starts[ranks.start as usize]..starts[ranks.end as usize]));
        run(wire.rank..wire.rank + 1).copy_from(&self.receive.get(wire.rank));
        spread_runs(wire, run).await;
        for rank in (0..wire.size).filter(|&rank| rank != wire.rank) {
            self.receive.get(rank).copy_from(&run(rank..rank + 1));
        }
        Ok(())
    }
}

/// Fills in all blocks, given the rank's own. `run` gives the blocks of consecutive ranks as one buffer.
async fn spread_runs(wire: &Wire<'_>, run: impl Fn(Range<Rank>) -> Buffer) {
    if wire.oversubscribed() { through_first_rank(wire, run).await } else { bruck(wire, run).await }
}

async fn through_first_rank(wire: &Wire<'_>, run: impl Fn(Range<Rank>) -> Buffer) {
    {
        let mut flight = Flight::default();
        if wire.rank == 0 {
            start_with_others(wire, &mut flight, |rank| run(rank..rank + 1), Flight::receive_unless_empty).await;
        } else {
            flight.send_unless_empty(wire, &run(wire.rank..wire.rank + 1), 0);
        }
        flight.land(wire).await;
    }
    down_tree(wire, Tree::new(wire, 0), &run(0..wire.size)).await;
}

/// Each step doubles the run of blocks that a rank holds, from its own onwards. A run that wraps round goes as two
/// messages, which saves rotating the result.
async fn bruck(wire: &Wire<'_>, run: impl Fn(Range<Rank>) -> Buffer) {
    let mut flight = Flight::default();
    let mut held = 1;
    while held < wire.size {
        let (to, from, length) = (wire.behind(held), wire.ahead(held), held.min(wire.size - held));
        let runs = |first: Rank| [first..wire.size.min(first + length), 0..(first + length).saturating_sub(wire.size)];
        runs(wire.rank).into_iter().for_each(|ranks| flight.send_unless_empty(wire, &run(ranks), to));
        runs(from).into_iter().for_each(|ranks| flight.receive_unless_empty(wire, &run(ranks), from));
        flight.land(wire).await;
        held *= 2;
    }
}
