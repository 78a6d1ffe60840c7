//! The receiving side of an endpoint: which rings and connections to read.

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;

use super::matcher::Matcher;
use super::reader::{Reader, Reception, Stream};
use crate::group::Peer;
use crate::peers::{Address, Failure};
use crate::progress::Activity;
use crate::sync::Lock;
use crate::transport::{ConnectionId, Network, NetworkReceiver, PacketReceiver, RingReceiver};

/// Each look at the network is a system call or so, which makes a wait's spinning long; it offers its core this often.
const IDLE_TURNS_PER_YIELD: u32 = 32;

const MOST_POLLED: usize = 32;
/// Every so many looks at the rings, those that brought nothing are a step nearer to not being polled.
const LOOKS_PER_REVIEW: u32 = 4096;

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
    looks: u32,
    /// The ring that a direct receive last looked at in passing.
    rotation: usize,
    /// The rings in which probes have left their messages, oldest first, and the places of those. A receive from any
    /// source has to find them in that order.
    probed: Vec<(usize, u32)>,
    pub reception: Reception,
    remote: RemoteReaders,
}

#[derive(Default)]
struct RemoteReaders {
    all: FxHashMap<ConnectionId, (Address, Reader<NetworkReceiver>)>,
    /// Those that may have packets.
    active: Vec<ConnectionId>,
    arrived: Vec<(ConnectionId, Address)>,
    idle_turns: u32,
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
        if self.polled.len() < MOST_POLLED {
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

    #[inline(always)]
    fn poll_rings(&mut self, matcher: &Matcher) -> Activity {
        let mut moved = false;
        self.count_look();
        if !self.probed.is_empty() {
            moved = self.read_probed(matcher);
        }
        if matcher.transports().control().has_news() || !self.notified.is_empty() {
            moved |= self.read_notified(matcher);
        }
        for reader in &mut self.polled {
            if reader.receiver.has_packet() {
                moved |= reader.drain_ring(matcher, &mut self.reception);
            }
        }
        if matcher.is_throttling() {
            moved |= self.reception.throttle.serve(matcher);
        }
        moved.into()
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
            moved |= self.polled[at].drain(matcher, &mut self.reception);
            self.probed.remove(0);
        }
        moved
    }

    #[inline(never)]
    fn read_notified(&mut self, matcher: &Matcher) -> bool {
        let deaths = matcher.transports().take_deaths();
        let mut moved = !deaths.is_empty();
        deaths.into_iter().for_each(|peer| self.read_and_fail(matcher, peer));
        matcher.transports().control().take_news(|ring| self.admit(matcher, ring, None));
        self.notified.retain(|ring| {
            self.others.get_mut(ring).is_some_and(|reader| {
                moved |= reader.drain(matcher, &mut self.reception);
                reader.receiver.has_packet()
            })
        });
        moved
    }

    #[inline(always)]
    pub fn polls_one_ring(&self) -> bool {
        self.polled.len() == 1
    }

    /// Whether a look at the rings finds nothing to do.
    #[inline(always)]
    pub fn is_quiet(&mut self, matcher: &Matcher) -> bool {
        self.count_look();
        self.notified.is_empty()
            && !matcher.transports().control().has_news()
            && !matcher.is_throttling()
            && !self.polled.iter().any(|reader| reader.receiver.has_packet())
    }

    /// `from`, or whoever sends within `turns`. `None` if the others need a turn of progress.
    #[inline(always)]
    pub fn reader_for(
        &mut self, matcher: &Matcher, from: Option<Peer>, turns: u32,
    ) -> Option<&mut Reader<RingReceiver>> {
        if !self.notified.is_empty() || matcher.transports().control().has_news() || matcher.is_throttling() {
            return None;
        }
        let place = if self.polls_one_ring() {
            0
        } else {
            self.choose(from, turns).inspect(|&at| self.polled[at].idle_reviews = 0)?
        };
        self.polled.get_mut(place).filter(|reader| from.is_none_or(|from| from == reader.peer))
    }

    /// Which of several rings to poll.
    #[inline(never)]
    fn choose(&mut self, from: Option<Peer>, turns: u32) -> Option<usize> {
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
        (other == place || !has_packet(other)).then_some(place)
    }

    /// To be called when all that the process sent has been read.
    fn fail(&mut self, matcher: &Matcher, failure: &Failure) {
        let Some((peer, error)) = matcher.transports().peers.fail(failure) else { return };
        log::warn!("{}", failure.cause);
        let local = self.polled.iter_mut().chain(self.others.values_mut()).map(|it| (it.peer, &mut it.stream));
        let streams = local.chain(self.remote.all.values_mut().map(|(_, it)| (it.peer, &mut it.stream)));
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
            while reader.drain(matcher, &mut self.reception) {}
        }
        self.fail(matcher, &failure);
    }
}

impl Inbox {
    #[inline(always)]
    pub fn poll_rings(&self) -> Activity {
        let Some(mut readers) = self.readers.try_lock() else { return Activity::Contended };
        readers.poll_rings(&self.matcher)
    }

    pub fn poll_network(&self, network: &Network) -> Activity {
        let Some(mut readers) = self.readers.try_lock() else { return Activity::Contended };
        let Readers { remote, reception, .. } = &mut *readers;
        let news = network.poll(|id, address| remote.arrived.push((id, *address)));
        for (id, address) in remote.arrived.drain(..) {
            if !remote.active.contains(&id) {
                remote.active.push(id);
            }
            if remote.all.get(&id).is_some_and(|(_, it)| self.matcher.transports().connection_from(it.peer) == Some(id))
            {
                continue;
            }
            let Ok((peer, _)) = self.matcher.transports().peers.at(&address) else { continue };
            let new = || {
                (
                    address,
                    Reader {
                        idle_reviews: 0,
                        ring: 0,
                        receiver: NetworkReceiver::new(id),
                        peer,
                        stream: reception.new_stream(),
                    },
                )
            };
            self.matcher.transports().note_connection(peer, id);
            remote.all.entry(id).or_insert_with(new);
        }
        let Some((mut moved, failures)) = news else { return Activity::Contended };
        let mut read = |id: &ConnectionId| {
            let Some((_, reader)) = remote.all.get_mut(id) else { return false };
            let has_packets = reader.receiver.refill(network);
            moved |= has_packets && reader.drain(&self.matcher, reception);
            has_packets && reader.receiver.refill(network)
        };
        remote.active.retain(&mut read);
        while !failures.is_empty() && !remote.active.is_empty() {
            remote.active.retain(&mut read);
        }
        remote.idle_turns = if moved { 0 } else { remote.idle_turns.wrapping_add(1) };
        let is_polite = !moved && remote.idle_turns.is_multiple_of(IDLE_TURNS_PER_YIELD);
        failures.iter().for_each(|failure| readers.fail(&self.matcher, failure));
        drop(readers);
        if is_polite {
            std::thread::yield_now();
        }
        (moved || !failures.is_empty()).into()
    }

    pub fn fail(&self, peer: Peer) {
        self.readers.lock().read_and_fail(&self.matcher, peer);
    }

    /// Frees the rings and mappings of other jobs' processes that have exited, so that spawning in a loop stays flat.
    /// One that was still using MPI has failed.
    pub fn forget_exited(&self) {
        let (matcher, transports) = (&self.matcher, self.matcher.transports());
        let (exited, readers) = (transports.exited_neighbours(), &mut *self.readers.lock());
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
        let remote_streams = remote.all.values_mut().map(|(_, reader)| &mut reader.stream);
        streams.iter_mut().map(|(_, stream)| stream).chain(remote_streams).for_each(Stream::forget_receive);
        reception.retain(|peer| !self.matcher.transports().peers.is_stranger(peer));
        Suspended { streams, reception, remote }
    }

    pub fn resume(&self, Suspended { streams, reception, mut remote }: Suspended) {
        let (mut readers, peers) = (self.readers.lock(), &self.matcher.transports().peers);
        remote.all.retain(|_, (address, reader)| peers.at(address).map(|(peer, _)| reader.peer = peer).is_ok());
        (readers.reception, readers.remote) = (reception, remote);
        streams.into_iter().for_each(|(ring, stream)| readers.admit(&self.matcher, ring, Some(stream)));
        readers.reception.recovery.resume(&self.matcher);
        readers.reception.throttle.serve(&self.matcher);
    }
}
