//! Ranks that cannot reach each other. One of each pair has to go, and it should be the one whose link is down.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// Ranks look at their links once a second, and meanwhile a death may explain everything.
const HEARING: Duration = Duration::from_millis(1500);

/// A rank's report that it cannot reach another.
pub struct Report {
    pub by: usize,
    pub of: usize,
    pub cause: String,
}

#[derive(Default)]
pub struct Disputes {
    reports: Vec<Report>,
    pub due: Option<Instant>,
    /// For each host, those whose ranks have ever reported one of its.
    accusers: BTreeMap<Option<usize>, BTreeSet<Option<usize>>>,
}

impl Disputes {
    pub fn add(&mut self, report: Report) {
        self.due.get_or_insert_with(|| Instant::now() + HEARING);
        self.reports.push(report);
    }

    /// The ranks that must end, each with a report that involves it. Of two, it is the one whose host more hosts have
    /// reported, or else the one on the later host.
    pub fn settle(
        &mut self, host_of: impl Fn(usize) -> Option<usize>, is_dead: impl Fn(usize) -> bool,
    ) -> BTreeMap<usize, Report> {
        self.due = None;
        self.reports.retain(|report| !is_dead(report.by) && !is_dead(report.of));
        for report in &self.reports {
            self.accusers.entry(host_of(report.of)).or_default().insert(host_of(report.by));
        }
        let suspicion = |proc| (self.accusers.get(&host_of(proc)).map_or(0, BTreeSet::len), host_of(proc));
        let loser = |report: &Report| if suspicion(report.by) > suspicion(report.of) { report.by } else { report.of };
        self.reports.drain(..).map(|report| (loser(&report), report)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host has ten ranks, and rank 99 is dead.
    fn losers(reports: &[(usize, usize)]) -> Vec<usize> {
        let mut disputes = Disputes::default();
        reports.iter().for_each(|&(by, of)| disputes.add(Report { by, of, cause: String::new() }));
        disputes.settle(|proc| Some(proc / 10), |proc| proc == 99).into_keys().collect()
    }

    #[test]
    fn the_side_that_is_cut_off_loses() {
        assert_eq!(losers(&[(10, 0), (10, 20), (11, 21), (0, 10), (20, 10)]), [10, 11]);
        assert_eq!(losers(&[(0, 10), (11, 1)]), [10, 11], "of two hosts, one stays whole");
        assert_eq!(losers(&[(20, 0), (20, 10)]), [0, 10], "stopped ranks report nobody");
        assert!(losers(&[(0, 99), (99, 1)]).is_empty());
    }
}
