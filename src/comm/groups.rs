//! The algebra of groups.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::group::{Group, Peer, Rank};
use crate::object::Handle;
use crate::{ensure, error};

/// A group as a program holds it: with the session that it came from, unless it is of the world model.
#[derive(Clone)]
pub struct ScopedGroup {
    pub members: Group,
    pub session: Option<Handle>,
}

/// How alike two groups or communicators are, the closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

impl Likeness {
    pub fn of(a: &Group, b: &Group) -> Self {
        if a.size() != b.size() {
            Self::Unequal
        } else if a == b {
            Self::Identical
        } else if a.iter().all(|peer| b.rank_of(peer).is_some()) {
            Self::Similar
        } else {
            Self::Unequal
        }
    }
}

/// `rank`, if a group of `size` has it.
pub(super) fn rank_in(size: u32, argument: impl std::fmt::Display, rank: i32) -> Result<Rank> {
    Rank::try_from(rank).ok().filter(|&rank| rank < size).ok_or_else(|| match size {
        0 => error!(Rank, "{argument} is {rank}, but the group is empty"),
        _ => error!(Rank, "{argument} is {rank}, but the group has ranks 0 to {}", size - 1),
    })
}

/// The first rank, the stride and the number of ranks of one of a call's `ranges`.
fn read_range(size: u32, index: usize, [first, last, stride]: [i32; 3]) -> Result<(Rank, i32, u32)> {
    let (span, step) = (i64::from(last) - i64::from(first), i64::from(stride));
    ensure!(
        step != 0 && span * step.signum() >= 0,
        Arg,
        "ranges[{index}] has stride {stride}, which does not lead from {first} to {last}"
    );
    let member = |rank| rank_in(size, format_args!("a rank of ranges[{index}]"), rank);
    let start = member(first)?;
    member((i64::from(first) + span / step * step) as i32)?;
    Ok((start, stride, (span / step) as u32 + 1))
}

/// Ranks of one group, each at most once, in the order of their choice. Its size does not depend on the group's.
#[derive(Default)]
struct Selection {
    ranks: Vec<Rank>,
    /// A word for each 64 ranks of which any is chosen.
    chosen: FxHashMap<u32, u64>,
}

impl Selection {
    fn of_list(size: u32, ranks: &[i32]) -> Result<Self> {
        let mut selection = Self::default();
        for (index, &rank) in ranks.iter().enumerate() {
            let rank = rank_in(size, format_args!("ranks[{index}]"), rank)?;
            ensure!(selection.add(rank), Rank, "ranks[{index}] is {rank}, which is already in the list");
        }
        Ok(selection)
    }

    fn of_ranges(size: u32, ranges: &[[i32; 3]]) -> Result<Self> {
        let mut selection = Self::default();
        for (index, &range) in ranges.iter().enumerate() {
            let (first, stride, count) = read_range(size, index, range)?;
            for rank in (0..count as i32).map(|steps| first.wrapping_add_signed(steps * stride)) {
                ensure!(selection.add(rank), Rank, "ranges[{index}] has rank {rank}, as does an earlier range");
            }
        }
        Ok(selection)
    }

    /// Whether the rank is new.
    fn add(&mut self, rank: Rank) -> bool {
        self.ranks.push(rank);
        let (word, bit) = (self.chosen.entry(rank / 64).or_default(), 1 << (rank % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }

    /// The other ranks of a group of `size`.
    fn rest(&self, size: u32) -> impl Iterator<Item = Rank> {
        (0..size).filter(|rank| self.chosen.get(&(rank / 64)).is_none_or(|word| word >> (rank % 64) & 1 == 0))
    }
}

impl ScopedGroup {
    pub const fn empty() -> Self {
        Self { members: Group::empty(), session: None }
    }

    pub fn is_empty(&self) -> bool {
        self.members.size() == 0
    }

    fn pick(&self, ranks: impl IntoIterator<Item = Rank>) -> Self {
        Self { members: ranks.into_iter().map(|rank| self.members.peer(rank)).collect(), session: self.session }
    }

    pub fn include(&self, ranks: &[i32]) -> Result<Self> {
        Ok(self.pick(Selection::of_list(self.members.size(), ranks)?.ranks))
    }

    pub fn exclude(&self, ranks: &[i32]) -> Result<Self> {
        Ok(self.pick(Selection::of_list(self.members.size(), ranks)?.rest(self.members.size())))
    }

    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        if let &[only] = ranges {
            let (first, stride, count) = read_range(self.members.size(), 0, only)?;
            return Ok(Self { members: self.members.every(first, stride, count), session: self.session });
        }
        Ok(self.pick(Selection::of_ranges(self.members.size(), ranges)?.ranks))
    }

    pub fn exclude_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        Ok(self.pick(Selection::of_ranges(self.members.size(), ranges)?.rest(self.members.size())))
    }

    fn filtered<'a>(&'a self, other: &'a Self, in_other: bool) -> impl Iterator<Item = Peer> + 'a {
        self.members.iter().filter(move |&peer| other.members.rank_of(peer).is_some() == in_other)
    }

    fn combined(&self, other: &Self, members: impl Iterator<Item = Peer>) -> Self {
        Self { members: members.collect(), session: if self.is_empty() { other.session } else { self.session } }
    }

    pub fn union(&self, other: &Self) -> Self {
        self.combined(other, self.members.iter().chain(other.filtered(self, false)))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.combined(other, self.filtered(other, true))
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.combined(other, self.filtered(other, false))
    }

    /// The rank in `other` of the process that has `rank` here.
    pub fn translate(&self, rank: i32, other: &Self) -> Result<Option<Rank>> {
        let rank = rank_in(self.members.size(), "an element of ranks1", rank)?;
        Ok(other.members.rank_of(self.members.peer(rank)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Class;

    fn group(peers: impl IntoIterator<Item = u32>) -> ScopedGroup {
        ScopedGroup { members: peers.into_iter().map(Peer).collect(), session: None }
    }

    fn peers(group: &ScopedGroup) -> Vec<u32> {
        group.members.iter().map(|peer| peer.0).collect()
    }

    #[test]
    fn set_operations_keep_the_first_groups_order() {
        let (a, b) = (group([5, 1, 3, 7]), group([7, 2, 1]));
        assert_eq!(peers(&a.union(&b)), [5, 1, 3, 7, 2]);
        assert_eq!(peers(&a.intersection(&b)), [1, 7]);
        assert_eq!(peers(&a.difference(&b)), [5, 3]);
        assert_eq!(Likeness::of(&a.union(&b).members, &b.union(&a).members), Likeness::Similar);
    }

    #[test]
    fn ranges_run_both_ways_and_may_overshoot() {
        let all = group(10..20);
        assert_eq!(peers(&all.include_ranges(&[[8, -1, -4], [1, 10, 6]]).unwrap()), [18, 14, 10, 11, 17]);
        let odd = all.include_ranges(&[[9, 0, -2]]).unwrap();
        assert_eq!(odd.include_ranges(&[[4, 0, -2]]).unwrap().members, group([11, 15, 19]).members);
        assert_eq!(peers(&group([3, 1, 4, 9]).include_ranges(&[[3, 1, -1]]).unwrap()), [9, 4, 1]);
        assert_eq!(peers(&all.exclude_ranges(&[[1, 8, 1]]).unwrap()), [10, 19]);
    }

    #[test]
    fn bad_selections_are_refused() {
        let all = group(0..4);
        let class = |result: Result<ScopedGroup>| result.err().map(|error| error.class());
        assert_eq!(class(all.include(&[1, 1])), Some(Class::Rank));
        assert_eq!(class(all.exclude(&[4])), Some(Class::Rank));
        assert_eq!(class(all.include_ranges(&[[0, i32::MAX, 1]])), Some(Class::Rank));
        assert_eq!(class(all.include_ranges(&[[0, 3, 0]])), Some(Class::Arg));
        assert_eq!(class(all.include_ranges(&[[3, 0, 1]])), Some(Class::Arg));
    }
}
