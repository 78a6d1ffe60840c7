//! Guessing from a deadlock's snapshot which mistake led to it.

use std::collections::{BTreeMap, BTreeSet};

use tercet::boot::stall::{Item, Role};

use super::snapshot::{Snapshot, tag_words};

const MOST_OF_A_KIND: usize = 2;
const MOST_IN_A_CYCLE: usize = 4;

impl Snapshot<'_> {
    fn procs(&self) -> std::ops::Range<usize> {
        0..self.stalls.len()
    }

    /// All threads of a process list the same items.
    fn items(&self, proc: usize, role: Role) -> impl Iterator<Item = &Item> {
        self.stalls[proc].iter().take(1).flat_map(|stall| &stall.items).filter(move |item| item.role == role)
    }

    /// `None` for a rank that has exited.
    fn call(&self, proc: usize) -> Option<&str> {
        self.stalls[proc].first().map(|stall| stall.call.as_str())
    }

    fn is_complete(&self, proc: usize) -> bool {
        matches!(self.call(proc), None | Some("MPI_Finalize"))
    }

    fn whereabouts(&self, proc: usize) -> String {
        match self.call(proc) {
            None => "has exited".into(),
            Some(call) => format!("is {}in {call}", if self.is_complete(proc) { "already " } else { "" }),
        }
    }

    /// The ranks that `proc` waits for in one of the `roles`.
    fn awaited(&self, proc: usize, roles: &[Role]) -> Vec<usize> {
        let peers = |item: &Item| -> Vec<usize> {
            if item.role == Role::WantsLock {
                self.holders.get(&(item.context, item.peer)).cloned().unwrap_or_default()
            } else {
                self.peer_of(item).into_iter().collect()
            }
        };
        roles.iter().flat_map(|&role| self.items(proc, role)).flat_map(peers).collect()
    }

    /// A message that differs in one respect from what its receiver waits for.
    fn near_miss(&self, proc: usize) -> Option<String> {
        let mut pairs = self
            .items(proc, Role::Receives)
            .flat_map(|wanted| self.items(proc, Role::Keeps).map(move |kept| (wanted, kept)));
        pairs.find_map(|(wanted, kept)| {
            let (receiver, sender) = (self.name(&[proc]), self.name(&[self.peer_of(kept)?]));
            let (same_peer, same_tag) =
                (wanted.peer.is_none() || wanted.peer == kept.peer, wanted.tag.is_none() || wanted.tag == kept.tag);
            let (expected, found) = match (same_peer, same_tag, wanted.context == kept.context) {
                (true, false, true) => {
                    (format!("with {}", tag_words(wanted.tag)), format!("has {}", tag_words(kept.tag)))
                }
                (true, true, false) => (format!("on {}", wanted.object), format!("is on {}", kept.object)),
                _ => return None,
            };
            Some(format!("{receiver} waits for a message {expected}, but the one from {sender} {found}"))
        })
    }

    fn departures(&self) -> Vec<String> {
        let mut waiters = BTreeMap::<_, BTreeSet<usize>>::new();
        for proc in self.procs().filter(|&proc| !self.is_complete(proc)) {
            let awaited = self.awaited(proc, &[Role::Receives, Role::Sends, Role::WantsLock]);
            for gone in awaited.into_iter().filter(|&peer| self.is_complete(peer)) {
                waiters.entry((gone, self.table.procs[proc].world)).or_default().insert(proc);
            }
        }
        let words = |((gone, _), waiters): ((usize, usize), BTreeSet<usize>)| {
            let waiters = self.name(&Vec::from_iter(waiters));
            format!("{} {}, but is awaited by {waiters}", self.name(&[gone]), self.whereabouts(gone))
        };
        waiters.into_iter().take(MOST_OF_A_KIND).map(words).collect()
    }

    /// The call that a rank is in, and the object on which that waits for a collective.
    fn collective(&self, proc: usize) -> Option<(&str, &str)> {
        Some((self.call(proc)?, &self.items(proc, Role::Collective).next()?.object))
    }

    fn absences(&self) -> BTreeSet<String> {
        let absence = |proc: usize| {
            let (call, object) = self.collective(proc).filter(|_| !self.is_complete(proc))?;
            let mut awaited = self.awaited(proc, &[Role::Collective]).into_iter();
            let absent = awaited.find(|&peer| self.collective(peer) != Some((call, object)))?;
            Some(format!("{} has not joined {call} on {object}: it {}", self.name(&[absent]), self.whereabouts(absent)))
        };
        self.procs().filter_map(absence).collect()
    }

    /// Follows each rank's first wait for a rank that is not done.
    fn cycle(&self) -> Option<String> {
        let roles = [Role::Receives, Role::Sends, Role::WantsLock, Role::Collective];
        let next = |&proc: &usize| self.awaited(proc, &roles).into_iter().find(|&peer| !self.is_complete(peer));
        let mut seen = BTreeSet::new();
        let cycle = self.procs().find_map(|start| {
            let path: Vec<_> = std::iter::successors(Some(start), next).take_while(|&proc| seen.insert(proc)).collect();
            let end = next(path.last()?)?;
            Some(path[path.iter().position(|&proc| proc == end)?..].to_vec())
        })?;
        if let [alone] = cycle[..] {
            return Some(format!("{} waits for itself", self.name(&[alone])));
        }
        let brief = |&proc: &usize| self.name(&[proc]).replacen("rank ", "", 1);
        let mut steps: Vec<_> = cycle.iter().take(MOST_IN_A_CYCLE).map(brief).collect();
        steps.extend((cycle.len() > MOST_IN_A_CYCLE).then(|| "...".into()));
        Some(format!("{} ranks wait for each other in a cycle: {} -> {}", cycle.len(), steps.join(" -> "), steps[0]))
    }

    /// The most telling kind of cause that the snapshot shows.
    pub fn causes(&self) -> Vec<String> {
        let kinds: [&dyn Fn() -> Vec<String>; 4] = [
            &|| self.procs().filter_map(|proc| self.near_miss(proc)).take(MOST_OF_A_KIND).collect(),
            &|| self.departures(),
            &|| self.absences().into_iter().take(MOST_OF_A_KIND).collect(),
            &|| self.cycle().into_iter().collect(),
        ];
        kinds.iter().map(|find| find()).find(|found| !found.is_empty()).unwrap_or_default()
    }
}
