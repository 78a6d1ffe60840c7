//! Blocking receives that read their message where it arrives, without being posted.

use super::channel::Channel;
use super::inbox::Readers;
use super::message::{Body, Envelope, Kept, store};
use super::packet::{Kind, Lane, is_synchronous};
use super::{Message, Pattern, Status};
use crate::datatype::{Buffer, Run};
use crate::group::Rank;
use crate::sync::Guard;
use crate::transport::{ConnectionId, INLINE_BYTES, Label, Network, Packet, Payload, RingReceiver, copy_short};

/// A few microseconds in which a blocking receive polls the rings itself before it is posted.
const DIRECT_TURNS: u32 = 512;

/// Where the packets of a rank on another node come from.
type RemoteSource<'a> = (&'a Network, ConnectionId);

/// What a receive does if there are unexpected messages.
#[derive(Clone, Copy)]
enum Backlog {
    Declines,
    IsSearched,
}

impl Channel {
    /// Receives a message that fits a slot, if it is the next to come and comes soon; otherwise does nothing.
    #[inline(always)]
    pub fn try_receive_short(&self, capacity: Run, pattern: Pattern) -> Option<Status> {
        if capacity.bytes() > INLINE_BYTES {
            return None;
        }
        let envelope = self.receive_directly(
            Lane::User,
            pattern,
            Backlog::Declines,
            #[inline(always)]
            |ring, turns| ring.poll_short(Kind::Whole.code(Lane::User), capacity.bytes(), turns),
            #[inline(always)]
            // SAFETY: the run's maker vouches for it, and the payload is no longer.
            |payload| unsafe { copy_short(payload.bytes().as_ptr(), capacity.start(), payload.length()) },
        );
        envelope.map(Envelope::status)
    }

    /// `None` unless the rank has sent by the network before.
    #[inline(always)]
    pub fn remote_source(&self, from: Rank) -> Option<RemoteSource<'_>> {
        let transports = self.endpoint().transports();
        Some((transports.running_network()?, transports.connection_from(self.addressed().peer(from))?))
    }

    /// As [`Channel::try_receive_short`], from that source.
    #[inline(always)]
    pub fn try_receive_remote(&self, source: RemoteSource, capacity: Run, from: Rank, tag: i32) -> Option<Status> {
        // Until it has come, more than any message.
        let mut bytes = usize::MAX;
        let received = &mut bytes;
        (capacity.bytes() <= INLINE_BYTES).then_some(())?;
        self.receive_remote(
            source,
            Lane::User,
            #[inline(always)]
            move |label, payload| {
                if label.source != from
                    || label.tag != tag
                    || label.kind != Kind::Whole.code(Lane::User)
                    || payload.len() > capacity.bytes()
                {
                    std::hint::cold_path();
                    return false;
                }
                *received = payload.len();
                // SAFETY: the run's maker vouches for it, and the payload is no longer.
                unsafe { copy_short(payload.as_ptr(), capacity.start(), payload.len()) };
                true
            },
        );
        (bytes != usize::MAX).then(|| Envelope { source: from, tag, bytes }.status())
    }

    /// As [`Channel::peek`], for a whole message that comes soon, if nothing else waits. It stays in its ring, and the receive that
    /// follows copies it from there.
    #[inline]
    pub fn peek_directly(&self, pattern: Pattern) -> Option<Status> {
        self.peek_in_ring(pattern, DIRECT_TURNS)
    }

    /// As [`Channel::claim`], for a whole message that is next in its ring, or if it `waits`, comes soon.
    #[inline]
    pub fn claim_directly(&self, pattern: Pattern, waits: bool) -> Option<Message> {
        let mut kept = Kept::new();
        let _presence = (!self.health.is_troubled()).then(|| self.endpoint().presence())?;
        let envelope = self.receive_directly(
            Lane::User,
            pattern,
            Backlog::Declines,
            #[inline(always)]
            |ring, turns| {
                ring.poll(if waits { turns } else { 0 }).filter(|it| it.label.kind == Kind::Whole.code(Lane::User))
            },
            #[inline(always)]
            |payload| (kept = self.endpoint().matcher().spares.copy_of(payload.bytes()), payload.spend()).1,
        )?;
        let (sender, body) = (self.addressed().peer(envelope.source), Body::Packed(kept));
        Some(Message { envelope, sender, ticket: 0, body, is_taken: false, _charge: None })
    }

    /// The usual answers of a probe that does not wait: nothing has come, or such a message. `None` in any other case.
    #[inline(always)]
    pub fn try_peek(&self, pattern: Pattern) -> Option<Option<Status>> {
        let endpoint = &**self.endpoint();
        let _presence = endpoint.presence();
        let is_empty = self.context.matching.lock().lane(Lane::User).unexpected.is_empty();
        (is_empty && !self.health.is_troubled()).then_some(())?;
        let is_quiet = endpoint.inbox.readers.try_lock()?.is_quiet(endpoint.matcher());
        if is_quiet {
            endpoint.polls_the_rest_in_vain().then_some(None)
        } else {
            self.peek_in_ring(pattern, 0).map(Some)
        }
    }

    #[inline(never)]
    fn peek_in_ring(&self, pattern: Pattern, most_turns: u32) -> Option<Status> {
        let (mut readers, turns) = self
            .readers_if_idle(Lane::User, pattern, Backlog::Declines)
            .filter(|(readers, _)| readers.may_leave_probed() && !self.health.is_troubled())?;
        let (matcher, turns) = (self.endpoint().matcher(), turns.min(most_turns));
        let reader = readers.reader_for(matcher, self.awaited(pattern), turns, (self.id().0, Lane::User))?;
        let packet @ Packet { label, length, .. } = reader.receiver.poll(turns)?;
        let is_sent = || {
            is_synchronous(&packet)
                && reader.stream.is_in_order()
                && matcher.is_still_sent(reader.peer, packet.words::<2>()[1], false)
        };
        let is_meant = label.context == self.id().0
            && Lane::of(&label) == Lane::User
            && pattern.accepts(Pattern::exact(label.source, label.tag))
            && (Kind::of(&label) == Kind::Whole || is_sent());
        let (ring, place) = is_meant.then(|| (reader.ring, reader.receiver.place()))?;
        readers.note_probed(ring, place);
        Some(Envelope::new(&label, length).status())
    }

    #[inline(always)]
    pub(super) fn receive_whole(&self, lane: Lane, buffer: &Buffer, pattern: Pattern) -> Option<Envelope> {
        if let Some(source) = pattern.source().and_then(|from| self.remote_source(from)) {
            return self.receive_whole_remote(source, lane, buffer, pattern);
        }
        self.receive_from_ring(lane, buffer, pattern, Backlog::Declines)
    }

    /// The same on a node, while messages for other receives wait in the queue.
    #[inline(never)]
    pub(super) fn receive_past_backlog(&self, buffer: &Buffer, pattern: Pattern) -> Option<Envelope> {
        self.receive_from_ring(Lane::User, buffer, pattern, Backlog::IsSearched)
    }

    #[inline(always)]
    fn receive_from_ring(&self, lane: Lane, buffer: &Buffer, pattern: Pattern, backlog: Backlog) -> Option<Envelope> {
        let fits = |packet: &Packet| {
            (packet.label.kind == Kind::Whole.code(lane) || (Lane::of(&packet.label) == lane && is_synchronous(packet)))
                && packet.length <= buffer.bytes()
        };
        self.receive_directly(
            lane,
            pattern,
            backlog,
            #[inline(always)]
            |ring, turns| ring.poll(turns).filter(fits),
            #[inline(always)]
            |payload| store(buffer, payload),
        )
    }

    /// The readers and how long to poll them, if the next message for `pattern` would be the first in its queues.
    #[inline(always)]
    fn readers_if_idle(&self, lane: Lane, pattern: Pattern, backlog: Backlog) -> Option<(Guard<'_, Readers>, u32)> {
        let endpoint = &**self.endpoint();
        if endpoint.has_background_work() || self.awaited(pattern) == Some(endpoint.me()) {
            return None;
        }
        let readers = endpoint.inbox.readers.try_lock()?;
        // Other threads' messages would lie unread in the other rings meanwhile.
        let may_spin = !endpoint.oversubscribed() && (readers.polls_one_ring() || !crate::sync::is_threaded());
        let is_first = match backlog {
            Backlog::Declines => self.has_no_queue(lane),
            Backlog::IsSearched => {
                let mut matching = self.context.matching.lock();
                let queues = matching.lane(lane);
                queues.posted.is_empty() && queues.unexpected.find_message(pattern).is_none()
            }
        };
        is_first.then_some((readers, if may_spin { DIRECT_TURNS } else { 0 }))
    }

    /// Lets `poll` wait for a whole message, and reads that if `pattern` accepts it and no other receive has a claim.
    #[inline(always)]
    fn receive_directly(
        &self, lane: Lane, pattern: Pattern, backlog: Backlog, poll: impl FnOnce(&RingReceiver, u32) -> Option<Packet>,
        read: impl FnOnce(Payload),
    ) -> Option<Envelope> {
        let (endpoint, from) = (&**self.endpoint(), self.awaited(pattern));
        let (mut readers, turns) = self.readers_if_idle(lane, pattern, backlog)?;
        let reader = readers.reader_for(endpoint.matcher(), from, turns, (self.id().0, lane))?;
        let mut packet = poll(&reader.receiver, turns)?;
        let label = packet.label;
        if label.context != self.id().0 || !pattern.accepts(Pattern::exact(label.source, label.tag)) {
            return None;
        }
        if Kind::of(&label) != Kind::Whole {
            (reader.stream.is_in_order() && endpoint.matcher().take_synchronous(reader.peer, &packet)).then_some(())?;
        }
        read(packet.payload());
        let envelope = Envelope::new(&label, packet.length);
        reader.consume(endpoint.matcher(), packet);
        Some(envelope)
    }

    #[inline(always)]
    fn has_no_queue(&self, lane: Lane) -> bool {
        let mut matching = self.context.matching.lock();
        let queues = matching.lane(lane);
        queues.posted.is_empty() && queues.unexpected.is_empty()
    }

    /// Offers `take` the next message that comes by a connection, if no other receive has a claim.
    #[inline(always)]
    fn receive_remote(&self, (network, id): RemoteSource, lane: Lane, mut take: impl FnMut(Label, &[u8]) -> bool) {
        let (endpoint, context) = (&**self.endpoint(), self.id().0);
        if !crate::sync::concurrent() && self.has_no_queue(lane) && !endpoint.matcher().is_throttling() {
            network.receive_directly(
                id,
                || !endpoint.oversubscribed() && !endpoint.has_background_work(),
                #[inline(always)]
                move |label, payload| label.context == context && take(label, payload),
            );
        }
    }

    #[inline(never)]
    fn receive_whole_remote(
        &self, source: RemoteSource, lane: Lane, buffer: &Buffer, pattern: Pattern,
    ) -> Option<Envelope> {
        let mut envelope = None;
        self.receive_remote(source, lane, |label, payload| {
            let fits = label.kind == Kind::Whole.code(lane) && payload.len() <= buffer.bytes();
            if fits && pattern.accepts(Pattern::exact(label.source, label.tag)) {
                store(buffer, payload.into());
                envelope = Some(Envelope::new(&label, payload.len()));
            }
            envelope.is_some()
        });
        envelope
    }
}
