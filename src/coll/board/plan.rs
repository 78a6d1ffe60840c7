//! Whose notes a rank reads at a meeting, and in which order it combines them.
//!
//! Neighbouring ranks, which share a cache, form a family; the first ranks of neighbouring families form the next
//! one, and so on. The members of the top family read each other, which saves the way down from a single root.

use crate::coll::seats::Seats;
use crate::coll::tuning::BOARD_RADIX;
use crate::group::Rank;

/// A family's expression is a balanced tree, whose lowest level are the ranks that share a seat.
pub const TEMPORARIES: usize = BOARD_RADIX.ilog2() as usize + 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Note(Rank),
    Temporary(u8),
}

/// `out = left op right`, where `out` is a temporary.
#[derive(Clone, Copy)]
pub struct Step {
    pub left: Operand,
    pub right: Operand,
    pub out: u8,
}

/// Leaves its result in the first temporary.
#[derive(Default)]
pub struct Formula {
    /// The others whose notes it needs.
    pub ranks: Vec<Rank>,
    pub steps: Vec<Step>,
}

pub struct Plan {
    /// From this rank's operand, in the first temporary, and its children's notes to its own note.
    pub below: Formula,
    pub above: Above,
}

pub enum Above {
    Parent(Rank),
    /// From the notes of the top family to the result.
    Top(Formula),
}

impl Plan {
    /// One family of all, combined from the right as [`crate::coll::fold`] does, so that both give the same bits.
    pub fn flat(rank: Rank, size: u32) -> Self {
        let right = |left: Rank| if left + 2 == size { Operand::Note(left + 1) } else { Operand::Temporary(0) };
        let steps = (0..size - 1).rev().map(|left| Step { left: Operand::Note(left), right: right(left), out: 0 });
        let top = Formula { ranks: (0..size).filter(|&other| other != rank).collect(), steps: steps.collect() };
        Self { below: Formula::default(), above: Above::Top(top) }
    }

    /// Gives the same bits as the butterfly of messages.
    pub fn tree(rank: Rank, size: u32) -> Self {
        let seats = Seats::new(rank, size);
        // How many seats each member of the top family stands for; none if it is of single ranks.
        let top_span = std::iter::successors(Some(BOARD_RADIX), |span| span.checked_mul(BOARD_RADIX))
            .take_while(|&span| span < seats.count)
            .last()
            .unwrap_or(0);
        let leader = |span: u32| seats.first_rank(seats.own / span * span);
        let (mut led, mut next) = (0, BOARD_RADIX);
        while led < top_span && leader(next) == rank {
            (led, next) = (next, next * BOARD_RADIX);
        }
        let formula = |first, span, member_span, is_below| {
            let mut builder = Builder { seats, rank, is_below, formula: Formula::default() };
            builder.node(first, span, member_span, 0);
            builder.formula
        };
        Self {
            below: if led == 0 { Formula::default() } else { formula(seats.own, led, led / BOARD_RADIX, true) },
            above: if led == top_span {
                Above::Top(formula(0, seats.count, top_span.max(1), false))
            } else {
                Above::Parent(leader(next))
            },
        }
    }
}

struct Builder {
    seats: Seats,
    rank: Rank,
    /// Whether the rank brings its bare operand, and so the families below, in place of its note.
    is_below: bool,
    formula: Formula,
}

impl Builder {
    /// The combination of `span` seats from `first` on, in a family whose members stand for `member_span` each.
    /// It may use the temporaries from `out` on.
    fn node(&mut self, first: u32, span: u32, member_span: u32, out: u8) -> Operand {
        let leader = self.seats.first_rank(first);
        let (left, right) = if span > member_span {
            let half = span / 2;
            (self.node(first, half, member_span, out), self.node(first + half, half, member_span, out + 1))
        } else if span > 1 && leader == self.rank && self.is_below {
            return self.node(first, span, span / BOARD_RADIX, out);
        } else if span == 1 && first < self.seats.shared {
            (self.member(leader), self.member(leader + 1))
        } else {
            return self.member(leader);
        };
        self.formula.steps.push(Step { left, right, out });
        Operand::Temporary(out)
    }

    fn member(&mut self, rank: Rank) -> Operand {
        if rank != self.rank {
            self.formula.ranks.push(rank);
        }
        if rank == self.rank && self.is_below { Operand::Temporary(0) } else { Operand::Note(rank) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(formula: &Formula, own: String, note: impl Fn(Rank) -> String) -> String {
        let mut temporaries = vec![own; TEMPORARIES];
        for step in &formula.steps {
            let [left, right] = [step.left, step.right].map(|operand| match operand {
                Operand::Note(rank) => note(rank),
                Operand::Temporary(number) => temporaries[usize::from(number)].clone(),
            });
            temporaries[usize::from(step.out)] = format!("({left} {right})");
        }
        temporaries.swap_remove(0)
    }

    fn note(plans: &[Plan], rank: Rank) -> String {
        evaluate(&plans[rank as usize].below, rank.to_string(), |child| note(plans, child))
    }

    /// Pairs among the first ranks until a power of two is left, and then neighbours again and again.
    fn butterfly(size: u32) -> String {
        let mut terms: Vec<String> = (0..size).map(|rank| rank.to_string()).collect();
        while terms.len() > 1 {
            let pairs = terms.len() - terms.len().next_power_of_two() / 2;
            let joined = terms[..2 * pairs].chunks(2).map(|pair| format!("({} {})", pair[0], pair[1]));
            terms = joined.chain(terms[2 * pairs..].iter().cloned()).collect();
        }
        terms.remove(0)
    }

    #[test]
    fn a_tree_groups_as_the_butterfly_does_and_no_note_has_many_readers() {
        for size in (2..=140).chain([255, 256, 511, 512, 1023, 1024, 1500]) {
            let plans: Vec<_> = (0..size).map(|rank| Plan::tree(rank, size)).collect();
            let mut children = 0;
            for (rank, plan) in (0..).zip(&plans) {
                match &plan.above {
                    Above::Parent(parent) => assert!(plans[*parent as usize].below.ranks.contains(&rank)),
                    Above::Top(top) => {
                        assert_eq!(evaluate(top, String::new(), |rank| note(&plans, rank)), butterfly(size));
                        assert!(top.ranks.len() < 2 * BOARD_RADIX as usize);
                        children += 1;
                    }
                }
                assert!(plan.below.ranks.len() < 4 * BOARD_RADIX as usize);
                children += plan.below.ranks.len();
            }
            assert_eq!(children, size as usize);
        }
    }

    #[test]
    fn a_flat_plan_combines_from_the_right() {
        let Above::Top(top) = Plan::flat(1, 4).above else { panic!("every rank is at the top") };
        assert_eq!(evaluate(&top, String::new(), |rank| rank.to_string()), "(0 (1 (2 3)))");
        assert_eq!(top.ranks, [0, 2, 3]);
    }
}
