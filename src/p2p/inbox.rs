//! The receiving side of an endpoint: which rings and connections to read.

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;

use super::matcher::Matcher;
use super::packet::{Kind, Lane};
use super::reader::{Reader, Reception, Stream};
use super::remote_readers::RemoteReaders;
use crate::group::Peer;
use crate::peers::Failure;
use crate::progress::Activity;
use crate::sync::{self, Guard, Lock};
use crate::transport::{Network, PacketReceiver, RingReceiver};

const MOST_POLLED: usize = 32;
/// Every so many looks at the rings, those that brought nothing are a step nearer to not being polled.
const LOOKS_PER_REVIEW: u32 = 4096;
/// So many direct receives may pass by other senders' messages before those get a turn.
const MOST_PASSES: u32 = 1024;

/// Locks are taken in this order: `readers`, the outbox's backlog, the contexts, a context, a peer's outbound side.
pub(super) struct Inbox {
    pub readers: CachePadded<Lock<Readers>>,
    pub matcher: Matcher,
}

#[derive(Default)]
pub(super) struct Readers {
    /// The senders that have been busy lately.
    polled: Vec<Reader<RingReceiver>>,
    /// The rest, by ring, and those of them that have notified.
    others: FxHashMap<usize, Reader<RingReceiver>>,
    notified: Vec<usize>,
    /// The rings whose readers threads have taken out of `polled`, to drain them without this lock.
    lent: Vec<usize>,
    /// A thread waits for all of those to be back.
    is_recalling: bool,
    looks: u32,
    /// The ring that a direct receive last looked at in passing.
    rotation: usize,
    passes: u32,
    /// The rings in which probes have left their messages, oldest first, and the places of those. A receive from any
    /// source has to find them in that order.
    probed: Vec<(usize, u32)>,
    /// The last look at the rings was that of a probe, which found them quiet.
    is_probing: bool,
    pub reception: Reception,
    remote: RemoteReaders,
}

/// The readers between two engines, with no ring mapped.
#[derive(Default)]
pub(super) struct Suspended {
    streams: Vec<(usize, Stream)>,
    reception: Reception,
    remote: RemoteReaders,
}

impl Readers {
    fn admit(&mut self, matcher: &Matcher, ring: usize, stream: Option<Stream>) {
        if self.lent.contains(&ring) {
            return;
        }
        if !self.others.contains_key(&ring) && !self.polled.iter().any(|reader| reader.ring == ring) {
            let (receiver, address) = matcher.transports().segment.receiver(ring);
            let Ok((peer, _)) = matcher.transports().peers.at(&address) else {
                return log::error!("ignoring messages from {address:?}");
            };
            let reader = Reader {
                idle_reviews: 0,
                ring,
                receiver,
                peer,
                stream: stream.unwrap_or_else(|| self.reception.new_stream()),
            };
            self.others.insert(ring, reader);
        }
        if self.polled.len() + self.lent.len() < MOST_POLLED {
            self.polled.extend(self.others.remove(&ring).map(|reader| Reader { idle_reviews: 0, ..reader }));
        }
        match self.polled.iter().find(|reader| reader.ring == ring) {
            Some(reader) => reader.receiver.set_polled(true),
            None if !self.notified.contains(&ring) => self.notified.push(ring),
            None => {}
        }
    }

    #[inline(always)]
    fn count_look(&mut self) {
        self.looks = self.looks.wrapping_add(1);
        if self.looks.is_multiple_of(LOOKS_PER_REVIEW) {
            self.review();
        }
    }

    /// An idle sender is first told to notify, and only a review later left unpolled, so that it is not missed while
    /// it learns that. Should it be, the others take turns at getting a look unasked. The least idle one stays.
    #[cold]
    fn review(&mut self) {
        let stays = self.polled.iter().min_by_key(|reader| reader.idle_reviews).map(|reader| reader.ring);
        let is_dropped = |reader: &mut Reader<RingReceiver>| {
            let idle_reviews = if Some(reader.ring) == stays { 0 } else { reader.idle_reviews };
            reader.receiver.set_polled(idle_reviews == 0);
            reader.idle_reviews = idle_reviews + 1;
            idle_reviews > 1 && !reader.receiver.has_packet()
        };
        self.others.extend(self.polled.extract_if(.., is_dropped).map(|reader| (reader.ring, reader)));
        let unasked = self.others.values().nth((self.looks / LOOKS_PER_REVIEW) as usize % self.others.len().max(1));
        self.notified.extend(unasked.filter(|reader| reader.receiver.has_packet()).map(|reader| reader.ring));
    }

    /// What comes before a look at the polled rings. Returns whether anything moved.
    #[inline(always)]
    fn begin_look(&mut self, matcher: &Matcher) -> bool {
        let mut moved = false;
        self.count_look();
        self.passes = 0;
        if !self.probed.is_empty() {
            moved = self.read_probed(matcher);
        }
        if matcher.transports().control().has_news() || !self.notified.is_empty() {
            moved |= self.read_notified(matcher);
        }
        moved
    }

    /// A test between two probes leaves a new message to the second, which spares it the queue.
    #[inline(always)]
    fn poll_rings(&mut self, matcher: &Matcher, is_test: bool) -> Activity {
        let leaves_unexpected = std::mem::take(&mut self.is_probing) && is_test;
        let mut moved = self.begin_look(matcher);
        for reader in &mut self.polled {
            if reader.receiver.has_packet() {
                moved |= reader.drain_ring(matcher, Some(&mut self.reception), leaves_unexpected);
            }
        }
        if matcher.is_throttling() {
            moved |= self.reception.throttle.serve(matcher);
        }
        self.activity(moved)
    }

    /// Nobody may sleep on a ring that it could not look at.
    #[inline(always)]
    fn activity(&self, moved: bool) -> Activity {
        if moved || self.lent.is_empty() { moved.into() } else { Activity::Contended }
    }

    /// Whether a reader had better be drained without this lock. Flow control and news of a death need them all here.
    #[inline(always)]
    fn may_lend(&self, matcher: &Matcher) -> bool {
        self.polled.len() + self.lent.len() + self.others.len() > 1
            && sync::is_threaded()
            && !self.is_recalling
            && !matcher.is_throttling()
            && !matcher.transports().control().has_news()
    }

    /// Whether a probe may leave its message in a ring. Another thread's reader could put one ahead of it.
    pub fn may_leave_probed(&self) -> bool {
        self.lent.is_empty()
    }

    pub fn note_probed(&mut self, ring: usize, place: u32) {
        self.probed.retain(|&it| it.0 != ring || it.1 == place);
        if !self.probed.contains(&(ring, place)) {
            self.probed.push((ring, place));
        }
    }

    /// The reader of the oldest probed message that is still there.
    fn first_probed(&mut self) -> Option<usize> {
        loop {
            let &(ring, place) = self.probed.first()?;
            let has_it = |reader: &Reader<RingReceiver>| {
                (reader.ring, reader.receiver.place()) == (ring, place) && reader.receiver.has_packet()
            };
            match self.polled.iter().position(has_it) {
                None => _ = self.probed.remove(0),
                found => return found,
            }
        }
    }

    #[inline(never)]
    fn read_probed(&mut self, matcher: &Matcher) -> bool {
        let mut moved = false;
        while let Some(at) = self.first_probed() {
            moved |= self.polled[at].drain(matcher, Some(&mut self.reception));
            self.probed.remove(0);
        }
        moved
    }

    #[inline(never)]
    fn read_notified(&mut self, matcher: &Matcher) -> bool {
        let deaths = if self.lent.is_empty() { matcher.transports().take_deaths() } else { Vec::new() };
        let mut moved = !deaths.is_empty();
        deaths.into_iter().for_each(|peer| self.read_and_fail(matcher, peer));
        matcher.transports().control().take_news(|ring| self.admit(matcher, ring, None));
        self.notified.retain(|ring| {
            self.others.get_mut(ring).is_some_and(|reader| {
                moved |= reader.drain(matcher, Some(&mut self.reception));
                reader.receiver.has_packet()
            })
        });
        moved
    }

    #[inline(always)]
    pub fn polls_one_ring(&self) -> bool {
        self.polled.len() == 1
    }

    /// Whether a probe's look at the rings finds nothing to do.
    #[inline(always)]
    pub fn is_quiet(&mut self, matcher: &Matcher) -> bool {
        self.count_look();
        self.is_probing = self.notified.is_empty()
            && !matcher.transports().control().has_news()
            && !matcher.is_throttling()
            && match &self.polled[..] {
                [only] => !only.receiver.has_packet(),
                all => !all.iter().any(|reader| reader.receiver.has_packet()),
            };
        self.is_probing
    }

    /// `from`, or whoever sends within `turns`. `None` if the others need a turn of progress. No receive is posted for
    /// the `idle` context and lane.
    #[inline(always)]
    pub fn reader_for(
        &mut self, matcher: &Matcher, from: Option<Peer>, turns: u32, idle: (u64, Lane),
    ) -> Option<&mut Reader<RingReceiver>> {
        if !self.notified.is_empty() || matcher.transports().control().has_news() || matcher.is_throttling() {
            return None;
        }
        let place = if self.polls_one_ring() {
            0
        } else {
            self.choose(from, turns, idle).inspect(|&at| self.polled[at].idle_reviews = 0)?
        };
        self.polled.get_mut(place).filter(|reader| from.is_none_or(|from| from == reader.peer))
    }

    /// Which of several rings to poll.
    #[inline(never)]
    fn choose(&mut self, from: Option<Peer>, turns: u32, (context, lane): (u64, Lane)) -> Option<usize> {
        self.count_look();
        if from.is_none()
            && let Some(place) = self.first_probed()
        {
            return Some(place);
        }
        let (count, has_packet) = (self.polled.len(), |at: usize| self.polled[at].receiver.has_packet());
        let mut next = || {
            self.rotation = if self.rotation + 1 < count { self.rotation + 1 } else { 0 };
            self.rotation
        };
        let Some(from) = from else {
            return (0..count * (turns as usize / count.max(1)).max(1)).map(|_| next()).find(|&at| has_packet(at));
        };
        let place = self.polled.iter().position(|reader| reader.peer == from)?;
        // One of the others gets a look each time, so that none starves.
        let other = next();
        let Some(label) = self.polled[other].receiver.next_label().filter(|_| other != place) else {
            return Some(place);
        };
        // A turn would only copy such a message to the queue, and its receive is probably among the next.
        self.passes = self.passes.saturating_add(1);
        ((label.context, label.kind) == (context, Kind::Whole.code(lane)) && self.passes < MOST_PASSES).then_some(place)
    }

    /// To be called when all that the process sent has been read.
    fn fail(&mut self, matcher: &Matcher, failure: &Failure) {
        let Some((peer, error)) = matcher.transports().peers.fail(failure) else { return };
        log::warn!("{}", failure.cause);
        let local = self.polled.iter_mut().chain(self.others.values_mut()).map(|it| (it.peer, &mut it.stream));
        let streams = local.chain(self.remote.streams());
        streams.filter(|(sender, _)| *sender == peer).for_each(|(_, stream)| stream.fail(&error));
        self.reception.throttle.flow.retain(|sender| sender != peer);
        matcher.outbox.to(peer).fail(&error);
        matcher.transports().note_death(peer);
        matcher.trouble.renew();
        matcher.contexts.for_each(|_, matching| matching.health.iter().for_each(|health| health.note_failure(peer)));
        self.reception.recovery.on_failure(matcher, peer);
        // Again, so that the last review comes after the last team's grace.
        matcher.trouble.renew();
        matcher.abort_doomed();
    }

    /// The same, after reading. That takes another turn if the network is in between.
    fn read_and_fail(&mut self, matcher: &Matcher, peer: Peer) {
        let failure = matcher.transports().peers.failure_of(peer);
        if let Some(network) = matcher.transports().running_network().filter(|_| matcher.transports().is_remote(peer)) {
            return network.fail(failure);
        }
        matcher.transports().control().take_news(|ring| self.admit(matcher, ring, None));
        for reader in self.polled.iter_mut().chain(self.others.values_mut()).filter(|it| it.peer == peer) {
            while reader.drain(matcher, Some(&mut self.reception)) {}
        }
        self.fail(matcher, &failure);
    }
}

impl Inbox {
    #[inline(always)]
    pub fn poll_rings(&self, is_test: bool) -> Activity {
        let Some(mut readers) = self.readers.try_lock() else { return Activity::Contended };
        if readers.may_lend(&self.matcher) {
            self.poll_beside_threads(readers)
        } else {
            readers.poll_rings(&self.matcher, is_test)
        }
    }

    /// Threads so match and copy different senders' messages at the same time.
    #[inline(never)]
    fn poll_beside_threads<'a>(&'a self, mut readers: Guard<'a, Readers>) -> Activity {
        let (matcher, mut next) = (&self.matcher, 0);
        let mut moved = readers.begin_look(matcher);
        while let Some(skipped) = readers.polled.iter().skip(next).position(|reader| reader.receiver.has_packet()) {
            let place = next + skipped;
            let mut reader = readers.polled.swap_remove(place);
            readers.lent.push(reader.ring);
            drop(readers);
            let has_read = reader.drain_ring(matcher, None, false);
            readers = self.readers.lock();
            readers.lent.retain(|&ring| ring != reader.ring);
            moved |= has_read || reader.drain(matcher, Some(&mut readers.reception));
            let last = readers.polled.len();
            readers.polled.push(reader);
            readers.polled.swap(place.min(last), last);
            next = place + 1;
        }
        readers.activity(moved)
    }

    /// With none lent.
    fn all_readers(&self) -> Guard<'_, Readers> {
        loop {
            let mut readers = self.readers.lock();
            readers.is_recalling = !readers.lent.is_empty();
            if !readers.is_recalling {
                return readers;
            }
            drop(readers);
            std::thread::yield_now();
        }
    }

    pub fn poll_network(&self, network: &Network) -> Activity {
        let Some(mut readers) = self.readers.try_lock() else { return Activity::Contended };
        let Readers { remote, reception, .. } = &mut *readers;
        let Some((moved, failures)) = remote.poll(network, &self.matcher, reception) else {
            return Activity::Contended;
        };
        let is_polite = remote.has_idled();
        failures.iter().for_each(|failure| readers.fail(&self.matcher, failure));
        drop(readers);
        if is_polite {
            std::thread::yield_now();
        }
        (moved || !failures.is_empty()).into()
    }

    pub fn fail(&self, peer: Peer) {
        self.all_readers().read_and_fail(&self.matcher, peer);
    }

    /// Frees the rings and mappings of other jobs' processes that have exited, so that spawning in a loop stays flat.
    /// One that was still using MPI has failed.
    pub fn forget_exited(&self) {
        let (matcher, transports) = (&self.matcher, self.matcher.transports());
        let (exited, readers) = (transports.exited_neighbours(), &mut *self.all_readers());
        for (peer, was_active) in exited {
            if was_active {
                readers.read_and_fail(matcher, peer);
            }
            let is_spent = |reader: &mut Reader<RingReceiver>| reader.peer == peer && reader.receiver.peek().is_none();
            let others = readers.others.extract_if(|_, reader| is_spent(reader)).map(|(_, reader)| reader);
            for reader in readers.polled.extract_if(.., is_spent).chain(others) {
                transports.segment.recycle(reader.ring, reader.receiver);
            }
            matcher.outbox.to(peer).sender = None;
            transports.forget_neighbour(peer);
        }
    }

    /// No receive outlives its engine, and the next one numbers other jobs' processes anew.
    pub fn suspend(&self) -> Suspended {
        let Readers { polled, others, mut reception, mut remote, .. } = std::mem::take(&mut *self.readers.lock());
        let mut streams: Vec<_> =
            polled.into_iter().chain(others.into_values()).map(|it| (it.ring, it.stream)).collect();
        let remote_streams = remote.streams().map(|(_, stream)| stream);
        streams.iter_mut().map(|(_, stream)| stream).chain(remote_streams).for_each(Stream::suspend);
        reception.retain(|peer| !self.matcher.transports().peers.is_stranger(peer));
        Suspended { streams, reception, remote }
    }

    pub fn resume(&self, Suspended { streams, reception, mut remote }: Suspended) {
        let mut readers = self.readers.lock();
        remote.renumber(&self.matcher.transports().peers);
        (readers.reception, readers.remote) = (reception, remote);
        streams.into_iter().for_each(|(ring, stream)| readers.admit(&self.matcher, ring, Some(stream)));
        readers.reception.recovery.resume(&self.matcher);
        readers.reception.throttle.serve(&self.matcher);
    }
}
