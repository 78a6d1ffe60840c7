use std::future::poll_fn;
use std::hash::Hash;
use std::task::Poll;

use crossbeam_utils::atomic::AtomicCell;
use once_cell::race::OnceBox;

use super::agreement;
use super::algorithms::{Flat, run_alone};
use super::lengths::control_context;
use super::modules::{Handled, InShm, Modules, ReleaseGather, Shm, Ticket, ucc};
use super::prelude::*;
use super::schedule::{Failure, LOCAL_STEP, Traits};
use super::select;
use crate::config;
use crate::p2p::{ContextId, Endpoint, Status, Task};
use crate::progress::{Sequence, until};
use crate::sync::{Counter, Lock, Shared};

/// Internal tags below this one are free for other modules.
const AGREEMENT_TAG: i32 = 1 << 16;
/// Unit tests come round all the time.
const TAGS_PER_ORDER: u64 = if cfg!(test) { 12 } else { 1 << 27 };

/// One rank's arguments to a collective operation, which can be run any number of times.
///
/// An `async fn` is compiled anew in each crate that awaits it. These plain functions make that happen once, here,
/// rather than in every ABI's library.
pub trait Collective: InShm + Send + 'static {
    /// On the stack.
    fn run_now(&self, team: &Team) -> Result<()>;

    fn run_boxed<'a>(&'a self, team: &'a Team, tag: i32, ticket: Option<Ticket<'a>>) -> Steps<'a>;

    /// Whether the progress thread may run it. Neither a user's operation nor UCC expects a second thread.
    fn overlaps(&self) -> bool;
}

macro_rules! compile {
    ($($collective:ident)*) => {$(
        impl Collective for $collective {
            #[inline(never)]
            fn run_now(&self, team: &Team) -> Result<()> {
                team.run_blocking(self)
            }

            #[inline(never)]
            fn run_boxed<'a>(&'a self, team: &'a Team, tag: i32, ticket: Option<Ticket<'a>>) -> Steps<'a> {
                Box::pin(team.perform(self, tag, Waiting::Suspends, ticket))
            }

            fn overlaps(&self) -> bool {
                !self.call().has_user_op() && !config::UCC.is_on()
            }
        }
    )*};
}
with_collectives!(compile);

/// Each has a count and tags of its own, as in other MPIs: some programs call a blocking collective before a
/// nonblocking one on one rank and after it on another.
#[derive(Clone, Copy, Hash)]
enum Order {
    Blocking,
    Internal,
    Nonblocking,
    Persistent,
}

impl Order {
    #[inline]
    fn tag(self, number: u64) -> i32 {
        const { assert!(AGREEMENT_TAG as u64 + 4 * TAGS_PER_ORDER < LOCAL_STEP as u64) };
        AGREEMENT_TAG + 1 + (self as u64 * TAGS_PER_ORDER + number % TAGS_PER_ORDER) as i32
    }
}

/// The ranks that take part in collectives together, and the order of those collectives.
#[derive(Clone)]
pub struct Team(Shared<Members>);

struct Members {
    channel: Channel,
    local: Option<Team>,
    is_alone: bool,
    /// This rank's own view, until a collective takes it to the others.
    proposal: Lock<Option<Traits>>,
    traits: AtomicCell<Option<Traits>>,
    modules: Modules,
    blocking: Shm,
    /// Of the first team with these ranks that this one descends from, which may be this one.
    borrowed: Lock<Option<Shared<Shm>>>,
    nonblocking: OnceBox<[Shared<Shm>; NONBLOCKING_LANES]>,
    rounds: [Counter; 4],
    /// For each order that has used up its tags, how often it has, and the copy of this team where it goes on.
    successors: Lock<Option<Box<Successors>>>,
}

type Successors = [Option<(u64, Team)>; 4];

const _: () = assert!(AtomicCell::<Option<Traits>>::is_lock_free());

/// One collective's place in its team's order.
#[derive(Clone)]
pub struct Round {
    team: Team,
    /// None if each of its collectives is the team's next blocking one.
    tag: Option<i32>,
    /// None for the engine's own rounds, which keep to no order.
    shm: Option<Shared<Shm>>,
}

impl Team {
    pub fn new(channel: Channel) -> Self {
        Self::of(channel, None)
    }

    /// Two groups; `channel` addresses the remote one.
    pub fn between(channel: Channel, local: Team) -> Self {
        Self::of(channel, Some(local))
    }

    #[inline]
    fn of(channel: Channel, local: Option<Team>) -> Self {
        let endpoint = channel.endpoint();
        let proposal = Traits {
            forced: 0,
            oversubscribed: endpoint.oversubscribed(),
            ucc: ucc::is_wanted(endpoint),
            is_serial: false,
            spans_nodes: !endpoint.peers().holds(local.as_ref().map_or(&channel, Team::channel).addressed()),
        };
        Self(Shared::new_with(|| Members {
            is_alone: local.is_none() && channel.addressed().size() == 1,
            channel,
            local,
            proposal: Lock::new(Some(proposal)),
            traits: AtomicCell::new(None),
            modules: Modules::default(),
            blocking: Shm::default(),
            borrowed: Lock::default(),
            nonblocking: OnceBox::new(),
            rounds: Default::default(),
            successors: Lock::default(),
        }))
    }

    #[cfg(test)]
    pub(super) fn propose(&self, change: impl FnOnce(&mut Traits)) {
        change(self.0.proposal.lock().as_mut().unwrap());
    }

    /// The same members on a context of their own, which all of them derive from the same `origin`. Sends nothing.
    pub fn copy(&self, origin: impl Hash + Copy) -> Self {
        self.copy_on(self.channel().duplicate(self.channel().id().child(origin)), origin)
    }

    /// The same, but it is revoked and interrupted together with `sibling`.
    fn copy_beside(&self, sibling: &Channel, origin: impl Hash + Copy) -> Self {
        let own = self.channel();
        self.copy_on(sibling.part(own.id().child(origin), own.rank(), own.addressed().clone()), origin)
    }

    fn copy_on(&self, channel: Channel, origin: impl Hash + Copy) -> Self {
        let local = self.0.local.as_ref().map(|local| local.copy_beside(&channel, origin));
        Self::of(channel, local)
    }

    #[inline(always)]
    pub fn channel(&self) -> &Channel {
        &self.0.channel
    }

    #[inline(always)]
    pub fn endpoint(&self) -> &Shared<Endpoint> {
        self.channel().endpoint()
    }

    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.channel().rank()
    }

    /// Of the local group.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.local().addressed_size()
    }

    /// Of the remote group if there is one, and else of the local group.
    #[inline(always)]
    pub fn addressed_size(&self) -> u32 {
        self.channel().addressed().size()
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.0.local.is_some()
    }

    /// The local group's own team.
    #[inline(always)]
    pub fn local(&self) -> &Team {
        self.0.local.as_ref().unwrap_or(self)
    }

    /// All on which its collectives may wait.
    pub fn contexts(&self) -> Vec<ContextId> {
        let successors = self.0.successors.lock().as_deref().cloned().unwrap_or_default();
        let successors = successors.into_iter().flatten().flat_map(|(_, team)| team.contexts());
        let own = self.channel().id();
        self.0.modules.parts().map(Channel::id).chain([own, control_context(own)]).chain(successors).collect()
    }

    /// Runs the next blocking collective to its end.
    #[inline(always)]
    pub fn run(&self, collective: &impl Collective) -> Result<()> {
        self.run_if_alone(collective).unwrap_or_else(|| collective.run_now(self))
    }

    /// Ends a collective of any form at once if this rank has no other to keep an order with.
    #[inline(always)]
    pub fn run_if_alone(&self, collective: &impl Collective) -> Option<Result<()>> {
        (self.0.is_alone && self.channel().check_collective(None).is_ok()).then(|| run_alone(collective.call()))?
    }

    /// The barrier before memory that other members reach into is freed. In a fault-tolerant job it waits for all that
    /// live, where a failed barrier would wait for nobody.
    pub fn take_leave(&self) -> Result<()> {
        match self.endpoint().peers().is_fault_tolerant {
            true => self.endpoint().block_on(self.channel().agree(0)).map(drop),
            false => self.run(&Barrier),
        }
    }

    /// A short call in shared memory needs no future.
    #[inline(always)]
    fn run_blocking(&self, collective: &(impl Flat + InShm)) -> Result<()> {
        // Each ends before the next begins, so their tags may come round. Counting down does so at once.
        let tag = Order::Blocking.tag(self.0.rounds[Order::Blocking as usize].subtract(1));
        let (own, mut borrowed, failure) = (&self.0.blocking, None, Failure::default());
        if own.mapped().is_none() && own.suits(collective.call()) {
            borrowed = self.0.borrowed.lock().clone();
        }
        let (memory, mut handled) = (borrowed.as_deref().unwrap_or(own), None);
        if let Some((shm, sched)) = self.within(memory.mapped(), tag, Waiting::Blocks, &failure)
            && let Poll::Ready(outcome) = collective.poll_in(shm, &sched)
        {
            if outcome == Handled::Done {
                return failure.into_result();
            }
            handled = Some(outcome);
        }
        self.block_on(collective, memory, tag, handled).and(failure.into_result())
    }

    #[inline(never)]
    fn block_on(&self, collective: &(impl Flat + InShm), shm: &Shm, tag: i32, handled: Option<Handled>) -> Result<()> {
        let mut ticket = shm.ticket(collective.call(), Waiting::Blocks, self.endpoint());
        ticket.iter_mut().for_each(|ticket| ticket.handled = handled);
        self.endpoint().block_on(self.perform(collective, tag, Waiting::Blocks, ticket))
    }

    /// A schedule for `shm`, if all ranks share that, and not only those of this node.
    #[inline(always)]
    fn within<'a>(
        &'a self, shm: Option<&'a ReleaseGather>, tag: i32, waiting: Waiting, failure: &'a Failure,
    ) -> Option<(&'a ReleaseGather, Schedule<'a>)> {
        let (shm, traits) = (shm?, self.0.traits.load().filter(|traits| !traits.spans_nodes)?);
        Some((shm, Schedule::new(self.channel(), None, tag, traits, waiting, failure)))
    }

    /// Starts the next nonblocking collective.
    pub fn start(&self, collective: impl Collective) -> Task {
        self.round(Order::Nonblocking).start(self.sequence(), collective)
    }

    /// For tasks that all members spawn in one order. UCC takes its calls in an order of its own.
    pub fn sequence(&self) -> Option<Sequence> {
        (!config::UCC.is_on()).then(|| Sequence(self.channel().id().0, u64::MAX))
    }

    /// A place for a persistent collective. Ranks may start these in any order, and for as long as they like.
    pub fn reserve(&self) -> Round {
        self.round(Order::Persistent)
    }

    /// The next place for a collective of the engine's own.
    pub fn begin(&self) -> Round {
        self.round(Order::Internal)
    }

    /// The same within a blocking call. Its future is ready at the first poll, and has the team's shared memory.
    #[inline]
    pub fn now(&self) -> Round {
        Round { team: self.clone(), tag: None, shm: None }
    }

    /// A round may last any time, so no tag is given out twice on one context.
    fn round(&self, order: Order) -> Round {
        let number = self.0.rounds[order as usize].add(1);
        let (lap, tag) = (number / TAGS_PER_ORDER, Some(order.tag(number)));
        let shm = match order {
            Order::Nonblocking => {
                Some(self.0.nonblocking.get_or_init(Default::default)[number as usize % NONBLOCKING_LANES].clone())
            }
            Order::Persistent => Some(Shared::default()),
            Order::Blocking | Order::Internal => None,
        };
        if lap == 0 {
            return Round { team: self.clone(), tag, shm };
        }
        let known =
            self.0.successors.lock().get_or_insert_default()[order as usize].take().filter(|known| known.0 == lap);
        let team = known.map_or_else(|| self.copy_beside(self.channel(), ("lap", order, lap)), |known| known.1);
        self.0.successors.lock().get_or_insert_default()[order as usize] = Some((lap, team.clone()));
        Round { team, tag, shm }
    }

    /// Spares a new team its agreement where that of `parent`, which has all its members, holds for it too. With the
    /// same ranks it also borrows shared memory. Each member calls this after a blocking collective on `parent`.
    /// Sends nothing.
    pub fn inherit(&self, parent: &Team) {
        // UCC is joined in the agreement, and a part may lie on nodes that are not oversubscribed.
        let holds = |all: &Traits| !(all.ucc || all.oversubscribed && all.spans_nodes && self.size() < parent.size());
        let Some(all) = parent.0.traits.load().filter(holds) else { return };
        let Some(own) = self.0.proposal.lock().take() else { return };
        self.0.traits.store(Some(Traits { spans_nodes: own.spans_nodes, ..all }));
        if all.is_serial && !self.is_inter() && self.channel().addressed() == parent.channel().addressed() {
            let mut lent = parent.0.borrowed.lock();
            if lent.is_none() {
                *lent = parent.0.blocking.lend().map(Shared::new);
            }
            *self.0.borrowed.lock() = lent.clone();
        }
    }

    /// Has the members agree on the team's traits, as its first collective otherwise would. If that has not happened
    /// yet, no member returns before all have come.
    #[cold]
    pub fn agree(&self) -> Steps<'_> {
        Box::pin(self.agreement())
    }

    /// The same within a blocking call.
    #[inline]
    pub fn agree_now(&self) -> Result<()> {
        if self.0.traits.load().is_some() { Ok(()) } else { self.endpoint().block_on(self.agree()) }
    }

    async fn agreement(&self) -> Result<()> {
        let proposal = self.0.proposal.lock().take();
        let Some(mut own) = proposal else { return until(|| self.0.traits.load().map(|_| Ok(()))).await };
        own.is_serial |= crate::sync::is_serial();
        own.forced |= select::forced().unwrap_or_default();
        let (failure, neutral) = (Failure::default(), Traits { spans_nodes: own.spans_nodes, ..Traits::default() });
        let agreed = agreement::agree(self.schedule(AGREEMENT_TAG, neutral, Waiting::Suspends, &failure), own).await;
        let traits = agreed.and_then(|traits| failure.into_result().map(|()| traits));
        let traits = traits.and_then(|traits| ucc::connect(self.channel(), traits).map(|()| traits));
        self.0.traits.store(Some(traits.clone().unwrap_or(neutral)));
        self.endpoint().transports().wake_threads();
        traits.map(drop)
    }

    #[inline(always)]
    fn schedule<'a>(&'a self, tag: i32, traits: Traits, waiting: Waiting, failure: &'a Failure) -> Schedule<'a> {
        Schedule::new(self.channel(), self.0.local.as_ref().map(Team::channel), tag, traits, waiting, failure)
    }

    #[inline(always)]
    async fn perform(
        &self, collective: &(impl Flat + InShm), tag: i32, waiting: Waiting, ticket: Option<Ticket<'_>>,
    ) -> Result<()> {
        self.channel().check_collective(None)?;
        let traits = loop {
            match self.0.traits.load() {
                Some(traits) => break traits,
                None => self.agree().await?,
            }
        };
        let failure = Failure::default();
        self.0.modules.run(&mut self.schedule(tag, traits, waiting, &failure), collective, ticket).await?;
        failure.into_result()
    }
}

impl Round {
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Has it run in the shared memory of `other`, however few calls that has seen.
    #[cfg(test)]
    pub(super) fn in_shm_of(self, other: &Self) -> Self {
        Self { shm: other.shm.clone().inspect(|shm| shm.skip_to_mapping()), ..self }
    }

    /// Runs `collective` as a task.
    pub fn start(self, sequence: Option<Sequence>, collective: impl Collective) -> Task {
        let team = self.team.clone();
        team.endpoint().spawn_in(sequence, collective.overlaps(), async move {
            self.run(&collective).await.map(|()| Status::EMPTY)
        })
    }

    /// Runs `collective` to its end, and returns the first error on the way.
    pub async fn run(&self, collective: &impl Collective) -> Result<()> {
        let Some(tag) = self.tag else { return self.team.run(collective) };
        // Before anything waits, while the calls are still in their order.
        let ticket_of = |shm| Shm::ticket(shm, collective.call(), Waiting::Suspends, self.team.endpoint());
        let (mut ticket, failure) = (self.shm.as_deref().and_then(ticket_of), Failure::default());
        if let Some(ticket) = &mut ticket
            && let Some((shm, sched)) = self.team.within(ticket.ready(), tag, Waiting::Suspends, &failure)
        {
            ticket.handled = Some(poll_fn(|_| collective.poll_in(shm, &sched)).await);
        }
        match ticket.as_ref().and_then(|ticket| ticket.handled) {
            Some(Handled::Done) => failure.into_result(),
            _ => collective.run_boxed(&self.team, tag, ticket).await.and(failure.into_result()),
        }
    }
}
