//! Pairing each send with its receive, to compare their types and to find the sends that are left over.
//!
//! A note goes ahead of each message, on a channel of the checkers' own. Messages of one source, tag and context
//! match receives in the order of posting, so the n-th note of such a stream belongs to its n-th receive.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::buffering::{self, Wait};
use super::exchange::{self, Awaited};
use super::findings::{self, Site};
use super::signature::Signature;
use crate::coll::plain;
use crate::comm::Communicator;
use crate::datatype::Datatype;
use crate::engine::Engine;
use crate::error::Result;
use crate::group::{Peer, Rank};
use crate::p2p::{Channel, ContextId, Outgoing, Pattern, Source, Status};
use crate::platform::process;
use crate::request::{Request, State};
use crate::sync::ProcessLock;
use crate::tool::state;

/// So few receives are looked through after every call, and more only when their number has doubled.
const FEW: usize = 32;

static LEDGER: ProcessLock<Option<Ledger>> = ProcessLock::new(None);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    /// Counts the sender's notes. A second note with the same number says that the send was cancelled.
    pub number: u64,
    /// Set once the sender has used two threads, whose notes and messages can overtake each other.
    pub threaded: bool,
    pub context: u64,
    pub sender: u64,
    pub tag: u64,
    pub data: Signature,
    pub comm: String,
    /// The function and its place.
    pub call: String,
    pub step: usize,
    /// How many notes its receiver had heard before it.
    #[serde(skip)]
    pub arrival: u64,
}

/// Takes a note back, should its send be cancelled.
pub struct Withdrawal(Peer, Note);

impl Withdrawal {
    pub fn send(self) {
        with_ledger(|ledger| ledger.send(self.0, &self.1));
    }
}

/// A context, the sender's rank in the job, and a tag.
type Stream = (u64, u64, u64);

struct Receive {
    comm: (u64, crate::group::Group),
    pattern: Pattern,
    /// The handle that a matched probe has given, until the receive says what type it takes the message for.
    message: Option<usize>,
    datatype: Option<Datatype>,
    request: Request,
    call: Site,
    awaited: buffering::Awaited,
    /// When it was posted: its rank's step, and how many notes had been heard.
    step: usize,
    heard: u64,
}

#[derive(Default)]
struct Ledger {
    /// While an engine runs.
    inbox: Option<(Channel, Awaited)>,
    sent: Vec<u64>,
    heard: u64,
    posted: u64,
    notes: FxHashMap<Stream, VecDeque<Note>>,
    /// In the order of posting.
    receives: Vec<Receive>,
    left_last_time: usize,
    thread: Option<usize>,
    threaded: bool,
}

fn with_ledger<R>(visit: impl FnOnce(&mut Ledger) -> R) -> Option<R> {
    LEDGER.lock().as_mut().map(visit)
}

pub fn start(engine: &Engine) {
    let (endpoint, job) = (&engine.endpoint, &engine.job);
    let channel = Channel::open(endpoint, ContextId::of("the checkers' notes"), job.rank(), endpoint.world());
    let mut ledger = LEDGER.lock();
    let ledger = ledger.get_or_insert_with(|| Ledger { sent: vec![0; job.size() as usize], ..Ledger::default() });
    ledger.inbox = Awaited::post(&channel, None).ok().map(|awaited| (channel, awaited));
}

/// Notes are kept, since their messages may be received in the engine's next life.
pub fn stop() {
    with_ledger(|ledger| {
        ledger.settle();
        ledger.receives.clear();
        if let Some((channel, awaited)) = ledger.inbox.take() {
            // An internal receive cannot be cancelled, so it gets something that is no note.
            if exchange::send(&channel, channel.rank(), &0).is_ok() {
                channel.endpoint().wait(&awaited.transfer);
                awaited.value().into_iter().for_each(|note| ledger.file(note));
            }
        }
    });
}

pub fn release() {
    *LEDGER.lock() = None;
}

pub fn announce_send(comm: &Communicator, outgoing: &Outgoing, to: Rank) -> Option<(Wait, Withdrawal)> {
    let (channel, data, site) = (comm.channel(), Signature::of(&outgoing.data), Site::here());
    let (to, Peer(from), step) = (channel.addressed().peer(to), channel.endpoint().me(), buffering::step());
    with_ledger(|ledger| {
        let (number, threaded) = (*ledger.sent.get(to.0 as usize)?, ledger.note_thread());
        let (context, tag, comm, call) = (channel.id().0, outgoing.tag as u64, comm.to_string(), site.to_string());
        let note = Note { number, threaded, context, sender: from.into(), tag, data, comm, call, step, arrival: 0 };
        ledger.send(to, &note);
        Some(((buffering::Awaited::Send { from, to: to.0, number }, site), Withdrawal(to, note)))
    })?
}

/// Just after a receive has been posted. Does nothing unless checking.
#[cold]
pub fn expect(
    comm: &Communicator, pattern: Option<Pattern>, datatype: Option<&Datatype>, request: Request,
) -> Option<Wait> {
    let (pattern, Peer(rank)) = (pattern.filter(|_| state::checks())?, comm.endpoint().me());
    // Which message comes first from any source depends on timing.
    if pattern.source().is_none() {
        buffering::close();
    }
    let comm = (comm.channel().id().0, comm.channel().addressed().clone());
    let (datatype, call, step) = (datatype.cloned(), Site::here(), buffering::step());
    with_ledger(|ledger| {
        ledger.note_thread();
        ledger.posted += 1;
        let (awaited, heard) = (buffering::Awaited::Receive { rank, number: ledger.posted }, ledger.heard);
        ledger.receives.push(Receive { comm, pattern, message: None, datatype, request, call, awaited, step, heard });
        (awaited, call)
    })
}

pub fn claimed(comm: &Communicator, status: Status, message: usize) {
    let wait = expect(comm, Some(Pattern::new(None, None)), None, Request::completed(status));
    with_ledger(|ledger| {
        let own = ledger.receives.iter_mut().rfind(|it| wait.is_some_and(|(awaited, _)| it.awaited == awaited));
        own.into_iter().for_each(|receive| receive.message = Some(message));
    });
}

pub fn receiving_claimed(message: usize, datatype: &Datatype) {
    let (datatype, call) = (Some(datatype.clone()), Site::here());
    with_ledger(|ledger| {
        let own = ledger.receives.iter_mut().find(|it| it.message == Some(message));
        if let Some(it) = own {
            (it.message, it.datatype, it.call) = (None, datatype, call);
        }
    });
}

/// Just before a receive is posted, so that the notes of earlier sends count as earlier.
pub fn catch_up() {
    if let Some(endpoint) = with_ledger(|ledger| Some(ledger.inbox.as_ref()?.0.endpoint().clone())).flatten() {
        endpoint.progress();
        with_ledger(Ledger::listen);
    }
}

pub fn call_ended() {
    with_ledger(|ledger| match ledger.receives.len() {
        waiting @ 1.. if waiting < FEW || waiting >= 2 * ledger.left_last_time => ledger.settle(),
        _ => ledger.listen(),
    });
}

/// Collective over the world, once no message is under way. `is_final` says that nothing can be received any more.
pub fn note_unreceived(engine: &Engine, is_final: bool) -> Result<()> {
    let Some(sent) = with_ledger(|ledger| ledger.sent.clone()) else { return Ok(()) };
    with_ledger(|ledger| ledger.receives.iter_mut().for_each(|receive| receive.message = None));
    let due: u64 = engine.endpoint.block_on(plain::alltoall(engine.world.team().begin(), sent))?.iter().sum();
    engine.endpoint.wait_until(|| {
        let heard = with_ledger(|ledger| {
            ledger.settle();
            ledger.heard
        });
        let failure = || engine.world.channel().check_collective(None).err().map(Err);
        heard.is_none_or(|heard| heard >= due).then_some(Ok(())).or_else(failure)
    })?;
    let left = with_ledger(|ledger| if is_final { std::mem::take(&mut ledger.notes) } else { FxHashMap::default() });
    for note in left.into_iter().flatten().flat_map(|(_, notes)| notes) {
        findings::note(format!("a message of {} was never received", note.call), || note.describe(engine.job.rank()));
    }
    Ok(())
}

impl Note {
    fn describe(&self, receiver: Rank) -> String {
        format!("{} from world rank {} to {receiver}, tag {}, on {}", self.data, self.sender, self.tag, self.comm)
    }
}

impl Receive {
    fn could_match(&self, context: u64, source: Rank, tag: i32) -> bool {
        let (pattern, own) = (self.pattern, self.comm.0);
        own == context && pattern.source().is_none_or(|own| own == source) && pattern.tag().is_none_or(|own| own == tag)
    }
}

impl Ledger {
    fn note_thread(&mut self) -> bool {
        self.threaded |= *self.thread.get_or_insert(process::thread_id()) != process::thread_id();
        self.threaded
    }

    fn send(&mut self, to: Peer, note: &Note) {
        if self.inbox.as_ref().is_some_and(|(channel, _)| exchange::send(channel, to.0, note).is_ok()) {
            self.sent[to.0 as usize] += 1;
        }
    }

    /// Files the notes that have come.
    fn listen(&mut self) {
        while let Some((channel, awaited)) = self.inbox.as_mut().filter(|(_, awaited)| awaited.transfer.is_complete()) {
            // After a failure, each receive would end at once.
            let next = channel.check_collective(None).and_then(|()| Awaited::post(channel, None));
            let (note, Ok(next)) = (awaited.value::<Note>(), next) else { return };
            *awaited = next;
            note.into_iter().for_each(|note| self.file(note));
        }
    }

    fn file(&mut self, mut note: Note) {
        note.arrival = self.heard;
        self.heard += 1;
        self.threaded |= note.threaded;
        let stream = self.notes.entry((note.context, note.sender, note.tag)).or_default();
        match stream.binary_search_by_key(&note.number, |earlier| earlier.number) {
            Ok(cancelled) => drop(stream.remove(cancelled)),
            Err(_) => stream.push_back(note),
        }
    }

    /// Pairs each receive that is done with its note, unless an earlier receive may have the same stream.
    fn settle(&mut self) {
        self.listen();
        let mut left: Vec<Receive> = Vec::new();
        for receive in std::mem::take(&mut self.receives) {
            if receive.message.is_some() || receive.request.state() != State::Complete || !self.pair(&receive, &left) {
                left.push(receive);
            }
        }
        (self.left_last_time, self.receives) = (left.len(), left);
    }

    /// Returns whether the receive is dealt with.
    fn pair(&mut self, receive: &Receive, earlier: &[Receive]) -> bool {
        let (status, (context, senders)) = (receive.request.outcome().status, &receive.comm);
        let (Source::Rank(source), Some(tag), false) = (status.source, status.tag, status.cancelled) else {
            return true;
        };
        let Peer(sender) = senders.peer(source);
        if sender as usize >= self.sent.len() {
            return true;
        }
        if earlier.iter().any(|other| other.could_match(*context, source, tag)) {
            return false;
        }
        let stream = (*context, sender.into(), tag as u64);
        let Some(note) = self.notes.get_mut(&stream).and_then(VecDeque::pop_front) else { return false };
        if self.notes[&stream].is_empty() {
            self.notes.remove(&stream);
        }
        if let (buffering::Awaited::Receive { rank, .. }, false) = (receive.awaited, self.threaded) {
            let send = buffering::Awaited::Send { from: sender, to: rank, number: note.number };
            buffering::matched([
                (send, (sender as usize, note.step)),
                (receive.awaited, (rank as usize, receive.step)),
            ]);
            if note.arrival < receive.heard
                && ["MPI_Rsend", "MPI_Irsend"].iter().any(|name| note.call.starts_with(name))
            {
                findings::note(format!("{} comes before {} is posted", note.call, receive.call), || {
                    note.describe(rank)
                });
            }
        }
        // A truncated message is an error already.
        let comparable = receive.datatype.as_ref().filter(|_| !self.threaded && note.data.bytes == status.bytes as u64);
        let taken_as = comparable.map(|datatype| Signature::of_first(status.bytes, datatype));
        if let (Some(taken_as), Some((channel, _))) = (taken_as.filter(|own| !own.matches(note.data)), &self.inbox) {
            let (sent, received) = (note.data.type_name(), taken_as.type_name());
            let finding = format!("{} sends {sent}, but {} receives it as {received}", note.call, receive.call);
            findings::note(finding, || note.describe(channel.rank()));
        }
        true
    }
}
