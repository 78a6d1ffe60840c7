//! What the C interface tells the checker and the profiler.

use super::check::{self, Described};
use super::profile;
use super::state::{self, checks, is_on, profiles};
use crate::coll::Collective;
use crate::comm::Communicator;
use crate::error::Result;
use crate::group::Peer;
use crate::object::Handle;
use crate::p2p::{Incoming, Outcome, Outgoing, Pattern, Status, Task, Transfer};
use crate::request::Request;

#[inline(always)]
fn if_on(hook: impl FnOnce()) {
    if is_on() {
        out_of_line(hook);
    }
}

#[cold]
#[inline(never)]
fn out_of_line<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Just before a send starts.
#[inline(always)]
pub fn sending(comm: &Communicator, outgoing: &Outgoing) {
    if_on(|| {
        let Some(to) = outgoing.to else { return };
        state::count_bytes(outgoing.data.bytes());
        if profiles() {
            profile::record_traffic(Some(comm), Some(comm.channel().addressed().peer(to)), outgoing.data.bytes());
        }
        if checks() {
            check::announce_send(comm, outgoing, to);
        }
    });
}

/// The request to give the program for a send that has just started.
#[inline(always)]
pub fn guard_send(comm: &Communicator, outgoing: &Outgoing, request: Request) -> Request {
    if is_on() && checks() { check::guard_send(comm, outgoing, request) } else { request }
}

/// Just after a receive has been posted.
#[inline(always)]
pub fn receiving(comm: &Communicator, incoming: &Incoming, request: &Request) {
    if is_on() && checks() {
        check::expect(comm, incoming.from, Some(incoming.buffer.datatype()), request.clone());
    }
}

/// Just after a blocking receive.
#[inline(always)]
pub fn received(comm: &Communicator, incoming: &Incoming, outcome: &Outcome) {
    if_on(|| {
        state::count_bytes(outcome.status.bytes);
        receiving(comm, incoming, &Request::Transfer(Transfer::done(outcome.clone())));
    });
}

/// A matched probe has taken a message.
pub fn claimed(comm: &Communicator, status: Status) {
    if is_on() && checks() {
        check::expect(comm, Some(Pattern::new(None, None)), None, Request::done(status));
    }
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

/// A read or write of a file.
#[inline(always)]
pub fn accessing(bytes: usize) {
    if_on(|| state::count_bytes(bytes));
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

/// Before a collective that may block.
#[inline(always)]
pub fn agree(comm: &Communicator, collective: &impl Described) -> Result<()> {
    if !is_on() {
        return Ok(());
    }
    out_of_line(|| {
        count_collective(comm, collective);
        if checks() { comm.endpoint().block_on(check::agree(comm, collective)?) } else { Ok(()) }
    })
}

/// Starts a nonblocking collective.
#[inline(always)]
pub fn start_collective(comm: &Communicator, collective: impl Collective + Described) -> Result<Task> {
    if_on(|| count_collective(comm, &collective));
    if !(is_on() && checks()) {
        return Ok(comm.team().start(collective));
    }
    let (agreement, round) = (check::agree(comm, &collective)?, comm.team().begin());
    Ok(comm.endpoint().spawn(async move {
        agreement.await?;
        round.run(&collective).await.map(|()| Status::EMPTY)
    }))
}
