//! Collectives directly in memory that a team shares. A step is then one cache line and no matching, and data is written
//! once for many readers. Oversubscribed ranks each need one turn on a core where messages need two.

mod loan;
mod mapping;
mod movement;
mod plan;
mod reductions;
mod release_gather;
mod segment;

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::Poll;

use reductions::Reducer;
use release_gather::{Epoch, Rule};
pub use release_gather::{Handled, ReleaseGather};
#[cfg(test)]
pub use {mapping::LOCALITY, release_gather::TALLY};

use crate::coll::prelude::*;
use crate::p2p::Endpoint;
use crate::progress::until;
use crate::sync::{Counter, Shared};

/// Serves calls that all ranks begin in one order, one at a time. Its memory is mapped once they have been enough to
/// repay it.
#[derive(Default)]
pub struct Shm {
    mapped: OnceLock<Option<Shared<ReleaseGather>>>,
    issued: Counter,
    served: Counter,
}

/// A call's place in that order. The next call's turn comes when it is dropped.
pub struct Ticket<'a> {
    shm: &'a Shm,
    number: u64,
    /// Unless the call blocks, and so has none behind it.
    queued_at: Option<&'a Endpoint>,
    /// What came of its first epoch, if that is over.
    pub handled: Option<Handled>,
}

impl Shm {
    pub const ABOUT: (&str, &str) = (
        "shm",
        "frequent calls on one node, and their steps within each node of several: all but those on neighbours, reduce \
         and scan with a user's operation, and scan on many ranks",
    );

    #[inline(always)]
    pub fn ticket<'a>(&'a self, call: Call, waiting: Waiting, endpoint: &'a Endpoint) -> Option<Ticket<'a>> {
        let queued_at = (waiting == Waiting::Suspends).then_some(endpoint);
        let number = || if queued_at.is_none() && self.mapped.get().is_some() { 0 } else { self.issued.add(1) };
        (!matches!(call, Call::NeighbourExchange(_))).then(|| Ticket {
            shm: self,
            number: number(),
            queued_at,
            handled: None,
        })
    }

    #[inline(always)]
    pub fn mapped(&self) -> Option<&ReleaseGather> {
        self.mapped.get()?.as_deref()
    }

    /// The same memory, if it is mapped, for the blocking calls of teams with the same ranks that it [`Shm::suits`].
    pub fn lend(&self) -> Option<Self> {
        let mapped = self.mapped.get()?.clone().inspect(|memory| memory.loan.lend())?;
        Some(Self { mapped: Some(mapped).into(), ..Self::default() })
    }

    /// Whether a call goes to borrowed memory rather than here. It must be one that waits for all ranks in any case.
    /// Only the other calls earn the team memory of its own.
    #[inline(always)]
    pub fn suits(&self, call: Call) -> bool {
        let waits_for_all = match call {
            Call::Allgather(call) => call.receive.are_even(),
            _ => matches!(call, Call::Barrier(_) | Call::Allreduce(_)),
        };
        waits_for_all && self.issued.get() < CALLS_BEFORE_SHM
    }

    #[cfg(test)]
    pub fn skip_to_mapping(&self) {
        [&self.issued, &self.served].iter().for_each(|calls| _ = calls.add(CALLS_BEFORE_SHM));
    }
}

impl<'a> Ticket<'a> {
    /// The memory, if it is mapped and this call has its turn already.
    #[inline(always)]
    pub fn ready(&self) -> Option<&'a ReleaseGather> {
        self.shm.mapped().filter(|_| self.queued_at.is_none() || self.shm.served.get() == self.number)
    }

    /// Whether [`Ticket::redeem`] could give anything. `sched` is of the ranks that would share the memory.
    #[inline(always)]
    pub fn is_due(&self, sched: &Schedule, call: Call) -> bool {
        let due = if sched.oversubscribed() { OVERSUBSCRIBED_CALLS_BEFORE_SHM } else { CALLS_BEFORE_SHM };
        // Mapping waits for all ranks, which some programs count on a short rooted call not to do.
        let may_wait = self.queued_at.is_some() || call.root().is_none() && !matches!(call, Call::Scan(_));
        self.shm.mapped.get().map_or(self.number >= due && may_wait, Option::is_some)
    }

    /// Waits for this call's turn, and maps the memory if it is the first.
    pub async fn redeem(&self, sched: &Schedule<'_>) -> Result<Option<&'a ReleaseGather>> {
        let Shm { mapped, served, .. } = self.shm;
        let has_turn = || self.queued_at.is_none() || served.get() >= self.number;
        until(|| (has_turn() || mapped.get().is_some_and(Option::is_none)).then_some(())).await;
        if mapped.get().is_none() {
            let outcome = mapping::map(sched).await;
            let (memory, outcome) = outcome.map_or_else(|error| (None, Err(error)), |memory| (memory, Ok(())));
            _ = mapped.set(memory);
            outcome?;
        }
        Ok(mapped.get().and_then(Option::as_deref))
    }
}

impl Drop for Ticket<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(endpoint) = self.queued_at
            && self.shm.served.add(1) + 1 != self.shm.issued.get()
        {
            endpoint.transports().control().wake();
        }
    }
}

/// A collective's way through shared memory.
pub trait InShm: AsCall {
    /// Its first epoch, which is all of a short call.
    fn poll_in(&self, shm: &ReleaseGather, sched: &Schedule) -> Poll<Handled>;
}

macro_rules! compile {
    ($($collective:ident)*) => {$(
        impl InShm for $collective {
            #[inline(never)]
            fn poll_in(&self, shm: &ReleaseGather, sched: &Schedule) -> Poll<Handled> {
                match (sched.size, sched.waiting == Waiting::Blocks) {
                    (2, true) => shm.epoch(sched, 2, true).poll(self.call()),
                    (2, false) => shm.epoch(sched, 2, false).poll(self.call()),
                    (size, blocks) => shm.epoch(sched, size, blocks).poll(self.call()),
                }
            }
        }
    )*};
}
with_collectives!(compile);

impl Epoch<'_> {
    #[inline(always)]
    fn poll(self, call: Call) -> Poll<Handled> {
        // After an epoch that a failure has cut short, no slot is known to be free.
        if let Err(error) = self.sched.channel.check_collective(None) {
            self.sched.note(error);
            return self.end(Poll::Ready(Handled::Done));
        }
        if self.shm.loan.is_retired() && call.root().is_none() && !matches!(call, Call::Scan(_)) {
            return Poll::Ready(Handled::Declined);
        }
        self.end(match call {
            Call::Barrier(_) => match self.exchange().meet(0, Rule::Unequal, || ()) {
                Poll::Ready(false) if self.shm.loan.is_retired() => Poll::Ready(Handled::Declined),
                met => met.map(|_| Handled::Done),
            },
            Call::Broadcast(call) => self.broadcast(call),
            Call::Gather(call) => self.gather(call),
            Call::Scatter(call) => self.scatter(call),
            Call::Allgather(call) => self.allgather(call),
            Call::Alltoall(call) => self.alltoall(call),
            Call::Allreduce(Allreduce { op, operands }) => self.reduce_to_all(&Reducer::new(op, operands, None)),
            Call::ReduceScatter(call) => self.reduce_scatter(call),
            Call::Reduce(Reduce { op, operands, root }) => {
                self.reduce(&Reducer::new(op, operands, None), root.rank(self.rank))
            }
            Call::Scan(Scan { op, operands, exclusive }) => self.scan(&Reducer::new(op, operands, None), *exclusive),
            Call::NeighbourExchange(_) => Poll::Ready(Handled::Declined),
        })
    }
}

impl ReleaseGather {
    /// Takes `collective` as far as it goes here, from after its first epoch if that has been `handled`.
    pub async fn run(&self, sched: &Schedule<'_>, collective: &dyn InShm, handled: Option<Handled>) -> Handled {
        let handled = poll_fn(|_| handled.map_or_else(|| collective.poll_in(self, sched), Poll::Ready)).await;
        if handled == Handled::Continues { self.go_on(sched, collective.call()).await } else { handled }
    }

    /// Whether a call that was declined should come back to [`Self::go_on`] if it is long, and its lengths agree.
    #[inline(always)]
    pub fn takes_once_verified(&self, sched: &Schedule, call: Call) -> bool {
        matches!(call, Call::Reduce(_)) && sched.oversubscribed() && self.epoch(sched, sched.size, true).can_slice()
    }

    /// The further steps of a long call.
    pub async fn go_on(&self, sched: &Schedule<'_>, call: Call<'_>) -> Handled {
        let epoch = self.epoch(sched, sched.size, sched.waiting == Waiting::Blocks);
        let slices = |op, operands, wants| Box::pin(epoch.reduce_in_slices(Reducer::new(op, operands, None), wants));
        match call {
            Call::Gather(call) => Box::pin(epoch.gather_long_blocks(call)).await,
            _ if self.loan.is_retired() => Handled::Declined,
            Call::Broadcast(call) => Box::pin(epoch.broadcast_in_segments(call)).await,
            Call::Reduce(Reduce { op, operands, root }) => slices(op, operands, *root == Root::Here).await,
            Call::Allreduce(Allreduce { op, operands }) => slices(op, operands, true).await,
            _ => unreachable!("no other collective continues"),
        }
    }
}
