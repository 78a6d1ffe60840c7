//! Agreement among the living members of a team, however many die while it runs. It sends nothing itself.
//!
//! Votes are combined up a binomial tree, and the root's decision comes back down. The tree closes over the dead: a
//! member's parent is its nearest living ancestor, and the lowest living member is the root and adopts those that have
//! none. A member whose parent dies votes again at the next, which answers at once if it has decided. A decision enters
//! a subtree only through its top, so a new root asks just those that it has adopted whether they have one. Nothing
//! that comes from a member known to be dead is read.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rangemap::RangeSet;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::health::Health;
use crate::error::Result;
use crate::group::Peer;
use crate::sync::Shared;

/// What some members say together. Members go by their numbers in the team.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Vote {
    /// For each group, the bits that one of its members lacks.
    pub lacking: [u32; 2],
    /// The failures that any of them knows, and that all have acknowledged.
    pub failed: RangeSet<u32>,
    pub acknowledged: RangeSet<u32>,
}

impl Vote {
    fn and(&self, other: &Self) -> Self {
        Self {
            lacking: [0, 1].map(|group| self.lacking[group] | other.lacking[group]),
            failed: &self.failed | &other.failed,
            acknowledged: &self.acknowledged & &other.acknowledged,
        }
    }
}

pub(super) fn numbers(health: &Health, peers: &[Peer]) -> RangeSet<u32> {
    peers.iter().filter_map(|&peer| health.number_of(peer)).map(|number| number..number + 1).collect()
}

#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    Vote(Vote),
    Query,
    Decision(Vote),
}

/// For whom, and in which of the team's agreements.
pub(super) type Steps = Vec<(Peer, u64, Step)>;
pub(super) type Decision = Shared<OnceLock<Result<Vote>>>;

#[derive(Default)]
struct Agreement {
    /// Once this process has joined in.
    decision: Option<Decision>,
    sum: Option<Vote>,
    voters: FxHashSet<Peer>,
    /// Those who are owed the decision.
    audience: Vec<Peer>,
    /// Those who were sent a vote or a query.
    told: FxHashSet<Peer>,
    awaited: Option<Peer>,
}

impl Agreement {
    fn count(&mut self, vote: Vote) {
        self.sum = Some(self.sum.as_ref().map(|sum| sum.and(&vote)).unwrap_or(vote));
    }
}

/// A team's agreements run one after another. So once one is decided, nobody alive can ask for those before it.
#[derive(Default)]
pub(super) struct Consensus {
    begun: u64,
    decided: u64,
    last: Vote,
    undecided: BTreeMap<u64, Agreement>,
}

impl Consensus {
    /// Returns the agreement's number too.
    pub fn begin(&mut self, own: Vote) -> (u64, Decision) {
        let agreement = self.undecided.entry(self.begun).or_default();
        agreement.count(own);
        self.begun += 1;
        (self.begun - 1, agreement.decision.insert(Decision::default()).clone())
    }

    pub fn is_unbegun(&self) -> bool {
        self.begun == 0
    }

    pub fn is_idle(&self) -> bool {
        self.undecided.is_empty()
    }

    /// One of the members for which the current agreement waits.
    pub fn awaited(&self) -> Option<Peer> {
        self.undecided.get(&self.decided)?.awaited
    }

    pub fn hear(&mut self, from: Peer, number: u64, step: Step, out: &mut Steps) {
        match step {
            Step::Decision(vote) if number == self.decided => self.decide(Ok(vote), Some(from), out),
            Step::Decision(_) => {}
            _ if number + 1 == self.decided => out.push((from, number, Step::Decision(self.last.clone()))),
            _ if number < self.decided => {}
            step => {
                let agreement = self.undecided.entry(number).or_default();
                if !agreement.audience.contains(&from) {
                    agreement.audience.push(from);
                }
                if let Step::Vote(vote) = step {
                    agreement.voters.insert(from);
                    agreement.count(vote);
                }
            }
        }
    }

    /// An error is for this process alone.
    pub fn decide(&mut self, decision: Result<Vote>, source: Option<Peer>, out: &mut Steps) {
        let Some(agreement) = self.undecided.remove(&self.decided) else { return };
        if let Ok(vote) = &decision {
            // The last to vote probably has the most members below it.
            let audience = agreement.audience.into_iter().rev().filter(|&peer| Some(peer) != source);
            out.extend(audience.map(|peer| (peer, self.decided, Step::Decision(vote.clone()))));
            self.last = vote.clone();
        }
        self.decided += 1;
        agreement.decision.inspect(|place| _ = place.set(decision));
    }

    /// Takes the steps that have become possible.
    pub fn advance(&mut self, health: &Health, me: Peer, out: &mut Steps) {
        while let Some(agreement) = self.undecided.get_mut(&self.decided).filter(|it| it.decision.is_some()) {
            let tree = Tree { size: health.members(), dead: numbers(health, &health.failed()) };
            let own = health.number_of(me).expect("a process is in its own team");
            let (parent, mut children) = (tree.parent(own), tree.children(own));
            if parent.is_none() && own > 0 {
                let adopted = tree.children(0).into_iter().filter(|&other| other != own);
                for other in adopted {
                    children.push(other);
                    let peer = health.member(other);
                    out.extend(agreement.told.insert(peer).then_some((peer, self.decided, Step::Query)));
                }
            }
            let mut children = children.into_iter().map(|child| health.member(child));
            agreement.awaited = children.find(|child| !agreement.voters.contains(child));
            let Some(sum) = agreement.sum.as_ref().filter(|_| agreement.awaited.is_none()) else { return };
            let sum = Vote { failed: &sum.failed | &tree.dead, ..sum.clone() };
            let Some(parent) = parent.map(|parent| health.member(parent)) else {
                self.decide(Ok(sum), None, out);
                continue;
            };
            agreement.awaited = Some(parent);
            return out.extend(agreement.told.insert(parent).then_some((parent, self.decided, Step::Vote(sum))));
        }
    }
}

struct Tree {
    size: u32,
    dead: RangeSet<u32>,
}

impl Tree {
    fn parent(&self, member: u32) -> Option<u32> {
        let mut ancestors = std::iter::successors(Some(member), |&below| Some(below & below.checked_sub(1)?)).skip(1);
        let root = self.dead.get(&0).map_or(0, |dead| dead.end);
        ancestors.find(|above| !self.dead.contains(above)).or((root != member).then_some(root))
    }

    /// The living members whose nearest living ancestor is `member`, or would be if it lived.
    fn children(&self, member: u32) -> Vec<u32> {
        let below = (0..member.trailing_zeros()).map(|bit| member | 1 << bit).take_while(|&child| child < self.size);
        below.flat_map(|child| if self.dead.contains(&child) { self.children(child) } else { vec![child] }).collect()
    }
}
