//! Communicators of some members of another, or of a bare group.

use super::communicator::{Communicator, team_between, team_in};
use super::groups::ScopedGroup;
use super::handshake;
use crate::coll::plain;
use crate::ensure;
use crate::error::Result;
use crate::group::Group;
use crate::object::ErrorHandler;
use crate::p2p::{Agreed, Endpoint};
use crate::sync::Shared;

/// The colour of a process that joins no part.
const NO_COLOUR: i32 = -1;

/// The members of `group` that chose `colour`, by key and then by rank.
fn part_of(group: &Group, choices: impl IntoIterator<Item = [i32; 2]>, colour: i32) -> Group {
    let mut part: Vec<_> = group.iter().zip(choices).filter(|(_, [chosen, _])| *chosen == colour).collect();
    part.sort_by_key(|(_, [_, key])| *key);
    part.into_iter().map(|(peer, _)| peer).collect()
}

impl Communicator {
    /// `None` for a process without a colour, or whose colour nobody in the remote group chose.
    pub async fn split(&self, colour: Option<i32>, key: i32) -> Result<Option<Self>> {
        if let Some(colour) = colour {
            ensure!(colour >= 0, Arg, "color is {colour}, but must be MPI_UNDEFINED or at least 0");
        }
        let colour = colour.unwrap_or(NO_COLOUR);
        let context = self.next_context(colour);
        let choices = plain::allgather(self.team().local().now(), [colour, key]).await?;
        let remote = match self.remote_group() {
            None => None,
            Some(remote) => Some(part_of(remote, handshake::swap_between_groups(self.team(), &choices).await?, colour)),
        };
        if colour == NO_COLOUR {
            return Ok(None);
        }
        let (endpoint, local) = (self.endpoint(), part_of(self.group(), choices, colour));
        let team = match remote {
            None => team_in(endpoint, context, local).inspect(|team| team.inherit(self)),
            Some(remote) => (remote.size() > 0).then(|| team_between(endpoint, context, local, remote)),
        };
        Ok(team.map(|team| self.child(team)))
    }

    /// The communicator of `group`, which its members all give, or `None` for others.
    pub(super) async fn restrict(&self, group: Group) -> Result<Option<Self>> {
        plain::barrier(self.team().now()).await?;
        let team = team_in(self.endpoint(), self.next_context(()), group).inspect(|team| team.inherit(self));
        Ok(team.map(|team| self.child(team)))
    }

    fn require_subgroup(&self, group: &Group) -> Result<()> {
        match group.iter().position(|peer| self.group().rank_of(peer).is_none()) {
            Some(rank) => Err(crate::error!(Group, "rank {rank} of the group is not a member of {self}")),
            None => Ok(()),
        }
    }

    /// Collective over this communicator.
    pub async fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.require_subgroup(group)?;
        if !self.is_inter() {
            return self.restrict(group.clone()).await;
        }
        let rank = group.rank_of(self.endpoint().me());
        self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32).await
    }

    /// The living members, in their order. Collective over those, even if this communicator is revoked.
    pub fn shrink(this: &Shared<Self>) -> impl Future<Output = Result<Self>> + Send + use<> {
        let (this, agreement) = (this.clone(), this.channel().agree(0));
        async move {
            let Agreed { number, failed, .. } = agreement.await?;
            let living = |group: &Group| group.iter().filter(|&peer| failed.rank_of(peer).is_none()).collect::<Group>();
            let (context, local) = (this.channel().id().child(("shrink", number)), living(this.group()));
            let team = match this.remote_group().map(living) {
                None => team_in(this.endpoint(), context, local).expect("this process lives"),
                Some(remote) => {
                    ensure!(remote.size() > 0, ProcFailed, "the whole remote group of {} has failed", *this);
                    team_between(this.endpoint(), context, local, remote)
                }
            };
            Ok(this.child(team))
        }
    }

    /// Collective over `group` alone.
    pub async fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        self.require_intra()?;
        self.require_subgroup(group)?;
        ensure!(tag >= 0, Tag, "tag is {tag}, but must be at least 0");
        let team = handshake::fresh_team(self.endpoint(), (self.channel().id().0, tag), group, &[self]).await?;
        Ok(team.map(|team| self.child(team)))
    }

    /// Collective over `group`, with no parent. `None` for the empty group.
    pub async fn from_group(
        endpoint: &Shared<Endpoint>, group: &ScopedGroup, tag: &[u8], error_handler: ErrorHandler,
    ) -> Result<Option<Self>> {
        let team = handshake::fresh_team(endpoint, tag, &group.members, &[]).await?;
        ensure!(team.is_some() || group.is_empty(), Group, "the calling process is not in the group");
        Ok(team.map(|team| Self::new(team, group.session, error_handler)))
    }
}
