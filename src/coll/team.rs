use super::board::Easel;
use super::compiled::Compiled;
use super::modules::Modules;
use super::wire::{Failure, Waiting, Wire};
use crate::error::Result;
use crate::group::Rank;
use crate::p2p::{Channel, ContextId, Endpoint, Status, Task};
use crate::sync::{Counter, Shared};

/// Internal tags below these are free for other modules.
const FIRST_STANDING_TAG: u64 = 1 << 16;
const FIRST_PASSING_TAG: u64 = 1 << 30;
const FIRST_STARTED_TAG: u64 = FIRST_PASSING_TAG + TAGS_PER_ORDER;
const TAGS_PER_ORDER: u64 = 1 << 29;

/// One rank's arguments to a collective operation, which can be run any number of times.
pub trait Collective: Compiled + Send + Sync + 'static {
    /// Plays this rank's part. A failed transfer is noted on the wire and stops nothing; an error is returned
    /// only for lack of memory, and only while no transfer is under way.
    fn run(&self, wire: &Wire) -> impl Future<Output = Result<()>> + Send;
}

/// The root of an operation, as one rank sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank.
    Here,
    /// Another rank: of the remote group, if there is one.
    At(Rank),
    /// Another rank of the local group of an intercommunicator: this rank has no part.
    Beside,
}

/// The ranks that take part in collectives together, and the order of those collectives.
#[derive(Clone)]
pub struct Team(Shared<Members>);

struct Members {
    channel: Channel,
    local: Option<Team>,
    oversubscribed: bool,
    spans_nodes: bool,
    modules: Option<Box<Modules>>,
    easel: Easel,
    passing_rounds: Counter,
    started_rounds: Counter,
    standing_rounds: Counter,
}

/// One collective's place in its team's order.
#[derive(Clone)]
pub struct Round {
    team: Team,
    tags: Tags,
}

#[derive(Clone, Copy)]
pub(super) struct Tags {
    pub own: i32,
    /// For the steps that an operation between two groups takes within the local one.
    pub local: i32,
}

impl Team {
    pub fn new(channel: Channel) -> Self {
        // Another node or job may be of another opinion, and all members have to choose the same algorithms.
        let endpoint = channel.endpoint();
        let oversubscribed =
            endpoint.oversubscribed() && is_within_job(&channel) && endpoint.holds(channel.addressed());
        Self::of(channel, None, oversubscribed)
    }

    /// Two groups; `channel` addresses the remote one.
    pub fn between(channel: Channel, local: Team) -> Self {
        Self::of(channel, Some(local), false)
    }

    pub(super) fn of(channel: Channel, local: Option<Team>, oversubscribed: bool) -> Self {
        let (passing_rounds, started_rounds, standing_rounds) = Default::default();
        let spans_nodes = local.is_none() && !channel.endpoint().holds(channel.addressed());
        let modules = Modules::new(spans_nodes);
        let easel = Easel::new(local.is_none() && !spans_nodes && channel.addressed().size() > 1);
        let members = Members {
            channel,
            local,
            oversubscribed,
            spans_nodes,
            modules,
            easel,
            passing_rounds,
            started_rounds,
            standing_rounds,
        };
        Self(Shared::new(members))
    }

    #[inline]
    pub fn channel(&self) -> &Channel {
        &self.0.channel
    }

    #[inline]
    pub fn endpoint(&self) -> &Shared<Endpoint> {
        self.channel().endpoint()
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        self.channel().rank()
    }

    /// Of the local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.local().addressed_size()
    }

    /// Of the remote group if there is one, and else of the local group.
    #[inline]
    pub fn addressed_size(&self) -> u32 {
        self.channel().addressed().size()
    }

    #[inline]
    pub fn remote_size(&self) -> Option<u32> {
        self.is_inter().then(|| self.addressed_size())
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.0.local.is_some()
    }

    /// The local group's own team.
    #[inline]
    pub fn local(&self) -> &Team {
        self.0.local.as_ref().unwrap_or(self)
    }

    /// Its own, and those of the parts that its modules have made.
    pub fn contexts(&self) -> Vec<ContextId> {
        let parts = self.0.modules.iter().flat_map(|modules| modules.parts());
        parts.chain([self]).map(|team| team.channel().id()).collect()
    }

    #[inline]
    pub(super) fn oversubscribed(&self) -> bool {
        self.0.oversubscribed
    }

    #[inline]
    pub(super) fn spans_nodes(&self) -> bool {
        self.0.spans_nodes
    }

    /// Takes the next place in the order, for one run of one collective.
    #[inline]
    pub fn begin(&self) -> Round {
        Round { team: self.clone(), tags: self.take_tags(Members::passing_tag) }
    }

    /// A place for a persistent collective. Ranks may start these in any order, and for as long as they like,
    /// so each keeps a tag that other collectives never come round to.
    pub fn reserve(&self) -> Round {
        Round { team: self.clone(), tags: self.take_tags(Members::standing_tag) }
    }

    /// Runs the next collective to its end.
    #[inline]
    pub fn run(&self, collective: &impl Collective) -> Result<()> {
        let failure = Failure::default();
        let wire = Wire::new(self, self.take_tags(Members::passing_tag), Waiting::Blocks, &failure);
        match &self.0.modules {
            Some(modules) if modules.run_now(&wire, collective.operation())? => {}
            _ if self.0.easel.run(self, collective.operation())? => {}
            _ => collective.run_now(&wire)?,
        }
        failure.into_result()
    }

    /// Starts the next nonblocking collective. These have an order of their own, as in other MPIs: some programs rely
    /// on that, and call a blocking collective before a nonblocking one on one rank and after it on another.
    pub fn start(&self, collective: impl Collective) -> Task {
        Round { team: self.clone(), tags: self.take_tags(Members::started_tag) }.start(collective)
    }

    #[inline]
    fn take_tags(&self, take: fn(&Members) -> i32) -> Tags {
        let own = take(&self.0);
        Tags { own, local: self.0.local.as_ref().map_or(own, |local| take(&local.0)) }
    }
}

pub(super) fn is_within_job(channel: &Channel) -> bool {
    let job = channel.endpoint().world();
    channel.addressed().iter().all(|peer| job.rank_of(peer).is_some())
}

impl Members {
    #[inline]
    fn passing_tag(&self) -> i32 {
        (FIRST_PASSING_TAG + self.passing_rounds.add(1) % TAGS_PER_ORDER) as i32
    }

    fn started_tag(&self) -> i32 {
        (FIRST_STARTED_TAG + self.started_rounds.add(1) % TAGS_PER_ORDER) as i32
    }

    fn standing_tag(&self) -> i32 {
        (FIRST_STANDING_TAG + self.standing_rounds.add(1) % (FIRST_PASSING_TAG - FIRST_STANDING_TAG)) as i32
    }
}

impl Round {
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Runs `collective` as a task.
    pub fn start(self, collective: impl Collective) -> Task {
        let team = self.team.clone();
        team.endpoint().spawn(async move { self.run(&collective).await.map(|()| Status::EMPTY) })
    }

    /// Runs `collective` to its end, and returns the first error on the way.
    pub async fn run(&self, collective: &impl Collective) -> Result<()> {
        let failure = Failure::default();
        let wire = Wire::new(&self.team, self.tags, Waiting::Suspends, &failure);
        let planned = self.team.0.modules.as_ref().and_then(|modules| modules.plan(&wire, collective.operation()));
        planned.unwrap_or_else(|| collective.run_boxed(&wire)).await?;
        failure.into_result()
    }
}
