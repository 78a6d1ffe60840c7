//! Flow control: past a budget of unexpected bytes, rings go unread, so their writers wait.
//!
//! A message that a posted receive wants is never held back, but it may be stuck behind one that is. So the
//! limit rises when waiting cannot help, and falls back once the backlog has gone.

use std::time::{Duration, Instant};

use super::message::Message;
use crate::config;
use crate::group::Peer;
use crate::sync::{Counter, Shared};

/// Each sender may always have this much waiting, so that one flood does not stop the others.
const ALLOWANCE: u64 = 16 << 10;
/// A program that polls cannot be seen to be stuck; after this long it gets one more budget.
const STANDSTILL: Duration = Duration::from_secs(3);

/// The unexpected bytes of one sender.
pub(super) struct Account {
    bytes: Counter,
    total: Shared<Counter>,
}

/// Given back when its message goes.
pub(super) struct Charge {
    account: Shared<Account>,
    bytes: u64,
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.account.bytes.subtract(self.bytes);
        self.account.total.subtract(self.bytes);
    }
}

#[derive(Default)]
pub(super) struct Flow {
    total: Shared<Counter>,
    /// Granted on top of the budget.
    extra: u64,
    /// The senders that were refused since [`Flow::begin_turn`].
    held: Vec<Peer>,
    refused_since: Option<Instant>,
}

impl Flow {
    pub fn account(&self) -> Shared<Account> {
        Shared::new(Account { bytes: Counter::default(), total: self.total.clone() })
    }

    pub fn unexpected_bytes(&self) -> u64 {
        self.total.get()
    }

    #[inline(always)]
    pub fn begin_turn(&mut self) {
        self.held.clear();
    }

    /// Room for an unexpected message that keeps `payload` bytes here, or `None` if it has to wait.
    #[inline]
    pub fn admit(&mut self, sender: Peer, account: &Shared<Account>, payload: usize) -> Option<Charge> {
        let (total, budget) = (self.total.get(), config::UNEXPECTED_BUDGET.get());
        if total <= budget / 2 {
            self.extra = 0;
        }
        if total < budget.saturating_add(self.extra) {
            self.refused_since = None;
        } else if account.bytes.get() >= ALLOWANCE {
            self.refuse(sender, budget);
            return None;
        }
        let bytes = (size_of::<Message>() + payload) as u64;
        account.bytes.add(bytes);
        self.total.add(bytes);
        Some(Charge { account: account.clone(), bytes })
    }

    #[cold]
    fn refuse(&mut self, sender: Peer, budget: u64) {
        self.held.push(sender);
        if self.refused_since.get_or_insert_with(Instant::now).elapsed() >= STANDSTILL {
            self.grant(budget, "a standstill");
        }
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Called before sleeping. Doubles the limit, and says so, if the wait could otherwise last for ever.
    pub fn relent(&mut self, awaited: Option<Peer>, everyone_waits: impl FnOnce() -> bool) -> bool {
        let is_stuck = self.is_holding() && (awaited.is_some_and(|peer| self.held.contains(&peer)) || everyone_waits());
        if is_stuck {
            self.grant(self.total.get(), "waits that only reading on can end");
        }
        is_stuck
    }

    fn grant(&mut self, more: u64, reason: &str) {
        let limit = self.total.get() + more.max(ALLOWANCE);
        self.extra = limit.saturating_sub(config::UNEXPECTED_BUDGET.get());
        self.refused_since = None;
        log::info!("allowing {limit} bytes of unexpected messages after {reason}");
    }
}
