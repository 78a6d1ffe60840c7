//! Whether a collective access goes through aggregators, and which of them serves which part of the file.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::options::{Direction, Hints};
use super::view::Outline;
use crate::coll::{Team, plain};
use crate::error::Result;
use crate::group::Rank;

/// Runs of this size are written or read about as fast on their own.
const LONG_RUN: usize = 16 << 10;
/// An access this many times smaller than its span would spend its time on empty windows.
const SPARSE: usize = 64;

/// Servers lock whole stripes for a writer, so on a striped file only those are long.
fn long_run(hints: &Hints, direction: Direction) -> Option<usize> {
    hints.striping.filter(|_| direction == Direction::Write).map(|striping| striping.unit.max(LONG_RUN))
}

/// Whether a process could gain by aggregators, whatever the others' parts are.
pub(super) fn may_gain(own: &Outline, hints: &Hints, direction: Direction) -> bool {
    let by_pattern = || match long_run(hints, direction) {
        Some(stripe) => own.bytes / own.runs < stripe,
        None => own.runs > 1 && own.bytes / own.runs < LONG_RUN,
    };
    own.bytes > 0 && hints.buffering.unwrap_or_else(by_pattern)
}

/// The processes' parts of one access, taken together.
pub(super) struct Totals {
    span: Range<usize>,
    are_ascending: bool,
    /// How many have data.
    parts: usize,
    bytes: usize,
    runs: usize,
    /// The sum of the parts' spans.
    reach: usize,
}

impl Totals {
    /// Collective.
    pub async fn of(team: &Team, own: Outline) -> Result<Self> {
        let start = own.start.min(isize::MAX as usize) as i64;
        let [start, end, ascending] =
            plain::min(team.begin(), [start, -(own.end as i64), own.ascending.into()]).await?;
        let amounts = [usize::from(own.bytes > 0), own.bytes, own.runs, own.end.saturating_sub(own.start)];
        let amounts = amounts.map(|amount| (amount as i64).min(i64::MAX / i64::from(team.size())));
        let [parts, bytes, runs, reach] = plain::sum(team.begin(), amounts).await?.map(|sum| sum as usize);
        Ok(Self { span: start as usize..-end as usize, are_ascending: ascending == 1, parts, bytes, runs, reach })
    }

    /// The span, unless each process does better on its own.
    pub fn worth_aggregating(&self, hints: &Hints, direction: Direction) -> Option<Range<usize>> {
        let run = self.bytes.checked_div(self.runs)?;
        let pays = match long_run(hints, direction) {
            Some(stripe) => self.parts > 1 && run < stripe,
            None => self.reach > self.span.len() && self.runs > self.parts && run < LONG_RUN,
        };
        let possible = self.are_ascending && self.span.len() / SPARSE <= self.bytes;
        (possible && hints.buffering.unwrap_or(pays)).then(|| self.span.clone())
    }
}

/// The ranks in the order in which they become aggregators: one of every node, then a second, and so on.
/// `nodes` has a number for each rank's node.
pub(super) fn aggregator_order(nodes: &[u32]) -> Vec<Rank> {
    let mut seen = FxHashMap::<u32, u32>::default();
    let mut place = |node| {
        let count = seen.entry(node).or_default();
        // Reversed, a node's first few lie far apart, and so on different sockets and caches.
        std::mem::replace(count, *count + 1).reverse_bits()
    };
    let mut by_node: Vec<_> = (0..).zip(nodes).map(|(rank, &node)| (node, place(node), rank)).collect();
    by_node.sort_unstable();
    let turns = by_node.chunk_by(|a, b| a.0 == b.0).flat_map(|node| node.iter().map(|member| member.2).enumerate());
    let mut turns: Vec<(usize, Rank)> = turns.collect();
    turns.sort_unstable();
    turns.into_iter().map(|(_, rank)| rank).collect()
}

/// What all processes derive alike.
pub(super) struct Plan<'a> {
    pub span: Range<usize>,
    pub window: usize,
    pub aggregators: &'a [Rank],
    pub ranks: usize,
}

impl Plan<'_> {
    /// For each cycle, the window that each rank serves. Windows start at multiples of their size, and each has the
    /// same aggregator in every access, which so keeps the file system's lock on it.
    pub fn cycles(&self) -> impl Iterator<Item = Vec<Range<usize>>> {
        let (numbers, count) =
            (self.span.start / self.window..self.span.end.div_ceil(self.window), self.aggregators.len());
        numbers.step_by(count).map(move |first| {
            let mut windows = vec![0..0; self.ranks];
            for number in first..first + count {
                let start = number * self.window;
                windows[self.aggregators[number % count] as usize] =
                    start.max(self.span.start).min(self.span.end)..(start + self.window).min(self.span.end);
            }
            windows
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Info;

    const MIB: usize = 1 << 20;

    #[test]
    fn only_dense_short_runs_that_interleave_or_share_stripes_are_aggregated() {
        let pays = |end, runs, reach, stripe: &str| {
            let totals = Totals { span: 0..end, are_ascending: true, parts: 2, bytes: 2 * MIB, runs, reach };
            let hints = Hints::new(2, 1, None, &Info::from_iter([("striping_unit", stripe)]));
            totals.worth_aggregating(&hints, Direction::Write).is_some()
        };
        assert!(pays(2 * MIB, 2000, 4 * MIB, "") && pays(2 * MIB, 2, 2 * MIB, "4194304"));
        assert!(!pays(4 * MIB, 2000, 4 * MIB, "") && !pays(2 * MIB, 8, 4 * MIB, ""));
        assert!(!pays(MIB * MIB, 2000, 2 * MIB * MIB, "") && !pays(2 * MIB, 2, 2 * MIB, "1048576"));
    }

    #[test]
    fn a_window_has_one_aggregator_wherever_the_access_starts() {
        let plan = Plan { span: 108..308, window: 100, aggregators: &[2, 0], ranks: 3 };
        assert_eq!(plan.cycles().collect::<Vec<_>>(), [[108..200, 0..0, 200..300], [300..308, 0..0, 308..308]]);
    }

    #[test]
    fn aggregators_go_round_the_nodes_and_spread_within_them() {
        assert_eq!(aggregator_order(&[0, 0, 0, 0, 4, 5, 4]), [0, 4, 5, 2, 6, 1, 3]);
    }
}
