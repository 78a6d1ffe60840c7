//! Deciding from the hosts' summaries whether any rank can ever go on. Makes no system call.
//!
//! When all hosts are quiet, each is asked to look again. If none has changed, all ranks slept at the moment of asking,
//! and nothing was under way.

use std::collections::{BTreeMap, BTreeSet};

use super::Quiet;

#[derive(Debug, PartialEq)]
pub enum Finding {
    /// Pass this to `Stalls::look_again` on every host.
    LookAgain(u64),
    Deadlock,
}

/// `None` is mpiexec's own host.
type Summaries = BTreeMap<Option<usize>, Quiet>;

#[derive(Default)]
pub struct Detector {
    wave: u64,
    current: Summaries,
    previous: Summaries,
    /// A summary has come, or a rank has ended.
    pub has_news: bool,
}

impl Detector {
    pub fn hear(&mut self, host: Option<usize>, (wave, quiet): (u64, Quiet)) {
        if wave == self.wave {
            self.current.insert(host, quiet);
            self.has_news = true;
        }
    }

    /// `hosts` are those that have living ranks.
    pub fn judge(&mut self, hosts: impl Iterator<Item = Option<usize>>) -> Option<Finding> {
        if !std::mem::take(&mut self.has_news) || self.current.is_empty() {
            return None;
        }
        let all: Vec<_> = hosts.map(|host| self.current.get_key_value(&host)).collect::<Option<_>>()?;
        let jobs: BTreeSet<_> = all.iter().flat_map(|(_, quiet)| &quiet.jobs).collect();
        let balance = all.iter().map(|(_, quiet)| quiet.balance).fold(0, u64::wrapping_add);
        if all.is_empty() || balance != 0 || all.iter().flat_map(|(_, it)| &it.partners).any(|job| !jobs.contains(job))
        {
            return None;
        } else if self.previous.iter().eq(all.iter().copied()) {
            // A job that is left running may wake, so another verdict takes another look.
            self.previous.clear();
            return Some(Finding::Deadlock);
        }
        self.previous = all.into_iter().map(|(&host, quiet)| (host, quiet.clone())).collect();
        self.current.clear();
        self.wave += 1;
        Some(Finding::LookAgain(self.wave))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use tercet::boot::stall::Stall;

    use super::*;
    use crate::stalls::Stalls;

    /// How often two ranks are found deadlocked in ten rounds, in which the second reports what `second` gives.
    /// That is the same on one host and on two.
    fn verdicts(second: impl Fn(u32) -> Vec<Stall>) -> usize {
        let on = |count: usize| {
            let (mut hosts, mut detector): ([Stalls; 2], Detector) = Default::default();
            let reports = (0..10)
                .flat_map(|round| [(0, asleep())].into_iter().chain(second(round).into_iter().map(|stall| (1, stall))));
            let is_proof = |(proc, stall): &(usize, Stall)| {
                let (host, living) = (proc % count, || (proc % count..2).step_by(count).collect());
                let summary = hosts[host].hear(*proc, stall.clone(), Instant::now(), living);
                summary.into_iter().for_each(|it| detector.hear(Some(host), it));
                let finding = detector.judge((0..count).map(Some));
                if let Some(Finding::LookAgain(wave)) = finding {
                    hosts.iter_mut().for_each(|host| host.look_again(wave));
                }
                finding == Some(Finding::Deadlock)
            };
            reports.filter(is_proof).count()
        };
        assert_eq!(on(1), on(2));
        on(1)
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
    fn a_ranks_end_does_not_repeat_a_verdict() {
        let mut detector = Detector::default();
        let mut judge = |wave| {
            detector.hear(None, (wave, Quiet::default()));
            detector.has_news = true;
            detector.judge([None].into_iter())
        };
        assert_eq!(
            [0, 1, 7].map(&mut judge),
            [Finding::LookAgain(1), Finding::Deadlock, Finding::LookAgain(2)].map(Some)
        );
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
