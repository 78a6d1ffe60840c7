//! The one body behind the calls that wait for, test or inspect requests.

use std::ops::Range;

use tercet::engine::{Origin, TrackedRequest};
use tercet::error::Class;
use tercet::group::Peer;
use tercet::p2p::{Outcome, Status};
use tercet::progress::Completion;
use tercet::request::{Request, State};

use super::{SENT, origin_of, raise_at, tracked};
use crate::p2p::report;
use crate::prelude::*;

/// Up to so many requests are looked at one by one.
const FEW: usize = 7;
/// Looking at more costs more than a turn of progress.
const MANY: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Wait,
    Test,
    /// Like a test that leaves the requests as they are.
    Inspect,
}

/// A stretch of requests that have nothing to report.
#[derive(Clone, Copy, PartialEq)]
struct Skipped {
    end: usize,
    has_pending: bool,
    has_inactive: bool,
}

pub struct Batch<'a> {
    call: &'a str,
    mpi: &'a Engine,
    manner: Manner,
    names: &'a mut [MPI_Request],
    /// Where the first request that failed came from.
    blamed: Option<Origin>,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn run(
        call: &str, manner: Manner, names: Result<&mut [MPI_Request]>, body: impl FnOnce(&mut Batch) -> Result<()>,
    ) -> c_int {
        let _call = tool::Call::enter(call);
        let mut batch = match engine().and_then(|mpi| Ok(Batch { call, mpi, manner, names: names?, blamed: None })) {
            Ok(batch) => batch,
            Err(error) => return raise(call, error),
        };
        let presence = batch.mpi.endpoint.presence();
        let outcome = body(&mut batch);
        // An error handler may finalize.
        drop(presence);
        outcome.map_or_else(
            |error| raise_at(call, batch.blamed.unwrap_or(origin_of(MPI_COMM_NULL)), error),
            |()| MPI_SUCCESS,
        )
    }

    #[inline(always)]
    pub fn of_one(
        call: &str, manner: Manner, request: Out<MPI_Request>, body: impl FnOnce(&mut Batch) -> Result<()>,
    ) -> c_int {
        Self::run(call, manner, request.slice_mut("request", 1), body)
    }

    #[inline(always)]
    pub fn of_array(
        call: &str, manner: Manner, count: c_int, array: Out<MPI_Request>, body: impl FnOnce(&mut Batch) -> Result<()>,
    ) -> c_int {
        Self::run(
            call,
            manner,
            count_of("count", count).and_then(|count| array.slice_mut("array_of_requests", count)),
            body,
        )
    }

    pub fn of_copies(
        call: &str, count: c_int, array: In<MPI_Request>, body: impl FnOnce(&mut Batch) -> Result<()>,
    ) -> c_int {
        match count_of("count", count).and_then(|count| array.slice("array_of_requests", count)) {
            Ok(names) => Self::run(call, Manner::Inspect, Ok(&mut names.to_vec()), body),
            Err(error) => raise(call, error),
        }
    }

    #[inline(always)]
    fn state(&self, index: usize) -> Result<State> {
        let name = self.names[index];
        match name.dynamic() {
            Some(SENT) => Some(State::Complete),
            Some(place) => self.mpi.objects.requests.with(place, |tracked| tracked.request.state()),
            None => name.is_null().then_some(State::Inactive),
        }
        .ok_or_else(move || name.invalid())
    }

    /// Ends a request that went well and has no callbacks, the usual case, with the least work.
    #[inline(always)]
    fn take_success(&mut self, index: usize, status: Out<MPI_Status>) -> bool {
        let Some(place) = self.names[index].dynamic().filter(|_| self.manner != Manner::Inspect) else { return false };
        let mut is_taken = place == SENT;
        if is_taken {
            status.set_status(&Status::EMPTY);
        }
        let is_spent = is_taken || {
            let discarded = self.mpi.objects.requests.discard_after(
                place,
                #[inline(always)]
                |tracked| {
                    is_taken =
                        tracked.request.take_success((!status.is_ignored()).then_some(|it| status.set_status(&it)));
                    (is_taken && !matches!(tracked.request, Request::Persistent(_))).then_some(())
                },
            );
            discarded.is_some()
        };
        if is_spent {
            self.names[index] = MPI_REQUEST_NULL;
        }
        is_taken
    }

    /// The same for the sends and receives from `first` on, as far as they have gone well. Returns how many those are.
    #[inline(never)]
    fn take_successes(&mut self, first: usize) -> usize {
        let names = &mut self.names[first..];
        let has_succeeded = |it: &TrackedRequest| matches!(&it.request, Request::Transfer(transfer) if transfer.completion().is_some_and(Completion::has_succeeded));
        let handles = names.iter().map(|name| Handle(name.to_int() as u32));
        let count = self.mpi.objects.requests.discard_while(
            handles,
            has_succeeded,
            #[inline(always)]
            |it| {
                if let Request::Transfer(transfer) = it.request {
                    transfer.discard();
                }
            },
        );
        names[..count].fill(MPI_REQUEST_NULL);
        count
    }

    /// Waits for a pending request without callbacks, and takes no lock meanwhile. False if it is another kind, or a
    /// process has failed.
    #[inline(always)]
    fn watch(&self, index: usize) -> bool {
        let (endpoint, ending) = (&self.mpi.endpoint, |tracked: &mut TrackedRequest| tracked.request.ending());
        let found = self.names[index].dynamic().and_then(|place| self.mpi.objects.requests.with(place, ending)?);
        let Some(transfer) = found else { return false };
        endpoint
            .wait_for(transfer.awaited(), || (transfer.is_complete() || endpoint.peers().has_failures()).then_some(()));
        !endpoint.peers().has_failures()
    }

    /// A test's usual answer, by the shortest way: its few requests are pending, and a turn of progress changes nothing.
    #[inline(always)]
    fn stays_pending(&self) -> bool {
        if self.manner == Manner::Wait || self.names.len() > FEW {
            return false;
        }
        let mut has_pending = false;
        for name in self.names.iter().filter(|name| !name.is_null()) {
            let is_pending = |tracked: &mut TrackedRequest| matches!(tracked.request.state(), State::Pending(_));
            has_pending = self.mpi.objects.requests.with(Handle(name.to_int() as u32), is_pending) == Some(true);
            if !has_pending {
                break;
            }
        }
        has_pending && self.mpi.endpoint.polls_in_vain()
    }

    /// For MPI_Wait, or with a `flag` for MPI_Test.
    #[inline(always)]
    pub fn one(&mut self, flag: Option<Out<c_int>>, status: Out<MPI_Status>) -> Result<()> {
        let out = flag.map_or(Ok(Out::NULL), |flag| flag.check("flag"))?;
        let waits = flag.is_none();
        let is_over = waits || !self.stays_pending();
        if self.names[0].is_null() {
            set_empty(status);
        } else if is_over {
            let has_succeeded = self.take_success(0, status) || waits && self.watch(0) && self.take_success(0, status);
            if !has_succeeded {
                return self.any(None, flag, status);
            }
        }
        out.set_if_wanted(is_over.into());
        Ok(())
    }

    /// Ends a request if it is done, and reports one that is interrupted; otherwise says what state it is in.
    #[inline(never)]
    fn settle(&mut self, index: usize) -> Result<std::result::Result<Outcome, State>> {
        let name = self.names[index];
        let stays = self.manner == Manner::Inspect;
        let found = match name.dynamic() {
            None if name.is_null() => return Ok(Err(State::Inactive)),
            Some(SENT) if !stays => {
                self.names[index] = MPI_REQUEST_NULL;
                return Ok(Ok(Status::EMPTY.into()));
            }
            Some(SENT) => return Ok(Ok(Status::EMPTY.into())),
            place => place.and_then(|place| {
                self.mpi.objects.requests.remove_unless(place, |tracked| {
                    let state = tracked.request.state();
                    (state != State::Complete || stays || tracked.request.is_persistent()).then_some(state)
                })
            }),
        };
        let tracked = match found.ok_or_else(move || name.invalid())? {
            Ok(removed) => {
                self.names[index] = MPI_REQUEST_NULL;
                removed
            }
            Err(State::Complete) => tracked(self.mpi, name)?,
            Err(state) => return Ok(self.interrupted(index..index + 1).map(|(_, error)| error.into()).ok_or(state)),
        };
        let outcome = if stays { tracked.request.outcome() } else { tracked.request.conclude() };
        if outcome.error.is_some() {
            self.blamed.get_or_insert(tracked.origin);
        }
        Ok(Ok(outcome))
    }

    /// A receive from any source that stays pending, but is not waited for since a process has failed.
    #[inline(always)]
    fn interrupted(&mut self, among: Range<usize>) -> Option<(usize, Error)> {
        if self.mpi.endpoint.peers().has_failures() { self.find_interrupted(among) } else { None }
    }

    #[cold]
    fn find_interrupted(&mut self, mut among: Range<usize>) -> Option<(usize, Error)> {
        among.find_map(|index| {
            let tracked = tracked(self.mpi, self.names[index]).ok()?;
            let error = tracked.request.interruption(&self.mpi.endpoint)?;
            self.blamed.get_or_insert(tracked.origin);
            Some((index, error))
        })
    }

    /// Waits for `ready`, or polls it once.
    #[inline(always)]
    fn attempt<T>(
        &mut self, awaited: Option<Peer>, mut ready: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (endpoint, waits) = (&self.mpi.endpoint, self.manner == Manner::Wait);
        let ready = || ready(self).transpose();
        if waits { Some(endpoint.wait_for(awaited, ready)) } else { endpoint.poll(ready) }.transpose()
    }

    #[inline(always)]
    fn skip_null(&self, mut index: usize) -> usize {
        // Whole chunks are compared in vector registers.
        let difference = |name: &MPI_Request| name.address() ^ MPI_REQUEST_NULL.address();
        let is_null = |chunk: &&[MPI_Request; 16]| chunk.iter().fold(0, |any, name| any | difference(name)) == 0;
        if self.names.get(index).is_some_and(|name| name.is_null()) {
            index += 16 * self.names[index..].as_chunks().0.iter().take_while(is_null).count();
            index += self.names[index..].iter().take_while(|name| name.is_null()).count();
        }
        index
    }

    /// Skips the unfinished sends and receives from `index` on, inactive requests and null handles.
    #[inline(always)]
    fn skip_pending(&self, mut index: usize) -> Skipped {
        let (mut requests, mut inactive) = (0, 0);
        loop {
            index = self.skip_null(index);
            let handles = self.names[index..].iter().map_while(|name| name.dynamic());
            let count = self.mpi.objects.requests.count_while(
                handles,
                #[inline(always)]
                |it| {
                    let is_transferring = it.request.is_transferring();
                    inactive += usize::from(is_transferring == Some(false));
                    is_transferring.is_some()
                },
            );
            match count {
                0 => return Skipped { end: index, has_pending: requests > inactive, has_inactive: inactive > 0 },
                more => (index, requests) = (index + more, requests + more),
            }
        }
    }

    /// The same from the `first` that is not null. An array that was idle is not looked at again until something has
    /// happened.
    #[inline(always)]
    fn skip_idle(&self, first: usize) -> Skipped {
        // A start is no event, so an inactive request may change unnoticed.
        let idle = Skipped { end: self.names.len(), has_pending: true, has_inactive: false };
        let mut found = idle;
        // SAFETY: a handle is an integer or an address.
        let handles = unsafe { std::slice::from_raw_parts(self.names.as_ptr().cast(), size_of_val(self.names)) };
        self.mpi.idle_requests.unless_known(&self.mpi.endpoint, handles, || {
            found = self.skip_pending(first);
            found == idle
        });
        found
    }

    /// The first request that is done or else interrupted, or `Some(None)` if none is active.
    #[inline(always)]
    fn first_complete(&mut self) -> Result<Option<Option<usize>>> {
        if self.stays_pending() {
            return Ok(None);
        }
        let mut awaited = None;
        if let [_] = self.names {
            match self.state(0)? {
                State::Pending(peer) => awaited = peer,
                state => return Ok(Some((state == State::Complete).then_some(0))),
            }
        }
        let first = self.skip_null(0);
        // Messages tend to come in the order of their receives.
        if self.manner == Manner::Wait && self.names.len() - first > MANY {
            if matches!(self.state(first)?, State::Pending(_)) {
                self.mpi.endpoint.progress();
            }
            if self.state(first)? == State::Complete {
                return Ok(Some(Some(first)));
            }
        }
        self.attempt(awaited, |batch| {
            let Skipped { end: mut index, has_pending: mut is_active, .. } = batch.skip_idle(first);
            while index < batch.names.len() {
                match batch.state(index)? {
                    State::Complete => return Ok(Some(Some(index))),
                    state => is_active |= state != State::Inactive,
                }
                let skipped = batch.skip_pending(index + 1);
                (index, is_active) = (skipped.end, is_active || skipped.has_pending);
            }
            Ok(if is_active { batch.interrupted(0..index).map(|(index, _)| Some(index)) } else { Some(None) })
        })
    }

    #[inline(never)]
    pub fn any(&mut self, index: Option<Out<c_int>>, flag: Option<Out<c_int>>, status: Out<MPI_Status>) -> Result<()> {
        let index = index.map_or(Ok(Out::NULL), |index| index.check("index"))?;
        let flag = flag.map_or(Ok(Out::NULL), |flag| flag.check("flag"))?;
        let found = self.first_complete()?;
        flag.set_if_wanted(found.is_some().into());
        index.set_if_wanted(found.flatten().map_or(MPI_UNDEFINED, |found| found as c_int));
        match found {
            None => {}
            Some(None) => set_empty(status),
            Some(Some(found)) if self.take_success(found, status) => {}
            Some(Some(found)) => match self.settle(found)? {
                Ok(outcome) => {
                    let is_pending = outcome.error.as_ref().is_some_and(|it| it.class() == Class::ProcFailedPending);
                    flag.set_if_wanted((!is_pending).into());
                    return report(outcome, status);
                }
                // Its message has begun to arrive since it was found interrupted.
                Err(State::Pending(_)) => {
                    return self.any(
                        Some(index).filter(|it| !it.is_null()),
                        Some(flag).filter(|it| !it.is_null()),
                        status,
                    );
                }
                Err(_) => set_empty(status),
            },
        }
        Ok(())
    }

    #[inline(never)]
    fn wait_for(&mut self, index: usize, awaited: Option<Peer>) -> Option<(usize, Error)> {
        if self.watch(index) {
            return None;
        }
        self.mpi.endpoint.wait_for(awaited, || match self.state(index) {
            Ok(State::Pending(_)) => self.interrupted(index..self.names.len()).map(Some),
            _ => Some(None),
        })
    }

    /// Ends a call on all requests early: reports those from `first` on as they are now.
    #[cold]
    fn report_interruption(
        &mut self, mut report: Report, first: usize, (culprit, error): (usize, Error),
    ) -> Result<()> {
        for index in first..self.names.len() {
            match if index == culprit { Ok(error.clone().into()) } else { self.settle(index)? } {
                Ok(outcome) => report.add(index, outcome),
                Err(State::Inactive) => report.add_empty(),
                Err(_) => report.add(index, error!(Pending, "request {culprit} is interrupted: {error}").into()),
            }
        }
        report.finish()
    }

    pub fn all(&mut self, flag: Option<Out<c_int>>, statuses: Out<MPI_Status>) -> Result<()> {
        if let Some(flag) = flag {
            let (flag, mut next) = (flag.check("flag")?, 0);
            let all_done = self.attempt(None, |batch| {
                while next < batch.names.len() && !matches!(batch.state(next)?, State::Pending(_)) {
                    next += 1;
                }
                Ok(if next == batch.names.len() {
                    Some(None)
                } else {
                    batch.interrupted(next..batch.names.len()).map(Some)
                })
            })?;
            flag.set_flag("flag", matches!(all_done, Some(None)))?;
            match all_done {
                None => return Ok(()),
                Some(Some(found)) => return self.report_interruption(Report::new(self.call, statuses), 0, found),
                Some(None) => {}
            }
        }
        statuses.note_length("array_of_statuses", self.names.len());
        let (mut report, mut index) = (Report::new(self.call, statuses), 0);
        while index < self.names.len() {
            let is_sent = self.names[index].dynamic() == Some(SENT);
            if report.first_failure.is_none() && self.take_success(index, statuses.status_at(index)) {
                report.count_success();
                if statuses.is_ignored() && !is_sent && self.names.len() - index > FEW {
                    let taken = self.take_successes(index + 1);
                    (index, report.written) = (index + taken, report.written + taken);
                }
            } else if let State::Pending(awaited) = self.state(index)? {
                match self.wait_for(index, awaited) {
                    Some(found) => return self.report_interruption(report, index, found),
                    None => continue,
                }
            } else {
                match self.settle(index)? {
                    Ok(outcome) => report.add(index, outcome),
                    Err(_) => report.add_empty(),
                }
            }
            index += 1;
        }
        report.finish()
    }

    pub fn some(&mut self, count: Out<c_int>, indices: Out<c_int>, statuses: Out<MPI_Status>) -> Result<()> {
        let (count, indices) = (count.check("outcount")?, indices.slice_mut("array_of_indices", self.names.len())?);
        let first = match self.first_complete()? {
            None => return count.set("outcount", 0),
            Some(None) => return count.set("outcount", MPI_UNDEFINED),
            Some(Some(first)) => first,
        };
        // Without this turn, a request that is always ready at once could starve the others.
        self.mpi.endpoint.progress();
        let mut report = Report::new(self.call, statuses);
        let mut index = first;
        while index < self.names.len() {
            let written = report.written;
            if report.first_failure.is_none() && self.take_success(index, statuses.status_at(written)) {
                report.count_success();
            } else if let Ok(outcome) = self.settle(index)? {
                report.add(index, outcome);
            }
            if report.written > written {
                indices[written] = index as c_int;
            }
            index = if self.mpi.endpoint.peers().has_failures() { index + 1 } else { self.skip_pending(index + 1).end };
        }
        count.set_number("outcount", report.written)?;
        report.finish()
    }
}

fn set_empty(status: Out<MPI_Status>) {
    status.set_status(&Status::EMPTY);
    status.set_error(MPI_SUCCESS);
}

/// Fills an array of statuses, whose error fields the standard has written only if some request failed.
struct Report<'a> {
    call: &'a str,
    statuses: Out<MPI_Status>,
    written: usize,
    first_failure: Option<Error>,
}

impl<'a> Report<'a> {
    fn new(call: &'a str, statuses: Out<MPI_Status>) -> Self {
        Self { call, statuses, written: 0, first_failure: None }
    }

    #[inline(always)]
    fn add(&mut self, index: usize, outcome: Outcome) {
        self.statuses.status_at(self.written).set_status(&outcome.status);
        if outcome.error.is_some() || self.first_failure.is_some() {
            self.add_code(index, outcome.error);
            self.written += 1;
        } else {
            self.count_success();
        }
    }

    /// Both families write the field in any case, and programs built for them read it.
    #[inline(always)]
    fn count_success(&mut self) {
        if ABI != Abi::Standard {
            self.statuses.status_at(self.written).set_error(MPI_SUCCESS);
        }
        self.written += 1;
    }

    #[cold]
    fn add_code(&mut self, index: usize, error: Option<Error>) {
        self.statuses
            .status_at(self.written)
            .set_error(error.as_ref().map_or(MPI_SUCCESS, |error| error_code(self.call, error)));
        if let (Some(error), None) = (error, &self.first_failure) {
            (0..self.written).for_each(|earlier| self.statuses.status_at(earlier).set_error(MPI_SUCCESS));
            self.first_failure = Some(error!(InStatus, "request {index} failed: {error}"));
        }
    }

    fn add_empty(&mut self) {
        set_empty(self.statuses.status_at(self.written));
        self.written += 1;
    }

    fn finish(self) -> Result<()> {
        self.first_failure.map_or(Ok(()), Err)
    }
}
