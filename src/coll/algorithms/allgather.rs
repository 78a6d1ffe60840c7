use std::ops::Range;

use super::broadcast::down_tree;
use super::bruck::bruck;
use super::rooted::start_with_others;
use super::segments::part;
use super::tree::Tree;
use super::{Flat, pairwise};
use crate::coll::prelude::*;
use crate::coll::select::{self, AllgatherBy};
use crate::datatype::Scratch;

impl Flat for Allgather {
    #[inline]
    async fn run(&self, sched: &Schedule<'_>) -> Result<()> {
        match select::allgather(sched, self) {
            AllgatherBy::Pairwise => {
                let own = Blocks::Same(self.send.clone().unwrap_or_else(|| self.receive.get(sched.rank)));
                pairwise::exchange(sched, &own, &self.receive, false, || self.place_own(sched)).await;
            }
            AllgatherBy::Ring => self.ring(sched, sched.rank, |place| place).await,
            by => {
                self.place_own(sched);
                let runs = Runs::new(sched, &self.receive, None)?;
                runs.load(sched.rank);
                if by == AllgatherBy::Tree {
                    through_first_rank(sched, &runs).await
                } else {
                    bruck(sched, sched.rank, sched.size, |place| place, |places| runs.get(places)).await
                }
                runs.store();
            }
        }
        Ok(())
    }
}

impl Allgather {
    #[inline]
    pub(crate) fn place_own(&self, sched: &Schedule) {
        if let Some(own) = self.send.as_ref().filter(|_| !sched.is_inter()) {
            sched.copy(own, &self.receive.get(sched.rank));
        }
    }

    /// Round the ranks in the order of `rank_at`, where this one has `place`.
    pub(crate) async fn ring(&self, sched: &Schedule<'_>, place: u32, rank_at: impl Fn(u32) -> Rank) {
        self.place_own(sched);
        let behind = |distance: u32| rank_at((place + sched.size - distance) % sched.size);
        for age in 0..sched.size - 1 {
            let (newest, next) = (self.receive.get(behind(age)), self.receive.get(behind(age + 1)));
            sched.exchange(&newest, behind(sched.size - 1), &next, behind(1)).await;
        }
    }
}

/// All blocks side by side, so that several can travel in one message: where they are, or else in a packed copy.
pub struct Runs<'a> {
    blocks: &'a Blocks,
    order: Option<&'a [Rank]>,
    /// The copy, and where each block starts in it.
    packed: Option<(Scratch, Vec<usize>)>,
}

impl<'a> Runs<'a> {
    /// `order` has the rank of each place, unless they are the same.
    pub fn new(sched: &Schedule, blocks: &'a Blocks, order: Option<&'a [Rank]>) -> Result<Self> {
        let mut runs = Self { blocks, order, packed: None };
        if order.is_some() || !matches!(blocks, Blocks::Even { .. }) {
            let mut starts = vec![0];
            (0..sched.size).for_each(|place| starts.push(starts[place as usize] + runs.block(place).bytes()));
            runs.packed = Some((Scratch::of_bytes(starts[sched.size as usize])?, starts));
        }
        Ok(runs)
    }

    fn block(&self, place: u32) -> Buffer {
        self.blocks.get(self.order.map_or(place, |order| order[place as usize]))
    }

    pub fn get(&self, places: Range<u32>) -> Buffer {
        let (first, end) = (places.start as usize, places.end as usize);
        match (&self.packed, self.blocks) {
            // SAFETY: algorithms keep this value until their transfers have ended.
            (Some((copy, starts)), _) => part(unsafe { copy.buffer() }, &(starts[first]..starts[end])),
            (None, Blocks::Even { all, count }) => part(all, &(first * count..end * count)),
            _ => unreachable!("other blocks are packed"),
        }
    }

    /// Takes in the rank's own block.
    pub fn load(&self, place: u32) {
        self.packed.iter().for_each(|_| _ = self.get(place..place + 1).copy_from(&self.block(place)));
    }

    /// Puts all blocks where they belong.
    pub fn store(&self) {
        for place in 0..self.packed.as_ref().map_or(0, |(_, starts)| starts.len() as u32 - 1) {
            self.block(place).copy_from(&self.get(place..place + 1));
        }
    }
}

async fn through_first_rank(sched: &Schedule<'_>, runs: &Runs<'_>) {
    {
        let mut requests = RequestSet::default();
        if sched.rank == 0 {
            start_with_others(sched, &mut requests, |rank| runs.get(rank..rank + 1), RequestSet::receive).await;
        } else {
            requests.send(sched, &runs.get(sched.rank..sched.rank + 1), 0);
        }
        requests.wait_all(sched).await;
    }
    down_tree(sched, Tree::new(sched, 0), &runs.get(0..sched.size)).await;
}
