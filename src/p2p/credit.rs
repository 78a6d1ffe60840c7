//! Flow control at the sender: a message leaves only when it is paid for, or when its receiver wants it.
//!
//! `docs/lifecycle.md` describes the whole protocol.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::packet::{Kind, Topic};
use crate::transport::Label;

/// What a receiver keeps for an unexpected message, besides its payload.
pub(super) const ENVELOPE_COST: u64 = 128;
const LEAST_SHARE: u64 = 16 << 10;
const LARGEST_SHARE: u64 = 2 << 20;

/// The credit of each of so many senders. Together they stay within half the budget, up to a few hundred.
pub(super) fn share(budget: u64, senders: u64) -> u64 {
    (budget / 2 / senders.max(1)).clamp(LEAST_SHARE.min(budget / 2), LARGEST_SHARE)
}

/// The bytes that a sender may still make one receiver keep.
#[derive(Default)]
pub(super) struct Credit {
    spare: u64,
    /// All that is spare while messages may go straight into the ring, so that one test serves for both.
    injectable: u64,
    /// Spent while the request for more is on its way.
    reserve: u64,
    is_requested: bool,
}

impl Credit {
    /// Lets `send` run if a message of `cost` may be injected, and keeps the credit if it sends nothing.
    #[inline(always)]
    pub fn paying(&mut self, cost: u64, send: impl FnOnce() -> bool) -> bool {
        let Some(left) = self.injectable.checked_sub(cost) else { return false };
        self.injectable = left;
        let is_sent = send();
        if !is_sent {
            self.injectable += cost;
        }
        is_sent
    }

    /// Whether a message of `cost` would wait neither for credit nor for other messages.
    pub fn may_inject(&self, cost: u64) -> bool {
        self.injectable > 0 && self.covers(cost)
    }

    pub fn covers(&self, cost: u64) -> bool {
        self.spare + self.injectable + self.reserve >= cost
    }

    pub fn add(&mut self, bytes: u64) {
        self.spare += self.reserve + bytes - bytes / 2;
        (self.reserve, self.is_requested) = (bytes / 2, false);
    }

    /// Leaves the reserve alone.
    pub fn try_spend(&mut self, cost: u64) -> bool {
        self.spare.checked_sub(cost).map(|left| self.spare = left).is_some()
    }

    pub fn allow_inject(&mut self, is_allowed: bool) {
        let spare = self.spare + self.injectable;
        (self.spare, self.injectable) = if is_allowed { (0, spare) } else { (spare, 0) };
    }

    /// Returns whether it is paid, and whether it is time to request more.
    pub fn spend(&mut self, cost: u64) -> (bool, bool) {
        if self.try_spend(cost) {
            return (true, false);
        }
        self.spare += std::mem::take(&mut self.reserve);
        (self.try_spend(cost), !std::mem::replace(&mut self.is_requested, true))
    }
}

/// What goes to the receiver, in this order, when a message is no longer held.
pub(super) struct Release<T> {
    /// Its serial number, if older messages of its context stay behind.
    pub overtaking: Option<u64>,
    pub message: T,
    pub served: Option<(Label, u64)>,
}

/// The messages for one receiver that are not paid for, by serial number.
pub(super) struct Held<T> {
    messages: BTreeMap<u64, (Label, T)>,
    next: u64,
    /// Each message below `indexed`, under its tag and under any. Only wants make it grow.
    index: BTreeSet<(Topic, u64)>,
    indexed: u64,
    /// Those that no message has met yet.
    wants: FxHashSet<Topic>,
    pub wants_seen: u64,
    /// For each context, the last message that overtook others which are still here.
    overtaken: FxHashMap<Topic, u64>,
}

impl<T> Default for Held<T> {
    fn default() -> Self {
        let (messages, index, wants, overtaken) = Default::default();
        Self { messages, next: 0, index, indexed: 0, wants, wants_seen: 0, overtaken }
    }
}

impl<T> Held<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Oldest first, with their serial numbers.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.messages.iter().map(|(&serial, (_, message))| (serial, message))
    }

    /// Gives the message back if it is wanted.
    pub fn push(&mut self, label: Label, message: T) -> Option<Release<T>> {
        let (serial, topic) = (self.next, Topic::of(&label));
        self.next += 1;
        self.messages.insert(serial, (label, message));
        let wanted = [topic.with_any_tag(), topic].into_iter().find(|topic| self.wants.remove(topic))?;
        self.release(serial, Some(wanted))
    }

    /// Gives the oldest message of the topic, or else waits for one.
    pub fn want(&mut self, topic: Topic) -> Option<Release<T>> {
        self.wants_seen += 1;
        let oldest = self.oldest(topic);
        self.wants.extend(oldest.is_none().then_some(topic));
        self.release(oldest?, Some(topic))
    }

    pub fn forget_wants(&mut self) {
        (self.wants, self.wants_seen) = Default::default();
    }

    pub fn release(&mut self, serial: u64, wanted: Option<Topic>) -> Option<Release<T>> {
        let (label, message) = self.messages.remove(&serial)?;
        let (topic, context) = (Topic::of(&label), Topic::of(&label).with_any_tag());
        if serial < self.indexed {
            [topic, context].iter().for_each(|&topic| _ = self.index.remove(&(topic, serial)));
        }
        let last_overtaking = self.overtaken.remove(&context);
        if wanted.is_none() && last_overtaking.is_none() {
            return Some(Release { overtaking: None, message, served: None });
        }
        let oldest = self.oldest(context).unwrap_or(u64::MAX);
        let overtaking = (oldest < serial).then_some(serial);
        self.overtaken
            .extend(last_overtaking.max(overtaking).filter(|&last| last > oldest).map(|last| (context, last)));
        let served = wanted.unwrap_or(topic).label(Kind::Served, label.source);
        Some(Release { overtaking, message, served: Some((served, oldest)) })
    }

    fn oldest(&mut self, topic: Topic) -> Option<u64> {
        for (&serial, (label, _)) in self.messages.range(self.indexed..) {
            self.index.extend([(Topic::of(label), serial), (Topic::of(label).with_any_tag(), serial)]);
        }
        self.indexed = self.next;
        self.index.range((topic, 0)..=(topic, u64::MAX)).next().map(|&(_, serial)| serial)
    }
}
