//! Matching while senders are throttled: receives and probes reach into what those hold back.

use std::sync::atomic::Ordering::Relaxed;

use super::context::Matching;
use super::flow::Flow;
use super::matcher::Matcher;
use super::overtaking::{Key, Overtaking};
use super::packet::{Lane, Ticket, Topic};
use super::{Message, Pattern};
use crate::group::{Peer, Rank};
use crate::transport::Label;

#[derive(Default)]
pub(super) struct Throttle {
    pub flow: Flow,
    pub overtaking: Overtaking,
}

/// Whether a posted receive accepts messages of the topic from `source`.
fn is_posted(matching: &mut Matching, topic: Topic, source: Rank) -> bool {
    // No receive names a negative tag, so only those with MPI_ANY_TAG accept one.
    matching.lane(topic.lane).posted.find_receive(Pattern::exact(source, topic.tag.unwrap_or(-2))).is_some()
}

impl Throttle {
    /// For a probe that found nothing in the queue: finds a message that overtook, or else asks for one.
    #[cold]
    pub fn probe(&mut self, matcher: &Matcher, topic: Topic, pattern: Pattern, from: Option<Peer>) -> Option<Key> {
        let found = matcher.contexts.with(topic.context, |matching| {
            let queues = matching.lane(topic.lane);
            // One that has come meanwhile is older, and the caller's next look finds it.
            queues.unexpected.find_message(pattern).is_none().then(|| {
                let mut is_unclaimed = |it: &Message| queues.posted.find_receive(it.envelope.pattern()).is_none();
                self.overtaking.of(topic, from).find(|(_, message)| is_unclaimed(message)).map(|(key, _)| key)
            })
        })?;
        if found.is_none() {
            self.want(topic, from);
            self.send_replies(matcher);
        }
        found
    }

    /// Drops a message that overtook, since its sender has cancelled it.
    pub fn withdraw(&mut self, matcher: &Matcher, sender: Peer, label: &Label, ticket: Ticket) -> bool {
        let key =
            self.overtaking.of(Topic::of(label), Some(sender)).find(|(_, it)| it.ticket == ticket).map(|(key, _)| key);
        key.and_then(|key| self.take_overtaking(matcher, key)).is_some()
    }

    fn want(&mut self, topic: Topic, from: Option<Peer>) {
        for sender in self.flow.senders(from) {
            if self.overtaking.of(topic, Some(sender)).next().is_none() {
                self.flow.tell(sender, topic, from.is_some());
            }
        }
    }

    fn want_again(&mut self, matcher: &Matcher, topic: Topic, sender: Peer, source: Rank) {
        if matcher.contexts.with(topic.context, |matching| is_posted(matching, topic, source)) {
            self.flow.tell(sender, topic, false);
        }
    }

    /// A part of every turn of progress while [`Matcher::is_throttling`]. Returns whether it did anything.
    #[cold]
    pub fn serve(&mut self, matcher: &Matcher) -> bool {
        self.flow.review();
        matcher.is_throttling.store(self.flow.is_throttling() || !self.overtaking.0.is_empty(), Relaxed);
        let new = std::mem::take(&mut *matcher.wanted.lock());
        self.flow.tell_posted(|| posted_topics(matcher));
        new.into_iter().for_each(|(topic, from)| self.want(topic, from));
        self.deliver_overtaking(matcher) | self.send_replies(matcher)
    }

    fn deliver_overtaking(&mut self, matcher: &Matcher) -> bool {
        let claimed = self.overtaking.take_claimed(|topic, message| {
            matcher.contexts.with(topic.context, |matching| {
                let posted = &mut matching.lane(topic.lane).posted;
                let place = posted.find_receive(message.envelope.pattern())?;
                posted.pattern(place).tag().and_then(|_| posted.take(place))
            })
        });
        let any = !claimed.is_empty();
        for (topic, message, receive) in claimed {
            self.want_again(matcher, topic, message.sender, message.envelope.source);
            matcher.deliver(message, receive);
        }
        any
    }

    /// Takes a message that overtook.
    pub fn take_overtaking(&mut self, matcher: &Matcher, key: Key) -> Option<Message> {
        let message = self.overtaking.0.remove(&key)?;
        let topic = Topic { tag: Some(message.envelope.tag), ..key.0 };
        self.want_again(matcher, topic, message.sender, message.envelope.source);
        self.send_replies(matcher);
        Some(message)
    }

    /// Messages that no longer overtake any are matched as if they had just come.
    #[cold]
    pub fn on_served(&mut self, matcher: &Matcher, sender: Peer, label: &Label, oldest_held: u64) {
        let topic = Topic::of(label);
        self.flow.on_served(sender, topic);
        self.deliver_overtaking(matcher);
        for message in self.overtaking.take_below((topic.with_any_tag(), sender, oldest_held)) {
            let (pattern, own) = (message.envelope.pattern(), Topic { tag: Some(message.envelope.tag), ..topic });
            let matched = matcher.contexts.with(topic.context, |matching| {
                let queues = matching.lane(topic.lane);
                match queues.take_receive(pattern) {
                    Some(receive) => return Some((message, receive)),
                    None => queues.unexpected.push(pattern, message),
                }
                None
            });
            matched.into_iter().for_each(|(message, receive)| matcher.deliver(message, receive));
            self.want_again(matcher, own, sender, label.source);
        }
        self.want_again(matcher, topic, sender, label.source);
        self.serve(matcher);
    }

    fn send_replies(&mut self, matcher: &Matcher) -> bool {
        let any = !self.flow.replies.is_empty();
        for (peer, label, word) in self.flow.replies.drain(..) {
            // A sender that has exited needs no credit, and writing to it would count as a fault.
            if !(matcher.transports().is_remote(peer) && matcher.transports().is_dead(peer))
                && let Err(error) = matcher.outbox.answer(peer, label, &[word])
            {
                log::info!("cannot answer a request for credit: {error}");
            }
        }
        any
    }
}

fn posted_topics(matcher: &Matcher) -> Vec<(Topic, Option<Peer>)> {
    let mut all = Vec::new();
    matcher.contexts.for_each(|context, matching| {
        for lane in [Lane::User, Lane::Internal] {
            let posted = matching.lane(lane).posted.iter();
            all.extend(posted.map(|(pattern, it)| (Topic { context: context.0, lane, tag: pattern.tag() }, it.from)));
        }
    });
    all
}
