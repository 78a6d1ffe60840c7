//! The communicator object and what it answers without talking to anyone.

use std::fmt;
use std::hash::Hash;
use std::ops::Deref;

use super::groups::{Likeness, ScopedGroup};
use super::hints::Hints;
use super::topology::Topology;
use crate::coll::{Barrier, Neighbours, Team};
use crate::error::Result;
use crate::group::{Group, Rank};
use crate::object::{Attributes, ErrorHandler, Handle, Info};
use crate::p2p::{Channel, ContextId, Endpoint, SendBuffer, Status};
use crate::sync::{Counter, Lock, Shared};
use crate::{ensure, error};

#[repr(align(64))] // As its context is, and for the same reason.
pub struct Communicator {
    team: Team,
    /// How many contexts were derived from this one: equal on all members, since deriving is collective.
    derived: Counter,
    session: Option<Handle>,
    name: Lock<Box<str>>,
    pub(super) hints: Lock<Hints>,
    pub(super) topology: Option<Shared<Topology>>,
    pub(super) streams: Option<Box<Streams>>,
    pub attributes: Attributes,
    pub error_handler: Lock<ErrorHandler>,
    pub send_buffer: SendBuffer,
}

pub(super) struct Streams {
    pub local: Vec<i32>,
    /// How many each rank has.
    pub counts: Vec<i32>,
    /// For messages to each index but the first.
    pub later: Vec<Communicator>,
}

/// A context for `group` alone, among the disjoint groups that derive theirs from `shared`.
fn context_for(endpoint: &Endpoint, shared: ContextId, group: &Group) -> ContextId {
    shared.child(endpoint.peers().address_of(group.peer(0)))
}

/// This process's team in `group`, if it is a member. Other groups may use the same `shared` context.
pub(super) fn team_in(endpoint: &Shared<Endpoint>, shared: ContextId, group: Group) -> Option<Team> {
    let rank = group.rank_of(endpoint.me())?;
    Some(Team::new(Channel::open(endpoint, context_for(endpoint, shared, &group), rank, group)))
}

/// This process's team between its own group and a remote one, whose members give the same `context`.
pub(super) fn team_between(endpoint: &Shared<Endpoint>, context: ContextId, local: Group, remote: Group) -> Team {
    let channel = Channel::open_between(endpoint, context, local.clone(), remote);
    let local = channel.part(context_for(endpoint, context.child("local"), &local), channel.rank(), local);
    Team::between(channel, Team::new(local))
}

impl Communicator {
    #[inline(always)]
    pub(super) fn new(team: Team, session: Option<Handle>, error_handler: ErrorHandler) -> Self {
        Self {
            team,
            derived: Counter::new(0),
            session,
            name: Lock::default(),
            hints: Lock::default(),
            topology: None,
            streams: None,
            attributes: Attributes::default(),
            error_handler: Lock::new(error_handler),
            send_buffer: SendBuffer::default(),
        }
    }

    /// A communicator of `team` that inherits this one's session and error handler.
    #[inline(always)]
    pub(super) fn child(&self, team: Team) -> Self {
        Self::new(team, self.session, self.error_handler.lock().clone())
    }

    fn predefined(endpoint: &Shared<Endpoint>, name: &str, group: Group) -> Self {
        let team = team_in(endpoint, ContextId::of(name), group).expect("a process is in its own job");
        let communicator = Self::new(team, None, ErrorHandler::Fatal);
        communicator.set_name(name);
        communicator
    }

    pub fn world(endpoint: &Shared<Endpoint>) -> Self {
        Self::predefined(endpoint, "MPI_COMM_WORLD", endpoint.world())
    }

    pub fn own(endpoint: &Shared<Endpoint>) -> Self {
        Self::predefined(endpoint, "MPI_COMM_SELF", Group::consecutive(endpoint.me(), 1))
    }

    #[inline(always)]
    pub fn team(&self) -> &Team {
        &self.team
    }

    pub fn group(&self) -> &Group {
        self.team.local().channel().addressed()
    }

    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then(|| self.channel().addressed())
    }

    pub fn session(&self) -> Option<Handle> {
        self.session
    }

    /// `members` as a group of this communicator's session.
    pub fn scoped(&self, members: &Group) -> ScopedGroup {
        ScopedGroup { members: members.clone(), session: self.session }
    }

    /// Whether its processes and all of their jobs read one clock, as those of a node do.
    pub fn has_one_clock(&self) -> bool {
        let endpoint = self.endpoint();
        !endpoint.peers().spans_nodes()
            && endpoint.peers().holds(self.group())
            && endpoint.peers().holds(self.channel().addressed())
    }

    pub fn require_intra(&self) -> Result<()> {
        ensure!(!self.is_inter(), Comm, "{self} is an intercommunicator");
        Ok(())
    }

    /// The remote group, which has to exist.
    pub fn require_inter(&self) -> Result<&Group> {
        self.remote_group().ok_or_else(|| error!(Comm, "{self} is not an intercommunicator"))
    }

    /// `rank`, if the group that messages go to has it.
    #[inline(always)]
    pub fn member(&self, argument: &str, rank: i32) -> Result<Rank> {
        let size = self.channel().addressed().size();
        ensure!((rank as Rank) < size, Rank, "{argument} is {rank}, but {self} has ranks 0 to {}", size - 1);
        Ok(rank as Rank)
    }

    /// A context that all members get alike. Collective, but sends nothing.
    pub(super) fn next_context(&self, distinction: impl Hash) -> ContextId {
        self.channel().id().child((self.derived.add(1), distinction))
    }

    /// The same members on a context of their own. Collective, but sends nothing.
    pub fn private_team(&self) -> Team {
        self.team.copy(self.derived.add(1))
    }

    /// Makes a window or a file on a [`Self::private_team`], which ends with [`Team::take_leave`].
    ///
    /// After a failure some members may have it and some not. Those that lack it revoke its team, take their leave at
    /// once, and keep their part until the others have too.
    pub fn make_together<T: Send + 'static>(&self, make: impl FnOnce(Team) -> Result<T>) -> Result<T> {
        let team = self.private_team();
        let made = make(team.clone());
        let fault = match &made {
            Ok(_) if self.endpoint().peers().is_fault_tolerant => self.run(&Barrier).err(),
            made => made.as_ref().err().filter(|error| error.is_fault()).cloned(),
        };
        let Some(fault) = fault else { return made };
        team.channel().revoke();
        let leave = team.channel().agree(0);
        _ = made.map(|part| self.endpoint().spawn(async move { (leave.await, drop(part), Status::EMPTY).2 }));
        Err(fault)
    }

    /// Everything but the attributes, whose callbacks the caller runs. Collective, but sends nothing.
    #[inline(always)]
    pub fn duplicate(&self) -> Self {
        let mut copy = self.child(self.private_team());
        copy.topology = self.topology.clone();
        copy
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if std::ptr::eq(self, other) {
            return Likeness::Identical;
        }
        let remote = match (self.remote_group(), other.remote_group()) {
            (None, None) => Likeness::Identical,
            (Some(ours), Some(theirs)) => Likeness::of(ours, theirs),
            _ => Likeness::Unequal,
        };
        Likeness::of(self.group(), other.group()).max(remote).max(Likeness::Congruent)
    }

    pub fn name(&self) -> String {
        self.name.lock().to_string()
    }

    pub fn set_name(&self, name: &str) {
        *self.name.lock() = name.into();
    }

    pub fn info(&self) -> Info {
        self.hints.lock().to_info()
    }

    pub fn set_info(&self, info: &Info) {
        self.hints.lock().update(info);
    }

    pub fn topology(&self) -> Option<&Topology> {
        self.topology.as_deref()
    }

    pub fn neighbours(&self) -> Result<&Shared<Neighbours>> {
        Ok(&self.topology().ok_or_else(|| error!(Topology, "{self} has no topology"))?.neighbours)
    }
}

/// Its members, ranks and channel are its team's.
impl Deref for Communicator {
    type Target = Team;

    #[inline(always)]
    fn deref(&self) -> &Team {
        &self.team
    }
}

impl fmt::Display for Communicator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name().as_str() {
            "" => formatter.write_str("the communicator"),
            name => write!(formatter, "communicator \"{name}\""),
        }
    }
}
