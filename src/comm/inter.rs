//! Joining two groups into an intercommunicator, and merging one.

use std::collections::BTreeSet;
use std::hash::Hash;

use super::communicator::{Communicator, team_between, team_in};
use super::encoding::{addresses_of, decode, decode_outcome, encode, encode_outcome};
use super::groups::{ScopedGroup, rank_in};
use super::handshake;
use crate::coll::{Team, plain};
use crate::ensure;
use crate::error::Result;
use crate::group::{Group, Peer, Rank};
use crate::object::ErrorHandler;
use crate::p2p::{ContextId, Endpoint};
use crate::peers::Address;
use crate::sync::Shared;

/// Whether two processes, one of each group, are of different jobs and on different nodes.
fn are_remote_strangers(endpoint: &Endpoint, ours: &Group, theirs: &Group) -> bool {
    let homes = |group: &Group| -> BTreeSet<_> {
        group.iter().map(|peer| endpoint.peers().address_of(peer)).map(|address| (address.job, address.node)).collect()
    };
    let theirs = homes(theirs);
    homes(ours).iter().any(|(job, node)| theirs.iter().any(|other| other.0 != *job && other.1 != *node))
}

impl Communicator {
    /// Joins this group to another. `swap` runs on the leader alone: by whatever means, it gives the other leader the
    /// bytes that introduce this group, and returns that leader's. If it fails, all members get its error.
    /// It runs a second time if the groups have to learn each other's network addresses.
    pub(super) async fn join_groups(
        &self, leader: Rank, mut swap: impl AsyncFnMut(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let endpoint = self.endpoint();
        // The other group may ask for this process's memory even if it fails here.
        if endpoint.peers().is_fault_tolerant {
            endpoint.transports().serve_other_jobs()?;
        }
        let lead = async || {
            let ours = endpoint.fresh_context().0;
            let introduction = encode(&(ours, addresses_of(endpoint, self.group())));
            let (theirs, remote): (u64, Vec<Address>) = decode(&swap(&introduction).await?)?;
            ensure!(!remote.is_empty(), Other, "the other group has no member");
            Ok((ContextId::of((ours.min(theirs), ours.max(theirs))).0, remote))
        };
        let (context, remote) = handshake::announce(self.team(), leader, lead).await?;
        let remote = remote.iter().map(|address| endpoint.peer_at(address)).collect::<Result<Group>>()?;
        ensure!(remote.iter().all(|peer| self.group().rank_of(peer).is_none()), Comm, "the two groups overlap");
        if are_remote_strangers(endpoint, self.group(), &remote) {
            self.swap_network_addresses(&remote, leader, swap).await?;
        }
        let team = team_between(endpoint, ContextId(context), self.group().clone(), remote);
        // After a failure, some members may have left with an error. The first collective will do it.
        if !endpoint.peers().is_fault_tolerant {
            team.agree().await?;
        }
        Ok(self.child(team))
    }

    /// Teaches all members the network addresses of `remote`. If one process has no network, both groups fail alike.
    async fn swap_network_addresses(
        &self, remote: &Group, leader: Rank, swap: impl AsyncFnOnce(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let endpoint = self.endpoint();
        let ours = plain::allgather_bytes(
            self.team().begin(),
            encode_outcome(endpoint.transports().network().map(|network| network.own_address())),
        )
        .await?;
        let theirs: Vec<_> =
            handshake::announce(self.team(), leader, async || decode(&swap(&encode(&ours)).await?)).await?;
        let all =
            |outcomes: &[Vec<u8>]| outcomes.iter().map(|bytes| decode_outcome(bytes)).collect::<Result<Vec<Vec<u8>>>>();
        let mut introductions = remote.iter().zip(all(&ours).and(all(&theirs))?);
        introductions.try_for_each(|(peer, address)| {
            endpoint.transports().network()?.introduce(&endpoint.peers().address_of(peer), &address).map(drop)
        })
    }

    /// Joins through `partner`, the other group's leader, which only `leader` needs to know, as it does the bridge.
    async fn join_through<Key: Hash>(
        &self, leader: i32, partner: impl Fn() -> Result<(Peer, Key, Option<Team>)>,
    ) -> Result<Self> {
        self.join_groups(self.member("local_leader", leader)?, async |ours| {
            let (partner, key, bridge) = partner()?;
            ensure!(self.group().rank_of(partner).is_none(), Rank, "remote_leader is in the local group");
            handshake::swap_with_peer(self.endpoint(), key, partner, ours, &[self, bridge.as_ref().unwrap_or(self)])
                .await
        })
        .await
    }

    /// Only the leader asks for `bridge`, the communicator that has the remote leader.
    pub async fn create_inter(
        &self, leader: i32, bridge: impl Fn() -> Result<Shared<Self>>, remote_leader: i32, tag: i32,
    ) -> Result<Self> {
        self.require_intra()?;
        self.join_through(leader, || {
            let bridge = bridge()?;
            ensure!(tag >= 0, Tag, "tag is {tag}, but must be at least 0");
            let partner = bridge.channel().addressed().peer(bridge.member("remote_leader", remote_leader)?);
            Ok((partner, (bridge.channel().id().0, tag), Some(bridge.team().clone())))
        })
        .await
    }

    /// Each side is a group and the rank of its leader. `None` if either group is empty.
    pub async fn inter_from_groups(
        endpoint: &Shared<Endpoint>, (local, leader): (&ScopedGroup, i32),
        (remote, remote_leader): (Option<&Group>, i32), tag: &[u8], error_handler: ErrorHandler,
    ) -> Result<Option<Self>> {
        if remote.is_some_and(|remote| remote.size() == 0) {
            return Ok(None);
        }
        let Some(side) = Self::from_group(endpoint, local, tag, error_handler).await? else { return Ok(None) };
        let partner = || {
            let remote = remote.ok_or_else(|| crate::error!(Group, "remote_group is not a group"))?;
            Ok((remote.peer(rank_in(remote.size(), "remote_leader", remote_leader)?), tag, None))
        };
        side.join_through(leader, partner).await.map(Some)
    }

    /// Both groups as one, that with `high` last.
    pub async fn merge(&self, high: bool) -> Result<Self> {
        let (endpoint, local, remote) = (self.endpoint(), self.group(), self.require_inter()?);
        let context = self.next_context(());
        // The first member speaks for its group, so that all agree even if they gave different values.
        let ours = plain::broadcast(self.team().local().begin(), u8::from(high), 0).await?;
        let theirs = handshake::swap_between_groups(self.team(), &ours).await?;
        let local_first =
            if theirs == ours { handshake::precedes(endpoint, local.peer(0), remote.peer(0)) } else { ours == 0 };
        let (first, second) = if local_first { (local, remote) } else { (remote, local) };
        let team = team_in(endpoint, context, first.iter().chain(second.iter()).collect());
        Ok(self.child(team.expect("a process is in its local group")))
    }
}
