//! Whose operands a rank reads in shared memory, and in which order it combines them.
//!
//! Neighbouring ranks, which share a cache, form a family; the first ranks of neighbouring families form the next
//! one, and so on. The members of the top family read each other, which saves the way down from a single root.

use crate::coll::algorithms::{Tree, merges};
use crate::coll::prelude::*;

/// The result, and the partial results of the largest family.
pub const TEMPORARIES: usize = OVERSUBSCRIBED_RADIX.ilog2() as usize + 1;

#[derive(Clone, Copy)]
pub enum Operand {
    Of(Rank),
    Temporary(usize),
}

/// `out = left op right`, where `out` is a temporary.
#[derive(Clone, Copy)]
pub struct Step {
    pub left: Operand,
    pub right: Operand,
    pub out: usize,
}

/// Leaves its result in the first temporary.
#[derive(Default)]
pub struct Formula {
    /// The others whose operands it needs.
    pub ranks: Vec<Rank>,
    pub steps: Vec<Step>,
}

pub struct Plan {
    /// From this rank's operand, in the first temporary, and its children's to what it shows the family above.
    pub below: Formula,
    pub parent: Option<Rank>,
    /// Without a parent: from the operands of the top family to the result.
    pub top: Formula,
}

impl Plan {
    pub fn new(rank: Rank, size: u32, radix: u32) -> Self {
        let (tree, mut below, mut top) = (Tree::reducing(rank, size, 0, radix), Formula::default(), Formula::default());
        let top_level = tree.levels() - 1;
        (0..tree.height.min(top_level)).for_each(|level| below.add(tree, level, rank, Operand::Temporary(0)));
        if tree.height >= top_level {
            top.add(tree, top_level, rank, Operand::Of(rank));
        }
        Self { below, parent: tree.parent.filter(|_| tree.height < top_level), top }
    }

    /// For a node of several, where only the first rank has no parent: it has to see the result before the others.
    pub fn with_leader(rank: Rank, size: u32) -> Self {
        let (tree, mut below) = (Tree::reducing(rank, size, 0, SHM_RADIX), Formula::default());
        (0..tree.height).for_each(|level| below.add(tree, level, rank, Operand::Temporary(0)));
        Self { below, parent: tree.parent, top: Formula::default() }
    }
}

impl Formula {
    fn add(&mut self, tree: Tree, level: u32, rank: Rank, own: Operand) {
        let (family, mut stack) = (tree.family(level), Vec::new());
        self.ranks.extend(family.clone().filter(|&member| member != rank));
        for (merges, member) in merges(family.len() as u32).zip(family.rev()) {
            let mut left = if member == rank { own } else { Operand::Of(member) };
            for _ in 0..merges {
                let (right, out) = (stack.pop().expect("an operand for each merge"), stack.len() + 1);
                self.steps.push(Step { left, right, out });
                left = Operand::Temporary(out);
            }
            stack.push(left);
        }
        self.steps.last_mut().expect("a family has two members").out = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coll::tests::in_the_one_order;

    fn evaluate(formula: &Formula, own: String, shown: impl Fn(Rank) -> String) -> String {
        let mut temporaries = vec![own; TEMPORARIES];
        for step in &formula.steps {
            let [left, right] = [step.left, step.right].map(|operand| match operand {
                Operand::Of(rank) => shown(rank),
                Operand::Temporary(number) => temporaries[number].clone(),
            });
            temporaries[step.out] = format!("({left} {right})");
        }
        temporaries.swap_remove(0)
    }

    fn shown(plans: &[Plan], rank: Rank) -> String {
        evaluate(&plans[rank as usize].below, rank.to_string(), |child| shown(plans, child))
    }

    #[test]
    fn every_plan_groups_in_the_one_order_and_no_slot_has_many_readers() {
        let trees = (2..=140).chain([255, 256, 511, 512, 1023, 1024, 1500]).map(|size| (size, SHM_RADIX));
        for (size, radix) in trees.chain((3..=OVERSUBSCRIBED_RADIX).map(|size| (size, OVERSUBSCRIBED_RADIX))) {
            let plans: Vec<_> = (0..size).map(|rank| Plan::new(rank, size, radix)).collect();
            let ranks = (0..size).map(|rank| rank.to_string()).collect();
            let (expected, mut children) = (in_the_one_order(ranks, |left, right| format!("({left} {right})")), 0);
            for (rank, plan) in (0..).zip(&plans) {
                match plan.parent {
                    Some(parent) => assert!(plans[parent as usize].below.ranks.contains(&rank)),
                    None => assert_eq!(evaluate(&plan.top, String::new(), |rank| shown(&plans, rank)), expected),
                }
                assert!(plan.top.ranks.len() < 2 * radix as usize && plan.below.ranks.len() < 4 * radix as usize);
                children += plan.below.ranks.len() + usize::from(plan.parent.is_none());
            }
            assert_eq!(children, size as usize);
            assert_eq!(shown(&Vec::from_iter((0..size).map(|rank| Plan::with_leader(rank, size))), 0), expected);
        }
    }
}
