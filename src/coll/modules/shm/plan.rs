//! Whose slots a rank reads, and in which order it combines their operands.
//!
//! Every subtree of the one order of operands is a run of ranks, led by its first. A *family* is the largest subtrees
//! that each keep to one L3 cache, NUMA node or socket, within one that does not. So the tree follows the machine, and
//! changes no bit of a result. The members of the top family read each other, which saves the way down from one root.

use std::ops::Range;

use crate::coll::algorithms::Folding;
use crate::coll::prelude::*;

pub const MOST_RANKS: u32 = 1 << 12;
/// The partial results of the longest formula.
pub const TEMPORARIES: usize = MOST_RANKS.ilog2() as usize;

/// The socket, NUMA node and L3 cache that a rank is bound to.
pub type Locality = [u16; 3];

#[derive(Clone, Copy)]
pub enum Operand {
    Of(Rank),
    Temporary(usize),
    Result,
}

/// `out = left op right`
#[derive(Clone, Copy)]
pub struct Step {
    pub left: Operand,
    pub right: Operand,
    pub out: Operand,
}

#[derive(Default)]
pub struct Formula {
    /// Whose operands it needs. There is one more than there are steps, or none.
    pub ranks: Vec<Rank>,
    pub steps: Vec<Step>,
}

pub struct Plan {
    /// From this rank's operand and its children's to what it shows the family above.
    pub below: Formula,
    /// `None` in the top family.
    pub parent: Option<Rank>,
    /// From the operands of the top family to the result.
    pub top: Formula,
}

/// The tree over the ranks in `order`, of which ranges are places.
struct Tree<'a> {
    order: &'a [Rank],
    localities: &'a [Locality],
    radix: usize,
}

impl Tree<'_> {
    fn middle(&self, run: &Range<u32>) -> u32 {
        let folding = Folding::new(self.order.len() as u32);
        let (first, end) = (folding.virtual_rank(run.start), folding.virtual_rank(run.end - 1) + 1);
        folding.first_rank(first.midpoint(end)).max(run.start + 1)
    }

    /// How many of socket, NUMA node and cache the run's ranks do not all share.
    fn spread(&self, run: &Range<u32>) -> usize {
        let of = |place: u32| self.localities[self.order[place as usize] as usize];
        (0..3).filter(|&level| run.clone().any(|place| of(place)[level] != of(run.start)[level])).count()
    }

    fn family(&self, run: &Range<u32>) -> Vec<Range<u32>> {
        // Too many ranks for one family of one cache form several of half the radix, not many small ones.
        let (spread, mut members) = (self.spread(run), vec![run.clone()]);
        let whole = if spread == 0 && run.len() > self.radix { self.radix / 2 } else { 1 };
        loop {
            let divide = |member: &Range<u32>| match member.len() > whole && self.spread(member) == spread {
                true => vec![member.start..self.middle(member), self.middle(member)..member.end],
                false => vec![member.clone()],
            };
            let divided: Vec<_> = members.iter().flat_map(divide).collect();
            if divided.len() == members.len() || divided.len() > self.radix {
                return members;
            }
            members = divided;
        }
    }

    fn formula(&self, run: Range<u32>, members: &[Range<u32>]) -> Formula {
        let leader = |run: &Range<u32>| members.contains(run).then(|| self.order[run.start as usize]);
        Formula::new(run, &leader, &|run| self.middle(run))
    }
}

impl Plan {
    /// Only the rising `order` keeps the one order of operands.
    pub fn new(rank: Rank, order: &[Rank], localities: &[Locality], radix: u32) -> Self {
        let (tree, all) = (Tree { order, localities, radix: radix as usize }, 0..order.len() as u32);
        let place = order.iter().position(|&other| other == rank).expect("every rank has a place") as u32;
        let own_in = |run: &Range<u32>| tree.family(run).into_iter().find(|member| member.contains(&place));
        let (mut led, mut parent) = (own_in(&all).expect("a family covers its run"), None);
        while led.start != place {
            (parent, led) = (Some(order[led.start as usize]), own_in(&led).expect("a family covers its run"));
        }
        let mut members = vec![led.clone()];
        while members[0].len() > 1 {
            members.splice(..1, tree.family(&members[0]));
        }
        Self { below: tree.formula(led, &members), parent, top: tree.formula(all.clone(), &tree.family(&all)) }
    }
}

type Leader<'a> = &'a dyn Fn(&Range<u32>) -> Option<Rank>;
type Middle<'a> = &'a dyn Fn(&Range<u32>) -> u32;

impl Formula {
    /// Divides `run` at the `middle` until each part has a `leader`, who shows its result.
    fn new(run: Range<u32>, leader: Leader, middle: Middle) -> Self {
        let mut formula = Self::default();
        if !run.is_empty() {
            formula.add(run, 0, leader, middle);
        }
        formula.steps.iter_mut().rev().take(1).for_each(|last| last.out = Operand::Result);
        formula
    }

    /// The first `ranks`, grouped as the scan by doubling does.
    pub fn of_prefix(ranks: u32) -> Self {
        let middle = |run: &Range<u32>| run.end - (1 << (run.len() - 1).ilog2());
        Self::new(0..ranks, &|run| (run.len() == 1).then_some(run.start), &middle)
    }

    /// It works from the right, as `inout = in op inout` does.
    fn add(&mut self, run: Range<u32>, temporary: usize, leader: Leader, middle: Middle) -> Operand {
        if let Some(rank) = leader(&run) {
            self.ranks.push(rank);
            return Operand::Of(rank);
        }
        let right = self.add(middle(&run)..run.end, temporary, leader, middle);
        let left = self.add(run.start..middle(&run), temporary + 1, leader, middle);
        self.steps.push(Step { left, right, out: Operand::Temporary(temporary) });
        Operand::Temporary(temporary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coll::tests::in_the_one_order;

    fn evaluate(formula: &Formula, shown: impl Fn(Rank) -> String) -> String {
        let (mut temporaries, mut result) = (vec![String::new(); TEMPORARIES], shown(formula.ranks[0]));
        for step in &formula.steps {
            let [left, right] = [step.left, step.right].map(|operand| match operand {
                Operand::Of(rank) => shown(rank),
                Operand::Temporary(number) => temporaries[number].clone(),
                Operand::Result => unreachable!(),
            });
            *if let Operand::Temporary(number) = step.out { &mut temporaries[number] } else { &mut result } =
                format!("({left} {right})");
        }
        result
    }

    fn shown(plans: &[Plan], rank: Rank) -> String {
        evaluate(
            &plans[rank as usize].below,
            |other| if other == rank { rank.to_string() } else { shown(plans, other) },
        )
    }

    #[test]
    fn every_placement_groups_in_the_one_order_and_no_slot_has_many_readers() {
        for size in (2..=40).chain([63, 96, 130]) {
            let placements: [fn(u16) -> Locality; 3] =
                [|_| [0; 3], |rank| [rank / 48, rank / 24, rank / 6], |rank| [rank % 2, rank % 2, rank % 16]];
            let (order, localities) = (Vec::from_iter(0..size), (0..size as u16).map(placements[size as usize % 3]));
            let localities = Vec::from_iter(localities);
            let plans: Vec<_> = (0..size).map(|rank| Plan::new(rank, &order, &localities, SHM_RADIX)).collect();
            let ranks = (0..size).map(|rank| rank.to_string()).collect();
            let expected = in_the_one_order(ranks, |left, right| format!("({left} {right})"));
            assert_eq!(evaluate(&plans[0].top, |rank| shown(&plans, rank)), expected);
            for (rank, plan) in (0..).zip(&plans) {
                let family = plan.parent.map_or(&plan.top, |parent| &plans[parent as usize].below);
                assert!(family.ranks.contains(&rank) && family.ranks.len() <= 2 * SHM_RADIX as usize);
            }
        }
    }
}
