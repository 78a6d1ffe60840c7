//! Matching while senders are throttled: receives and probes reach into what those hold back.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Matching;
use super::inbound::Matcher;
use super::overtaking::Key;
use super::wire::{Lane, Topic};
use super::{Endpoint, Message, Pattern};
use crate::group::{Peer, Rank};
use crate::sync::Lock;
use crate::transport::Label;

/// How threads that post receives tell the one that makes progress.
#[derive(Default)]
pub(super) struct Wanted {
    is_throttling: AtomicBool,
    new: Lock<Vec<(Topic, Option<Peer>)>>,
}

impl Wanted {
    /// To be asked after the look at a context's queues, whose lock orders it against [`Matcher::serve_throttled`].
    #[inline(always)]
    pub fn is_throttling(&self) -> bool {
        self.is_throttling.load(Relaxed)
    }
}

impl Endpoint {
    #[cold]
    pub(super) fn note_wanted(&self, topic: Topic, from: Option<Peer>) {
        self.wanted.new.lock().push((topic, from));
        self.wake_threads();
    }

    /// For a probe that found nothing in the queue: has `take` act on a message that overtook, or else asks for one.
    #[cold]
    pub(super) fn probe_throttled<T>(
        &self, topic: Topic, pattern: Pattern, from: Option<Peer>, take: impl FnOnce(&mut Matcher, Key) -> Option<T>,
    ) -> Option<T> {
        let matcher = &mut self.inbound.lock().matcher;
        let found = self.contexts.with(topic.context, |matching| {
            let queues = matching.lane(topic.lane);
            // One that has come meanwhile is older, and the caller's next look finds it.
            queues.unexpected.find_message(pattern).is_none().then(|| {
                let mut is_unclaimed = |it: &Message| queues.posted.find_receive(it.envelope.pattern()).is_none();
                matcher.overtaking.of(topic, from).find(|(_, message)| is_unclaimed(message)).map(|(key, _)| key)
            })
        })?;
        if found.is_none() {
            matcher.want(topic, from);
            matcher.send_replies(self);
        }
        take(matcher, found?)
    }
}

/// Whether a posted receive accepts messages of the topic from `source`.
fn is_posted(matching: &mut Matching, topic: Topic, source: Rank) -> bool {
    // No receive names a negative tag, so only those with MPI_ANY_TAG accept one.
    matching.lane(topic.lane).posted.find_receive(Pattern::exact(source, topic.tag.unwrap_or(-2))).is_some()
}

impl Matcher {
    #[inline(always)]
    pub fn is_throttling(&self) -> bool {
        self.flow.is_throttling() || !self.overtaking.0.is_empty()
    }

    fn want(&mut self, topic: Topic, from: Option<Peer>) {
        for sender in self.flow.senders(from) {
            if self.overtaking.of(topic, Some(sender)).next().is_none() {
                self.flow.tell(sender, topic, from.is_some());
            }
        }
    }

    fn want_again(&mut self, endpoint: &Endpoint, topic: Topic, sender: Peer, source: Rank) {
        if endpoint.contexts.with(topic.context, |matching| is_posted(matching, topic, source)) {
            self.flow.tell(sender, topic, false);
        }
    }

    /// A part of every turn of progress while [`Wanted::is_throttling`]. Returns whether it did anything.
    #[cold]
    pub fn serve_throttled(&mut self, endpoint: &Endpoint) -> bool {
        self.flow.review();
        endpoint.wanted.is_throttling.store(self.is_throttling(), Relaxed);
        let new = std::mem::take(&mut *endpoint.wanted.new.lock());
        self.flow.tell_posted(|| posted_topics(endpoint));
        new.into_iter().for_each(|(topic, from)| self.want(topic, from));
        self.deliver_overtaking(endpoint) | self.send_replies(endpoint)
    }

    fn deliver_overtaking(&mut self, endpoint: &Endpoint) -> bool {
        let claimed = self.overtaking.take_claimed(|topic, message| {
            endpoint.contexts.with(topic.context, |matching| {
                let posted = &mut matching.lane(topic.lane).posted;
                let place = posted.find_receive(message.envelope.pattern())?;
                posted.pattern(place).tag().and_then(|_| posted.take(place))
            })
        });
        let any = !claimed.is_empty();
        for (topic, message, receive) in claimed {
            self.want_again(endpoint, topic, message.sender, message.envelope.source);
            message.deliver(endpoint, receive);
        }
        any
    }

    /// Takes a message that overtook, for a matched probe or for its sender's cancel.
    pub fn take_overtaking(&mut self, endpoint: &Endpoint, key: Key) -> Option<Message> {
        let message = self.overtaking.0.remove(&key)?;
        let topic = Topic { tag: Some(message.envelope.tag), ..key.0 };
        self.want_again(endpoint, topic, message.sender, message.envelope.source);
        self.send_replies(endpoint);
        Some(message)
    }

    /// Messages that no longer overtake any are matched as if they had just come.
    #[cold]
    pub fn on_served(&mut self, endpoint: &Endpoint, sender: Peer, label: &Label, oldest_held: u64) {
        let topic = Topic::of(label);
        self.flow.on_served(sender, topic);
        self.deliver_overtaking(endpoint);
        for message in self.overtaking.take_below((topic.with_any_tag(), sender, oldest_held)) {
            let (pattern, own) = (message.envelope.pattern(), Topic { tag: Some(message.envelope.tag), ..topic });
            let matched = endpoint.contexts.with(topic.context, |matching| {
                let queues = matching.lane(topic.lane);
                match queues.posted.find_receive(pattern).and_then(|place| queues.posted.take(place)) {
                    Some(receive) => return Some((message, receive)),
                    None => queues.unexpected.push(pattern, message),
                }
                None
            });
            matched.into_iter().for_each(|(message, receive)| message.deliver(endpoint, receive));
            self.want_again(endpoint, own, sender, label.source);
        }
        self.want_again(endpoint, topic, sender, label.source);
        self.serve_throttled(endpoint);
    }

    pub fn send_replies(&mut self, endpoint: &Endpoint) -> bool {
        let any = !self.flow.replies.is_empty();
        for (peer, label, word) in self.flow.replies.drain(..) {
            // A sender that has exited needs no credit, and writing to it would count as a fault.
            if !(endpoint.is_remote(peer) && endpoint.is_dead(peer))
                && let Err(error) = endpoint.answer(peer, label, &[word])
            {
                log::info!("cannot answer a request for credit: {error}");
            }
        }
        any
    }
}

fn posted_topics(endpoint: &Endpoint) -> Vec<(Topic, Option<Peer>)> {
    let mut all = Vec::new();
    endpoint.contexts.for_each(|context, matching| {
        for lane in [Lane::User, Lane::Internal] {
            let posted = matching.lane(lane).posted.iter();
            all.extend(posted.map(|(pattern, it)| (Topic { context: context.0, lane, tag: pattern.tag() }, it.from)));
        }
    });
    all
}
