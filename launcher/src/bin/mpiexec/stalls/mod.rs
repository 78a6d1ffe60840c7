//! Summing up one host's reports of long waits. Only the sums travel, until somebody wants the details.
//!
//! A thread reports after each sleep in which its process's doorbell did not ring, and waits for the answer. Whatever a
//! process does for another rings that one's doorbell. So once every thread that could act has reported the same doorbell
//! before and after one moment, nothing was under way at that moment, and nothing can follow.

mod causes;
mod deadlock;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

pub use deadlock::{Detector, Finding};
use serde::{Deserialize, Serialize};
pub use snapshot::Snapshot;
use tercet::boot::stall::Stall;

/// A round ends when all have reported again. The first may have been sent at any time, the second shows that all
/// slept at once with no other thread about.
const ROUNDS: u32 = 2;
/// A thread that has not reported for this long has probably woken.
const FRESH: Duration = Duration::from_millis(1250);

/// A rank, and a thread in it.
type Sleeper = (usize, usize);

/// A host on which no rank can act by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quiet {
    changes: u64,
    living: usize,
    balance: u64,
    jobs: BTreeSet<u64>,
    partners: BTreeSet<u64>,
}

/// What a rank's thread last said.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub proc: usize,
    pub stall: Stall,
    /// It seems to be waiting now.
    pub is_fresh: bool,
}

#[derive(Default)]
pub struct Stalls {
    latest: BTreeMap<Sleeper, (Stall, Instant)>,
    heard: BTreeSet<Sleeper>,
    rounds: u32,
    living: usize,
    changes: u64,
    wave: u64,
}

impl Stalls {
    fn at(&self, proc: usize) -> impl Iterator<Item = &(Stall, Instant)> {
        self.latest.range((proc, 0)..(proc + 1, 0)).map(|(_, report)| report)
    }

    pub fn reports(&self) -> Vec<Report> {
        let report = |(&(proc, _), (stall, heard)): (&Sleeper, &(Stall, Instant))| Report {
            proc,
            stall: stall.clone(),
            is_fresh: heard.elapsed() < FRESH,
        };
        self.latest.iter().map(report).collect()
    }

    /// The next summary will be of later reports, and carry this number.
    pub fn look_again(&mut self, wave: u64) {
        self.heard.clear();
        (self.rounds, self.wave) = (0, wave);
    }

    fn start_over(&mut self) {
        self.changes += 1;
        self.look_again(self.wave);
    }

    pub fn forget(&mut self, proc: usize) {
        self.latest.extract_if((proc, 0)..(proc + 1, 0), |_, _| true).for_each(drop);
        self.start_over();
    }

    /// Takes a report, and gives a summary if it is the one which shows that all `living` ranks sleep.
    pub fn hear(
        &mut self, proc: usize, stall: Stall, now: Instant, living: impl FnOnce() -> BTreeSet<usize>,
    ) -> Option<(u64, Quiet)> {
        let sleeper = (proc, stall.thread);
        let gist = |stall: &Stall| (stall.pid, stall.doorbell, stall.threads, stall.balance);
        if self.at(proc).any(|(earlier, _)| gist(earlier) != gist(&stall)) {
            self.forget(proc);
        }
        if self.latest.insert(sleeper, (stall, now)).is_none() {
            self.start_over();
        }
        self.heard.insert(sleeper);
        if self.heard.len() < self.latest.len() {
            return None;
        }
        let living = living();
        let is_same_cast = std::mem::replace(&mut self.living, living.len()) == living.len() || self.rounds == 0;
        let all_sleep =
            |&proc: &usize| self.at(proc).next().is_some_and(|(stall, _)| stall.threads == self.at(proc).count());
        if !is_same_cast || !living.iter().all(all_sleep) {
            self.start_over();
            return None;
        }
        self.heard.clear();
        self.rounds = self.rounds.saturating_add(1);
        (self.rounds == ROUNDS).then(|| (self.wave, self.sum_up(&living)))
    }

    fn sum_up(&self, living: &BTreeSet<usize>) -> Quiet {
        let stalls = || self.latest.values().map(|(stall, _)| stall);
        let balances = living.iter().filter_map(|&proc| Some(self.at(proc).next()?.0.balance));
        Quiet {
            changes: self.changes,
            living: living.len(),
            balance: balances.fold(0, u64::wrapping_add),
            jobs: stalls().map(|stall| stall.job).collect(),
            partners: stalls().flat_map(|stall| &stall.partners).copied().collect(),
        }
    }
}
