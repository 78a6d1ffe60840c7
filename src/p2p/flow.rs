//! Flow control at the receiver: past a budget of unexpected bytes, senders get no credit, and are told what is
//! wanted instead. `docs/lifecycle.md` describes the whole protocol.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::{Account, Total};
use super::credit::share;
use super::packet::{Kind, Topic};
use crate::config;
use crate::group::Peer;
use crate::progress::Idleness;
use crate::transport::Label;

/// How long a blocked sender waits when all ranks sleep or poll, and when some compute. Neither can be told from a
/// program that will go on by itself, so these are the last resort of programs that rely on unlimited buffering.
const PATIENCE_WITH_POLLING: Duration = Duration::from_secs(3);
const PATIENCE_WITH_WORK: Duration = Duration::from_secs(60);
/// Other ranks and threads are seen at different moments, and may be waking each other, so their sleep counts only if
/// it lasts.
const CONFIRMATION: Duration = Duration::from_millis(20);
const LEAST_RISE: u64 = 64 << 10;
/// Wants that were never met are dropped when there are this many more than at first.
const STALE_WANTS: usize = 1024;

/// A sender whose request for credit is unanswered.
struct Throttled {
    account: Account,
    need: u64,
    /// `None` until it has been told of the receives that were already posted.
    most_wants: Option<usize>,
    wants: FxHashSet<Topic>,
    wants_told: u64,
    /// Whether a receive or probe has named it as the source.
    is_named: bool,
    blocked: Option<Idleness>,
    /// Its account when that was last seen to change, and the time.
    last_change: Option<(u64, Duration)>,
}

/// Since when every look has found a sleep, and how much was waiting here then.
#[derive(Default)]
struct Lasting(Option<(u64, Duration)>);

impl Lasting {
    /// Takes a sleep for polling until it has lasted, with `total` unchanged.
    fn confirm(&mut self, idleness: Idleness, total: u64, now: Duration) -> Idleness {
        let since = self.0.filter(|&(seen, _)| seen == total).map_or(now, |(_, since)| since);
        self.0 = (idleness == Idleness::Stuck).then_some((total, since));
        if now - since < CONFIRMATION { idleness.min(Idleness::Polling) } else { idleness }
    }
}

#[derive(Default)]
pub(super) struct Flow {
    pub total: Total,
    /// Allowed on top of the budget.
    extra: u64,
    /// How many senders have ever requested credit.
    pub requesters: u64,
    throttled: FxHashMap<Peer, Throttled>,
    ranks_stuck: Lasting,
    threads_stuck: Lasting,
    /// The packets that the methods here leave to be sent.
    pub replies: Vec<(Peer, Label, u64)>,
}

impl Flow {
    #[inline(always)]
    pub fn is_throttling(&self) -> bool {
        !self.throttled.is_empty()
    }

    pub fn has_blocked_sender(&self) -> bool {
        self.throttled.values().any(|sender| sender.blocked.is_some())
    }

    pub fn on_request(&mut self, sender: Peer, account: &Account, need: u64) {
        let (account, (most_wants, wants, blocked, last_change)) = (account.clone(), Default::default());
        let record =
            Throttled { account, need, most_wants, wants, wants_told: 0, is_named: false, blocked, last_change };
        self.throttled.insert(sender, record);
        self.ranks_stuck = Lasting::default();
        if self.total.bytes() <= config::UNEXPECTED_BUDGET.get() {
            self.extra = 0;
        }
        self.grant_if(self.total.bytes() < self.limit(), |peer, _| peer == sender);
    }

    fn limit(&self) -> u64 {
        config::UNEXPECTED_BUDGET.get().saturating_add(self.extra)
    }

    /// Gives credit again once a good part of the backlog has gone.
    pub fn review(&mut self) {
        self.grant_if(self.total.bytes() < self.limit() / 4 * 3, |_, _| true);
    }

    /// A sender with nothing waiting here always gets a little, so that one flood does not slow the others.
    fn grant_if(&mut self, has_space: bool, is_chosen: impl Fn(Peer, &Throttled) -> bool) {
        let budget = config::UNEXPECTED_BUDGET.get();
        self.throttled.retain(|&peer, sender| {
            let credit = match sender.account.bytes() {
                _ if !is_chosen(peer, sender) => return true,
                _ if has_space => share(budget, self.requesters).max(2 * sender.need),
                0 => share(budget, u64::MAX).max(sender.need),
                _ if sender.most_wants.is_some_and(|most| sender.wants.len() > most) => 0,
                _ => return true,
            };
            self.replies.push((peer, Kind::Credit.label(), credit));
            false
        });
    }

    /// Tells newly throttled senders of the receives that `posted` lists, each with the source that it names.
    pub fn tell_posted(&mut self, posted: impl FnOnce() -> Vec<(Topic, Option<Peer>)>) {
        let new: Vec<_> =
            self.throttled.iter().filter(|(_, it)| it.most_wants.is_none()).map(|(&peer, _)| peer).collect();
        let posted = if new.is_empty() { Vec::new() } else { posted() };
        for peer in new {
            for &(topic, from) in posted.iter().filter(|(_, from)| from.is_none_or(|from| from == peer)) {
                self.tell(peer, topic, from.is_some());
            }
            self.throttled.entry(peer).and_modify(|it| it.most_wants = Some(2 * it.wants.len() + STALE_WANTS));
        }
    }

    /// The throttled senders that a receive from `from` could match.
    pub fn senders(&self, from: Option<Peer>) -> Vec<Peer> {
        match from {
            Some(peer) => self.throttled.get(&peer).map(|_| peer).into_iter().collect(),
            None => self.throttled.keys().copied().collect(),
        }
    }

    pub fn tell(&mut self, peer: Peer, topic: Topic, is_named: bool) {
        let Some(sender) = self.throttled.get_mut(&peer) else { return };
        sender.is_named |= is_named;
        if sender.wants.insert(topic) {
            (sender.wants_told, sender.blocked) = (sender.wants_told + 1, None);
            self.replies.push((peer, topic.label(Kind::Want, 0), 0));
        }
    }

    pub fn on_served(&mut self, peer: Peer, topic: Topic) {
        if let Some(sender) = self.throttled.get_mut(&peer) {
            sender.wants.remove(&topic);
            sender.blocked = None;
        }
    }

    pub fn on_blocked(&mut self, peer: Peer, wants_seen: u64, idleness: Idleness) {
        if let Some(sender) = self.throttled.get_mut(&peer).filter(|sender| wants_seen >= sender.wants_told) {
            sender.blocked = sender.blocked.max(Some(idleness));
        }
    }

    /// How idle this process is, by this look at its threads and the last ones.
    pub fn confirm_threads(&mut self, now: Duration, look: Idleness) -> Idleness {
        self.threads_stuck.confirm(look, self.total.bytes(), now)
    }

    /// Raises the limit if a blocked sender could otherwise wait for ever, and says whether it did. This process waits
    /// for `awaited`, and `everyone` is the least idle of the others, when that is known.
    pub fn relent(
        &mut self, now: Duration, own: Idleness, awaited: Option<Peer>, everyone: impl FnOnce() -> Option<Idleness>,
    ) -> bool {
        let (mut standstill, mut is_stuck, mut is_named) = (Duration::ZERO, false, false);
        for sender in self.throttled.values_mut().filter(|sender| sender.blocked.is_some()) {
            let bytes = sender.account.bytes();
            let since = sender.last_change.filter(|&(seen, _)| seen == bytes).map_or(now, |(_, since)| since);
            sender.last_change = Some((bytes, since));
            standstill = standstill.max(now - since);
            is_stuck |= sender.blocked == Some(Idleness::Stuck);
            is_named |= sender.is_named;
        }
        let is_long = standstill >= PATIENCE_WITH_POLLING;
        let others = match awaited.and_then(|peer| self.throttled.get(&peer)?.blocked) {
            Some(idleness) => idleness,
            None if own == Idleness::Polling && is_named => own,
            None if own > Idleness::Busy
                && (is_stuck && own == Idleness::Stuck || is_long)
                && let Some(idleness) = everyone() =>
            {
                self.ranks_stuck.confirm(idleness, self.total.bytes(), now)
            }
            None => Idleness::Busy,
        };
        let (total, step) = (self.total.bytes(), config::UNEXPECTED_BUDGET.get().max(16 * LEAST_RISE));
        let (rise, reason) = match own.min(others) {
            Idleness::Stuck if is_stuck => (total.max(LEAST_RISE), "a deadlock"),
            Idleness::Stuck | Idleness::Polling if is_long => (step, "polling in vain"),
            _ if standstill >= PATIENCE_WITH_WORK * (1 + self.extra / step) as u32 => (step, "a standstill"),
            _ => return false,
        };
        self.extra = (total + rise).saturating_sub(config::UNEXPECTED_BUDGET.get());
        log::info!("allowing {} bytes of unexpected messages after {reason}", self.limit());
        self.grant_if(true, |_, sender| sender.blocked.is_some());
        true
    }

    /// Other jobs' processes are numbered anew by the next engine.
    pub fn retain(&mut self, keep: impl Fn(Peer) -> bool) {
        self.throttled.retain(|&peer, _| keep(peer));
    }
}
