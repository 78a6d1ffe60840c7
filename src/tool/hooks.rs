//! What the C interface tells the checker, the profiler and a sanitizer.

use std::fmt::Display;

use super::check::buffering::{self, Awaited};
use super::check::buffers::{self, Duties, Operation, SharedClaim};
use super::check::claims::{self, Claim, Purpose, Use};
use super::check::{self, Described, Operands, Site, Synchronisation, collectives, messages, windows};
use super::profile;
use super::state::{self, checks, follows_buffers, is_on, profiles};
use crate::coll::{Barrier, Collective, Team};
use crate::comm::Communicator;
use crate::datatype::{Buffer, Datatype};
use crate::error::Result;
use crate::group::Peer;
use crate::object::Handle;
use crate::op::Builtin;
use crate::p2p::{Endpoint, Incoming, Outcome, Outgoing, Status, Transfer};
use crate::platform::heap_blocks;
use crate::request::Request;
use crate::rma::{TargetBuffer, Window};
use crate::sync::Shared;

#[inline(always)]
fn if_on<R: Default>(hook: impl FnOnce() -> R) -> R {
    if is_on() { out_of_line(hook) } else { R::default() }
}

#[cold]
#[inline(never)]
fn out_of_line<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// What the tools keep of an operation while it lasts.
#[derive(Default)]
#[must_use]
pub struct Tracked(Option<Box<Duties>>);

impl Tracked {
    fn claiming<U: IntoIterator<Item = Use>>(uses: impl FnOnce() -> U) -> Self {
        let claim = || SharedClaim::new(Claim::new(uses()));
        Self(follows_buffers().then(|| Box::new(Duties { claim: claim(), ..Duties::default() })))
    }

    /// For a send that waits for no receive.
    #[inline(always)]
    pub fn buffered_if(mut self, is_buffered: bool) -> Self {
        self.0.iter_mut().filter(|_| is_buffered).for_each(|duties| duties.wait = None);
        self
    }

    /// For a send whose data has been copied.
    #[inline(always)]
    pub fn copied_if(mut self, is_copied: bool) -> Self {
        self.0.iter_mut().filter(|_| is_copied).for_each(|duties| duties.claim = SharedClaim::default());
        self
    }

    /// For a send that may be refused before it has sent anything.
    #[inline(always)]
    pub fn attempt(&mut self, started: Result<()>) -> Result<()> {
        started.inspect_err(|_| self.0.take().and_then(|it| it.if_cancelled).into_iter().for_each(|it| it.send()))
    }

    /// A blocking operation is over.
    #[inline(always)]
    pub fn finish(self) {
        if let Some(duties) = self.0 {
            out_of_line(|| {
                duties.claim.complete();
                duties.wait.into_iter().for_each(buffering::waited);
            });
        }
    }

    /// The request to give the program for an operation that has just started.
    #[inline(always)]
    pub fn guard(self, endpoint: &Shared<Endpoint>, request: Request) -> Request {
        let Some(duties) = self.0 else { return request };
        out_of_line(|| {
            duties.claim.with(|claim| claim.seal(Purpose::Read));
            buffers::guard(endpoint, request, *duties)
        })
    }
}

/// Just before a send starts.
#[inline(always)]
pub fn sending(comm: &Communicator, outgoing: &Outgoing) -> Tracked {
    if_on(|| {
        let Some(to) = outgoing.to else { return Tracked::default() };
        state::count_bytes(outgoing.data.bytes());
        if profiles() {
            profile::record_traffic(Some(comm), Some(comm.channel().addressed().peer(to)), outgoing.data.bytes());
        }
        let mut tracked = Tracked::claiming(|| [Purpose::Read.of(claims::SENT, &outgoing.data)]);
        if let Some(duties) = tracked.0.as_mut().filter(|_| checks()) {
            (duties.wait, duties.if_cancelled) = messages::announce_send(comm, outgoing, to).unzip();
        }
        tracked
    })
}

/// Just before a blocking receive.
#[inline(always)]
pub fn receiving(incoming: &Incoming) -> Tracked {
    if_on(|| {
        messages::catch_up();
        Tracked::claiming(|| incoming.from.map(|_| Use::receiving(&incoming.buffer)))
    })
}

/// Just after it.
#[inline(always)]
pub fn received(tracked: Tracked, comm: &Communicator, incoming: &Incoming, outcome: &Outcome) {
    if_on(|| {
        tracked.0.inspect(|duties| duties.claim.complete_with(outcome.status.bytes));
        state::count_bytes(outcome.status.bytes);
        let request = Request::Transfer(Transfer::completed(outcome.clone()));
        messages::expect(comm, incoming.from, Some(incoming.buffer.datatype()), request)
            .into_iter()
            .for_each(buffering::waited);
    });
}

/// Has `start` post a receive, perhaps into other memory, and gives the program's request.
#[inline(always)]
pub fn start_receive(comm: &Communicator, incoming: &Incoming, start: impl FnOnce(&Incoming) -> Request) -> Request {
    if !(is_on() && follows_buffers() && incoming.from.is_some()) {
        return start(incoming);
    }
    out_of_line(|| {
        let Incoming { ref buffer, from } = *incoming;
        messages::catch_up();
        let (request, duties) =
            buffers::start_receive(buffer, |buffer| start(&Incoming { buffer: buffer.clone(), from }));
        let wait = messages::expect(comm, from, Some(buffer.datatype()), request.clone());
        buffers::guard(comm.endpoint(), request, Duties { wait, ..duties })
    })
}

/// A matched probe has taken a message.
pub fn claimed(comm: &Communicator, status: Status, message: usize) {
    if_on(|| messages::claimed(comm, status, message));
}

/// Just before that message is received.
pub fn receiving_claimed(message: usize, buffer: &Buffer) -> Tracked {
    if_on(|| messages::receiving_claimed(message, buffer.datatype()));
    accessing(buffer, true)
}

/// A call is given a buffer that it will use only later, or in part.
#[inline(always)]
pub fn given_buffer(name: &str, buffer: &Buffer) {
    let check = || check::check_fit(name, buffer, &Site::here(), &mut None).map(|misfit| misfit.note());
    if_on(|| (checks() && buffer.bytes() > 0 && !buffer.is_on_device()).then(check));
}

/// A call is given an array of which it will use so many bytes.
#[inline(always)]
pub fn given_array(name: &str, start: usize, bytes: usize) {
    if_on(move || (checks() && bytes > 0).then(|| check::check_array(name, start..start.saturating_add(bytes))));
}

/// Just before a call fills a buffer, or only reads it.
#[inline(always)]
pub fn accessing(buffer: &Buffer, writes: bool) -> Tracked {
    if_on(|| {
        state::count_bytes(buffer.bytes());
        Tracked::claiming(|| [if writes { Purpose::Write } else { Purpose::Read }.of("the buffer", buffer)])
    })
}

/// A predefined operation is to be applied to a datatype.
#[inline(always)]
pub fn reducing(op: Builtin, datatype: &Datatype) {
    if_on(|| checks().then(|| check::note_misapplied(op, datatype, false)));
}

/// A one-sided operation, with its target and its bytes.
#[inline(always)]
pub fn reaching(operation: impl FnOnce() -> (Peer, usize)) {
    if_on(|| {
        let (target, bytes) = operation();
        state::count_bytes(bytes);
        profile::record_traffic(None, Some(target), bytes);
    });
}

/// Has `perform` start a one-sided operation.
#[inline(always)]
pub fn operate(
    window: &Window, at: TargetBuffer, operands: Operands, perform: impl FnOnce(TargetBuffer) -> Result<()>,
) -> Result<()> {
    if is_on() && follows_buffers() {
        out_of_line(|| windows::operate(window, at, operands, perform))
    } else {
        perform(at)
    }
}

/// The request to give the program for the one-sided operation that it has just started.
#[inline(always)]
pub fn guard_operation(window: &Window, request: Request) -> Request {
    if is_on() && follows_buffers() { windows::guard(window, request) } else { request }
}

#[inline(always)]
pub fn synchronised(window: &Window, call: Synchronisation) -> Result<()> {
    if is_on() && follows_buffers() { windows::synchronised(window, call) } else { Ok(()) }
}

/// A window is given some of the program's memory.
///
/// # Safety
/// The program keeps the memory for as long as the window has it.
pub unsafe fn attached(window: &Window, base: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    let memory = unsafe { Buffer::of_bytes(base as *mut u8, bytes) };
    if_on(|| follows_buffers().then(|| windows::attached(window, &memory)));
}

pub fn detached(window: &Window, base: usize) {
    if_on(|| follows_buffers().then(|| windows::detached(window, base)));
}

/// MPI_Alloc_mem or MPI_Win_allocate has given a block.
pub fn allocated(base: usize, bytes: usize) {
    if_on(|| heap_blocks::allocated(base, bytes));
}

pub fn freeing(base: usize) {
    if_on(|| heap_blocks::freeing(base));
}

/// The program is given a handle that it should free.
#[inline(always)]
pub fn made(noun: &'static str, handle: Handle) {
    if is_on() && checks() {
        check::note_made(noun, handle);
    }
}

fn count_collective(comm: &Communicator, collective: &impl Described) {
    if profiles() {
        let bytes = collective.contribution(comm);
        state::count_bytes(bytes);
        profile::record_traffic(Some(comm), None, bytes);
    }
}

/// Holds a call that may block against those of the team's other ranks.
fn agree(team: &Team, object: &dyn Display, collective: &impl Described) -> Result<()> {
    if !checks() {
        return Ok(());
    }
    if !team.is_inter() {
        buffering::waited((Awaited::Collective { context: team.channel().id().0 }, Site::here()));
        windows::in_collective(team);
    }
    team.endpoint().block_on(collectives::agree(team, object, collective)?)
}

/// Before a collective call on a communicator, window or file that moves none of the program's data.
#[inline(always)]
pub fn in_order(team: &Team, object: &dyn Display) -> Result<()> {
    if is_on() { out_of_line(|| agree(team, object, &Barrier)) } else { Ok(()) }
}

/// Before a persistent collective is made.
pub fn prepare_collective(comm: &Communicator, collective: &impl Described) -> Result<()> {
    if_on(|| count_collective(comm, collective));
    if is_on() { agree(comm.team(), comm, collective) } else { Ok(()) }
}

/// Each time that it starts.
#[inline(always)]
pub fn restarting(team: &Team, collective: &impl Described) -> Tracked {
    if_on(|| {
        let mut tracked = Tracked::claiming(|| collective.uses(team));
        tracked.0.iter_mut().filter(|_| checks()).for_each(|duties| duties.operation = Operation::Collective);
        tracked
    })
}

/// Before a blocking collective.
#[inline(always)]
pub fn collective(comm: &Communicator, collective: &impl Described) -> Result<Tracked> {
    if !is_on() {
        return Ok(Tracked::default());
    }
    out_of_line(|| {
        let tracked = restarting(comm.team(), collective);
        prepare_collective(comm, collective).map(|()| tracked)
    })
}

/// Starts a nonblocking collective.
#[inline(always)]
pub fn start_collective(comm: &Communicator, collective: impl Collective + Described) -> Result<Request> {
    if_on(|| count_collective(comm, &collective));
    let tracked = restarting(comm.team(), &collective);
    let Some(claim) = tracked.0.as_ref().map(|duties| duties.claim.clone()) else {
        return Ok(match comm.team().run_if_alone(&collective) {
            Some(outcome) => Request::ended(outcome),
            None => Request::task(comm.team().start(collective)),
        });
    };
    let agreement = checks().then(|| collectives::agree(comm.team(), comm, &collective)).transpose()?;
    let round = comm.team().begin();
    // A write to the result can be told from the library's own only before and after the collective runs.
    claim.with(|claim| claim.seal(Purpose::Write));
    let task = comm.endpoint().spawn(async move {
        if let Some(agreement) = agreement {
            agreement.await?;
        }
        claim.with(|claim| claim.unseal(Purpose::Write));
        round.run(&collective).await?;
        claim.with(|claim| claim.seal(Purpose::Write));
        Ok(Status::EMPTY)
    });
    Ok(tracked.guard(comm.endpoint(), Request::task(task)))
}
