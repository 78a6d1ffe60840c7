//! Messages that were wanted, and came ahead of older ones which their sender still holds.
//!
//! Each is the oldest with its tag, so a receive that names the tag may have it. One with MPI_ANY_TAG may not, and so
//! they stay out of the queues until the older ones have come.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::Message;
use super::packet::Topic;
use crate::group::Peer;

/// The context with any tag, the sender, and the message's serial number there.
pub(super) type Key = (Topic, Peer, u64);

#[derive(Default)]
pub(super) struct Overtaking(pub BTreeMap<Key, Message>);

impl Overtaking {
    /// Those of a sender's context that are below the serial number, oldest first.
    pub fn take_below(&mut self, (context, sender, serial): Key) -> Vec<Message> {
        self.0.extract_if((context, sender, 0)..(context, sender, serial), |_, _| true).map(|(_, it)| it).collect()
    }

    /// Each sender's oldest first.
    pub fn of(&self, topic: Topic, from: Option<Peer>) -> impl Iterator<Item = (Key, &Message)> {
        let (context, first, last) = (topic.with_any_tag(), from.unwrap_or(Peer(0)), from.unwrap_or(Peer(u32::MAX)));
        let all = self.0.range((context, first, 0)..=(context, last, u64::MAX));
        all.filter(move |(_, message)| Some(message.envelope.tag) == topic.tag).map(|(&key, message)| (key, message))
    }

    /// Takes those for which `claim` finds something. None is offered while an older one with its tag stays.
    pub fn take_claimed<T>(&mut self, mut claim: impl FnMut(Topic, &Message) -> Option<T>) -> Vec<(Topic, Message, T)> {
        let (mut staying, mut claimed) = (FxHashSet::default(), Vec::new());
        for (&key @ (context, sender, _), message) in &self.0 {
            let topic = Topic { tag: Some(message.envelope.tag), ..context };
            match (!staying.contains(&(topic, sender))).then(|| claim(topic, message)).flatten() {
                Some(claimant) => claimed.push((key, topic, claimant)),
                None => _ = staying.insert((topic, sender)),
            }
        }
        claimed.into_iter().filter_map(|(key, topic, claimant)| Some((topic, self.0.remove(&key)?, claimant))).collect()
    }
}
