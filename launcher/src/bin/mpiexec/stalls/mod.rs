//! Deciding from the ranks' reports of long waits whether any can ever go on. Makes no system call.
//!
//! A thread reports after each sleep in which its process's doorbell did not ring, and waits for the answer. Whatever a
//! process does for another rings that one's doorbell. So once every thread that could act has reported the same doorbell
//! before and after one moment, nothing was under way at that moment, and nothing can follow.

mod causes;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

pub use snapshot::Snapshot;
use tercet::boot::stall::Stall;

/// A round ends when all have reported again. The first may have been sent at any time, the second shows that all
/// slept at once with no other thread about, and the fourth that nothing done before that has woken anyone since.
const ROUNDS: u32 = 4;
/// A thread that has not reported for this long has probably woken.
const FRESH: Duration = Duration::from_millis(1250);

/// A rank, and a thread in it.
type Sleeper = (usize, usize);

#[derive(Default)]
pub struct Stalls {
    latest: BTreeMap<Sleeper, (Stall, Instant)>,
    heard: BTreeSet<Sleeper>,
    rounds: u32,
    living: usize,
}

impl Stalls {
    fn at(&self, proc: usize) -> impl Iterator<Item = &(Stall, Instant)> {
        self.latest.range((proc, 0)..(proc + 1, 0)).map(|(_, report)| report)
    }

    /// The threads of a rank that seem to be waiting now.
    pub fn waiting_at(&self, proc: usize, now: Instant) -> Vec<&Stall> {
        self.at(proc).filter(|(_, heard)| now - *heard < FRESH).map(|(stall, _)| stall).collect()
    }

    /// The threads of a rank, as they last reported.
    pub fn last_at(&self, proc: usize) -> Vec<&Stall> {
        self.at(proc).map(|(stall, _)| stall).collect()
    }

    fn start_over(&mut self) {
        self.heard.clear();
        self.rounds = 0;
    }

    pub fn forget(&mut self, proc: usize) {
        self.latest.extract_if((proc, 0)..(proc + 1, 0), |_, _| true).for_each(drop);
        self.start_over();
    }

    /// Takes a report, and says whether it is the one that proves a deadlock among the `living` ranks.
    pub fn hear(&mut self, proc: usize, stall: Stall, now: Instant, living: impl FnOnce() -> Vec<usize>) -> bool {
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
            return false;
        }
        let living = living();
        let is_same_cast = std::mem::replace(&mut self.living, living.len()) == living.len() || self.rounds == 0;
        self.rounds =
            if is_same_cast && self.leaves_nobody_to_act(&living) { self.rounds.saturating_add(1) } else { 0 };
        self.heard.clear();
        self.rounds == ROUNDS
    }

    fn leaves_nobody_to_act(&self, living: &[usize]) -> bool {
        let stalls = || self.latest.values().map(|(stall, _)| stall);
        let jobs: BTreeSet<u64> = stalls().map(|stall| stall.job).collect();
        let all_sleep =
            |&proc: &usize| self.at(proc).next().is_some_and(|(stall, _)| stall.threads == self.at(proc).count());
        let balances = living.iter().filter_map(|&proc| Some(self.at(proc).next()?.0.balance));
        balances.fold(0, u64::wrapping_add) == 0
            && living.iter().all(all_sleep)
            && stalls().flat_map(|stall| &stall.partners).all(|job| jobs.contains(job))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often two ranks are found deadlocked in ten rounds, in which the second reports what `second` gives.
    fn verdicts(second: impl Fn(u32) -> Vec<Stall>) -> usize {
        let mut stalls = Stalls::default();
        let reports = (0..10)
            .flat_map(|round| [(0, asleep())].into_iter().chain(second(round).into_iter().map(|stall| (1, stall))));
        reports.filter(|(proc, stall)| stalls.hear(*proc, stall.clone(), Instant::now(), || vec![0, 1])).count()
    }

    fn asleep() -> Stall {
        Stall { threads: 1, ..Stall::default() }
    }

    #[test]
    fn a_deadlock_is_found_once() {
        assert_eq!(verdicts(|_| vec![asleep()]), 1);
        assert_eq!(verdicts(|_| [1, 2].map(|thread| Stall { thread, threads: 2, ..asleep() }).into()), 1);
    }

    #[test]
    fn anyone_who_could_act_prevents_a_verdict() {
        assert_eq!(verdicts(|_| vec![]), 0, "never waits");
        assert_eq!(verdicts(|round| vec![asleep(); usize::from(round < 3)]), 0, "has woken");
        assert_eq!(verdicts(|round| vec![Stall { doorbell: round / 2, ..asleep() }]), 0, "is woken now and then");
        assert_eq!(verdicts(|_| vec![Stall { threads: 2, ..asleep() }]), 0, "has another thread");
        assert_eq!(verdicts(|_| vec![Stall { partners: vec![7], ..asleep() }]), 0, "knows another job");
        assert_eq!(verdicts(|_| vec![Stall { balance: 1, ..asleep() }]), 0, "has a packet on its way");
    }
}
